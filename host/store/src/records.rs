//! The rows, as values, and how each is read.

use lockgate_gate::{
    Addition, ApprovalId, CallId, Code, Digest, Evaluated, Name, ReservationKey, RunId, RunState,
    Source, TurnRef, Usage, Verdict,
};
use lockgate_ledger::{ApprovalStatus, CastVote, Chain, ReservationStatus};
use serde::{Deserialize, Serialize};

use crate::{Result, sealed, sql::Row};

#[derive(Clone, Debug)]
pub struct RunRecord {
    pub tenant: Name,
    pub token_hash: Digest,
    /// The frozen run as JSON. `run.created` holds the digest of these bytes.
    pub frozen: String,
    pub created_at_ms: u64,
}

/// The part of a run that changes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RunProgress {
    pub chain: Chain,
    pub pending_cards: u64,
    pub state: RunState,
    pub threads_version: u64,
    pub history_length: u64,
}

#[derive(Clone, Debug)]
pub struct CallRecord {
    /// A keyed hash of the call's content, which tells a retry from a conflict.
    pub fingerprint: [u8; 32],
    pub created_at_ms: u64,
    pub decision: RecordedDecision,
    /// The reason's message, where it could quote the arguments.
    pub sealed_message: Option<Vec<u8>>,
    /// The rules that its ask can be remembered as.
    pub sealed_rules: Option<Vec<u8>>,
    /// What it adds to counters if it was handed over, and its user approves. For an allowed call,
    /// what is given back if it fails.
    pub sealed_additions: Option<Vec<u8>>,
    /// What policies answered of its result, once it has one.
    pub sealed_screening: Option<Vec<u8>>,
}

/// A call's latest answer.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RecordedDecision {
    pub seq: u64,
    pub verdict: Verdict,
    pub source: Source,
    pub code: Code,
    /// The reason's message, where it is the host's own text.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approval_id: Option<ApprovalId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub original_verdict: Option<Verdict>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trusted: Option<bool>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub evaluated: Option<Evaluated>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub quarantined: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub wants_result: bool,
    #[serde(default, skip_serializing_if = "TurnRef::is_default")]
    pub turn: TurnRef,
    /// Whether the user approved an ask that was handed over, once they have answered.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub user_approved: Option<bool>,
    /// When it made the additions to counters that may be given back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub added_at_ms: Option<u64>,
    /// They have been given back, so the call must not run on the strength of this answer.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub given_back: bool,
}

#[derive(Clone, Debug)]
pub struct HoldingsRecord {
    pub version: u64,
    pub sealed: Vec<u8>,
}

#[derive(Clone, Debug)]
pub enum EvidenceChange {
    Keep,
    /// `None` erases it.
    Set(Option<Vec<u8>>),
    /// It now has the call's result too, which the event `seq` records.
    WithResult {
        sealed: Vec<u8>,
        seq: u64,
    },
}

#[derive(Clone, Debug)]
pub struct ApprovalRecord {
    pub id: ApprovalId,
    pub tenant: Name,
    pub run_id: RunId,
    pub call_id: CallId,
    pub created_at_ms: u64,
    pub expires_at_ms: u64,
    pub status: ApprovalStatus,
    pub votes: Vec<CastVote>,
    pub decided_by: Option<Name>,
    pub decided_at_ms: Option<u64>,
    /// Who alone may decide it, if it is not for the approvers.
    pub reserved_for: Option<Name>,
}

#[derive(Clone, Debug)]
pub struct ReservationRecord {
    pub key: ReservationKey,
    pub booked: Usage,
    /// What the reservation now adds to the run's usage.
    pub charged: Usage,
    pub expires_at_ms: u64,
    pub status: ReservationStatus,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CounterKey(pub [u8; 32]);

/// The default is a counter that has no row.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CounterRecord {
    pub total: u64,
    pub expires_at_ms: Option<u64>,
}

impl RunProgress {
    pub(crate) const COLUMNS: &str = "seq, head, pending_cards, ended, budget, used_calls, used_tokens, used_cost, \
        threads_version, history_length";

    pub(crate) fn read(row: &mut Row) -> Result<Self> {
        Ok(Self {
            chain: Chain { seq: row.count()?, head: Digest::from_bytes(row.hash()?) },
            pending_cards: row.count()?,
            state: RunState {
                ended: row.count()? != 0,
                budget: row.json()?,
                used: Usage { calls: row.count()?, tokens: row.count()?, cost: row.count()? },
            },
            threads_version: row.count()?,
            history_length: row.count()?,
        })
    }
}

