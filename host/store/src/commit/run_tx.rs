//! What a change can do to its run, inside a transaction.

use std::{
    cell::OnceCell,
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use lockgate_gate::{
    ApprovalId, CallId, Name, ReservationKey, RunId, RunState, Source, Threads, Verdict,
};
use lockgate_ledger::{ApprovalStatus, Rendered};
use serde::Serialize;

use super::{
    Need,
    working_set::{CallRow, RunRows, Tracked, WorkingSet},
};
use crate::{
    AnswerRecord, ApprovalRecord, CallRecord, CounterKey, CounterRecord, EvidenceChange,
    ExecutionRecord, HistoryRecord, HoldingsRecord, JudgmentRecord, MessageRecord, NewMessage,
    ObjectKey, ReservationRecord, Result, RowRef, RowState, SeenRows, StoreError,
    history::NewHistoryEntry,
};

/// One run, locked. Only declared rows were loaded, so using any other fails the commit: it would
/// look absent.
pub struct RunTx<'a> {
    rows: &'a mut RunRows,
    needs: &'a [Need],
    fault: OnceCell<StoreError>,
    verdicts: Vec<(Verdict, Source)>,
    objects: &'a HashMap<ObjectKey, Arc<str>>,
    table_rows: &'a BTreeMap<RowRef, RowState>,
    counters: &'a mut HashMap<CounterKey, CounterRecord>,
    wanted_counters: &'a [CounterKey],
    changed_counters: &'a mut BTreeMap<CounterKey, Name>,
}

impl WorkingSet {
    pub fn enter<'a>(&'a mut self, id: &RunId, needs: &'a [Need]) -> Option<RunTx<'a>> {
        Some(RunTx {
            rows: self.runs.get_mut(id)?,
            needs,
            fault: OnceCell::new(),
            verdicts: Vec::new(),
            objects: &self.objects,
            table_rows: &self.table_rows,
            counters: &mut self.counters,
            wanted_counters: &self.wanted_counters,
            changed_counters: &mut self.changed_counters,
        })
    }
}

