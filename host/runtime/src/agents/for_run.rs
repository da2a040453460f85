//! Finds the agent that a new run names.

use lockgate_api::{Definitions, Error, NewRun, Result, Review, StoredAgent};
use lockgate_gate::{
    Digest, Name, Person,
    permissions::{Access, Bounds, RunAgent, RunKind},
};
use serde_json::value::RawValue;

use super::{
    Agents,
    resolve::{Resolved, catalogue},
};
use crate::identity::{ADMIN, Action, Caller};

impl Agents {
    /// The agent that `new` names, and the tools that its run freezes.
    pub(crate) async fn agent_for_run(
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
            (Some(invoker), _) => self.objects.person(tenant, "invoker", invoker).await?,
            (None, Some(own)) => Person { name: own.name.clone(), id: own.member.id.clone() },
            (None, None) => Person { name: Name::constant(ADMIN), id: Name::constant(ADMIN) },
        };
        let mut instructions = None;
        if let Some(text) =
            definitions.agents.get(&bounds.agent).and_then(|agent| agent.instructions.as_ref())
        {
            self.store
                .put_blob(tenant, *instructions.insert(Digest::of(text)), text.as_bytes())
                .await?;
        }
        let tools = catalogue(&definitions.tools)
            .and_then(RawValue::from_string)
            .map_err(Error::damaged)?;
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
        let mut resolved =
            resolved.map_err(|problems| Error::Conflict(problems.join("\n").into()))?;
        Ok((definitions, resolved.agents.remove(name).ok_or(Error::NotFound("agent"))?))
    }

    async fn resolved_agent(
        &self,
        tenant: &Name,
        name: &Name,
    ) -> Result<(Definitions, Result<Resolved, Vec<String>>)> {
        let StoredAgent { agent, own_tools } =
            self.objects.object(tenant, name).await?.ok_or(Error::NotFound("agent"))?;
        let definitions = Definitions {
            agents: [(name.clone(), agent)].into(),
            tools: own_tools,
            ..Definitions::default()
        };
        let resolved = self
            .resolved(definitions.clone(), self.tenant_definitions(tenant, &definitions).await?)
            .await?;
        Ok((definitions, resolved))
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
