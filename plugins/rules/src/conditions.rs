//! What a rule asks of a call.

use lockgate_policy::facts::Url;

use crate::{
    Case,
    commands::{CommandMatcher, has_any, has_only, read_effects},
    logic::{Always, Match, Never, sure},
    paths::{Host, PathMatcher},
    permissions::PermissionTests,
    value::{Test, Tests},
    yaml::{Fields, Node, Read},
};

pub const KEYS: [&str; 16] = [
    "tool",
    "arguments",
    "attributes",
    "counters",
    "commands",
    "paths",
    "hosts",
    "effects",
    "opaque",
    "confined",
    "requires",
    "holds",
    "used",
    "marks",
    "exercised",
    "unless",
];

pub struct Conditions {
    tools: Option<Tools>,
    arguments: Option<Tests>,
    attributes: Option<Tests>,
    counters: Option<Tests>,
    commands: Option<Vec<CommandMatcher>>,
    paths: Option<Vec<PathMatcher>>,
    hosts: Option<Vec<Host>>,
    effects: Option<Vec<&'static str>>,
    opaque: Option<bool>,
    /// `opaque: any`, with which they can hold throughout an opaque call, by the facts' best guess.
    admits_opaque: bool,
    confined: Option<bool>,
    permissions: Option<PermissionTests>,
    unless: Vec<Conditions>,
}

pub enum Tools {
    /// A final `*` stands for any ending.
    Named(Vec<String>),
    Passing(Test),
}

impl Tools {
    pub fn read(node: &Node) -> Read<Self> {
        if node.is_map() {
            return Test::read(node).map(Self::Passing);
        }
        let name = |node: &Node| match node.text()? {
            name if name.trim_end_matches('*').contains('*') => {
                Err(node.error("`*` can only end a tool's name"))
            }
            name if name.contains(',') => Err(node.error("for several tools, write [a, b]")),
            name => Ok(name.into()),
        };
        node.each(name).map(Self::Named)
    }

    pub fn include(&self, tool: &str) -> bool {
        let fits =
            |name: &String| name.strip_suffix('*').map_or(name == tool, |p| tool.starts_with(p));
        match self {
            Self::Named(names) => names.iter().any(fits),
            Self::Passing(test) => test.judge(Some(&tool.into())) == Always,
        }
    }
}

impl Conditions {
    pub fn read(fields: &Fields<'_>, counters: &[&str]) -> Read<Self> {
        for (name, _) in fields.get("counters", Node::entries)?.unwrap_or_default() {
            name.one_of("counter", counters)?;
        }
        let exception = |node: &Node| Self::read(&node.fields(&KEYS)?, counters);
        let confined = fields.get("confined", Node::boolean)?;
        let opaque = fields.get("opaque", |node| match node.text() {
            Ok("any") if confined == Some(true) => Ok(None),
            Ok("any") => Err(node.error("`opaque: any` needs `confined: true` beside it")),
            _ => node.boolean().map(Some),
        })?;
        Ok(Self {
            tools: fields.get("tool", Tools::read)?,
            arguments: fields.get("arguments", Tests::read)?,
            attributes: fields.get("attributes", Tests::read)?,
            counters: fields.get("counters", Tests::read)?,
            commands: fields.get("commands", |node| node.each(CommandMatcher::read))?,
            paths: fields.get("paths", |node| node.each(PathMatcher::read))?,
            hosts: fields.get("hosts", |node| node.each(Host::read))?,
            effects: fields.get("effects", read_effects)?,
            opaque: opaque.flatten(),
            admits_opaque: opaque == Some(None),
            confined,
            permissions: PermissionTests::read(fields)?,
            unless: fields.get("unless", |node| node.each(exception))?.unwrap_or_default(),
        })
    }

    /// Whether they surely hold, for every command, path and host of a call that is not opaque.
    pub fn hold_throughout(&self, case: &Case<'_, '_>) -> bool {
        (case.facts.opaque.is_none() || self.admits_opaque)
            && self.apply_to(case)
            && self.cover_all_that_is_touched(case)
    }

    /// Whether they surely hold, leaving aside the call's commands, paths and hosts.
    pub fn apply_to(&self, case: &Case<'_, '_>) -> bool {
        self.call_is(Always, case)
            && self.unless.iter().all(|exception| exception.hold_somewhere(case).is_none())
    }

    /// If they may hold for some part of the call: that part, which may be empty.
    pub fn hold_somewhere(&self, case: &Case<'_, '_>) -> Option<String> {
        let subject = self.call_is(Match::Maybe, case).then(|| self.subject(case))??;
        (!self.unless.iter().any(|exception| exception.hold_throughout(case))).then_some(subject)
    }

