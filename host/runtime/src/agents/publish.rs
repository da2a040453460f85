//! Publishes a file of definitions: as a new version of its loop, or else as roles and agents.

use std::collections::BTreeMap;

use lockgate_api::{
    Applied, ApplyOptions, Definitions, Error, Loop, LoopVersion, Result, Review, StoredAgent,
    Webhook,
};
use lockgate_gate::{
    Digest, Name,
    permissions::{Answerer, Bounds, LoopRef},
};

use super::{Agents, replace::Replaced, resolve::TenantDefinitions};
use crate::identity::{Action, Caller};

impl Agents {
    /// Reviews the file and, unless that finds a problem, stores all of it.
    pub async fn apply_definitions(
        &self,
        caller: &Caller,
        definitions: Definitions,
        options: ApplyOptions,
    ) -> Result<Applied> {
        let (tenant, by) = (&caller.tenant, caller.may(Action::Publish)?);
        // This is read first, so that the commit notices any change made during the checks below.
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
                // These problems belong to an agent outside the file, so they do not refuse it.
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
            .filter(|tool| tool["name"].as_str().is_some_and(|name| bounds.lists(name)));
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
