//! Gives a new run its agent, and shows where that run stands.

use lockgate_gate::{
    Digest, Name, Person, RunId, ToolName, ToolSet,
    permissions::{Access, Bounds, Holdings, LoopRef, RunAgent, RunKind, Standing},
};
use lockgate_ledger::Redacted;
use lockgate_store::Needs;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::{
    Definitions, Review, StoredAgent, observe_indexes,
    resolve::{Resolved, catalogue},
    watched_indexes,
};
use crate::{
    Caller, Error, Lockgate, NewRun, Result,
    access::{ADMIN, Action},
    runs::LiveRun,
    watched::Seen,
};

/// What a harness needs to instruct the model, and where the run stands.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct AgentView {
    pub name: Name,
    pub role: Name,
    pub kind: RunKind,
    pub published: Option<LoopRef>,
    pub instructions: Option<String>,
    /// The tools to show the model: those that the run can use or ask for.
    #[schema(value_type = Vec<Object>)]
    pub tools: Vec<Box<RawValue>>,
    pub sources: Vec<SourceMark>,
    pub permissions: Standing,
    pub holdings: Holdings,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct SourceMark {
    pub path: String,
    pub trusted: bool,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Yolo {
    pub on: bool,
}

impl Lockgate {
    /// The system instruction of the run's agent, as it was frozen.
    pub(crate) async fn instructions_of(&self, run: &LiveRun) -> Result<Option<String>> {
        let Some(digest) = run.frozen.agent.as_ref().and_then(|agent| agent.instructions) else {
            return Ok(None);
        };
        String::from_utf8(self.0.store.blob(&run.tenant, digest).await?)
            .map(Some)
            .map_err(Error::damaged)
    }

    /// The agent that `new` names, and the tools that its run freezes.
    pub(crate) async fn cast(
        &self,
        caller: &Caller,
        new: &NewRun,
    ) -> Result<Option<(RunAgent, Box<RawValue>)>> {
        let tenant = &caller.tenant;
        let (published, definitions, mut bounds) = match (&new.workflow, &new.agent) {
            (None, None) if new.kind.is_some() => {
                return Err(Error::invalid("kind", "only a run with an `agent` has one"));
            }
            (None, None) => return Ok(None),
            _ if new.tools.is_some() => {
                return Err(Error::invalid("tools", "an agent's tools are in its definition"));
            }
            (Some(wanted), name) => {
                let (published, mut version) = self.find_loop(tenant, wanted).await?;
                let only =
                    version.agents.keys().next().filter(|_| version.agents.len() == 1).cloned();
                let name = name.clone().or(only).ok_or_else(|| {
                    Error::invalid("agent", "is missing, and the loop has several")
                })?;
                (
                    Some(published),
                    version.definitions,
                    version.agents.remove(&name).ok_or(Error::NotFound("agent in this loop"))?,
                )
            }
            (None, Some(name)) => {
                let (definitions, bounds) = self.console_agent(tenant, name).await?;
                (None, definitions, bounds)
            }
        };
        let kind =
            new.kind.unwrap_or(if published.is_some() { RunKind::Loop } else { RunKind::Console });
        match (kind, &bounds.terms) {
            (RunKind::Console, _) => leave_loop(&mut bounds),
            (RunKind::Visitor, Some(terms)) if !terms.is_public => {
                return Err(Error::invalid(
                    "kind",
                    "a visitor needs a public loop, and this one has no `delivery`",
                ));
            }
            (_, None) => return Err(Error::invalid("loop", "is missing")),
            _ => {}
        }
        let user = match (&new.invoker, caller.member()) {
            (Some(_), _) if kind == RunKind::Visitor => {
                return Err(Error::invalid("invoker", "a visitor is no member"));
            }
            (Some(invoker), _) => self.person(tenant, "invoker", invoker).await?,
            (None, Some(own)) => Person { name: own.name.clone(), id: own.member.id.clone() },
            (None, None) => Person { name: Name::constant(ADMIN), id: Name::constant(ADMIN) },
        };
        let mut instructions = None;
        if let Some(text) =
            definitions.agents.get(&bounds.agent).and_then(|agent| agent.instructions.as_ref())
        {
            self.0
                .store
                .put_blob(tenant, *instructions.insert(Digest::of(text)), text.as_bytes())
                .await?;
        }
        let tools = RawValue::from_string(catalogue(&definitions.tools)).map_err(Error::damaged)?;
        Ok(Some((RunAgent { kind, user, published, instructions, bounds }, tools)))
    }

    /// What one of the tenant's agents could hold, with its role and its indexes as they are now.
    pub async fn agent_review(&self, caller: &Caller, name: &Name) -> Result<Review> {
        caller.may(Action::ReadDefinitions)?;
        let (_, resolved) = self.resolved_agent(&caller.tenant, name).await?;
        Ok(resolved.map_or_else(Review::refusing, |resolved| resolved.review()))
    }

    async fn console_agent(&self, tenant: &Name, name: &Name) -> Result<(Definitions, Bounds)> {
        let (definitions, resolved) = self.resolved_agent(tenant, name).await?;
        let mut resolved = resolved.map_err(|problems| Error::Conflict(problems.join("\n")))?;
        Ok((definitions, resolved.agents.remove(name).ok_or(Error::NotFound("agent"))?))
    }

    async fn resolved_agent(
        &self,
        tenant: &Name,
        name: &Name,
    ) -> Result<(Definitions, Result<Resolved, Vec<String>>)> {
        let StoredAgent { agent, own_tools } =
            self.object(tenant, name).await?.ok_or(Error::NotFound("agent"))?;
        let definitions = Definitions {
            agents: [(name.clone(), agent)].into(),
            tools: own_tools,
            ..Definitions::default()
        };
        let resolved = self
            .resolved(definitions.clone(), self.surroundings(tenant, &definitions).await?)
            .await?;
        Ok((definitions, resolved))
    }

    pub async fn run_agent(&self, caller: &Caller, run: &RunId) -> Result<AgentView> {
        let run = self.run_to_read(caller, run).await?;
        self.agent_view(&run, &*self.tools_of(&run).await?)
            .await?
            .ok_or(Error::NotFound("agent in this run"))
    }

    pub(crate) async fn agent_view(
        &self,
        run: &LiveRun,
        tools: &ToolSet,
    ) -> Result<Option<AgentView>> {
        let Some(agent) = &run.frozen.agent else { return Ok(None) };
        self.saw_holdings(run, self.0.store.holdings(&run.frozen.id).await?)?;
        let holdings = Holdings::clone(&run.known_holdings().unwrap_or_default().holdings);
        let seen = Seen::read(self, &watched_indexes(&run.tenant, &run.frozen)).await?;
        let instructions = self.instructions_of(run).await?;
        let offered = tools
            .iter()
            .filter(|tool| run.frozen.offers(&lockgate_engine::builtin::PLATFORM, tool));
        let offered: Result<_, _> =
            offered.map(|tool| RawValue::from_string(tools.entry(tool).into())).collect();
        let sources = agent.bounds.terms.iter().flat_map(|terms| &terms.sources);
        Ok(Some(AgentView {
            name: agent.bounds.agent.clone(),
            role: agent.bounds.role.clone(),
            kind: agent.kind,
            published: agent.published.clone(),
            instructions,
            tools: offered.map_err(Error::damaged)?,
            sources: sources
                .map(|(path, trusted)| SourceMark {
                    path: path.clone(),
                    trusted: *trusted && !holdings.has_touched_sources,
                })
                .collect(),
            permissions: agent.standing(&holdings, &observe_indexes(&seen, &run.frozen), &[]),
            holdings,
        }))
    }

    /// The names of the tools that a model is to be shown, in order.
    pub async fn offered_tools(&self, caller: &Caller, run: &RunId) -> Result<Vec<ToolName>> {
        let run = self.run_for(caller, Action::ReadRun, run).await?;
        Ok(self
            .tools_of(&run)
            .await?
            .iter()
            .filter(|tool| run.frozen.offers(&lockgate_engine::builtin::PLATFORM, tool))
            .map(|tool| tool.name.clone())
            .collect())
    }

    /// The choice of a console run's own person to skip the cards for acting outside, and no others.
    pub async fn set_yolo(&self, caller: &Caller, run: &RunId, Yolo { on }: Yolo) -> Result<Yolo> {
        let run = self
            .live_run(run)
            .await?
            .filter(|run| run.tenant == caller.tenant)
            .ok_or(Error::NotFound("run"))?;
        let agent = run
            .frozen
            .agent
            .as_ref()
            .filter(|agent| agent.kind == RunKind::Console && caller.is(&agent.user.id));
        let by = agent
            .ok_or_else(|| {
                Error::Forbidden("only the person whose console run it is can choose that".into())
            })?
            .user
            .name
            .clone();
        loop {
            let known = run.known_holdings().unwrap_or_default();
            let mut after = Holdings::clone(&known.holdings);
            after.yolo = on;
            let (mut change, by) =
                (self.holdings_change(&run.frozen.id, &known, Some(&after))?, by.clone());
            let changed = self.change_run(
                &run,
                Needs { holdings: true, ..Needs::default() },
                move |tx, now_ms| {
                    let is_current = change.is_current(tx);
                    if is_current && known.holdings.yolo != on {
                        change.write(tx);
                        tx.append(now_ms, Redacted::yolo_chosen(&by, on));
                    }
                    (is_current, tx.holdings().cloned())
                },
            );
            let (is_done, row) = changed.await?;
            self.saw_holdings(&run, row)?;
            if is_done {
                return Ok(Yolo { on });
            }
        }
    }
}

/// A console run has no ceiling, and nothing that belongs to loops.
fn leave_loop(bounds: &mut Bounds) {
    if bounds.terms.is_some() {
        let held = bounds
            .permissions
            .keys()
            .filter(|permission| bounds.access(**permission) == Access::Held);
        (bounds.granted_by_loop, bounds.terms) = (held.copied().collect(), None);
    }
}