impl HoldingsRecord {
    pub(crate) fn read(row: &mut Row) -> Result<Self> {
        Ok(Self { version: row.count()?, sealed: sealed::read_required(row)? })
    }
}

impl CallRecord {
    /// The fingerprint of a call that has been erased.
    pub(crate) const ERASED: [u8; 32] = [0; 32];
    pub(crate) const COLUMNS: &str = "fingerprint, created_at_ms, decision, sealed_message, sealed_rules, sealed_additions, sealed_screening";

    /// An erased call has no fingerprint, so a retry of it cannot be recognised.
    pub fn is_erased(&self) -> bool {
        self.fingerprint == Self::ERASED
    }

    pub(crate) fn read(row: &mut Row) -> Result<Self> {
        Ok(Self {
            fingerprint: row.hash()?,
            created_at_ms: row.count()?,
            decision: row.json()?,
            sealed_message: row.next()?,
            sealed_rules: row.next()?,
            sealed_additions: row.next()?,
            sealed_screening: row.next()?,
        })
    }
}

impl ApprovalRecord {
    pub(crate) const COLUMNS: &str = "id, tenant, run_id, call_id, created_at_ms, expires_at_ms, status, votes, decided_by, decided_at_ms, reserved_for";

    pub(crate) fn read(row: &mut Row) -> Result<Self> {
        Ok(Self {
            id: row.parsed()?,
            tenant: row.parsed()?,
            run_id: row.parsed()?,
            call_id: row.parsed()?,
            created_at_ms: row.count()?,
            expires_at_ms: row.count()?,
            status: row.parsed()?,
            votes: row.json()?,
            decided_by: row.optional_parsed()?,
            decided_at_ms: row.optional_count()?,
            reserved_for: row.optional_parsed()?,
        })
    }
}

impl ReservationRecord {
    pub(crate) const COLUMNS: &str = "key, booked, charged, expires_at_ms, status";

    pub(crate) fn read(row: &mut Row) -> Result<Self> {
        Ok(Self {
            key: row.parsed()?,
            booked: row.json()?,
            charged: row.json()?,
            expires_at_ms: row.count()?,
            status: row.parsed()?,
        })
    }
}

impl CounterRecord {
    pub(crate) const SELECT: &str = "SELECT key, total, expires_at_ms \
        FROM ({rows}) AS wanted CROSS JOIN counters WHERE key = column1";

    pub(crate) fn read(row: &mut Row) -> Result<(CounterKey, Self)> {
        let (key, total) = (CounterKey(row.hash()?), row.next::<i64>()?.cast_unsigned());
        Ok((key, Self { total, expires_at_ms: row.optional_count()? }))
    }

    /// Past its expiry a counter is zero, whether or not its row is gone yet.
    pub fn total_at(&self, now_ms: u64) -> u64 {
        if self.expires_at_ms.is_some_and(|expiry| expiry <= now_ms) { 0 } else { self.total }
    }

    /// An addition never shortens the time that a live total is kept.
    pub fn plus(&self, amount: u64, keep_seconds: Option<u64>, now_ms: u64) -> Self {
        let total = self.total_at(now_ms);
        let wanted =
            keep_seconds.map(|seconds| now_ms.saturating_add(seconds.saturating_mul(1000)));
        let expires_at_ms =
            if total == 0 { wanted } else { self.expires_at_ms.zip(wanted).map(|(a, b)| a.max(b)) };
        Self { total: total.saturating_add(amount), expires_at_ms }
    }

    /// Takes back an addition. `None` if the total may no longer hold all of it: the counter may have
    /// expired and started again since, or it has stopped at its largest value.
    pub fn minus(&self, addition: &Addition, added_at_ms: u64, now_ms: u64) -> Option<Self> {
        let age_ms = now_ms.saturating_sub(added_at_ms);
        let is_kept = addition.keep_seconds.is_none_or(|kept| age_ms < kept.saturating_mul(1000));
        let total = Some(self.total_at(now_ms)).filter(|total| is_kept && *total < u64::MAX)?;
        Some(Self { total: total.checked_sub(addition.amount)?, ..*self })
    }
}
