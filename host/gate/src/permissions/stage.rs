//! Checks one call against the agent's list of tools, its role, its loop, and the Rule of Two.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::{
    Access, Answerer, Bounds, Grant, Holdings, IndexMarks, Limit, Mark, MarkOrigin, Marks,
    Permission, Reach, RunAgent, RunKind,
    words::{in_words, listed, warning},
};
use crate::{Ask, Inputs, Name, Platform, Reason, Tool};

/// A card must be quick to read.
const HOSTS_ON_A_CARD_MAX: usize = 16;

/// What the stage leaves to a person. No fallback or judge answers it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct NativeAsk {
    /// What approving would allow.
    pub question: Question,
    /// Who may answer.
    pub answered_by: Answerer,
    /// Present if approving leaves a run, or an automation, with all three marks.
    pub warning: Option<String>,
}

/// What the permissions stage asks a person to allow.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Question {
    /// For the rest of the run.
    Grant(Grant),
    /// One call of a tool that asks a person at every call.
    AsksFirst,
    /// In a console run that holds all three marks.
    ActsOutside,
}

/// What holds of a call that the stage did not deny.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Permitted {
    /// All of these must be approved before it is allowed.
    pub asks: Vec<Ask>,
    /// The run's holdings after the call is allowed.
    pub holdings: Holdings,
    pub answer_is_trusted: bool,
}

pub(super) struct Check<'a> {
    platform: &'a Platform,
    agent: &'a RunAgent,
    pub bounds: &'a Bounds,
    pub tool: &'a Tool,
    arguments: &'a Value,
    reach: &'a Reach,
    needs: &'a [Permission],
    holdings: &'a Holdings,
    indexes: BTreeMap<Name, IndexMarks>,
    questions: Vec<(Question, Answerer)>,
}

pub(crate) fn authorize(
    agent: &RunAgent,
    inputs: &Inputs<'_>,
    tool: &Tool,
    reach: &Reach,
) -> Result<Permitted, Reason> {
    let (bounds, holdings) = (&agent.bounds, inputs.observed.holdings());
    if inputs.platform.always_offers(tool) {
        return Ok(Permitted {
            asks: Vec::new(),
            holdings: holdings.clone(),
            answer_is_trusted: true,
        });
    }
    let mut check = Check {
        platform: inputs.platform,
        agent,
        bounds,
        tool,
        arguments: inputs.call.arguments.value(),
        reach,
        needs: tool.declaration.needs().unwrap_or_default(),
        holdings,
        indexes: bounds.indexes_as_of(&inputs.observed.indexes),
        questions: Vec::new(),
    };
    check.layers()?;
    check.limits()?;
    let permitted = check.rule_of_two()?;
    let mut answerers =
        permitted.asks.iter().filter_map(|ask| Some(&ask.native.as_ref()?.answered_by));
    let is_personal = inputs.run.binding_of(tool).is_some_and(|binding| binding.owner.is_some());
    match permitted.asks.first() {
        Some(ask) if inputs.run.autonomous => {
            let message = format!(
                "{} (an autonomous run has nobody to ask, so the call is denied)",
                ask.reason.message
            );
            Err(Reason::new("nobody_to_ask", message))
        }
        _ if is_personal && answerers.any(|answerer| *answerer != Answerer::User) => {
            let message = "only its owner can decide a card for a personal connection, and this one would be for someone else";
            Err(Reason::new("nobody_to_ask", message))
        }
        _ => Ok(permitted),
    }
}

