//! Stage 5: what the modules of a run's bundles answer.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Digest, Name, Reason};

/// One module's answer to one call, with all that it read and wrote.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Answer {
    pub bundle: Name,
    pub policy: Name,
    pub module: Digest,
    pub verdict: ModuleVerdict,
    pub fuel: u64,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reads: Vec<TotalRead>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub additions: Vec<Addition>,
    /// For each time that it matched paths, a letter for each path: `n`ever, `m`aybe or `a`lways.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub path_matches: Vec<String>,
    /// Each time zone's offset that it was told, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub zone_reads: Vec<ZoneRead>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ZoneRead {
    pub zone: String,
    pub unix_seconds: i64,
    /// Absent if there was no such zone.
    pub offset: Option<ZoneOffset>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ZoneOffset {
    /// Ahead of UTC.
    pub seconds: i32,
    pub abbreviation: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ModuleVerdict {
    Allow,
    Deny(Reason),
    RequireApproval {
        reason: Reason,
        reviewer: Reviewer,
        fallback: Fallback,
        /// The rules that, once all are remembered, answer this ask. With none, nothing does.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        remember: Vec<String>,
    },
    /// The module trapped or broke a limit.
    Failed(Reason),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Reviewer {
    /// Any approver, or a member of the group.
    Human {
        group: Option<Name>,
        /// How many different people. Absent means one.
        #[serde(default = "one", skip_serializing_if = "is_one")]
        approvers: u32,
    },
    /// A model judge first, where there is one, and otherwise a person.
    Auto,
}

impl Reviewer {
    pub const ANY_APPROVER: Self = Self::Human { group: None, approvers: 1 };
    pub const APPROVERS_MAX: u32 = 16;

    /// Whether it names a group or needs several people, so that not just anyone can answer alone.
    pub fn is_restricted(&self) -> bool {
        !matches!(self, Self::Auto | Self::Human { group: None, approvers: 1 })
    }
}

fn one() -> u32 {
    1
}

fn is_one(count: &u32) -> bool {
    *count == 1
}

/// What an ask becomes in an autonomous run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fallback {
    Deny,
    Allow,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    Run,
    Tenant,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Counter {
    pub scope: Scope,
    pub id: Digest,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TotalRead {
    pub counter: Counter,
    pub total: u64,
}

/// Booked only if the call ends up allowed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Addition {
    pub counter: Counter,
    pub amount: u64,
    pub keep_seconds: Option<u64>,
}

impl ModuleVerdict {
    /// The verdict's name in the ledger, and its reason.
    pub fn parts(&self) -> (&'static str, Option<&Reason>) {
        match self {
            Self::Allow => ("allow", None),
            Self::Deny(reason) => ("deny", Some(reason)),
            Self::RequireApproval { reason, .. } => ("require_approval", Some(reason)),
            Self::Failed(reason) => ("error", Some(reason)),
        }
    }
}

impl Addition {
    /// Keeps the counter for the longer of the two times. `None` is for ever.
    pub fn keep_at_least(&mut self, seconds: Option<u64>) {
        self.keep_seconds = self.keep_seconds.zip(seconds).map(|(own, other)| own.max(other));
    }
}

impl Counter {
    /// Named, and not tied to a digest, so that a total outlives a new version. `owner` is the
    /// policy's name, or the one that its `counters` key gives.
    pub fn new(bundle: &Name, owner: &Name, scope: Scope, key: &str) -> Self {
        let parts = [bundle.as_str(), owner.as_str(), key].map(str::as_bytes);
        Self { scope, id: Digest::of_parts(&parts) }
    }

    /// The counters that hold this one's fractions: its billionths, and billionths of those.
    pub fn fractions(&self) -> [Self; 2] {
        let of = |unit: &[u8]| Digest::of_parts(&[self.id.as_bytes(), unit]);
        [of(b"1e-9"), of(b"1e-18")].map(|id| Self { id, ..*self })
    }
}
