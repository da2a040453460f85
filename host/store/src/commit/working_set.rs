//! The rows of one transaction, in memory, so that each change sees those before it.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use lockgate_gate::{ApprovalId, CallId, Name, ReservationKey, RunId, Threads};
use lockgate_ledger::Rendered;

use crate::{
    AnswerRecord, ApprovalRecord, CallRecord, CounterKey, CounterRecord, EvidenceChange,
    ExecutionRecord, HoldingsRecord, JudgmentRecord, MessageRecord, NewMessage, ObjectKey,
    ReservationRecord, RowRef, RowState, RunProgress, history::NewHistoryEntry, sealed::Heads,
};

#[derive(Default)]
pub struct WorkingSet {
    pub runs: BTreeMap<RunId, RunRows>,
    pub counters: HashMap<CounterKey, CounterRecord>,
    /// The counters to write, each with its tenant.
    pub changed_counters: BTreeMap<CounterKey, Name>,
    /// The counters on which a replica has priority, or waits for it.
    pub wanted_counters: Vec<CounterKey>,
    pub objects: HashMap<ObjectKey, Arc<str>>,
    pub table_rows: BTreeMap<RowRef, RowState>,
}

#[derive(Default)]
pub struct RunRows {
    pub number: u64,
    /// Absent for a run that this transaction creates.
    pub loaded: Option<RunProgress>,
    pub progress: RunProgress,
    /// With their times. They are chained when written, and until then `progress.chain` is as loaded.
    pub events: Vec<(u64, Rendered)>,
    pub calls: BTreeMap<CallId, CallRow>,
    pub approvals: BTreeMap<ApprovalId, Tracked<ApprovalRecord>>,
    pub reservations: BTreeMap<ReservationKey, Tracked<ReservationRecord>>,
    pub executions: BTreeMap<CallId, Tracked<ExecutionRecord>>,
    pub holdings: Option<Tracked<HoldingsRecord>>,
    pub threads: Threads,
    pub messages: Vec<MessageRecord>,
    pub new_messages: Vec<NewMessage>,
    pub judgments: BTreeMap<CallId, Tracked<JudgmentRecord>>,
    pub answers: Vec<AnswerRecord>,
    pub new_history: Vec<NewHistoryEntry>,
    pub is_erased: bool,
    /// Filled when the rows are written.
    pub heads: Heads,
}

impl RunRows {
    pub fn loaded(number: u64, progress: RunProgress) -> Self {
        Self { number, loaded: Some(progress), progress, ..Self::default() }
    }
}

pub struct CallRow {
    pub record: Tracked<CallRecord>,
    pub is_new: bool,
    pub evidence: EvidenceChange,
}

pub struct Tracked<T> {
    pub value: T,
    pub changed: bool,
}

impl<T> Tracked<T> {
    pub fn loaded(value: T) -> Self {
        Self { value, changed: false }
    }

    pub fn written(value: T) -> Self {
        Self { value, changed: true }
    }
}

impl WorkingSet {
    /// Whether a call loses the evidence that it had while its card waited.
    pub fn drops_evidence(&self) -> bool {
        let mut calls = self.runs.values().flat_map(|rows| rows.calls.values());
        calls.any(|row| !row.is_new && matches!(row.evidence, EvidenceChange::Set(None)))
    }
}
