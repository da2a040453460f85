//! Run profiles: the most that a bound token's runs may have.

use std::collections::{BTreeMap, BTreeSet};

use lockgate_gate::{
    Budget, Digest, Name, PermissionPolicy, TrustTier, json::UniqueMap, permissions::RunKind,
};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;

/// Its fields mean what a new run's do.
#[derive(Clone, Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewProfile {
    pub bundle: String,
    #[schema(value_type = Option<Vec<Object>>)]
    pub tools: Option<Box<RawValue>>,
    pub permission_policy: Option<PermissionPolicy>,
    pub agent: Option<Name>,
    #[serde(rename = "loop")]
    pub workflow: Option<String>,
    pub kind: Option<RunKind>,
    #[serde(default)]
    pub connections: BTreeSet<Name>,
    #[serde(default)]
    pub capabilities: BTreeSet<String>,
    pub trust_tier: Option<TrustTier>,
    pub autonomous: Option<bool>,
    pub budget: Option<Budget>,
    pub workspace: Option<String>,
    pub home: Option<String>,
    /// Lets each run give its own `workspace` and `home`, as a hook on a developer's machine must.
    #[serde(default)]
    pub open_workspace: bool,
    /// Lets each run name any member as its `invoker`, and not only the token's own.
    #[serde(default)]
    pub open_invoker: bool,
    #[serde(default)]
    pub secrets: Vec<String>,
    #[serde(default)]
    pub protected: Vec<String>,
    /// With `false`, every ask needs a card, even if a run offers to hand it over.
    pub hand_over: Option<bool>,
    /// With `true`, a run must be confined, and with `false` none counts as confined. Otherwise
    /// its own word is taken only with `open_workspace`.
    pub confined: Option<bool>,
    /// The only attributes that a run may set for itself.
    #[serde(default)]
    pub open_attributes: BTreeSet<String>,
    #[schema(value_type = Option<BTreeMap<String, String>>)]
    pub attributes: Option<UniqueMap<String>>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Profile {
    pub bundle: String,
    pub tools_digest: Digest,
    pub permission_policy: Option<PermissionPolicy>,
    pub agent: Option<Name>,
    #[serde(rename = "loop")]
    pub workflow: Option<String>,
    pub kind: Option<RunKind>,
    pub connections: BTreeSet<Name>,
    pub capabilities: BTreeSet<String>,
    pub trust_tier: TrustTier,
    pub autonomous: bool,
    pub budget: Budget,
    pub workspace: Option<String>,
    pub home: Option<String>,
    pub open_workspace: bool,
    #[serde(default)]
    pub open_invoker: bool,
    pub secrets: Vec<String>,
    pub protected: Vec<String>,
    pub hand_over: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub confined: Option<bool>,
    pub open_attributes: BTreeSet<String>,
    pub attributes: BTreeMap<String, String>,
}
