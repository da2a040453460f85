//! Creating a run, which freezes all that it will be judged by.

use std::{collections::BTreeSet, sync::Arc};

use lockgate_engine::builtin;
use lockgate_gate::{
    AMOUNT_MAX, Budget, BundleRef, Digest, FrozenRun, Name, Origin, PermissionPolicy, RunId, Tool,
    ToolName, ToolSet, TrustTier, json::UniqueMap, permissions::RunKind,
};
use lockgate_ledger::Redacted;
use lockgate_store::{BundleRecord, Needs, RunRecord};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;

use crate::{
    AgentView, Caller, Error, Lockgate, PolicyWarning, Result, Settings, UnknownTool,
    access::Action, auth, new_id, rollout, runs::LiveRun,
};

pub(crate) const APPROVAL_TIMEOUT_SECONDS_DEFAULT: u64 = 600;
const APPROVAL_TIMEOUT_SECONDS_MAX: u64 = 30 * 86_400;
/// A run's record is kept in memory while the run is busy.
const DESCRIPTION_BYTES_MAX: usize = 16 << 10;

#[derive(Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct NewRun {
    /// A bundle's name, or its digest. Required unless the token has a profile.
    pub bundle: Option<String>,
    /// The `tools` array of an MCP `tools/list` result, or the string `builtin:coding`. Each tool
    /// may have a `declaration`.
    #[schema(value_type = Option<Vec<Object>>)]
    pub tools: Option<Box<RawValue>>,
    /// For each of the run's tools that has none, nor one from its connection or capability bundle.
    pub permission_policy: Option<PermissionPolicy>,
    /// In place of `tools`: one of the loop's agents, or with no loop one of the tenant's.
    pub agent: Option<Name>,
    /// A published loop: its name, or `NAME:VERSION`.
    #[serde(rename = "loop")]
    pub workflow: Option<String>,
    /// `loop` by default with a loop, and otherwise `console`.
    pub kind: Option<RunKind>,
    /// The connections that the run may use. An MCP server's tools join the frozen set.
    pub connections: Option<BTreeSet<Name>>,
    /// Sandbox servers whose tools join it too: each a name, or `NAME:VERSION`.
    pub capabilities: Option<BTreeSet<String>>,
    /// The member on whose behalf the run is created.
    pub invoker: Option<Name>,
    pub trust_tier: Option<TrustTier>,
    /// Sets the tier. If `trust_tier` is given too, the lower of the two holds.
    pub origin: Option<Origin>,
    /// With nobody to approve, each ask becomes its policy's fallback.
    pub autonomous: Option<bool>,
    #[serde(default, deserialize_with = "lockgate_gate::json::optional_object")]
    pub budget: Option<Budget>,
    /// How long a card waits before it becomes a denial: 600 by default.
    pub approval_timeout_seconds: Option<u64>,
    /// With `false`, a call's evidence is kept only while its card waits.
    pub evidence: Option<bool>,
    /// An absolute path on the agent's machine. It is never opened.
    pub workspace: Option<String>,
    pub home: Option<String>,
    /// Patterns for secret paths, on top of the built-in ones and the server's.
    #[serde(default)]
    pub secrets: Vec<String>,
    /// Patterns for the files that the gate itself depends on, which facts mark `protected`.
    #[serde(default)]
    pub protected: Vec<String>,
    /// Lets a call have its ask put to the agent's own user, in place of a card.
    /// Ignored where the profile, or a bar on self-approval, does not permit that.
    #[serde(default)]
    pub hand_over: bool,
    /// The harness has the operating system confine the run's commands, and policies may rely on it.
    /// Ignored where the profile does not believe that.
    #[serde(default)]
    pub confined: bool,
    /// Values that policies can read, such as who invoked the run.
    #[schema(value_type = Option<std::collections::BTreeMap<String, String>>)]
    pub attributes: Option<UniqueMap<String>>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct RunCreated {
    pub id: RunId,
    /// For the agent. It is shown only here, and is good only for this run's calls and events.
    pub token: String,
    pub policy_digest: Digest,
    pub tools_digest: Digest,
    pub trust_tier: TrustTier,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub confined: bool,
    /// Tools whose every call will be denied.
    pub uncallable: Vec<Uncallable>,
    /// What the run's policies name or read, and the run lacks. A baseline may rightly name more tools.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<PolicyWarning>,
    /// The run's tools that a bundle's `tools.json` does not know.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unknown_tools: Vec<UnknownTool>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<AgentView>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Uncallable {
    pub tool: ToolName,
    pub reason: String,
}

