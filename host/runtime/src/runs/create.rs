//! Creates a run, which freezes the policies, tools and settings that its calls are evaluated with.

use std::sync::Arc;

use lockgate_api::{Error, NewRun, Result, RunCreated, Settings, new_id};
use lockgate_engine::builtin;
use lockgate_gate::{
    BundleRef, Digest, FrozenRun, Limits, Name, Origin, PermissionPolicy, RunId, Tool, ToolSet,
    TrustTier,
};
use lockgate_ledger::Redacted;
use lockgate_store::{BundleRecord, NewRunRows, RunRecord, Store};
use serde_json::value::RawValue;

use super::{
    LiveRun, Runs,
    agent::RunAgents,
    attach::{Attacher, attach},
    end::RunEnder,
    profiles::Profiles,
    search::terms_of,
    validate::{APPROVAL_TIMEOUT_SECONDS_DEFAULT, check_new_run, own_tools},
};
use crate::{
    agents::Agents,
    clock::Clock,
    identity::{Action, Caller, new_run_token},
    objects::Objects,
    policies::{BundleChecks, Bundles, Catalog, usable},
};

/// Creates runs.
pub struct RunCreator {
    store: Arc<Store>,
    clock: Clock,
    objects: Arc<Objects>,
    agents: Arc<Agents>,
    attacher: Arc<dyn Attacher>,
    bundles: Arc<Bundles>,
    catalog: Arc<Catalog>,
    checks: Arc<dyn BundleChecks>,
    profiles: Arc<Profiles>,
    run_agents: Arc<RunAgents>,
    run_ender: Arc<RunEnder>,
    runs: Arc<Runs>,
    limits: Limits,
    secrets: Vec<String>,
}

impl RunCreator {
    #[expect(clippy::too_many_arguments, reason = "they are all that it can reach")]
    pub(crate) fn new(
        store: &Arc<Store>,
        clock: &Clock,
        objects: &Arc<Objects>,
        agents: &Arc<Agents>,
        attacher: &Arc<dyn Attacher>,
        bundles: &Arc<Bundles>,
        catalog: &Arc<Catalog>,
        checks: &Arc<dyn BundleChecks>,
        profiles: &Arc<Profiles>,
        run_agents: &Arc<RunAgents>,
        run_ender: &Arc<RunEnder>,
        runs: &Arc<Runs>,
        limits: Limits,
        secrets: Vec<String>,
    ) -> Arc<Self> {
        Arc::new(Self {
            store: Arc::clone(store),
            clock: clock.clone(),
            objects: Arc::clone(objects),
            agents: Arc::clone(agents),
            attacher: Arc::clone(attacher),
            bundles: Arc::clone(bundles),
            catalog: Arc::clone(catalog),
            checks: Arc::clone(checks),
            profiles: Arc::clone(profiles),
            run_agents: Arc::clone(run_agents),
            run_ender: Arc::clone(run_ender),
            runs: Arc::clone(runs),
            limits,
            secrets,
        })
    }

