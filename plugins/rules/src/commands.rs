//! Picks out simple commands.

use lockgate_policy::{Facts, facts::Command};
use serde_json::Value;

use crate::{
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
    Name(Vec<Name>),
    Flags(Vec<String>),
    Effects(Vec<&'static str>),
    Only(Vec<&'static str>),
    Upstream(Vec<&'static str>),
    Operands(Test),
    Words(Test),
    Hosts(Vec<Host>),
    Obeys(bool),
    Unless(Vec<CommandMatcher>),
}

/// `git push --force origin`: the words that a command starts with, and flags that it has.
struct Name {
    words: Vec<String>,
    flags: Vec<String>,
}

pub fn read_effects(node: &Node) -> Read<Vec<&'static str>> {
    node.each(|item| item.one_of("effect", &EFFECTS))
}

pub fn has_any(found: &[String], wanted: &[impl AsRef<str>]) -> bool {
    wanted.iter().any(|wanted| found.iter().any(|found| found == wanted.as_ref()))
}

pub fn has_only(found: &[String], permitted: &[&str]) -> bool {
    found.iter().all(|found| permitted.contains(&found.as_str()))
}

impl CommandMatcher {
    /// Plain text is a `name`.
    pub fn read(node: &Node) -> Read<Self> {
        if !node.is_map() {
            return Ok(Self {
                checks: vec![Check::Name(vec![Name::read(node)?])],
                node: node.clone(),
            });
        }
        let check = |(key, node): (&str, &Node)| match key {
            "name" => node.each(Name::read).map(Check::Name),
            "flags" => node.each(read_flag).map(Check::Flags),
            "effects" => read_effects(node).map(Check::Effects),
            "only" if node.items().is_empty() => Ok(Check::Only(Vec::new())),
            "only" => read_effects(node).map(Check::Only),
            "upstream" => read_effects(node).map(Check::Upstream),
            "operands" => Test::read(node, Operand::Words).map(Check::Operands),
            "words" => Test::read(node, Operand::Words).map(Check::Words),
            "hosts" => node.each(Host::read).map(Check::Hosts),
            "obeys" => node.boolean().map(Check::Obeys),
            _ => node.each(Self::read).map(Check::Unless),
        };
        let checks = node.fields(&KEYS)?.iter().map(check).collect::<Read<_>>()?;
        let matcher = Self { checks, node: node.clone() };
        let is_cancelled = matcher.checks.iter().any(|check| {
            matches!(check, Check::Unless(others) if others.iter().any(|other| other.covers(&matcher)))
        });
        if is_cancelled {
            return Err(
                node.error("no command can match, since `unless` covers every one of these")
            );
        }
        Ok(matcher)
    }

    /// Whether it evidently picks every command that `other` does, as `git` does for `git push`.
    pub fn covers(&self, other: &Self) -> bool {
        let [Check::Name(names)] = &self.checks[..] else { return self == other };
        let is_covered = |theirs: &Name| {
            names.iter().any(|name| {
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
    pub fn evaluate_any(matchers: &[Self], index: usize, facts: &Facts) -> Match {
        let evaluate = |check: &Check| check.evaluate(index, facts);
        any(matchers.iter().map(|matcher| all(matcher.checks.iter().map(evaluate))))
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
    fn evaluate(&self, index: usize, facts: &Facts) -> Match {
        let Some(command) = facts.commands.get(index) else { return Never };
        let list = |texts: &[String]| Value::from_iter(texts.iter().cloned());
        match self {
            Self::Name(names) => any(names.iter().map(|name| name.evaluate(command))),
            Self::Flags(flags) => sure(flags.iter().any(|flag| has_flag(command, flag))),
            Self::Effects(effects) => sure(has_any(&command.effects, effects)),
            Self::Only(effects) => sure(has_only(&command.effects, effects)),
            Self::Upstream(effects) => sure(has_any(&command.upstream, effects)),
            Self::Operands(test) => test.evaluate(Some(&list(&command.operands))),
            Self::Words(test) => test.evaluate(Some(&list(&command.words))),
            Self::Hosts(hosts) => {
                let mut urls =
                    facts.urls.iter().filter(|url| url.command == Some(index)).peekable();
                let is_listed = |url| hosts.iter().any(|host| host.matches(url));
                sure(urls.peek().is_some() && urls.all(is_listed))
            }
            Self::Obeys(wanted) => sure(command.obeys.is_empty() != *wanted),
            Self::Unless(matchers) => not(CommandMatcher::evaluate_any(matchers, index, facts)),
        }
    }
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
        Ok(Self { words, flags })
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
