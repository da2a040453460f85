//! What a rule asks of a call.

use std::{collections::BTreeMap, rc::Rc};

use lockgate_policy::facts::Url;

use crate::{
    Case,
    clock::{Clock, Zone},
    commands::{CommandMatcher, has_any, has_only, read_effects, require_effect},
    counters::Definition,
    earlier::Earlier,
    index::{self, Indexed, Requirement, Root, Subject, any_of},
    inquiry::Inquiry,
    logic::{Always, Match, Maybe, Never, opposite, sure},
    paths::{Host, PathMatcher},
    permissions::PermissionTests,
    tools::Tools,
    value::{Check, CheckKind, Operand, Test, Tests},
    yaml::{Fields, Node, Read},
};

pub const KEYS: [&str; 22] = [
    "tool",
    "arguments",
    "attributes",
    "counters",
    "time",
    "weekday",
    "zone",
    "commands",
    "paths",
    "hosts",
    "effects",
    "opaque",
    "confined",
    "agent",
    "requires",
    "holds",
    "used",
    "marks",
    "exercised",
    "private",
    "earlier",
    "unless",
];
/// The conditions of a rule for results.
pub const RESULT_KEYS: [&str; 9] =
    ["tool", "arguments", "attributes", "commands", "paths", "hosts", "result", "failed", "unless"];

pub struct Conditions {
    pub line: usize,
    /// The tool must be among each. Where no `tool` is named, these are the counters' tools.
    pub tools: Vec<Rc<Tools>>,
    /// Whether they have a `tool`, or are an exception to conditions that do.
    pub names_tool: bool,
    pub arguments: Option<Tests>,
    pub attributes: Option<Tests>,
    /// By the counter's index.
    pub counters: Vec<(usize, Test)>,
    pub clock: Option<Box<Clock>>,
    pub commands: Option<Indexed<CommandMatcher>>,
    pub paths: Option<Indexed<PathMatcher>>,
    pub hosts: Option<Indexed<Host>>,
    pub effects: Option<Vec<&'static str>>,
    pub opaque: Option<bool>,
    /// `opaque: any`, with which they can hold throughout an opaque call, by the facts' best guess.
    pub admits_opaque: bool,
    pub confined: Option<bool>,
    pub agent: Option<bool>,
    pub permissions: Option<Box<PermissionTests>>,
    pub private: Option<bool>,
    pub earlier: Vec<Earlier>,
    pub result: Option<Tests>,
    pub failed: Option<bool>,
    pub unless: Indexed<Conditions>,
    /// Whether they or an exception read a table, the history or a result. That part comes last.
    pub is_costly: bool,
}

/// What the file, or the conditions that these are an exception to, have settled.
#[derive(Clone, Copy)]
pub struct Surroundings<'a> {
    pub counters: &'a [Definition],
    pub counter_indexes: &'a BTreeMap<&'a str, usize>,
    pub zone: Option<&'a Zone>,
    pub names_tool: bool,
    /// The keys that an exception may have.
    pub keys: &'static [&'static str],
}