    pub async fn create_run(&self, caller: &Caller, mut new: NewRun) -> Result<RunCreated> {
        let by = caller.may(Action::CreateRun)?.clone();
        check_new_run(&new)?;
        let (tenant, missing) = (&caller.tenant, |field| Error::invalid(field, "is missing"));
        let profile = caller.member().and_then(|member| member.profile.clone());
        let (applied_profile, tools) = match &profile {
            Some(name) => {
                Some(self.profiles.apply_profile((tenant, &by), name, &mut new).await?).unzip()
            }
            None => (None, None),
        };
        let (agent, agents_tools) =
            Box::pin(self.agents.agent_for_run(caller, &new)).await?.unzip();
        let tools = match (agents_tools, tools) {
            (None, Some(of_profile)) => of_profile,
            (of_agent, _) => {
                let has_attachments = new.connections.is_some() || new.capabilities.is_some();
                self.catalog
                    .store_tools(tenant, own_tools(of_agent.or(new.tools.take()), has_attachments)?)
                    .await?
            }
        };
        let attached = attach(&*self.attacher, caller, &new, tools).await?;
        let mut tools = attached.tools;
        if let Some(profile) = &applied_profile {
            Box::pin(self.profiles.refuse_tools_let_back_in(tenant, profile, &new, &tools)).await?;
        }
        if let Some(policy) = new.permission_policy {
            let text = RawValue::from_string(policy.fill_in(tools.canonical()));
            tools = self.catalog.store_tools(tenant, text.map_err(Error::damaged)?).await?;
        }
        self.catalog.check_schemas(&tools).await?;
        let settings = self.objects.settings_of(tenant).await?;
        let own_bundle = new.bundle.ok_or_else(|| missing("bundle"))?;
        let records = self.bundles_for_run(tenant, &settings, &own_bundle).await?;
        let bundles: Vec<_> = records.iter().map(|record| record.bundle.clone()).collect();
        self.require_permission_policies_applied(tenant, &tools, &bundles).await?;

        let created_at_ms = self.clock.now_ms();
        let id = new_id(created_at_ms);
        let token = new_run_token(id);
        let origin_tier = new.origin.as_ref().map_or(TrustTier::Standard, Origin::tier);
        let frozen = Arc::new(FrozenRun {
            id: RunId::from_bytes(id),
            created_at_ms,
            created_by: by.clone(),
            creator_id: caller.member().map(|own| own.member.id.clone()),
            invoker: new.invoker,
            profile,
            policy_digest: BundleRef::policy_digest(&bundles),
            bundles,
            tools_digest: tools.digest(),
            bindings: attached.bindings,
            capabilities: attached.capabilities,
            agent,
            trust_tier: new.trust_tier.unwrap_or_default().min(origin_tier),
            origin: new.origin,
            autonomous: new.autonomous.unwrap_or(false),
            approval_timeout_seconds: new
                .approval_timeout_seconds
                .unwrap_or(APPROVAL_TIMEOUT_SECONDS_DEFAULT),
            evidence: new.evidence.unwrap_or(true),
            workspace: new.workspace,
            home: new.home,
            secrets: [&self.secrets[..], &new.secrets].concat(),
            protected: new.protected,
            hand_over: new.hand_over && !settings.bar_self_approval,
            confined: new.confined,
            attributes: new.attributes.unwrap_or_default().0,
            limits: self.limits,
            salt: Digest::from_bytes(rand::random()),
        });

        let budget = new.budget.unwrap_or_default();
        let record = RunRecord {
            tenant: caller.tenant.clone(),
            token_hash: Digest::of(&token),
            frozen: serde_json::to_string(&frozen).map_err(Error::damaged)?,
            created_at_ms,
        };
        let event = Redacted::run_created(&frozen, Digest::of(&record.frozen), budget, &by);
        let rows = NewRunRows {
            record: record.clone(),
            bundles: frozen.bundles.clone(),
            terms: terms_of(&frozen),
        };
        let state = self.store.create_run(&frozen.id, rows, move |tx| {
            tx.state().budget = budget;
            tx.append(created_at_ms, event);
            *tx.state()
        });
        let run =
            self.runs.insert_in_cache(LiveRun::new(&record, Arc::clone(&frozen), state.await?));
        self.run_ender.refuse_if_revoked_meanwhile(tenant, &frozen).await?;
        let mut created = RunCreated::new(&frozen, token, &tools);
        (created.warnings, created.unknown_tools) =
            Arc::clone(&self.checks).warnings_for_run(tenant, &records, &frozen, &tools).await;
        created.agent = self.run_agents.agent_view(&run, &tools).await?;
        Ok(created)
    }

    /// Fails if a tool is marked to ask but no policy applies that mark, since it would run unasked.
    async fn require_permission_policies_applied(
        &self,
        tenant: &Name,
        tools: &ToolSet,
        bundles: &[BundleRef],
    ) -> Result<()> {
        let asks = |tool: &&Tool| {
            tool.declaration.permission_policy.is_some_and(PermissionPolicy::can_ask)
        };
        let Some(tool) = tools.iter().find(asks) else { return Ok(()) };
        for bundle in bundles {
            let policies = self.catalog.stored_manifest(tenant, bundle.digest).await?.policies;
            if policies.iter().any(|policy| builtin::applies_permission_policies(policy.module)) {
                return Ok(());
            }
        }
        let problem = format!(
            "`{}` has one that asks, but nothing would apply it: add the module \
             `builtin:tool-permissions` to the run's bundle, or to a baseline",
            tool.name
        );
        Err(Error::invalid("permission_policy", problem))
    }

    /// The tenant's baseline bundles, then the run's own, each once.
    async fn bundles_for_run(
        &self,
        tenant: &Name,
        settings: &Settings,
        own: &str,
    ) -> Result<Vec<BundleRecord>> {
        let mut records: Vec<BundleRecord> = Vec::new();
        for wanted in settings.baseline_bundles.iter().map(String::as_str).chain([own]) {
            let record = self.bundles.find_for_run(tenant, wanted).await?;
            let bundle = usable(&record, settings)?;
            if records.iter().all(|earlier| earlier.bundle != bundle) {
                records.push(record);
            }
        }
        Ok(records)
    }
}
