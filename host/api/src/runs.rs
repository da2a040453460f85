//! Runs that exist, and searches among them.

use std::collections::BTreeMap;

use lockgate_gate::{
    Binding, Budget, BundleRef, CapabilityRef, Digest, FrozenRun, Limits, Name, Origin, RunId,
    RunState, TrustTier, Usage, permissions::RunAgent,
};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::threads::ThreadView;

/// Whether a run still takes calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum RunStatus {
    /// The run takes calls, and no card is pending.
    Active,
    /// At least one card is pending. The run's other calls go on.
    AwaitingApproval,
    /// Every further call is denied.
    Ended,
}

/// One piece of an agent's work: what was frozen at its creation, and where it stands now.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Run {
    /// The run's id.
    pub id: RunId,
    /// Whether the run still takes calls.
    pub status: RunStatus,
    /// When the run was created, in Unix milliseconds.
    pub created_at_ms: u64,
    /// The member who created the run.
    pub created_by: Name,
    /// The member on whose behalf the run was created.
    pub invoker: Option<Name>,
    /// The run profile that the creator's token was bound to.
    pub profile: Option<Name>,
    /// One digest for all of `bundles`. Each decision repeats it.
    pub policy_digest: Digest,
    /// The bundles that evaluate the run's calls, with the tenant's baselines first.
    pub bundles: Vec<BundleRef>,
    /// The digest of the run's frozen tool set.
    pub tools_digest: Digest,
    /// The run's connections, as they were at its creation.
    pub bindings: Vec<Binding>,
    /// The versions of the sandbox servers whose tools the run has.
    pub capabilities: Vec<CapabilityRef>,
    /// The run's agent and its bounds, if it was created for one.
    pub agent: Option<RunAgent>,
    /// How far the run is trusted. With `read_only`, only calls that read are allowed.
    pub trust_tier: TrustTier,
    /// Where the run's work came from, if its creator said.
    pub origin: Option<Origin>,
    /// Whether each ask becomes its policy's fallback, since nobody is there to approve.
    pub autonomous: bool,
    /// How long a card waits before it becomes a denial.
    pub approval_timeout_seconds: u64,
    /// Whether each call's evidence is kept after the call is decided.
    pub evidence: bool,
    /// The agent's project directory, on its own machine.
    pub workspace: Option<String>,
    /// The home directory on the agent's machine.
    pub home: Option<String>,
    /// Patterns for secret paths, on top of the built-in ones.
    pub secrets: Vec<String>,
    /// Patterns for the files that the gate itself depends on.
    pub protected: Vec<String>,
    /// Whether a call's ask may be put to the agent's own user, with no card.
    pub hand_over: bool,
    /// Whether policies may rely on the run's commands being confined.
    #[serde(default)]
    pub confined: bool,
    /// The values that the run's creator or its profile gave for policies to read.
    pub attributes: BTreeMap<String, String>,
    /// The limits on the run's arguments, schemas and policies.
    pub limits: Limits,
    /// The run's caps, with any that were raised since its creation.
    pub budget: Budget,
    /// Settled usage, plus every open or expired booking in full.
    pub used: Usage,
    /// The run's threads. Empty until a message or an interrupt names one.
    pub threads: Vec<ThreadView>,
    /// The `seq` of the run's latest event.
    pub seq: u64,
    /// The hash of the run's latest event.
    pub head: Digest,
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

/// Which runs to list.
#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct RunSearch {
    /// Words, in any case. Each must be part of the run's id, a digest, a name, its workspace or an attribute.
    pub search: Option<String>,
    /// A digest or its start, which the run froze as a bundle's or as its `policy_digest`.
    pub policy: Option<String>,
    /// Only the runs with this status.
    pub status: Option<RunStatus>,
    /// The `next` of the page before.
    pub before: Option<u64>,
}

/// One page of a search for runs.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct RunList {
    /// The runs, newest first.
    pub runs: Vec<ListedRun>,
    /// The `before` of the next page. Null on the last page.
    pub next: Option<u64>,
}

/// A run, as a search lists it.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ListedRun {
    /// The run's id.
    pub id: RunId,
    /// Whether the run still takes calls.
    pub status: RunStatus,
    /// When the run was created, in Unix milliseconds.
    pub created_at_ms: u64,
    /// The member who created the run.
    pub created_by: Name,
    /// The member on whose behalf the run was created.
    pub invoker: Option<Name>,
    /// The name of the run's agent, if it has one.
    pub agent: Option<Name>,
    /// The bundles that evaluate the run's calls.
    pub bundles: Vec<BundleRef>,
    /// One digest for all of `bundles`.
    pub policy_digest: Digest,
    /// How far the run is trusted.
    pub trust_tier: TrustTier,
    /// Whether each ask becomes its policy's fallback.
    pub autonomous: bool,
    /// Whether policies may rely on the run's commands being confined.
    #[serde(default)]
    pub confined: bool,
    /// The run's caps.
    pub budget: Budget,
    /// How much of its budget the run has used or booked.
    pub used: Usage,
}
