//! Runs that exist, and searches among them.

use std::collections::BTreeMap;

use lockgate_gate::{
    Binding, Budget, BundleRef, CapabilityRef, Digest, FrozenRun, Limits, Name, Origin, RunId,
    RunState, TrustTier, Usage, permissions::RunAgent,
};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::threads::ThreadView;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum RunStatus {
    Active,
    /// At least one card is pending. The run's other calls go on.
    AwaitingApproval,
    Ended,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Run {
    pub id: RunId,
    pub status: RunStatus,
    pub created_at_ms: u64,
    pub created_by: Name,
    pub invoker: Option<Name>,
    pub profile: Option<Name>,
    pub policy_digest: Digest,
    pub bundles: Vec<BundleRef>,
    pub tools_digest: Digest,
    pub bindings: Vec<Binding>,
    pub capabilities: Vec<CapabilityRef>,
    pub agent: Option<RunAgent>,
    pub trust_tier: TrustTier,
    pub origin: Option<Origin>,
    pub autonomous: bool,
    pub approval_timeout_seconds: u64,
    pub evidence: bool,
    pub workspace: Option<String>,
    pub home: Option<String>,
    pub secrets: Vec<String>,
    pub protected: Vec<String>,
    pub hand_over: bool,
    #[serde(default)]
    pub confined: bool,
    pub attributes: BTreeMap<String, String>,
    pub limits: Limits,
    pub budget: Budget,
    /// Settled usage, plus every open or expired booking in full.
    pub used: Usage,
    /// Empty until a message or an interrupt names one.
    pub threads: Vec<ThreadView>,
    /// The latest event.
    pub seq: u64,
    /// That event's hash.
    pub head: Digest,
}

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct RunSearch {
    /// Words, in any case. Each must be part of the run's id, a digest, a name, its workspace or an attribute.
    pub search: Option<String>,
    /// A digest or its start, which the run froze as a bundle's or as its `policy_digest`.
    pub policy: Option<String>,
    pub status: Option<RunStatus>,
    /// The `next` of the page before.
    pub before: Option<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct RunList {
    /// Newest first.
    pub runs: Vec<ListedRun>,
    pub next: Option<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ListedRun {
    pub id: RunId,
    pub status: RunStatus,
    pub created_at_ms: u64,
    pub created_by: Name,
    pub invoker: Option<Name>,
    pub agent: Option<Name>,
    pub bundles: Vec<BundleRef>,
    pub policy_digest: Digest,
    pub trust_tier: TrustTier,
    pub autonomous: bool,
    #[serde(default)]
    pub confined: bool,
    pub budget: Budget,
    pub used: Usage,
}

impl Run {
    #[doc(hidden)]
    pub fn new(
        frozen: FrozenRun,
        status: RunStatus,
        state: &RunState,
        threads: Vec<ThreadView>,
        (seq, head): (u64, Digest),
    ) -> Self {
        Self {
            id: frozen.id,
            status,
            created_at_ms: frozen.created_at_ms,
            created_by: frozen.created_by,
            invoker: frozen.invoker,
            profile: frozen.profile,
            policy_digest: frozen.policy_digest,
            bundles: frozen.bundles,
            tools_digest: frozen.tools_digest,
            bindings: frozen.bindings,
            capabilities: frozen.capabilities,
            agent: frozen.agent,
            trust_tier: frozen.trust_tier,
            origin: frozen.origin,
            autonomous: frozen.autonomous,
            approval_timeout_seconds: frozen.approval_timeout_seconds,
            evidence: frozen.evidence,
            workspace: frozen.workspace,
            home: frozen.home,
            secrets: frozen.secrets,
            protected: frozen.protected,
            hand_over: frozen.hand_over,
            confined: frozen.confined,
            attributes: frozen.attributes,
            limits: frozen.limits,
            budget: state.budget,
            used: state.used,
            threads,
            seq,
            head,
        }
    }
}
