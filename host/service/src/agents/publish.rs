//! Stores definitions: a loop as a new version that never changes, or else the tenant's roles and agents.

use std::collections::{BTreeMap, BTreeSet};

use lockgate_gate::{
    Digest, Name, RunId, ToolSet,
    permissions::{Answerer, Bounds, LoopRef, LoopTerms},
};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::{IntoParams, ToSchema};

use super::{
    AgentDefinition, AgentRole, Definitions, Index, Review,
    replace::Replaced,
    resolve::{Resolved, Surroundings, catalogue},
};
use crate::{
    Caller, Error, Lockgate, Named, Object, Page, Result, Webhook, access::Action,
    admin::OBJECTS_IN_A_PAGE, versions::Versions,
};

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ApplyOptions {
    /// Only reviews. Its problems are then in the answer, and are no error.
    pub dry_run: bool,
    /// The run whose agent wrote the file. Such a file cannot make any output trusted.
    pub proposed_by: Option<RunId>,
    /// The `review_digest` of a dry run. If the review would now differ, nothing is stored.
    pub expect: Option<Digest>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Applied {
    /// Null for a dry run, or a file with no loop.
    pub published: Option<LoopRef>,
    /// Of the file's agents, and then of `other_agents`. Its warnings say what is replaced.
    pub review: Review,
    /// The tenant's agents that are not in the file, but whose role it changes.
    #[serde(default)]
    pub other_agents: Vec<Name>,
    /// Stands for the review and for all that the file replaces. See `expect`.
    pub review_digest: Option<Digest>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Loop {
    pub versions: Versions,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct LoopVersion {
    pub definitions: Definitions,
    /// With each role and index as it was at publishing.
    pub agents: BTreeMap<Name, Bounds>,
    pub review: Review,
    pub proposed_by: Option<RunId>,
}

/// An agent for console runs. Each run takes its role as that is then.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct StoredAgent {
    pub agent: AgentDefinition,
    #[schema(value_type = Vec<Object>)]
    pub own_tools: Vec<Value>,
}

impl Object for Loop {
    const KIND: &str = "loop";
}

impl Object for StoredAgent {
    const KIND: &str = "agent";
}

impl Lockgate {
    /// Reviews the file and, unless that finds a problem, stores all of it.
    pub async fn apply_definitions(
        &self,
        caller: &Caller,
        definitions: Definitions,
        options: ApplyOptions,
    ) -> Result<Applied> {
        let (tenant, by) = (&caller.tenant, caller.may(Action::Publish)?);
        // First, so that storing notices any change that comes after the checks below.
        let replaced = Replaced::read(&mut self.edit_as(tenant, by).await?, &definitions).await?;
        let surroundings = self.surroundings(tenant, &definitions).await?;
        if !options.dry_run {
            may_store(caller, &definitions, &surroundings)?;
        }
        let (agents, mut review) = match self.resolved(definitions.clone(), surroundings).await? {
            Ok(resolved) => (resolved.agents.clone(), resolved.review()),
            Err(problems) => (BTreeMap::new(), Review::refusing(problems)),
        };
        review.problems.extend(self.missing_webhooks(tenant, &definitions).await?);
        if let Some(run) = &options.proposed_by {
            self.live_run(run)
                .await?
                .filter(|run| run.tenant == *tenant)
                .ok_or(Error::NotFound("run"))?;
            review.problems.extend(self.newly_trusted(tenant, &definitions).await?);
        }
        let stored_agents = as_stored(&definitions, &agents);
        if review.problems.is_empty() {
            review.warnings.extend(replaced.warnings(&definitions, &stored_agents));
            self.review_other_agents(tenant, &definitions, &replaced, &mut review).await?;
        }
        let latest = match &definitions.workflow {
            Some(workflow) => self.object::<Loop>(tenant, &workflow.name).await?,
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
            return Err(Error::Invalid(review.problems.join("\n")));
        }
        let Some(name) = definitions.workflow.as_ref().map(|workflow| workflow.name.clone()) else {
            let mut edit = self.edit_as(tenant, by).await?;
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
        self.0.store.put_blob(tenant, digest, &bytes).await?;
        let mut edit = self.edit_as(tenant, by).await?;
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
        self.page(&caller.tenant, after, OBJECTS_IN_A_PAGE).await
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
        let now = self.surroundings(&caller.tenant, &version.definitions).await?.indexes;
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
            (catalogue(&version.definitions.tools), self.limits().for_any_count_of_tools());
        let tools = tokio::task::spawn_blocking(move || ToolSet::parse(&tools, &limits)).await?;
        let mut review = Resolved { tools: tools.map_err(Error::damaged)?, agents }.review();
        review.warnings.extend(lost);
        Ok(review)
    }

    /// Published versions and live runs keep it.
    pub async fn remove_role(&self, caller: &Caller, name: &Name) -> Result<Named<AgentRole>> {
        self.edit(caller).await?.remove(name).await
    }

    pub async fn remove_agent(&self, caller: &Caller, name: &Name) -> Result<Named<StoredAgent>> {
        self.edit_as(&caller.tenant, caller.may_publish(name)?).await?.remove(name).await
    }

    /// No more of its runs can be created. Those that exist go on.
    pub async fn remove_loop(&self, caller: &Caller, name: &Name) -> Result<Named<Loop>> {
        self.edit_as(&caller.tenant, caller.may_publish(name)?).await?.remove(name).await
    }

    pub(super) async fn find_loop(
        &self,
        tenant: &Name,
        wanted: &str,
    ) -> Result<(LoopRef, LoopVersion)> {
        let (name, version, digest) =
            self.find_version(tenant, wanted, |found: Loop| found.versions).await?;
        let stored = serde_json::from_slice(&self.0.store.blob(tenant, digest).await?);
        Ok((LoopRef { name, version, digest }, stored.map_err(Error::damaged)?))
    }

    pub(super) async fn surroundings(
        &self,
        tenant: &Name,
        definitions: &Definitions,
    ) -> Result<Surroundings> {
        let mut found = Surroundings::default();
        let roles =
            definitions.agents.values().map(|agent| &agent.role).chain(definitions.roles.keys());
        for name in roles.collect::<BTreeSet<_>>() {
            found.roles.extend(self.object(tenant, name).await?.map(|role| (name.clone(), role)));
        }
        for name in
            definitions.agents.values().flat_map(|agent| &agent.indexes).collect::<BTreeSet<_>>()
        {
            found.indexes.extend(
                self.object::<Index>(tenant, name)
                    .await?
                    .map(|index| (name.clone(), index.marks())),
            );
        }
        Ok(found)
    }

    pub(super) async fn resolved(
        &self,
        definitions: Definitions,
        surroundings: Surroundings,
    ) -> Result<Result<Resolved, Vec<String>>> {
        let limits = *self.limits();
        Ok(tokio::task::spawn_blocking(move || definitions.resolve(&surroundings, &limits)).await?)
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
            let surroundings = self.surroundings(tenant, &alone).await?;
            match self.resolved(alone, surroundings).await? {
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
                && self.object::<Webhook>(tenant, name).await?.is_none()
            {
                problems
                    .push(format!("loop: there is no webhook `{name}` to sign an external answer"));
            }
        }
        Ok(problems)
    }

    /// Trust carries over only for a source or a tool that a person has already published just so.
    async fn newly_trusted(&self, tenant: &Name, definitions: &Definitions) -> Result<Vec<String>> {
        let mut earlier = Definitions::default();
        if let Some(workflow) = &definitions.workflow {
            match self.find_loop(tenant, workflow.name.as_str()).await {
                Ok((_, latest)) => earlier = latest.definitions,
                Err(Error::NotFound(_)) => {}
                Err(error) => return Err(error),
            }
        } else {
            for name in definitions.agents.keys() {
                if let Some(stored) = self.object::<StoredAgent>(tenant, name).await? {
                    earlier.tools.extend(stored.own_tools);
                    earlier.agents.insert(name.clone(), stored.agent);
                }
            }
        }
        let trusted_sources = |each: &Definitions| -> Vec<String> {
            let sources = each.workflow.iter().flat_map(|workflow| &workflow.sources);
            sources.filter(|source| source.trusted).map(|source| source.path.clone()).collect()
        };
        let terms = |each: &Definitions| each.workflow.as_ref().map(|workflow| workflow.terms());
        // Another endpoint, host or role, or one untrusted source less, changes what the same mark covers.
        let (now, before) = (terms(definitions), terms(&earlier));
        let has_same_endpoints = now.iter().all(|now| {
            now.endpoints.is_empty()
                || before.as_ref().is_some_and(|before| now.endpoints.is_subset(&before.endpoints))
        });
        let is_as_before = |(name, agent): (&Name, &AgentDefinition)| {
            earlier
                .agents
                .get(name)
                .is_some_and(|same| same.role == agent.role && agent.hosts.is_subset(&same.hosts))
        };
        let widens =
            |terms: &Option<LoopTerms>| terms.as_ref().and_then(|terms| terms.widen.clone());
        let has_same_reach = has_same_endpoints
            && definitions.agents.iter().all(is_as_before)
            && definitions.roles == earlier.roles
            && widens(&now) == widens(&before);
        let keeps_distrust =
            before.iter().flat_map(|before| &before.sources).all(|(path, trusted)| {
                *trusted || now.as_ref().is_some_and(|now| now.sources.get(path) == Some(&false))
            });
        let tools = definitions.tools.iter().filter(|tool| {
            tool["declaration"]["trusted_output"] == true
                && !(has_same_reach && earlier.tools.contains(tool))
        });
        let sources = trusted_sources(definitions)
            .into_iter()
            .filter(|path| !(keeps_distrust && trusted_sources(&earlier).contains(path)));
        let all = tools
            .map(|tool| format!("the tool {}", tool["name"]))
            .chain(sources.map(|path| format!("the source {path:?}")));
        Ok(all.map(|what| format!("a version that an agent proposes cannot make any output trusted, as it would that of {what}")).collect())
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
    surroundings: &Surroundings,
) -> Result<()> {
    match &definitions.workflow {
        Some(workflow) => caller.may_publish(&workflow.name).map(drop)?,
        None => {
            definitions.agents.keys().try_for_each(|name| caller.may_publish(name).map(drop))?
        }
    }
    match definitions.roles.iter().find(|(name, role)| surroundings.roles.get(*name) != Some(role))
    {
        Some((name, _)) if caller.may(Action::Administer).is_err() => {
            Err(Error::Forbidden(format!(
                "only an owner can define a role, and `{name}` is not the tenant's role of that name"
            )))
        }
        _ => Ok(()),
    }
}