impl Check<'_> {
    fn layers(&mut self) -> Result<(), Reason> {
        let Bounds { agent, role, .. } = self.bounds;
        let tool = &self.tool.name;
        if !self.bounds.lists(tool.as_str()) {
            let needs =
                if self.needs.is_empty() { "no permission".into() } else { listed(self.needs) };
            return Err(Reason::new(
                "agent_tools",
                format!(
                    "stopped by the agent's list of tools: `{agent}` (role `{role}`) does not list `{tool}`, which needs {needs}. No grant adds a tool"
                ),
            ));
        }
        if self.tool.declaration.needs().is_none() {
            return Err(Reason::new(
                "undeclared",
                format!(
                    "`{tool}` does not declare what it `requires`, so the role `{role}` cannot bound it"
                ),
            ));
        }
        // Permissions that the role lacks come first, since no card for another one could help.
        let mut needs = self.needs.to_vec();
        needs.sort_by_key(|permission| self.bounds.access(*permission) != Access::NotInRole);
        for permission in needs {
            let needs = format!("`{tool}` needs `{permission}` (to {})", permission.words());
            match self.bounds.access(permission) {
                Access::Held => {}
                Access::Askable(answerer) => self.ask_for(permission, None, answerer.clone()),
                Access::NotInRole => {
                    return Err(Reason::new(
                        "role",
                        format!(
                            "stopped by the role: {needs}, which the role `{role}` does not hold"
                        ),
                    ));
                }
                Access::HeldBackByLoop => {
                    return Err(Reason::new(
                        "loop_ceiling",
                        format!(
                            "stopped by the loop's ceiling: {needs}, which the loop neither lists in `capabilities` nor lets the role `{role}` ask for"
                        ),
                    ));
                }
                Access::OnlyInLoops => {
                    return Err(Reason::new(
                        "loops_only",
                        format!(
                            "stopped outside a loop: {needs}, which belongs to loops alone, and not to the role `{role}` or any other"
                        ),
                    ));
                }
            }
        }
        Ok(())
    }

    fn limits(&mut self) -> Result<(), Reason> {
        let open = Limit::default();
        for &permission in self.needs {
            let limit = self.bounds.permissions.get(&permission).unwrap_or(&open);
            if self.reach.url_is_a_file {
                return Err(self.beyond(permission, "a URL that names a local file"));
            }
            let is_limited = limit.hosts.is_some()
                || limit.paths.is_some()
                || permission == Permission::CallEndpoint;
            let asks_which_host = permission.takes_hosts() && self.bounds.leaves_open(permission);
            if let Some(why) = self.reach.unknown.as_ref().filter(|_| is_limited || asks_which_host)
            {
                return Err(
                    self.beyond(permission, &format!("a call whose reach cannot be known ({why})"))
                );
            }
            if let Some(what) = self.reach.outside.get(&permission) {
                return Err(self.beyond(permission, what));
            }
            match permission {
                _ if limit.hosts.is_some() || asks_which_host => self.hosts(permission, limit)?,
                _ if permission.takes_connections() => self.connection(permission, limit)?,
                Permission::SearchIndexes
                    if !self.indexes.is_empty() && self.searched().is_none() =>
                {
                    return Err(Reason::new(
                        "agent_indexes",
                        format!(
                            "stopped by the agent's list of indexes: `{}` (role `{}`) may use `{permission}` only on {}",
                            self.bounds.agent,
                            self.bounds.role,
                            listed(self.indexes.keys())
                        ),
                    ));
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn hosts(&mut self, permission: Permission, limit: &Limit) -> Result<(), Reason> {
        let widen = self.bounds.terms.as_ref().and_then(|terms| terms.widen.clone());
        let answerer = if limit.hosts.is_some() { widen } else { Some(Answerer::User) };
        if limit.hosts.is_some() && self.reach.hosts.is_empty() {
            return Err(self.beyond(permission, "a call that names no host"));
        }
        for (count, host) in
            self.reach.hosts.iter().filter(|host| !limit.has_host(host)).enumerate()
        {
            match answerer.clone().filter(|_| count < HOSTS_ON_A_CARD_MAX && host.len() <= 253) {
                Some(answerer) => self.ask_for(permission, Some(host), answerer),
                None => return Err(self.beyond(permission, &format!("the host {host:.253?}"))),
            }
        }
        Ok(())
    }

    fn connection(&mut self, permission: Permission, limit: &Limit) -> Result<(), Reason> {
        let declaration = &self.tool.declaration;
        let by_argument = declaration
            .connection_argument
            .as_ref()
            .map(|name| self.arguments[name].as_str()?.parse().ok());
        let named: Option<Option<Name>> = declaration.connection.clone().map(Some).or(by_argument);
        match (named, &limit.connections) {
            (Some(Some(name)), Some(listed)) if listed.contains(&name) => {}
            (Some(Some(name)), Some(_)) => {
                return Err(self.beyond(permission, &format!("the connection `{name}`")));
            }
            (_, None) if !self.bounds.leaves_open(permission) => {}
            (Some(Some(name)), None) => {
                self.ask_for(permission, Some(name.as_str()), Answerer::User)
            }
            // The tool has one service of its own, so there is nothing to choose.
            (None, None) => {}
            _ => return Err(self.beyond(permission, "a call that names no connection")),
        }
        Ok(())
    }

    /// The indexes that the call searches, unless it names one that the agent does not list.
    fn searched(&self) -> Option<BTreeSet<Name>> {
        let named = &self.arguments[self.tool.declaration.index_argument.as_ref()?];
        let named = named.as_array().map_or(std::slice::from_ref(named), Vec::as_slice);
        let listed = |name: &Value| Some(self.indexes.get_key_value(name.as_str()?)?.0.clone());
        named.iter().map(listed).collect::<Option<BTreeSet<_>>>().filter(|all| !all.is_empty())
    }

    fn rule_of_two(mut self) -> Result<Permitted, Reason> {
        let mut held = self.agent.held(self.holdings);
        held.extend(self.needs);
        let origins = self.bounds.origins(&held, &self.indexes);
        let has_all_three =
            origins.iter().map(|(_, marks)| *marks).collect::<Marks>().is_all_three();
        let mut warning = has_all_three.then(|| warning("This run", &origins));
        let searched = self
            .searched()
            .filter(|_| self.needs.contains(&Permission::SearchIndexes))
            .unwrap_or_default();
        let mut acts_outside =
            self.needs.iter().filter(|permission| permission.marks().has(Mark::ActsOutside));
        if self.agent.kind != RunKind::Console {
            // Publishing has ruled this out, unless an index has lost a mark since.
            let has_changed = |name: &Name| self.indexes.get(name) != self.bounds.indexes.get(name);
            if has_all_three
                && (acts_outside.next().is_some()
                    || !self.questions.is_empty()
                    || searched.iter().any(has_changed))
            {
                return Err(Reason::new(
                    "rule_of_two",
                    format!(
                        "stopped by the Rule of Two: with {}, `{}` (role `{}`) would hold {}. This action belongs to a separate agent that reads nothing",
                        listed(self.needs),
                        self.bounds.agent,
                        self.bounds.role,
                        in_words(&origins)
                    ),
                ));
            }
            warning = None;
        } else if has_all_three
            && acts_outside.any(|permission| {
                let is_excused =
                    self.holdings.yolo || self.bounds.granted_by_loop.contains(permission);
                !(self.holdings.was_warned && is_excused)
            })
        {
            self.questions.push((Question::ActsOutside, Answerer::User));
        }
        if self.platform.asks_first(self.tool) {
            // A visitor must not be the one who approves.
            let answerer = if self.agent.kind == RunKind::Console {
                Answerer::User
            } else {
                Answerer::Operator
            };
            self.questions.push((Question::AsksFirst, answerer));
        }
        let mut holdings = self.holdings_after(&searched);
        holdings.was_warned |= warning.is_some() && !self.questions.is_empty();
        let warning = warning.or_else(|| self.automation_warning());
        let asks = self
            .questions
            .iter()
            .map(|(question, answerer)| self.ask(question, answerer, warning.clone()))
            .collect();
        Ok(Permitted { asks, holdings, answer_is_trusted: self.answer_is_trusted(&searched) })
    }

    fn holdings_after(&self, searched: &BTreeSet<Name>) -> Holdings {
        let mut after = self.holdings.clone();
        after.grants.extend(self.questions.iter().filter_map(|(question, _)| match question {
            Question::Grant(grant) => Some(grant.clone()),
            _ => None,
        }));
        after.used.extend(self.needs);
        after.searched.extend(searched.iter().cloned());
        after.has_untrusted_output |= self.bounds.untrusted_tools.contains(&self.tool.name);
        after.has_touched_sources |= self.needs.contains(&Permission::RunCode)
            || (self.needs.contains(&Permission::WriteWorkspace)
                && self.reach.may_write_a_trusted_source);
        after
    }

    fn answer_is_trusted(&self, searched: &BTreeSet<Name>) -> bool {
        let is_trusted =
            |name: &Name| self.indexes.get(name).is_some_and(|index| index.trust.is_some());
        match self.needs {
            _ if self.tool.declaration.is_client() => false,
            _ if self.tool.declaration.trusted_output => true,
            [Permission::SearchIndexes] => !searched.is_empty() && searched.iter().all(is_trusted),
            [Permission::ReadWorkspace] => {
                self.reach.reads_only_trusted_sources && !self.holdings.has_touched_sources
            }
            _ => false,
        }
    }

    /// A warning for the card, if the call installs an automation that would hold all three marks.
    fn automation_warning(&self) -> Option<String> {
        let wanted = self.arguments[self.platform.automation_permissions_argument]
            .as_array()
            .filter(|_| self.needs.contains(&Permission::InstallAutomations))?;
        let wanted: BTreeSet<_> =
            wanted.iter().filter_map(|name| Permission::deserialize(name).ok()).collect();
        let origins: Vec<_> =
            wanted.iter().map(|each| (MarkOrigin::Permission(*each), each.marks())).collect();
        wanted
            .iter()
            .map(|each| each.marks())
            .collect::<Marks>()
            .is_all_three()
            .then(|| warning("This automation", &origins))
    }

    fn ask_for(&mut self, permission: Permission, target: Option<&str>, answerer: Answerer) {
        if !self.holdings.has(permission, target) {
            self.questions.push((
                Question::Grant(Grant { permission, target: target.map(Into::into) }),
                answerer,
            ));
        }
    }
}