impl RunTx<'_> {
    pub fn state(&mut self) -> &mut RunState {
        &mut self.rows.progress.state
    }

    /// Appends to the run's ledger, and returns the event's `seq`.
    pub fn append(&mut self, at_ms: u64, event: impl Into<Rendered>) -> u64 {
        self.rows.events.push((at_ms, event.into()));
        self.rows.progress.chain.seq + self.rows.events.len() as u64
    }

    pub fn call(&self, id: &CallId) -> Option<&CallRecord> {
        self.require_call(id);
        self.rows.calls.get(id).map(|row| &row.record.value)
    }

    /// The verdicts that this change has recorded so far.
    pub fn take_verdicts(&mut self) -> Vec<(Verdict, Source)> {
        std::mem::take(&mut self.verdicts)
    }

    pub fn put_call(&mut self, id: CallId, record: CallRecord, evidence: EvidenceChange) {
        self.require_call(&id);
        self.verdicts.push((record.decision.verdict, record.decision.source));
        let (is_new, evidence) = match (self.rows.calls.remove(&id), evidence) {
            (Some(earlier), EvidenceChange::Keep) => (earlier.is_new, earlier.evidence),
            (earlier, evidence) => (earlier.is_none_or(|earlier| earlier.is_new), evidence),
        };
        self.rows.calls.insert(id, CallRow { record: Tracked::written(record), is_new, evidence });
    }

    /// Notes the user's answer on a call that was handed over. Its verdict stays as it was.
    pub fn answer_call(&mut self, id: &CallId, is_approved: bool) {
        self.require_call(id);
        if let Some(Tracked { value, changed }) =
            self.rows.calls.get_mut(id).map(|row| &mut row.record)
        {
            (value.decision.user_approved, value.sealed_additions) = (Some(is_approved), None);
            *changed = true;
        }
    }

    /// Notes that a call's additions have been given back. Its verdict stays as it was.
    pub fn mark_given_back(&mut self, id: &CallId) {
        self.require_call(id);
        if let Some(row) = self.rows.calls.get_mut(id) {
            let call = &mut row.record.value;
            (call.decision.given_back, call.sealed_additions) = (true, None);
            row.record.changed = true;
        }
    }

    /// Records the screening of a call's result, whose event is `seq`. `evidence` replaces the call's.
    pub fn put_screening(
        &mut self,
        id: &CallId,
        answers: Vec<u8>,
        evidence: Option<Vec<u8>>,
        seq: u64,
    ) {
        self.require_call(id);
        if let Some(row) = self.rows.calls.get_mut(id) {
            (row.record.value.sealed_screening, row.record.changed) = (Some(answers), true);
            if let Some(sealed) = evidence {
                row.evidence = EvidenceChange::WithResult { sealed, seq };
            }
        }
    }

    pub fn put_answer(&mut self, answer: AnswerRecord) {
        self.rows.answers.push(answer);
    }

    pub fn approval(&self, id: &ApprovalId) -> Option<&ApprovalRecord> {
        self.require("a card", |need| matches!(need, Need::Approval(own) if own == id));
        self.rows.approvals.get(id).map(|row| &row.value)
    }

    pub fn pending_cards(&self) -> Vec<ApprovalRecord> {
        self.require("the pending cards", |need| *need == Need::PendingCards);
        let cards = self.rows.approvals.values().map(|row| &row.value);
        cards.filter(|card| card.status == ApprovalStatus::Pending).cloned().collect()
    }

    /// Adds a card whose id is new.
    pub fn add_approval(&mut self, card: ApprovalRecord) {
        self.write_approval(card);
    }

    /// Replaces a card that was declared.
    pub fn put_approval(&mut self, card: ApprovalRecord) {
        let is_loaded = self.rows.approvals.contains_key(&card.id);
        self.require("a card", |need| {
            is_loaded
                && (*need == Need::PendingCards
                    || matches!(need, Need::Approval(own) if *own == card.id))
        });
        self.write_approval(card);
    }

    /// Also keeps the run's count of pending cards.
    fn write_approval(&mut self, card: ApprovalRecord) {
        let pending = |card: &ApprovalRecord| u64::from(card.status == ApprovalStatus::Pending);
        let count = self.rows.progress.pending_cards + pending(&card);
        let earlier = self.rows.approvals.insert(card.id.clone(), Tracked::written(card));
        self.rows.progress.pending_cards =
            count.saturating_sub(earlier.map_or(0, |row| pending(&row.value)));
    }

    pub fn reservation(&self, key: &ReservationKey) -> Option<&ReservationRecord> {
        self.require("a reservation", |need| matches!(need, Need::Reservation(own) if own == key));
        self.rows.reservations.get(key).map(|row| &row.value)
    }

    pub fn put_reservation(&mut self, reservation: ReservationRecord) {
        self.rows.reservations.insert(reservation.key.clone(), Tracked::written(reservation));
    }

    pub fn execution(&self, call: &CallId) -> Option<&ExecutionRecord> {
        self.require("an execution", |need| matches!(need, Need::Execution(own) if own == call));
        self.rows.executions.get(call).map(|row| &row.value)
    }

    pub fn joinable(&self, content: &[u8; 32], now_ms: u64) -> Option<&ExecutionRecord> {
        self.require("the joinable executions", |need| *need == Need::Joinable(*content));
        let mut all = self.rows.executions.values().map(|row| &row.value);
        all.find(|execution| execution.content == *content && now_ms < execution.joinable_until_ms)
    }

    pub fn put_execution(&mut self, execution: ExecutionRecord) {
        self.rows.executions.insert(execution.call_id.clone(), Tracked::written(execution));
    }

    pub fn holdings(&self) -> Option<&HoldingsRecord> {
        self.require("the holdings", |need| *need == Need::Holdings);
        self.rows.holdings.as_ref().map(|row| &row.value)
    }

    pub fn put_holdings(&mut self, holdings: HoldingsRecord) {
        self.rows.holdings = Some(Tracked::written(holdings));
    }

    /// Every change can read this.
    pub fn history_length(&self) -> u64 {
        self.rows.progress.history_length
    }

    /// Appends to the run's history. `seq` is an event of this change, and has no other entry.
    pub fn add_history(&mut self, sealed: Vec<u8>, seq: u64, created_at_ms: u64) {
        let record = HistoryRecord { number: self.history_length(), sealed };
        self.rows.new_history.push(NewHistoryEntry { record, seq, created_at_ms });
        self.rows.progress.history_length += 1;
    }

    /// Every change can read this.
    pub fn threads_version(&self) -> u64 {
        self.rows.progress.threads_version
    }

    pub fn threads(&self) -> &Threads {
        self.require_threads();
        &self.rows.threads
    }

    pub fn threads_mut(&mut self) -> &mut Threads {
        self.require_threads();
        self.rows.progress.threads_version += 1;
        &mut self.rows.threads
    }

    pub fn message(&self, id: &str) -> Option<&MessageRecord> {
        self.require("a message", |need| matches!(need, Need::Message(own) if own == id));
        let new = self.rows.new_messages.iter().map(|new| &new.record);
        self.rows.messages.iter().chain(new).find(|message| message.id == id)
    }

    pub fn put_message(&mut self, message: NewMessage) {
        self.rows.new_messages.push(message);
    }

    pub fn judgment(&self, call: &CallId) -> Option<&JudgmentRecord> {
        self.require("a judgment", |need| matches!(need, Need::Judgment(own) if own == call));
        self.rows.judgments.get(call).map(|row| &row.value)
    }

    pub fn put_judgment(&mut self, judgment: JudgmentRecord) {
        self.rows.judgments.insert(judgment.call_id.clone(), Tracked::written(judgment));
    }

    /// Commits to erasing the run's evidence, its messages' texts, its receipts and its history.
    /// [`Store::finish_erasure`](crate::Store::finish_erasure) then does it.
    pub fn erase_data(&mut self) {
        self.rows.is_erased = true;
    }

    /// Its value, as JSON.
    pub fn object(&self, key: &ObjectKey) -> Option<Arc<str>> {
        self.require("an object", |need| matches!(need, Need::Object(own) if own == key));
        self.objects.get(key).cloned()
    }

    /// The present state of each of the rows, in order.
    pub fn table_rows(&self, seen: &SeenRows) -> Vec<RowState> {
        let is_declared =
            |need: &Need| matches!(need, Need::TableRows(own) if Arc::ptr_eq(own, seen));
        self.require("a table's rows", is_declared);
        seen.iter().map(|(row, _)| self.table_rows.get(row).cloned().unwrap_or_default()).collect()
    }

    pub fn counter(&self, key: &CounterKey) -> CounterRecord {
        self.require("a counter", |need| *need == Need::Counter(*key));
        self.counters.get(key).copied().unwrap_or_default()
    }

    /// Whether a replica has priority on the counter, or waits for it.
    pub(crate) fn is_counter_wanted(&self, key: &CounterKey) -> bool {
        self.wanted_counters.contains(key)
    }

    pub fn put_counter(&mut self, tenant: &Name, key: CounterKey, counter: CounterRecord) {
        self.require("a counter", |need| *need == Need::Counter(key));
        self.counters.insert(key, counter);
        self.changed_counters.insert(key, tenant.clone());
    }

    /// `value` as JSON, for a row. If it cannot be written as JSON, the commit fails.
    pub fn json(&self, value: &impl Serialize) -> String {
        serde_json::to_string(value).unwrap_or_else(|error| {
            self.fail(StoreError::Failed(error.to_string()));
            String::new()
        })
    }

    /// Fails if the change did something that must not be committed.
    pub(super) fn finish(self) -> Result<()> {
        self.fault.into_inner().map_or(Ok(()), Err)
    }

    fn fail(&self, fault: StoreError) {
        self.fault.get_or_init(|| fault);
    }

    fn require(&self, what: &'static str, is_declared: impl Fn(&Need) -> bool) {
        if !self.needs.iter().any(is_declared) {
            self.fail(StoreError::Undeclared(what));
        }
    }

    /// A card's call is loaded with it.
    fn require_call(&self, id: &CallId) {
        let is_its_card = |card: &Tracked<ApprovalRecord>| card.value.call_id == *id;
        self.require("a call", |need| match need {
            Need::Call(own) => own == id,
            Need::Approval(card) => self.rows.approvals.get(card).is_some_and(is_its_card),
            Need::PendingCards => self.rows.approvals.values().any(is_its_card),
            _ => false,
        });
    }

    /// Threads that have never changed have no row to load.
    fn require_threads(&self) {
        if self.threads_version() > 0 {
            self.require("the threads", |need| *need == Need::Threads);
        }
    }
}
