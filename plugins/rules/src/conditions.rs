//! What a rule asks of a call.

use lockgate_policy::facts::{Command, Url};

use crate::{
    Case,
    commands::{CommandMatcher, has_any, has_only, read_effects},
    logic::{Always, Match, Never, sure},
    paths::{Host, PathMatcher},
    permissions::PermissionTests,
    value::Tests,
    yaml::{Fields, Node, Read},
};

pub const KEYS: [&str; 15] = [
    "tool",
    "arguments",
    "attributes",
    "counters",
    "commands",
    "paths",
    "hosts",
    "effects",
    "opaque",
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
    permissions: Option<PermissionTests>,
    unless: Vec<Conditions>,
}

/// Names, in which a final `*` stands for any ending.
pub struct Tools(Vec<String>);

impl Tools {
    pub fn read(node: &Node) -> Read<Self> {
        let name = |node: &Node| match node.text()? {
            name if name.trim_end_matches('*').contains('*') => {
                Err(node.error("`*` can only end a tool's name"))
            }
            name if name.contains(',') => Err(node.error("for several tools, write [a, b]")),
            name => Ok(name.into()),
        };
        node.each(name).map(Self)
    }

    pub fn include(&self, tool: &str) -> bool {
        self.0
            .iter()
            .any(|name| name.strip_suffix('*').map_or(name == tool, |p| tool.starts_with(p)))
    }
}

impl Conditions {
    pub fn read(fields: &Fields<'_>, counters: &[&str]) -> Read<Self> {
        for (name, _) in fields.get("counters", Node::entries)?.unwrap_or_default() {
            name.one_of("counter", counters)?;
        }
        let exception = |node: &Node| Self::read(&node.fields(&KEYS)?, counters);
        Ok(Self {
            tools: fields.get("tool", Tools::read)?,
            arguments: fields.get("arguments", Tests::read)?,
            attributes: fields.get("attributes", Tests::read)?,
            counters: fields.get("counters", Tests::read)?,
            commands: fields.get("commands", |node| node.each(CommandMatcher::read))?,
            paths: fields.get("paths", |node| node.each(PathMatcher::read))?,
            hosts: fields.get("hosts", |node| node.each(Host::read))?,
            effects: fields.get("effects", read_effects)?,
            opaque: fields.get("opaque", Node::boolean)?,
            permissions: PermissionTests::read(fields)?,
            unless: fields.get("unless", |node| node.each(exception))?.unwrap_or_default(),
        })
    }

    /// Whether they surely hold, for every command, path and host of a call that is not opaque.
    pub fn hold_throughout(&self, case: &Case<'_, '_>) -> bool {
        case.facts.opaque.is_none()
            && self.call_is(Always, case)
            && self.cover_all_that_is_touched(case)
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
        let covers_command = |(index, command): (usize, &Command)| {
            let has_url = facts.urls.iter().any(|url| url.command == Some(index));
            let hides_host =
                self.hosts.is_some() && !has_url && has_any(&command.effects, &["network"]);
            !hides_host
                && match &self.commands {
                    Some(matchers) => CommandMatcher::judge_any(matchers, command) == Always,
                    None if has_url => has_only(&command.effects, &["read", "write", "network"]),
                    None => has_only(&command.effects, &["read", "write"]),
                }
        };
        let covers_path = |index: usize| match &self.paths {
            Some(matchers) => PathMatcher::judge_any(matchers, index, case) == Always,
            None => facts.paths[index].workspace && !facts.paths[index].secret,
        };
        let covers_url = |url: &Url| match &self.hosts {
            Some(hosts) => hosts.iter().any(|host| host.matches(url)),
            None => self.commands.is_some() && url.command.is_some(),
        };
        has_subject
            && facts.commands.iter().enumerate().all(covers_command)
            && (0..facts.paths.len()).all(covers_path)
            && facts.urls.iter().all(covers_url)
    }

    /// Where a rule lists commands too, a path or host counts only if one of those names it.
    fn subject(&self, case: &Case<'_, '_>) -> Option<String> {
        let facts = &case.facts;
        let judge = |command: Option<usize>| match &self.commands {
            None => Always,
            Some(matchers) => command
                .and_then(|index| facts.commands.get(index))
                .map_or(Never, |command| CommandMatcher::judge_any(matchers, command)),
        };
        let mut subject = None;
        if let Some(hosts) = &self.hosts {
            let mut urls = facts.urls.iter().filter(|url| judge(url.command) > Never);
            subject =
                Some(urls.find(|url| hosts.iter().any(|host| host.matches(url)))?.host.clone());
        }
        if let Some(matchers) = &self.paths {
            let (_, path) = facts.paths.iter().enumerate().find(|(index, path)| {
                judge(path.command) > Never
                    && PathMatcher::judge_any(matchers, *index, case) > Never
            })?;
            subject = Some(path.path.clone());
        }
        if self.commands.is_some() && subject.is_none() {
            let index = (0..facts.commands.len()).find(|index| judge(Some(*index)) > Never)?;
            subject = Some(facts.commands[index].words.join(" "));
        }
        let why_opaque = || facts.opaque.clone().filter(|_| self.opaque.is_some());
        Some(subject.or_else(why_opaque).unwrap_or_default())
    }
}
