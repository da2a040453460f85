//! Stores definitions: a loop as a new version that never changes, or else the tenant's roles and agents.

use std::collections::{BTreeMap, BTreeSet};

use lockgate_api::{
    AgentRole, Applied, ApplyOptions, Definitions, Error, Index, Loop, LoopVersion, Named, Page,
    Result, Review, StoredAgent, Webhook,
};
use lockgate_gate::{
    Digest, Name,
    permissions::{Answerer, Bounds, LoopRef},
};

use super::{
    Agents,
    replace::Replaced,
    resolve::{Resolved, TenantDefinitions, parse_catalogue, resolve},
};
use crate::{
    identity::{Action, Caller},
    objects::{OBJECTS_IN_A_PAGE, Object},
    tasks::spawn_blocking,
};

impl Agents {
    /// Reviews the file and, unless that finds a problem, stores all of it.
    pub async fn apply_definitions(
        &self,
        caller: &Caller,
        definitions: Definitions,
        options: ApplyOptions,
    ) -> Result<Applied> {
        let (tenant, by) = (&caller.tenant, caller.may(Action::Publish)?);
        // First, so that storing notices any change that comes after the checks below.
        let replaced =
            Replaced::read(&mut self.objects.edit(tenant, by).await?, &definitions).await?;
        let tenant_definitions = self.tenant_definitions(tenant, &definitions).await?;
        if !options.dry_run {
            may_store(caller, &definitions, &tenant_definitions)?;
        }
        let (agents, mut review) =
            match self.resolved(definitions.clone(), tenant_definitions).await? {
                Ok(resolved) => (resolved.agents.clone(), resolved.review()),
                Err(problems) => (BTreeMap::new(), Review::refusing(problems)),
            };
        review.problems.extend(self.missing_webhooks(tenant, &definitions).await?);
        if let Some(run) = &options.proposed_by {
            self.store
                .run(run)
                .await?
                .filter(|(run, _)| run.tenant == *tenant)
                .ok_or(Error::NotFound("run"))?;
            review.problems.extend(self.newly_trusted(tenant, &definitions).await?);
        }
        let stored_agents = as_stored(&definitions, &agents);
        if review.problems.is_empty() {
            review.warnings.extend(replaced.warnings(&definitions, &stored_agents));
            self.review_other_agents(tenant, &definitions, &replaced, &mut review).await?;
        }
        let latest = match &definitions.workflow {
            Some(workflow) => self.objects.object::<Loop>(tenant, &workflow.name).await?,
            None => None,
        };
        let shown = serde_json::to_vec(&(&review, &replaced, &latest)).map_err(Error::damaged)?;
        let review_digest = Some(Digest::of(shown));
        let other_agents = replaced.others.keys().cloned().collect();
        if options.dry_run {
            return Ok(Applied { published: None, review, other_agents, review_digest });
        }
        if options.expect.is_some() && options.expect != review_digest {
            return Err(changed_since_review());
        }
        if !review.problems.is_empty() {
            return Err(Error::Invalid(review.problems.join("\n").into()));
        }
        let Some(name) = definitions.workflow.as_ref().map(|workflow| workflow.name.clone()) else {
            let mut edit = self.objects.edit(tenant, by).await?;
            if Replaced::read(&mut edit, &definitions).await? != replaced {
                return Err(changed_since_review());
            }
            for (name, role) in &definitions.roles {
                edit.set(name, Some(role), None).await?;
            }
            for (name, agent) in &stored_agents {
                edit.set(name, Some(agent), None).await?;
            }
            edit.tx.commit().await?;
            return Ok(Applied { published: None, review, other_agents, review_digest });
        };
        let version = LoopVersion { definitions, agents, review, proposed_by: options.proposed_by };
        let bytes = serde_json::to_vec(&version).map_err(Error::damaged)?;
        let digest = Digest::of(&bytes);
        self.store.put_blob(tenant, digest, &bytes).await?;
        let mut edit = self.objects.edit(tenant, by).await?;
        let mut stored = edit.get::<Loop>(&name).await?.unwrap_or_default();
        let number = stored.versions.add(digest);
        edit.put(&name, stored, None).await?;
        Ok(Applied {
            published: Some(LoopRef { name, version: number, digest }),
            review: version.review,
            other_agents,
            review_digest,
        })
    }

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

