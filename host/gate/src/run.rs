//! A run: the part that is frozen at creation, and the little that moves.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    Binding, Budget, Call, CapabilityRef, Digest, Limits, Name, Origin, Platform, RunId, Tool,
    TrustTier, Usage, permissions::RunAgent,
};

/// Everything that a run fixes at creation. Nothing edits it later.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
// A field that a later version adds may be a restriction, which this one must not drop unawares.
#[serde(deny_unknown_fields)]
pub struct FrozenRun {
    pub id: RunId,
    pub created_at_ms: u64,
    pub created_by: Name,
    /// Tells that member from a later one of the same name.
    pub creator_id: Option<Name>,
    /// The member on whose behalf it was created.
    pub invoker: Option<Name>,
    /// The profile that its creator's token was bound to.
    pub profile: Option<Name>,
    /// The tenant's baseline bundles, then its own.
    pub bundles: Vec<BundleRef>,
    pub policy_digest: Digest,
    pub tools_digest: Digest,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub bindings: Vec<Binding>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub capabilities: Vec<CapabilityRef>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<RunAgent>,
    pub trust_tier: TrustTier,
    pub origin: Option<Origin>,
    pub autonomous: bool,
    pub approval_timeout_seconds: u64,
    /// Whether evidence is kept once a call is final.
    pub evidence: bool,
    pub workspace: Option<String>,
    pub home: Option<String>,
    /// Patterns for secret paths, on top of the built-in ones.
    pub secrets: Vec<String>,
    /// Patterns for the files that the gate itself depends on.
    pub protected: Vec<String>,
    /// Whether a call may have its ask put to the agent's own user, in place of a card.
    pub hand_over: bool,
    /// Whether the agent's harness has the operating system confine its commands.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub confined: bool,
    pub attributes: BTreeMap<String, String>,
    pub limits: Limits,
    /// Random, so that attributes cannot be guessed from this record's digest in the ledger.
    pub salt: Digest,
}

/// One exact version of a policy bundle.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct BundleRef {
    /// The name that all versions of the bundle share.
    pub name: Name,
    /// Identifies the version by its content.
    pub digest: Digest,
}

/// What stage 1 reads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RunState {
    pub ended: bool,
    pub budget: Budget,
    /// Settled usage, plus every open or expired booking in full.
    pub used: Usage,
}

impl FrozenRun {
    /// Whether the model is to be shown the tool.
    pub fn offers(&self, platform: &Platform, tool: &Tool) -> bool {
        self.agent
            .as_ref()
            .is_none_or(|agent| agent.bounds.offers(platform, tool, !self.autonomous))
    }

    /// Whether the tool's untrusted results go to the reader: it opted in, or it is a loop's own.
    pub fn quarantines(&self, tool: &Tool) -> bool {
        let is_loops_own = |agent: &RunAgent| {
            agent.published.is_some() && agent.bounds.untrusted_tools.contains(&tool.name)
        };
        tool.declaration.quarantine || self.agent.as_ref().is_some_and(is_loops_own)
    }

    /// Whether an allowed call's result goes to the reader. `trusted` is as its decision has it.
    pub fn needs_reader(&self, tool: &Tool, trusted: Option<bool>) -> bool {
        !trusted.unwrap_or(tool.declaration.trusted_output) && self.quarantines(tool)
    }

    /// Whether this call's commands will be confined.
    pub fn confines(&self, call: &Call) -> bool {
        self.confined && !call.site.as_ref().is_some_and(|site| site.leaves_confinement)
    }

    /// A run with every default, for evaluating calls outside any store.
    pub fn bare(id: RunId, bundle: BundleRef, tools_digest: Digest, limits: Limits) -> Self {
        Self {
            id,
            created_at_ms: 0,
            created_by: Name::constant("nobody"),
            creator_id: None,
            invoker: None,
            profile: None,
            policy_digest: bundle.digest,
            bundles: vec![bundle],
            tools_digest,
            bindings: Vec::new(),
            capabilities: Vec::new(),
            agent: None,
            trust_tier: TrustTier::Standard,
            origin: None,
            autonomous: false,
            approval_timeout_seconds: 0,
            evidence: false,
            workspace: None,
            home: None,
            secrets: Vec::new(),
            protected: Vec::new(),
            hand_over: false,
            confined: false,
            attributes: BTreeMap::new(),
            limits,
            salt: Digest::from_bytes([0; 32]),
        }
    }
}

impl BundleRef {
    /// A run's `policy_digest`: one bundle's own digest, or else the digest of all of theirs.
    pub fn policy_digest(bundles: &[BundleRef]) -> Digest {
        if let [only] = bundles {
            return only.digest;
        }
        let parts: Vec<&[u8]> = bundles.iter().map(|b| b.digest.as_bytes().as_slice()).collect();
        Digest::of_parts(&parts)
    }
}