impl Conditions {
    pub fn read(node: &Node, fields: &Fields<'_>, around: Surroundings<'_>) -> Read<Self> {
        let (tools, zone) = (fields.get("tool", Tools::read)?, fields.get("zone", Zone::read)?);
        let names_tool = around.names_tool || tools.is_some();
        let around = Surroundings { names_tool, zone: zone.as_ref().or(around.zone), ..around };
        let counters =
            fields.get("counters", |node| read_counters(node, around))?.unwrap_or_default();
        let counted =
            counters.iter().filter_map(|(index, _)| around.counters[*index].tools.clone());
        let exception = |node: &Node| Self::read(node, &node.fields(around.keys)?, around);
        let confined = fields.get("confined", Node::boolean)?;
        let opaque = fields.get("opaque", |node| match node.text() {
            Ok("any") if confined == Some(true) => Ok(None),
            Ok("any") => Err(node.error("`opaque: any` needs `confined: true` beside it")),
            _ => node.boolean().map(Some),
        })?;
        let permissions = PermissionTests::read(fields)?.map(Box::new);
        let agent = fields.get("agent", |node| match node.boolean()? {
            false if permissions.is_some() => {
                Err(node.error("a run with no agent has no permissions or marks to test"))
            }
            agent => Ok(agent),
        })?;
        let mut conditions = Self {
            line: node.line(),
            tools: if names_tool {
                tools.map(Rc::new).into_iter().collect()
            } else {
                counted.collect()
            },
            names_tool,
            arguments: fields.get("arguments", |node| Tests::read(node, Operand::Argument))?,
            attributes: fields.get("attributes", |node| Tests::read(node, Operand::Attribute))?,
            counters,
            clock: Clock::read(fields, around.zone)?.map(Box::new),
            commands: fields.get("commands", CommandMatcher::read_list)?,
            paths: fields.get("paths", PathMatcher::read_list)?,
            hosts: fields.get("hosts", Host::read_list)?,
            effects: fields.get("effects", read_effects)?,
            opaque: opaque.flatten(),
            admits_opaque: opaque == Some(None),
            confined,
            agent,
            permissions,
            private: fields.get("private", Node::boolean)?,
            earlier: fields.get("earlier", |node| node.each(Earlier::read))?.unwrap_or_default(),
            result: fields.get("result", Tests::read_for_result)?,
            failed: fields.get("failed", Node::boolean)?,
            unless: Indexed::new(
                fields.get("unless", |node| node.each(exception))?.unwrap_or_default(),
                |own| own.requirements(Always),
            ),
            is_costly: false,
        };
        conditions.is_costly = conditions.any(&|own| {
            own.private.is_some()
                || !own.earlier.is_empty()
                || own.result.is_some()
                || [&own.arguments, &own.attributes].into_iter().flatten().any(Tests::asks_host)
        });
        match fields.node("zone") {
            Some(zone) if !conditions.any(&|own| own.clock.is_some()) => Err(zone.error(
                "this `zone` is for `time` and `weekday`, and there is neither; \
                 a counter's zone goes beside its `per`",
            )),
            _ => Ok(conditions),
        }
    }

    /// Whether something is true of them, or of an exception to them.
    pub fn any(&self, is_true: &impl Fn(&Self) -> bool) -> bool {
        is_true(self) || self.unless.iter().any(|exception| exception.any(is_true))
    }

    /// Each check on an argument, an attribute or a result, in them and in their exceptions.
    pub fn visit_checks<'t>(&'t self, visit: &mut impl FnMut(&'t Check)) {
        let earlier = self.earlier.iter().flat_map(|own| [&own.arguments, &own.result]);
        let all = [&self.arguments, &self.attributes, &self.result].into_iter().chain(earlier);
        all.flatten().flat_map(|tests| &tests.0).for_each(|(_, test)| test.visit(visit));
        self.unless.iter().for_each(|exception| exception.visit_checks(visit));
    }

    pub fn test_origins(&self) -> bool {
        let mut is_tested = false;
        self.visit_checks(&mut |check| is_tested |= matches!(check.kind, CheckKind::Origin(_)));
        is_tested
    }

    /// Whether they list commands, paths or hosts.
    pub fn has_subjects(&self) -> bool {
        self.commands.is_some() || self.paths.is_some() || self.hosts.is_some()
    }

    /// What a call must have for them to hold surely `enough`. Trying them on any other call leaves
    /// no trace. What is required for `Always` is required for `Maybe` too.
    pub fn requirements(&self, enough: Match) -> Vec<Requirement> {
        let mut required = self.requirements_of_call();
        let commands = self.commands.iter().flat_map(|own| own.iter());
        let commands = commands.map(CommandMatcher::requirements);
        let paths = self.paths.iter().flat_map(|own| own.iter()).map(PathMatcher::requirements);
        let hosts = self.hosts.iter().flat_map(|own| own.iter()).map(Host::requirements);
        if enough != Always {
            required.extend([any_of(commands), any_of(paths), any_of(hosts)].into_iter().flatten());
        } else if !self.any(&|own| own.permissions.is_some() || !own.counters.is_empty()) {
            // Those two leave a doubt for the verdict's message, even where the lists do not match.
            required.extend(match self.commands {
                Some(_) => any_of(commands),
                None => any_of(paths.chain(hosts)),
            });
        }
        required
    }

