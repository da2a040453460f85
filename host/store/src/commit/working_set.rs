//! The rows of one transaction, in memory, so that each change sees those before it.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use lockgate_gate::{
    ApprovalId, CallId, Name, ReservationKey, RunId, RunState, Source, Threads, Verdict,
};
use lockgate_ledger::Redacted;

use crate::{
    AnswerRecord, ApprovalRecord, ApprovalStatus, CallRecord, CounterKey, CounterRecord,
    EvidenceChange, ExecutionRecord, HoldingsRecord, JudgmentRecord, MessageRecord, NewMessage,
    ObjectKey, ReservationRecord, RunProgress, sealed::Heads,
};

#[derive(Default)]
pub struct WorkingSet {
    pub runs: BTreeMap<RunId, RunRows>,
    pub counters: HashMap<CounterKey, CounterRecord>,
    /// The counters to write, each with its tenant.
    pub changed_counters: BTreeMap<CounterKey, Name>,
    pub objects: HashMap<ObjectKey, Arc<str>>,
}

#[derive(Default)]
pub struct RunRows {
    pub number: u64,
    /// Absent for a run that this transaction creates.
    pub loaded: Option<RunProgress>,
    pub progress: RunProgress,
    /// With their times. They are chained when written, and until then `progress.chain` is as loaded.
    pub events: Vec<(u64, Redacted)>,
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
    pub is_erased: bool,
    /// Filled when the rows are written.
    pub heads: Heads,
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

/// One run, locked, inside a transaction.
pub struct RunTx<'a> {
    rows: &'a mut RunRows,
    verdicts: Vec<(Verdict, Source)>,
    objects: &'a HashMap<ObjectKey, Arc<str>>,
    counters: &'a mut HashMap<CounterKey, CounterRecord>,
    changed_counters: &'a mut BTreeMap<CounterKey, Name>,
}

impl<T> Tracked<T> {
    pub fn loaded(value: T) -> Self {
        Self { value, changed: false }
    }

    fn written(value: T) -> Self {
        Self { value, changed: true }
    }
}

impl WorkingSet {
    /// Whether a call loses the evidence that it had while its card waited.
    pub fn drops_evidence(&self) -> bool {
        let mut calls = self.runs.values().flat_map(|rows| rows.calls.values());
        calls.any(|row| !row.is_new && matches!(row.evidence, EvidenceChange::Set(None)))
    }

    pub fn enter(&mut self, id: &RunId) -> Option<RunTx<'_>> {
        let rows = self.runs.get_mut(id)?;
        Some(RunTx {
            rows,
            verdicts: Vec::new(),
            objects: &self.objects,
            counters: &mut self.counters,
            changed_counters: &mut self.changed_counters,
        })
    }
}

