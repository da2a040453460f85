//! Picks out simple commands.

use lockgate_policy::{Facts, facts::Command};
use serde_json::Value;

use crate::{
    fitted,
    index::{self, Indexed, Kind, Requirement, Root, Source, Subject, any_of},
    logic::{Always, Match, Maybe, Never, all, any, not, sure},
    paths::Host,
    value::{Operand, Test},
    yaml::{Node, Read},
};

pub const KEYS: [&str; 10] = [
    "name", "flags", "operands", "words", "effects", "only", "upstream", "hosts", "obeys", "unless",
];
pub const EFFECTS: [&str; 15] = [
    "read",
    "write",
    "delete",
    "run",
    "run_input",
    "network",
    "environment",
    "privilege",
    "inspect",
    "change",
    "glob_as_flag",
    "unknown",
    "shows_secret",
    "leaves_confinement",
    "past_limit",
];

pub struct CommandMatcher {
    checks: Vec<Check>,
    node: Node,
}

enum Check {
    Name(Indexed<Name>),
    Flags(Vec<String>),
    Effects(Vec<&'static str>),
    Only(Vec<&'static str>),
    Upstream(Vec<&'static str>),
    Operands(Test),
    Words(Test),
    Hosts(Indexed<Host>),
    Obeys(bool),
    Unless(Indexed<CommandMatcher>),
}

/// `git push --force origin`: the words that a command starts with, and flags that it has.
struct Name {
    words: Vec<String>,
    flags: Vec<String>,
}

pub fn read_effects(node: &Node) -> Read<Vec<&'static str>> {
    node.each(|item| item.one_of("effect", &EFFECTS))
}

pub fn require_effect(effects: &[&str]) -> Requirement {
    effects.iter().map(|effect| Source::Effect.key(Kind::Whole, effect)).collect()
}

pub fn has_any(found: &[String], wanted: &[impl AsRef<str>]) -> bool {
    wanted.iter().any(|wanted| found.iter().any(|found| found == wanted.as_ref()))
}

pub fn has_only(found: &[String], permitted: &[&str]) -> bool {
    found.iter().all(|found| permitted.contains(&found.as_str()))
}

impl CommandMatcher {
    pub fn read_list(node: &Node) -> Read<Indexed<Self>> {
        Ok(Indexed::new(node.each(Self::read)?, Self::requirements))
    }

    /// Plain text is a `name`.
    fn read(node: &Node) -> Read<Self> {
        if !node.is_map() {
            return Ok(Self {
                checks: vec![Check::naming(vec![Name::read(node)?])],
                node: node.clone(),
            });
        }
        let check = |(key, node): (&str, &Node)| match key {
            "name" => node.each(Name::read).map(Check::naming),
            "flags" => node.each(read_flag).map(Check::Flags),
            "effects" => read_effects(node).map(Check::Effects),
            "only" if node.items().is_empty() => Ok(Check::Only(Vec::new())),
            "only" => read_effects(node).map(Check::Only),
            "upstream" => read_effects(node).map(Check::Upstream),
            "operands" => Test::read(node, Operand::Words).map(Check::Operands),
            "words" => Test::read(node, Operand::Words).map(Check::Words),
            "hosts" => Host::read_list(node).map(Check::Hosts),
            "obeys" => node.boolean().map(Check::Obeys),
            _ => Self::read_list(node).map(Check::Unless),
        };
        let checks = node.fields(&KEYS)?.iter().map(check).collect::<Read<_>>()?;
        let matcher = Self { checks, node: node.clone() };
        let is_cancelled = matcher.checks.iter().any(
            |check| matches!(check, Check::Unless(others) if Self::any_covers(others, &matcher)),
        );
        if is_cancelled {
            return Err(
                node.error("no command can match, since `unless` covers every one of these")
            );
        }
        Ok(matcher)
    }

    pub fn requirements(&self) -> Vec<Requirement> {
        self.checks.iter().flat_map(Check::requirements).collect()
    }

    pub fn any_covers(matchers: &Indexed<Self>, other: &Self) -> bool {
        let with_a_whole_name = || {
            let names = other.checks.iter().filter_map(|check| match check {
                Check::Name(names) => names.first(),
                _ => None,
            });
            names.flat_map(Name::requirements).chain(other.requirements()).collect()
        };
        matchers.alike(with_a_whole_name).any(|matcher| matcher.covers(other))
    }

    /// Whether it evidently picks every command that `other` does, as `git` does for `git push`.
    fn covers(&self, other: &Self) -> bool {
        let [Check::Name(names)] = &self.checks[..] else { return self == other };
        let is_covered = |theirs: &Name| {
            names.alike(|| theirs.requirements()).any(|name| {
                theirs.words.starts_with(&name.words)
                    && name.flags.iter().all(|flag| theirs.flags.contains(flag))
            })
        };
        other
            .checks
            .iter()
            .any(|check| matches!(check, Check::Name(theirs) if theirs.iter().all(is_covered)))
    }

    pub fn tests_words(&self) -> bool {
        self.checks.iter().any(|check| matches!(check, Check::Operands(_) | Check::Words(_)))
    }

    /// `index` is into the facts' commands.
    pub fn evaluate_any(matchers: &Indexed<Self>, index: usize, facts: &Facts) -> Match {
        let evaluate = |check: &Check| check.evaluate(index, facts);
        let candidates = matchers.candidates(&Subject::Command(facts, index));
        any(candidates.map(|matcher| all(matcher.checks.iter().map(evaluate))))
    }
}

impl PartialEq for CommandMatcher {
    fn eq(&self, other: &Self) -> bool {
        self.node == other.node
    }
}

fn read_flag(node: &Node) -> Read<String> {
    let flag =
        Some(node.text()?).filter(|flag| flag.starts_with('-') && !flag.contains([' ', '=']));
    flag.map(Into::into).ok_or_else(|| node.error("expected one flag, such as `-f` or `--force`"))
}

impl Check {
    fn naming(names: Vec<Name>) -> Self {
        Self::Name(Indexed::new(names, Name::requirements))
    }

    fn requirements(&self) -> Vec<Requirement> {
        match self {
            Self::Name(names) => any_of(names.iter().map(Name::requirements)),
            Self::Flags(flags) => {
                any_of(flags.iter().map(|flag| require_flag(flag).into_iter().collect()))
            }
            Self::Effects(effects) => vec![require_effect(effects)],
            Self::Operands(test) => index::of_test(test, &Root::Operands),
            Self::Words(test) => index::of_test(test, &Root::Words),
            Self::Hosts(hosts) => any_of(hosts.iter().map(Host::requirements)),
            Self::Only(_) | Self::Upstream(_) | Self::Obeys(_) | Self::Unless(_) => Vec::new(),
        }
    }

    fn evaluate(&self, index: usize, facts: &Facts) -> Match {
        let Some(command) = facts.commands.get(index) else { return Never };
        let list = |texts: &[String]| Value::from_iter(texts.iter().cloned());
        match self {
            Self::Name(names) => {
                let candidates = names.candidates(&Subject::Command(facts, index));
                any(candidates.map(|name| name.evaluate(command)))
            }
            Self::Flags(flags) => sure(flags.iter().any(|flag| has_flag(command, flag))),
            Self::Effects(effects) => sure(has_any(&command.effects, effects)),
            Self::Only(effects) => sure(has_only(&command.effects, effects)),
            Self::Upstream(effects) => sure(has_any(&command.upstream, effects)),
            Self::Operands(test) => test.evaluate(Some(&list(&command.operands))),
            Self::Words(test) => test.evaluate(Some(&list(&command.words))),
            Self::Hosts(hosts) => {
                let mut urls =
                    facts.urls.iter().filter(|url| url.command == Some(index)).peekable();
                let is_listed = |url| Host::any_matches(hosts, url);
                sure(urls.peek().is_some() && urls.all(is_listed))
            }
            Self::Obeys(wanted) => sure(command.obeys.is_empty() != *wanted),
            Self::Unless(matchers) => not(CommandMatcher::evaluate_any(matchers, index, facts)),
        }
    }
}

/// A bundle such as `-rf` need not be among a command's words.
fn require_flag(flag: &str) -> Option<Requirement> {
    (flag.starts_with("--") || flag.len() <= 2).then(|| vec![Source::Word.key(Kind::Whole, flag)])
}

/// `-rf` is also `-r` and `-f`, wherever they stand.
fn has_flag(command: &Command, flag: &str) -> bool {
    let has = |flag: &str| command.flags.iter().chain(&command.words).any(|own| own == flag);
    let is_listed = |flag: &str| command.flags.iter().any(|own| own == flag);
    is_listed(flag)
        || (has_any(&command.effects, &["unknown"]) && has(flag))
        || (!flag.starts_with("--")
            && flag.len() > 2
            && flag.chars().skip(1).all(|c| is_listed(&format!("-{c}"))))
}

impl Name {
    fn read(node: &Node) -> Read<Self> {
        let text = node.text()?;
        if text.contains(['*', '|', ';', '&']) || text.trim().is_empty() {
            return Err(
                node.error("a name is the words that one command starts with, without wildcards")
            );
        }
        if text.contains(", ") {
            return Err(node.error("for several commands, write [a, b]"));
        }
        // `python -m` is a subcommand.
        let is_word =
            |word: &String| !word.starts_with('-') || (word == "-m" && text.starts_with("python "));
        let (words, flags) = text.split_whitespace().map(String::from).partition(is_word);
        Ok(Self { words: fitted(words), flags })
    }

    fn requirements(&self) -> Vec<Requirement> {
        let sources = [Source::Program].into_iter().chain(std::iter::repeat(Source::Word));
        let words = sources.zip(&self.words).map(|(own, word)| vec![own.key(Kind::Whole, word)]);
        words.chain(self.flags.iter().filter_map(|flag| require_flag(flag))).collect()
    }

    fn evaluate(&self, command: &Command) -> Match {
        let (Some((program, rest)), Some(written)) =
            (self.words.split_first(), command.words.first())
        else {
            return Never;
        };
        // Most names are another program's, and this is the cheapest way to see that.
        if !command.name.starts_with(program.as_str()) && program != written {
            return Never;
        }
        let mut own = command.name.split(' ');
        let is_named = own.next() == Some(program);
        if !(is_named || program == written) || !self.flags.iter().all(|f| has_flag(command, f)) {
            return Never;
        }
        let operands = || command.operands.iter().map(String::as_str);
        let starts = |words: &mut dyn Iterator<Item = &str>| {
            rest.iter().all(|wanted| words.next() == Some(wanted))
        };
        let as_written = starts(&mut command.words[1..].iter().map(String::as_str));
        let as_sorted = starts(&mut own.clone().chain(operands()));
        if !has_any(&command.effects, &["unknown"]) {
            return sure(as_written || as_sorted);
        }
        // The host cannot tell an unknown flag's value from an operand, nor `./git` from git.
        let is_known_part = rest.len() <= own.clone().count() && as_sorted;
        let mut later = own.chain(operands());
        if (as_written || is_known_part) && (program == written || !written.contains('/')) {
            Always
        } else if rest.iter().all(|wanted| later.any(|word| word == wanted)) {
            Maybe
        } else {
            Never
        }
    }
}
