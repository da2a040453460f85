//! Stage 5: what the modules of a run's bundles answer.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Digest, HistoryRead, Name, Reason, Redaction, RowRead};

/// One module's answer to one call or its result, with all that it read and wrote.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Answer {
    /// The bundle that holds the policy.
    pub bundle: Name,
    /// The policy's name within its bundle.
    pub policy: Name,
    /// The digest of the WebAssembly module that ran.
    pub module: Digest,
    /// This module's own verdict, before it is combined with the others.
    pub verdict: ModuleVerdict,
    /// The fuel that it used: about one for each Wasm instruction.
    pub fuel: u64,
    /// The counters that it read, with the totals that it saw.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reads: Vec<TotalRead>,
    /// What it adds to counters if the call is allowed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub additions: Vec<Addition>,
    /// For each time that it matched paths, a letter for each path: `n`ever, `m`aybe or `a`lways.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub path_matches: Vec<String>,
    /// Each time zone's offset that it was told, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub zone_reads: Vec<ZoneRead>,
    /// Each key that it looked up in a table, with the row that it saw.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub row_reads: Vec<RowRead>,
    /// Each answer that it was given about the run's history.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub history_reads: Vec<HistoryRead>,
    /// For each time that it searched a result, how much it found.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub result_counts: Vec<u32>,
    /// What it asked to have replaced in a result.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub redactions: Vec<Redaction>,
}

/// A policy's lookup of a time zone, kept so that the call can be replayed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ZoneRead {
    /// The name that the policy asked for, such as `Europe/Paris`.
    pub zone: String,
    /// The moment that it asked about.
    pub unix_seconds: i64,
    /// Absent if there was no such zone.
    pub offset: Option<ZoneOffset>,
}

/// A time zone's offset from UTC at one moment.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ZoneOffset {
    /// Ahead of UTC.
    pub seconds: i32,
    /// The zone's short name at that moment, such as `CEST`.
    pub abbreviation: String,
}

/// What one policy module says of a call.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ModuleVerdict {
    /// This module has no objection. Another may still ask or deny.
    Allow,
    /// The call must not run, whatever the other modules say.
    Deny(Reason),
    /// The call may run only once it is approved.
    RequireApproval {
        /// Why it asks, to be shown to the approver.
        reason: Reason,
        /// Who may answer.
        reviewer: Reviewer,
        /// What happens instead in an autonomous run.
        fallback: Fallback,
        /// The rules that, once all are remembered, answer this ask. With none, nothing does.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        remember: Vec<String>,
    },
    /// The module trapped or broke a limit.
    Failed(Reason),
}

/// Who may answer a request for approval.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Reviewer {
    /// Any approver, or a member of the group.
    Human {
        /// The group whose members may answer. Absent means any approver.
        group: Option<Name>,
        /// How many different people. Absent means one.
        #[serde(default = "one", skip_serializing_if = "is_one")]
        approvers: u32,
    },
    /// A model judge first, where there is one, and otherwise a person.
    Auto,
}

impl Reviewer {
    /// One person, from no particular group.
    pub const ANY_APPROVER: Self = Self::Human { group: None, approvers: 1 };
    /// The most people whose approval one ask can require.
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
    /// The call is denied, since nobody can be asked.
    Deny,
    /// The ask counts as approved. Another policy may still deny the call.
    Allow,
}

/// Which calls share a counter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    /// Each run has a total of its own.
    Run,
    /// The tenant's runs share one total.
    Tenant,
}

/// A running total that a policy keeps between calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Counter {
    /// Which calls share the total.
    pub scope: Scope,
    /// A digest that stands for the counter, so that its key is not stored.
    pub id: Digest,
}

/// A counter's total as a policy saw it, kept so that the call can be replayed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TotalRead {
    /// The counter that was read.
    pub counter: Counter,
    /// The total that the policy was given.
    pub total: u64,
}

/// Booked only if the call ends up allowed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Addition {
    /// The counter whose total grows.
    pub counter: Counter,
    /// How much the total grows by.
    pub amount: u64,
    /// How long the counter must be kept after this. Absent means that it does not expire.
    pub keep_seconds: Option<u64>,
    /// Whether it is taken off again if the call provably fails.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub give_back: bool,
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
    #[doc(hidden)]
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
    #[doc(hidden)]
    pub fn fractions(&self) -> [Self; 2] {
        let of = |unit: &[u8]| Digest::of_parts(&[self.id.as_bytes(), unit]);
        [of(b"1e-9"), of(b"1e-18")].map(|id| Self { id, ..*self })
    }
}
