//! Reads, reviews and removes the definitions that a tenant has stored.

use std::collections::BTreeSet;

use lockgate_api::{
    AgentRole, Definitions, Error, Index, Loop, LoopVersion, Named, Page, Result, Review,
    StoredAgent,
};
use lockgate_gate::{Name, permissions::LoopRef};

use super::{
    Agents,
    resolve::{Resolved, TenantDefinitions, parse_frozen_tools, resolve},
};
use crate::{
    identity::{Action, Caller},
    objects::{OBJECTS_IN_A_PAGE, Object},
    tasks::spawn_blocking,
};

impl Agents {
    /// A page of the tenant's roles, agents, loops or indexes.
    pub async fn definitions<T: Object>(
        &self,
        caller: &Caller,
        after: Option<&Name>,
    ) -> Result<Page<T>> {
        let is_a_definition =
            [AgentRole::KIND, StoredAgent::KIND, Loop::KIND, Index::KIND].contains(&T::KIND);
        caller.may(if is_a_definition { Action::ReadDefinitions } else { Action::Audit })?;
        self.objects.page(&caller.tenant, after, OBJECTS_IN_A_PAGE).await
    }

    /// A published version of a loop. `wanted` is `NAME:VERSION`, or `NAME` for the latest.
    pub async fn loop_version(
        &self,
        caller: &Caller,
        wanted: &str,
    ) -> Result<(LoopRef, LoopVersion)> {
        caller.may(Action::ReadDefinitions)?;
        self.find_loop(&caller.tenant, wanted).await
    }

    /// The review of a published version, without the marks that its indexes have lost since.
    pub async fn loop_review(&self, caller: &Caller, version: &LoopVersion) -> Result<Review> {
        caller.may(Action::ReadDefinitions)?;
        let now = self.tenant_definitions(&caller.tenant, &version.definitions).await?.indexes;
        let (mut agents, mut lost) = (version.agents.clone(), BTreeSet::new());
        for bounds in agents.values_mut() {
            let indexes = bounds.indexes_as_of(&now);
            for ((name, then), now) in bounds.indexes.iter().zip(indexes.values()) {
                for (has_changed, was) in
                    [(then.trust != now.trust, "trusted"), (then.public != now.public, "public")]
                {
                    lost.extend(has_changed.then(|| format!(
                        "the index `{name}` was {was} when this version was published, and that has been withdrawn"
                    )));
                }
            }
            bounds.indexes = indexes;
        }
        if lost.is_empty() {
            return Ok(version.review.clone());
        }
        let (tools, limits) =
            (version.definitions.tools.clone(), self.limits.for_any_count_of_tools());
        let tools = spawn_blocking(move || parse_frozen_tools(&tools, &limits)).await?;
        let mut review = Resolved { tools: tools.map_err(Error::damaged)?, agents }.review();
        review.warnings.extend(lost);
        Ok(review)
    }

    /// What one of the tenant's agents could hold, with its role and its indexes as they are now.
    pub async fn agent_review(&self, caller: &Caller, name: &Name) -> Result<Review> {
        caller.may(Action::ReadDefinitions)?;
        let (_, resolved) = self.resolved_agent(&caller.tenant, name).await?;
        Ok(resolved.map_or_else(Review::refusing, |resolved| resolved.review()))
    }

    /// Removes a role. Published versions and live runs keep their copy of it.
    pub async fn remove_role(&self, caller: &Caller, name: &Name) -> Result<Named<AgentRole>> {
        caller.administer(&self.objects).await?.remove(name).await
    }

    pub async fn remove_agent(&self, caller: &Caller, name: &Name) -> Result<Named<StoredAgent>> {
        self.objects.edit(&caller.tenant, caller.may_publish(name)?).await?.remove(name).await
    }

    /// Removes a loop, so that no new run can use it. Its live runs go on.
    pub async fn remove_loop(&self, caller: &Caller, name: &Name) -> Result<Named<Loop>> {
        self.objects.edit(&caller.tenant, caller.may_publish(name)?).await?.remove(name).await
    }

    pub(super) async fn find_loop(
        &self,
        tenant: &Name,
        wanted: &str,
    ) -> Result<(LoopRef, LoopVersion)> {
        let (name, version, digest) =
            self.objects.find_version(tenant, wanted, |found: Loop| found.versions).await?;
        let stored = serde_json::from_slice(&self.store.blob(tenant, digest).await?);
        Ok((LoopRef { name, version, digest }, stored.map_err(Error::damaged)?))
    }

    pub(super) async fn resolved_agent(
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

    pub(super) async fn tenant_definitions(
        &self,
        tenant: &Name,
        definitions: &Definitions,
    ) -> Result<TenantDefinitions> {
        let mut found = TenantDefinitions::default();
        let roles =
            definitions.agents.values().map(|agent| &agent.role).chain(definitions.roles.keys());
        for name in roles.collect::<BTreeSet<_>>() {
            found
                .roles
                .extend(self.objects.object(tenant, name).await?.map(|role| (name.clone(), role)));
        }
        for name in
            definitions.agents.values().flat_map(|agent| &agent.indexes).collect::<BTreeSet<_>>()
        {
            found.indexes.extend(
                self.objects
                    .object::<Index>(tenant, name)
                    .await?
                    .map(|index| (name.clone(), index.marks())),
            );
        }
        Ok(found)
    }

    /// Runs [`resolve`] on a blocking thread, since it compiles schemas.
    pub(super) async fn resolved(
        &self,
        definitions: Definitions,
        tenant_definitions: TenantDefinitions,
    ) -> Result<Result<Resolved, Vec<String>>> {
        let limits = self.limits;
        spawn_blocking(move || resolve(&definitions, &tenant_definitions, &limits)).await
    }
}
