//! A tenant's settings.

use lockgate_ledger::PublicKey;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Settings {
    /// Names or digests of bundles that every new run gets, before its own.
    pub baseline_bundles: Vec<String>,
    /// Whether a run's creator and its `invoker` are barred from approving its calls.
    pub bar_self_approval: bool,
    /// Whether they count towards a card that names a group or needs several people.
    #[serde(default)]
    pub count_own_vote: bool,
    /// How long evidence is kept.
    pub evidence_days: u64,
    /// If there are any, no bundle is loaded or given to a new run unless one of them signed it.
    pub trusted_keys: Vec<PublicKey>,
}

/// A setting that is absent stays as it is, so a client never resets one that it does not know.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SettingsChange {
    pub baseline_bundles: Option<Vec<String>>,
    pub bar_self_approval: Option<bool>,
    pub count_own_vote: Option<bool>,
    pub evidence_days: Option<u64>,
    pub trusted_keys: Option<Vec<PublicKey>>,
}

impl SettingsChange {
    pub fn applied_to(self, current: Settings) -> Settings {
        Settings {
            baseline_bundles: self.baseline_bundles.unwrap_or(current.baseline_bundles),
            bar_self_approval: self.bar_self_approval.unwrap_or(current.bar_self_approval),
            count_own_vote: self.count_own_vote.unwrap_or(current.count_own_vote),
            evidence_days: self.evidence_days.unwrap_or(current.evidence_days),
            trusted_keys: self.trusted_keys.unwrap_or(current.trusted_keys),
        }
    }
}

impl Default for Settings {
    fn default() -> Self {
        // 400 days outlasts a yearly audit.
        Self {
            baseline_bundles: Vec::new(),
            bar_self_approval: false,
            count_own_vote: false,
            evidence_days: 400,
            trusted_keys: Vec::new(),
        }
    }
}