impl Uncallable {
    pub(crate) fn of(tools: &ToolSet) -> Vec<Self> {
        tools
            .uncallable()
            .map(|(tool, why)| Self { tool: tool.clone(), reason: why.to_string() })
            .collect()
    }
}

impl NewRun {
    /// A run with every default. `tools` is the JSON array.
    pub fn new(bundle: &str, tools: &str) -> Result<Self> {
        Ok(Self {
            bundle: Some(bundle.into()),
            tools: Some(
                RawValue::from_string(tools.into())
                    .map_err(|error| Error::invalid("tools", error))?,
            ),
            permission_policy: None,
            agent: None,
            workflow: None,
            kind: None,
            connections: None,
            capabilities: None,
            invoker: None,
            trust_tier: None,
            origin: None,
            autonomous: None,
            budget: None,
            approval_timeout_seconds: None,
            evidence: None,
            workspace: None,
            home: None,
            secrets: Vec::new(),
            protected: Vec::new(),
            hand_over: false,
            confined: false,
            attributes: None,
        })
    }

    fn check(&self) -> Result<()> {
        self.budget.as_ref().map_or(Ok(()), |budget| check_caps(budget, "budget."))?;
        if self
            .approval_timeout_seconds
            .is_some_and(|s| !(1..=APPROVAL_TIMEOUT_SECONDS_MAX).contains(&s))
        {
            let problem = format!("expected 1 to {APPROVAL_TIMEOUT_SECONDS_MAX}");
            return Err(Error::invalid("approval_timeout_seconds", problem));
        }
        check_roots(&self.workspace, &self.home)?;
        let paths = (&self.workspace, &self.home, &self.secrets, &self.protected);
        let described = (&self.attributes, paths, &self.origin);
        if serde_json::to_vec(&described).map_or(true, |text| text.len() > DESCRIPTION_BYTES_MAX) {
            let problem = format!("together past the size limit of {DESCRIPTION_BYTES_MAX} bytes");
            return Err(Error::invalid("attributes, paths and origin", problem));
        }
        Ok(())
    }
}

/// They may be left out where tools, a model or a repository are attached.
pub(crate) fn own_tools(
    given: Option<Box<RawValue>>,
    has_attachments: bool,
) -> Result<Box<RawValue>> {
    match given {
        Some(tools) => Ok(tools),
        None if has_attachments => RawValue::from_string("[]".into()).map_err(Error::damaged),
        None => Err(Error::invalid("tools", "is missing")),
    }
}

pub(crate) fn check_roots(workspace: &Option<String>, home: &Option<String>) -> Result<()> {
    for (field, path) in [("workspace", workspace), ("home", home)] {
        if path.as_ref().is_some_and(|path| !path.starts_with('/')) {
            return Err(Error::invalid(field, "expected an absolute path, starting with /"));
        }
    }
    Ok(())
}

pub(crate) fn check_caps(budget: &Budget, prefix: &str) -> Result<()> {
    match budget.caps().into_iter().find(|(_, cap)| cap.is_some_and(|cap| cap > AMOUNT_MAX)) {
        Some((name, _)) => Err(Error::invalid(
            &format!("{prefix}{name}"),
            format!("past the limit of {AMOUNT_MAX}"),
        )),
        None => Ok(()),
    }
}