    /// `wanted` is a name for its latest version, or `NAME:VERSION`.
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
        let tools = spawn_blocking(move || parse_catalogue(&tools, &limits)).await?;
        let mut review = Resolved { tools: tools.map_err(Error::damaged)?, agents }.review();
        review.warnings.extend(lost);
        Ok(review)
    }

    /// Published versions and live runs keep it.
    pub async fn remove_role(&self, caller: &Caller, name: &Name) -> Result<Named<AgentRole>> {
        caller.administer(&self.objects).await?.remove(name).await
    }

    pub async fn remove_agent(&self, caller: &Caller, name: &Name) -> Result<Named<StoredAgent>> {
        self.objects.edit(&caller.tenant, caller.may_publish(name)?).await?.remove(name).await
    }

    /// No more of its runs can be created. Those that exist go on.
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

    pub(super) async fn resolved(
        &self,
        definitions: Definitions,
        tenant_definitions: TenantDefinitions,
    ) -> Result<Result<Resolved, Vec<String>>> {
        let limits = self.limits;
        Ok(spawn_blocking(move || resolve(&definitions, &tenant_definitions, &limits)).await?)
    }

    /// Adds each agent that the file changes without naming it, as it would be afterwards.
    async fn review_other_agents(
        &self,
        tenant: &Name,
        file: &Definitions,
        replaced: &Replaced,
        review: &mut Review,
    ) -> Result<()> {
        for (name, StoredAgent { agent, own_tools }) in &replaced.others {
            let role = file.roles.get_key_value(&agent.role);
            let alone = Definitions {
                agents: [(name.clone(), agent.clone())].into(),
                roles: role.map(|(name, role)| (name.clone(), role.clone())).into_iter().collect(),
                tools: own_tools.clone(),
                ..Definitions::default()
            };
            let tenant_definitions = self.tenant_definitions(tenant, &alone).await?;
            match self.resolved(alone, tenant_definitions).await? {
                Ok(resolved) => {
                    let Review { agents, mut indexes, .. } = resolved.review();
                    indexes.retain(|new| review.indexes.iter().all(|old| old.name != new.name));
                    review.agents.extend(agents);
                    review.indexes.extend(indexes);
                }
                // They are that agent's own, so they do not keep the file from being stored.
                Err(problems) => review.warnings.extend(problems),
            }
        }
        Ok(())
    }

    async fn missing_webhooks(
        &self,
        tenant: &Name,
        definitions: &Definitions,
    ) -> Result<Vec<String>> {
        let answerers = definitions
            .workflow
            .iter()
            .flat_map(|workflow| workflow.grantable.values().chain(&workflow.widen));
        let mut problems = Vec::new();
        for answerer in answerers.collect::<Vec<_>>() {
            if let Answerer::External(name) = answerer
                && self.objects.object::<Webhook>(tenant, name).await?.is_none()
            {
                problems
                    .push(format!("loop: there is no webhook `{name}` to sign an external answer"));
            }
        }
        Ok(problems)
    }
}

fn changed_since_review() -> Error {
    Error::Conflict(
        "a role, an agent, an index or the loop has changed since this file was reviewed; review it again".into(),
    )
}

/// Each of a file's agents, with those of the file's own tools that it lists.
fn as_stored(file: &Definitions, bounds: &BTreeMap<Name, Bounds>) -> BTreeMap<Name, StoredAgent> {
    let stored = file.agents.iter().zip(bounds.values()).map(|((name, agent), bounds)| {
        let own_tools = file
            .tools
            .iter()
            .filter(|tool| bounds.lists(tool["name"].as_str().unwrap_or_default()));
        (
            name.clone(),
            StoredAgent { agent: agent.clone(), own_tools: own_tools.cloned().collect() },
        )
    });
    stored.collect()
}

fn may_store(
    caller: &Caller,
    definitions: &Definitions,
    tenant_definitions: &TenantDefinitions,
) -> Result<()> {
    match &definitions.workflow {
        Some(workflow) => caller.may_publish(&workflow.name).map(drop)?,
        None => {
            definitions.agents.keys().try_for_each(|name| caller.may_publish(name).map(drop))?
        }
    }
    match definitions
        .roles
        .iter()
        .find(|(name, role)| tenant_definitions.roles.get(*name) != Some(role))
    {
        Some((name, _)) if caller.may(Action::Administer).is_err() => {
            Err(Error::Forbidden(format!(
                "only an owner can define a role, and `{name}` is not the tenant's role of that name"
            )))
        }
        _ => Ok(()),
    }
}