    /// As `requirements`, leaving aside the call's commands, paths and hosts.
    pub fn requirements_of_call(&self) -> Vec<Requirement> {
        let attributes = self.attributes.iter().flat_map(|tests| &tests.0);
        let attributes = attributes
            .flat_map(|(name, test)| index::of_test(test, &Root::Attribute(name.clone())));
        let tools = self.tools.iter().flat_map(|tools| tools.requirements());
        let arguments = self.arguments.iter().flat_map(index::of_tests);
        let effects = self.effects.as_deref().map(require_effect);
        tools.chain(arguments).chain(attributes).chain(effects).collect()
    }

    /// Whether they surely hold, for every command, path and host of a call that is not opaque.
    pub fn hold_throughout(&self, case: &Case<'_, '_>) -> bool {
        (case.facts.opaque.is_none() || self.admits_opaque)
            && self.call_is(Always, case)
            && !self.plain_exception_applies(Always, case)
            && self.cover_all_that_is_touched(case)
            && self.costly_part_is(Always, case)
    }

    /// Whether they surely hold, leaving aside the call's commands, paths and hosts.
    pub fn apply_to(&self, case: &Case<'_, '_>) -> bool {
        self.call_is(Always, case)
            && !self.plain_exception_applies(Always, case)
            && self.costly_part_is(Always, case)
    }

    /// If they may hold for some part of the call: that part, which may be empty.
    pub fn hold_somewhere(&self, case: &Case<'_, '_>) -> Option<String> {
        let subject = self.call_is(Maybe, case).then(|| self.subject(case))??;
        (!self.plain_exception_applies(Maybe, case) && self.costly_part_is(Maybe, case))
            .then_some(subject)
    }

    /// Whether, as an exception, they defeat conditions that need to be `enough`.
    fn defeat(&self, enough: Match, case: &Case<'_, '_>) -> bool {
        match enough {
            Always => self.hold_somewhere(case).is_some(),
            _ => self.hold_throughout(case),
        }
    }

    fn plain_exception_applies(&self, enough: Match, case: &Case<'_, '_>) -> bool {
        let mut exceptions = self.unless.candidates(&Subject::Call(case, opposite(enough)));
        exceptions.any(|exception| !exception.is_costly && exception.defeat(enough, case))
    }

    fn costly_part_is(&self, enough: Match, case: &Case<'_, '_>) -> bool {
        if !self.is_costly {
            return true;
        }
        let inquiry = Inquiry::new(case, enough);
        let holds = inquiry.explained(|| {
            let holds = self.inquire(enough, inquiry);
            if !holds && enough != Always {
                return Never;
            }
            // All that keeps a call from being allowed is asked about, so that its card shows it.
            let exceptions = self.unless.candidates(&Subject::Call(case, opposite(enough)));
            let costly = exceptions.filter(|exception| exception.is_costly);
            let defeats = costly.filter(|exception| exception.defeat(enough, case)).count();
            sure(holds && defeats == 0)
        });
        holds == Always
    }

    fn inquire(&self, enough: Match, inquiry: Inquiry<'_, '_, '_>) -> bool {
        let case = inquiry.case;
        let attribute = |(name, test): &(String, Test)| {
            inquiry.test(test, case.context.attribute(name).map(Into::into).as_ref()) >= enough
        };
        let passes = |tests, root: Option<_>| {
            root.map_or(Maybe, |root| inquiry.tests(tests, root)) >= enough
        };
        self.attributes.iter().flat_map(|tests| &tests.0).all(attribute)
            && self.arguments.iter().all(|tests| passes(tests, case.arguments()))
            && self
                .private
                .is_none_or(|wanted| inquiry.private(case.call.arguments_json(), wanted) >= enough)
            && self.earlier.iter().all(|earlier| earlier.evaluate(inquiry) >= enough)
            && self.result.iter().all(|tests| passes(tests, case.result()))
    }