    fn call_is(&self, enough: Match, case: &Case<'_, '_>) -> bool {
        let holds = |tests: &Option<Tests>, judge: &dyn Fn(&Tests) -> Match| {
            tests.as_ref().is_none_or(|tests| judge(tests) >= enough)
        };
        let attribute = |name: &str| case.context.attribute(name).map(Into::into);
        self.tools.as_ref().is_none_or(|tools| tools.include(case.call.tool()))
            && self.confined.is_none_or(|wanted| case.context.confined() == wanted)
            && self.opaque.is_none_or(|wanted| case.facts.opaque.is_some() == wanted)
            && self.effects.as_ref().is_none_or(|effects| has_any(&case.facts.effects, effects))
            && self.permissions.as_ref().is_none_or(|tests| {
                case.permissions().map_or(Match::Maybe, |all| sure(tests.hold(all))) >= enough
            })
            && holds(&self.arguments, &|tests| {
                case.arguments().map_or(Match::Maybe, |a| tests.judge(a))
            })
            && holds(&self.attributes, &|tests| tests.judge_each(attribute))
            && holds(&self.counters, &|tests| tests.judge_each(|name| case.total(name)))
    }

    /// What a rule does not list gets a cautious default, so that allowing `ls` does not allow
    /// `ls > ~/.profile`, nor allowing `src/**` allow `git push src`.
    fn cover_all_that_is_touched(&self, case: &Case<'_, '_>) -> bool {
        let facts = &case.facts;
        let has_subject = match (&self.commands, &self.paths, &self.hosts) {
            (None, None, None) => return true,
            (Some(_), ..) => !facts.commands.is_empty(),
            (None, paths, hosts) => {
                (paths.is_some() && !facts.paths.is_empty())
                    || (hosts.is_some() && !facts.urls.is_empty())
            }
        };
        let covers_url = |url: &Url| match &self.hosts {
            Some(hosts) => hosts.iter().any(|host| host.matches(url)),
            None => self.commands.is_some() && url.command.is_some(),
        };
        has_subject
            && (0..facts.commands.len()).all(|index| self.cover_command(index, case))
            && (0..facts.paths.len()).all(|index| self.cover_path(index, case))
            && facts.urls.iter().all(covers_url)
    }

    pub fn cover_command(&self, index: usize, case: &Case<'_, '_>) -> bool {
        let (facts, effects) = (&case.facts, &case.facts.commands[index].effects);
        let has_url = facts.urls.iter().any(|url| url.command == Some(index));
        let hides_host = self.hosts.is_some() && !has_url && has_any(effects, &["network"]);
        !hides_host
            && match &self.commands {
                Some(matchers) => CommandMatcher::judge_any(matchers, index, facts) == Always,
                None if has_url => has_only(effects, &["read", "write", "network"]),
                None => has_only(effects, &["read", "write"]),
            }
    }

    pub fn cover_path(&self, index: usize, case: &Case<'_, '_>) -> bool {
        match &self.paths {
            Some(matchers) => PathMatcher::judge_any(matchers, index, case) == Always,
            None => case.facts.paths[index].workspace && !case.facts.paths[index].secret,
        }
    }

    /// Whether they are about this command in particular.
    pub fn pick_command(&self, index: usize, case: &Case<'_, '_>) -> bool {
        self.commands.is_some() && self.judge_command(Some(index), case) > Never
    }

    pub fn pick_path(&self, index: usize, case: &Case<'_, '_>) -> bool {
        self.paths.as_ref().is_some_and(|matchers| {
            self.judge_command(case.facts.paths[index].command, case) > Never
                && PathMatcher::judge_any(matchers, index, case) > Never
        })
    }

    fn judge_command(&self, index: Option<usize>, case: &Case<'_, '_>) -> Match {
        let Some(matchers) = &self.commands else { return Always };
        index.map_or(Never, |index| CommandMatcher::judge_any(matchers, index, &case.facts))
    }

    /// Where a rule lists commands too, a path or host counts only if one of those names it.
    fn subject(&self, case: &Case<'_, '_>) -> Option<String> {
        let facts = &case.facts;
        let judge = |command: Option<usize>| self.judge_command(command, case);
        let mut subject = None;
        if let Some(hosts) = &self.hosts {
            let mut urls = facts.urls.iter().filter(|url| judge(url.command) > Never);
            subject =
                Some(urls.find(|url| hosts.iter().any(|host| host.matches(url)))?.host.clone());
        }
        if self.paths.is_some() {
            let index = (0..facts.paths.len()).find(|index| self.pick_path(*index, case))?;
            subject = Some(facts.paths[index].path.clone());
        }
        if self.commands.is_some() && subject.is_none() {
            let index = (0..facts.commands.len()).find(|index| judge(Some(*index)) > Never)?;
            subject = Some(facts.commands[index].words.join(" "));
        }
        let why_opaque = || facts.opaque.clone().filter(|_| self.opaque.is_some());
        Some(subject.or_else(why_opaque).unwrap_or_default())
    }
}