impl Lockgate {
    pub async fn create_run(&self, caller: &Caller, mut new: NewRun) -> Result<RunCreated> {
        let by = caller.may(Action::CreateRun)?.clone();
        new.check()?;
        let (tenant, missing) = (&caller.tenant, |field| Error::invalid(field, "is missing"));
        let profile = caller.member().and_then(|member| member.profile.clone());
        let (bounds, tools) = match &profile {
            Some(name) => Some(self.apply_profile((tenant, &by), name, &mut new).await?).unzip(),
            None => (None, None),
        };
        let (agent, agents_tools) = Box::pin(self.cast(caller, &new)).await?.unzip();
        let tools = match (agents_tools, tools) {
            (None, Some(of_profile)) => of_profile,
            (of_agent, _) => {
                let has_attachments = new.connections.is_some() || new.capabilities.is_some();
                self.admit_tools(tenant, own_tools(of_agent.or(new.tools.take()), has_attachments)?)
                    .await?
            }
        };
        let attached = self.attach(caller, &new, tools).await?;
        let mut tools = attached.tools;
        if let Some(profile) = &bounds {
            Box::pin(self.refuse_tools_readmitted(tenant, profile, &new, &tools)).await?;
        }
        if let Some(policy) = new.permission_policy {
            let text = RawValue::from_string(policy.fill_in(tools.canonical()));
            tools = self.admit_tools(tenant, text.map_err(Error::damaged)?).await?;
        }
        let settings = self.settings_of(tenant).await?;
        let own_bundle = new.bundle.ok_or_else(|| missing("bundle"))?;
        let records = self.bundles_for_run(tenant, &settings, &own_bundle).await?;
        let bundles: Vec<_> = records.iter().map(|record| record.bundle.clone()).collect();
        self.require_permission_policies_applied(tenant, &tools, &bundles).await?;

        let created_at_ms = self.now_ms();
        let id = new_id(created_at_ms);
        let token = auth::new_run_token(id);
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
            secrets: [&self.0.config.secrets[..], &new.secrets].concat(),
            protected: new.protected,
            hand_over: new.hand_over && !settings.bar_self_approval,
            confined: new.confined,
            attributes: new.attributes.unwrap_or_default().0,
            limits: *self.limits(),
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
        let needs = Needs {
            new_run: Some(record.clone()),
            bundles: frozen.bundles.clone(),
            terms: crate::console::terms_of(&frozen),
            ..Needs::default()
        };
        let state = self.0.store.transact(&frozen.id, needs, move |tx| {
            tx.state().budget = budget;
            tx.append(created_at_ms, event);
            *tx.state()
        });
        let run = self.0.runs.remember(LiveRun::new(&record, Arc::clone(&frozen), state.await?));
        self.refuse_if_revoked_meanwhile(tenant, &frozen).await?;
        let (warnings, unknown_tools) =
            Box::pin(self.warnings_for_run(tenant, &records, &frozen, &tools)).await;

        Ok(RunCreated {
            warnings,
            unknown_tools,
            id: frozen.id.clone(),
            token,
            policy_digest: frozen.policy_digest,
            tools_digest: frozen.tools_digest,
            trust_tier: frozen.trust_tier,
            confined: frozen.confined,
            uncallable: Uncallable::of(&tools),
            agent: self.agent_view(&run, &tools).await?,
        })
    }

    /// A tool that is marked to ask would otherwise run unasked.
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
            let policies = self.stored_manifest(tenant, bundle.digest).await?.policies;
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

    async fn bundles_for_run(
        &self,
        tenant: &Name,
        settings: &Settings,
        own: &str,
    ) -> Result<Vec<BundleRecord>> {
        let mut records: Vec<BundleRecord> = Vec::new();
        for wanted in settings.baseline_bundles.iter().map(String::as_str).chain([own]) {
            let record = self.find_bundle(tenant, wanted).await?;
            let bundle = rollout::usable(&record, settings)?;
            if records.iter().all(|earlier| earlier.bundle != bundle) {
                records.push(record);
            }
        }
        Ok(records)
    }
}