    fn call_is(&self, enough: Match, case: &Case<'_, '_>) -> bool {
        // The costly part takes up the tests that are in doubt here.
        let enough_so_far = if self.is_costly { Maybe } else { enough };
        let holds = |tests: &Option<Tests>, evaluate: &dyn Fn(&Tests) -> Match| {
            tests.as_ref().is_none_or(|tests| evaluate(tests) >= enough_so_far)
        };
        let attribute = |name: &str| case.context.attribute(name).map(Into::into);
        self.tools.iter().all(|tools| tools.include(case.call.tool()))
            && self.confined.is_none_or(|wanted| case.context.confined() == wanted)
            && self.failed.is_none_or(|wanted| case.context.result_failed() == wanted)
            && self.agent.is_none_or(|wanted| case.context.has_agent() == wanted)
            && self.opaque.is_none_or(|wanted| case.facts.opaque.is_some() == wanted)
            && self.effects.as_ref().is_none_or(|effects| has_any(&case.facts.effects, effects))
            && holds(&self.arguments, &|tests| {
                case.arguments().map_or(Maybe, |a| tests.evaluate(a))
            })
            && holds(&self.attributes, &|tests| tests.evaluate_each(attribute))
            && self
                .clock
                .as_ref()
                .is_none_or(|clock| clock.holds_at(case.local_time(&clock.zone.name)))
            && self.permissions.as_ref().is_none_or(|tests| {
                case.permissions().map_or(Maybe, |all| sure(tests.hold(all))) >= enough
            })
            && self.counters.iter().all(|(index, test)| {
                case.total(*index).map_or(Maybe, |total| test.evaluate(Some(&total))) >= enough
            })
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
            Some(hosts) => Host::any_matches(hosts, url),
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
                Some(matchers) => CommandMatcher::evaluate_any(matchers, index, facts) == Always,
                None if has_url => has_only(effects, &["read", "write", "network"]),
                None => has_only(effects, &["read", "write"]),
            }
    }

    pub fn cover_path(&self, index: usize, case: &Case<'_, '_>) -> bool {
        match &self.paths {
            Some(matchers) => PathMatcher::any_picks(matchers, index, Always, case),
            None => case.facts.paths[index].workspace && !case.facts.paths[index].secret,
        }
    }

    /// Whether they are about this command in particular.
    pub fn pick_command(&self, index: usize, case: &Case<'_, '_>) -> bool {
        self.commands.is_some() && self.evaluate_command(Some(index), case) > Never
    }

    pub fn pick_path(&self, index: usize, case: &Case<'_, '_>) -> bool {
        self.paths.as_ref().is_some_and(|matchers| {
            self.evaluate_command(case.facts.paths[index].command, case) > Never
                && PathMatcher::any_picks(matchers, index, Maybe, case)
        })
    }

    fn evaluate_command(&self, index: Option<usize>, case: &Case<'_, '_>) -> Match {
        let Some(matchers) = &self.commands else { return Always };
        index.map_or(Never, |index| CommandMatcher::evaluate_any(matchers, index, &case.facts))
    }

    /// Where a rule lists commands too, a path or host counts only if one of those names it.
    fn subject(&self, case: &Case<'_, '_>) -> Option<String> {
        let facts = &case.facts;
        let evaluate = |command: Option<usize>| self.evaluate_command(command, case);
        let mut subject = None;
        if let Some(hosts) = &self.hosts {
            let mut urls = facts.urls.iter().filter(|url| evaluate(url.command) > Never);
            subject = Some(urls.find(|url| Host::any_matches(hosts, url))?.host.clone());
        }
        if self.paths.is_some() {
            let index = (0..facts.paths.len()).find(|index| self.pick_path(*index, case))?;
            subject = Some(facts.paths[index].path.clone());
        }
        if self.commands.is_some() && subject.is_none() {
            let index = (0..facts.commands.len()).find(|index| evaluate(Some(*index)) > Never)?;
            subject = Some(facts.commands[index].words.join(" "));
        }
        let why_opaque = || facts.opaque.clone().filter(|_| self.opaque.is_some());
        Some(subject.or_else(why_opaque).unwrap_or_default())
    }
}

fn read_counters(node: &Node, around: Surroundings<'_>) -> Read<Vec<(usize, Test)>> {
    let indexes = around.counter_indexes;
    let entry = |(name, test): &(Node, Node)| {
        if !indexes.contains_key(name.text()?) {
            name.one_of("counter", &indexes.keys().copied().collect::<Vec<_>>())?;
        }
        Ok((indexes[name.text()?], Test { line: name.line(), ..Test::read(test, Operand::Total)? }))
    };
    node.entries()?.iter().map(entry).collect()
}