impl RunTx<'_> {
    pub fn state(&mut self) -> &mut RunState {
        &mut self.rows.progress.state
    }

    /// Appends to the run's ledger, and returns the event's `seq`.
    pub fn append(&mut self, at_ms: u64, event: Redacted) -> u64 {
        self.rows.events.push((at_ms, event));
        self.rows.progress.chain.seq + self.rows.events.len() as u64
    }

    pub fn call(&self, id: &CallId) -> Option<&CallRecord> {
        self.rows.calls.get(id).map(|row| &row.record.value)
    }

    /// The verdicts that this change has recorded so far.
    pub fn take_verdicts(&mut self) -> Vec<(Verdict, Source)> {
        std::mem::take(&mut self.verdicts)
    }

    pub fn put_call(&mut self, id: CallId, record: CallRecord, evidence: EvidenceChange) {
        self.verdicts.push((record.decision.verdict, record.decision.source));
        let (is_new, evidence) = match (self.rows.calls.remove(&id), evidence) {
            (Some(earlier), EvidenceChange::Keep) => (earlier.is_new, earlier.evidence),
            (earlier, evidence) => (earlier.is_none_or(|earlier| earlier.is_new), evidence),
        };
        self.rows.calls.insert(id, CallRow { record: Tracked::written(record), is_new, evidence });
    }

    /// Notes the user's answer on a call that was handed over. Its verdict stays as it was.
    pub fn answer_call(&mut self, id: &CallId, is_approved: bool) {
        if let Some(Tracked { value, changed }) =
            self.rows.calls.get_mut(id).map(|row| &mut row.record)
        {
            (value.decision.user_approved, value.sealed_additions) = (Some(is_approved), None);
            *changed = true;
        }
    }

    pub fn put_answer(&mut self, answer: AnswerRecord) {
        self.rows.answers.push(answer);
    }

    pub fn approval(&self, id: &ApprovalId) -> Option<&ApprovalRecord> {
        self.rows.approvals.get(id).map(|row| &row.value)
    }

    pub fn pending_cards(&self) -> Vec<ApprovalRecord> {
        let cards = self.rows.approvals.values().map(|row| &row.value);
        cards.filter(|card| card.status == ApprovalStatus::Pending).cloned().collect()
    }

    /// Also keeps the run's count of pending cards.
    pub fn put_approval(&mut self, card: ApprovalRecord) {
        let pending = |card: &ApprovalRecord| u64::from(card.status == ApprovalStatus::Pending);
        let count = self.rows.progress.pending_cards + pending(&card);
        let earlier = self.rows.approvals.insert(card.id.clone(), Tracked::written(card));
        self.rows.progress.pending_cards =
            count.saturating_sub(earlier.map_or(0, |row| pending(&row.value)));
    }

    pub fn reservation(&self, key: &ReservationKey) -> Option<&ReservationRecord> {
        self.rows.reservations.get(key).map(|row| &row.value)
    }

    pub fn put_reservation(&mut self, reservation: ReservationRecord) {
        self.rows.reservations.insert(reservation.key.clone(), Tracked::written(reservation));
    }

    pub fn execution(&self, call: &CallId) -> Option<&ExecutionRecord> {
        self.rows.executions.get(call).map(|row| &row.value)
    }

    pub fn joinable(&self, content: &[u8; 32], now_ms: u64) -> Option<&ExecutionRecord> {
        let mut all = self.rows.executions.values().map(|row| &row.value);
        all.find(|execution| execution.content == *content && now_ms < execution.joinable_until_ms)
    }

    pub fn put_execution(&mut self, execution: ExecutionRecord) {
        self.rows.executions.insert(execution.call_id.clone(), Tracked::written(execution));
    }

    pub fn holdings(&self) -> Option<&HoldingsRecord> {
        self.rows.holdings.as_ref().map(|row| &row.value)
    }

    pub fn put_holdings(&mut self, holdings: HoldingsRecord) {
        self.rows.holdings = Some(Tracked::written(holdings));
    }

    /// Every change can read this.
    pub fn threads_version(&self) -> u64 {
        self.rows.progress.threads_version
    }

    pub fn threads(&self) -> &Threads {
        &self.rows.threads
    }

    /// Only for a change that needs `threads`: any other would write over them.
    pub fn threads_mut(&mut self) -> &mut Threads {
        self.rows.progress.threads_version += 1;
        &mut self.rows.threads
    }

    pub fn message(&self, id: &str) -> Option<&MessageRecord> {
        let new = self.rows.new_messages.iter().map(|new| &new.record);
        self.rows.messages.iter().chain(new).find(|message| message.id == id)
    }

    pub fn put_message(&mut self, message: NewMessage) {
        self.rows.new_messages.push(message);
    }

    pub fn judgment(&self, call: &CallId) -> Option<&JudgmentRecord> {
        self.rows.judgments.get(call).map(|row| &row.value)
    }

    pub fn put_judgment(&mut self, judgment: JudgmentRecord) {
        self.rows.judgments.insert(judgment.call_id.clone(), Tracked::written(judgment));
    }

    /// Commits to erasing the run's evidence, its messages' texts and its receipts.
    /// [`Store::finish_erasure`](crate::Store::finish_erasure) then does it.
    pub fn erase_data(&mut self) {
        self.rows.is_erased = true;
    }

    /// Its value, as JSON.
    pub fn object(&self, key: &ObjectKey) -> Option<Arc<str>> {
        self.objects.get(key).cloned()
    }

    pub fn counter(&self, key: &CounterKey) -> CounterRecord {
        self.counters.get(key).copied().unwrap_or_default()
    }

    pub fn put_counter(&mut self, tenant: &Name, key: CounterKey, counter: CounterRecord) {
        self.counters.insert(key, counter);
        self.changed_counters.insert(key, tenant.clone());
    }
}
