//! What a candidate reads. Where the real policies read the same, it is told what they were.

use std::sync::Arc;

use lockgate_engine::{Recall, RecordedReads, Tables, Totals};
use lockgate_gate::{
    Addition, Answer, CallId, Counter, ModuleVerdict, Name, Question, Reason, Row, RunId, Scope,
};
use lockgate_store::CounterRecord;
use quick_cache::sync::Cache;

const COUNTERS_KEPT: usize = 200_000;
const CALLS_KEPT: usize = 50_000;

/// The tables as they are now, and the run's history as it stood.
#[derive(Clone)]
pub struct Sources {
    pub tables: Arc<dyn Tables>,
    pub history: Arc<dyn Recall>,
}

/// Why nobody can tell what a candidate would have answered.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Lacking {
    Table(Name),
    History,
}

/// Each pair is what the candidate has added, and what was really added by the same calls.
pub struct CounterTotals {
    totals: Cache<(Option<RunId>, Counter), [CounterRecord; 2]>,
    to_give_back: Cache<(RunId, CallId), [Vec<Addition>; 2]>,
}

pub struct Reads {
    totals: Arc<CounterTotals>,
    run: RunId,
    now_ms: u64,
    counters_read: Vec<Counter>,
    recorded: RecordedReads,
    sources: Sources,
}

impl Default for CounterTotals {
    fn default() -> Self {
        Self { totals: Cache::new(COUNTERS_KEPT), to_give_back: Cache::new(CALLS_KEPT) }
    }
}

impl CounterTotals {
    pub fn add(&self, run: &RunId, call: &CallId, answers: [&[Answer]; 2], now_ms: u64) {
        let mut sides = answers
            .map(|answers| Vec::from_iter(answers.iter().flat_map(|own| own.additions.clone())));
        self.change(run, &sides, |record, own| record.plus(own.amount, own.keep_seconds, now_ms));
        sides.iter_mut().for_each(|side| side.retain(|addition| addition.give_back));
        if sides.iter().any(|side| !side.is_empty()) {
            self.to_give_back.insert((run.clone(), call.clone()), sides);
        }
    }

    pub fn give_back(&self, run: &RunId, call: &CallId) {
        if let Some((_, sides)) = self.to_give_back.remove(&(run.clone(), call.clone())) {
            self.change(run, &sides, |record, own| CounterRecord {
                total: record.total.saturating_sub(own.amount),
                ..record
            });
        }
    }

    fn change(
        &self,
        run: &RunId,
        sides: &[Vec<Addition>; 2],
        changed: impl Fn(CounterRecord, &Addition) -> CounterRecord,
    ) {
        for (side, additions) in sides.iter().enumerate() {
            for addition in additions {
                let key = key(run, addition.counter);
                let mut records = self.totals.get(&key).unwrap_or_default();
                records[side] = changed(records[side], addition);
                self.totals.insert(key, records);
            }
        }
    }
}

impl Reads {
    pub fn new(
        totals: &Arc<CounterTotals>,
        run: &RunId,
        answers: &[Answer],
        sources: &Sources,
        now_ms: u64,
    ) -> Arc<Self> {
        Arc::new(Self {
            totals: Arc::clone(totals),
            run: run.clone(),
            now_ms,
            counters_read: answers
                .iter()
                .flat_map(|own| &own.reads)
                .map(|own| own.counter)
                .collect(),
            recorded: RecordedReads::of(answers),
            sources: sources.clone(),
        })
    }

    /// What these answers failed for want of, unless the real policies failed for it too.
    pub fn lacking(&self, answers: &[Answer]) -> Option<Lacking> {
        let table = answers.iter().find_map(|answer| {
            // Waiting for a row counts against the guest's deadline here, and not on a real gate.
            let is_late = matches!(&answer.verdict, ModuleVerdict::Failed(why) if why.code.as_str() == "deadline");
            answer.row_reads.iter().find(|read| {
                (is_late || matches!(read.row, Row::NoTable | Row::TooOld))
                    && self.recorded.recorded_row(&read.table, &read.key).is_none()
            })
        });
        let lacks_history = answers.iter().flat_map(|answer| &answer.history_reads).any(|read| {
            read.answer.as_ref().is_err_and(|why| why.code.as_str() == "history_unavailable")
                && self.recorded.recorded_answer(read.question).is_none()
        });
        table
            .map(|read| Lacking::Table(read.table.clone()))
            .or(lacks_history.then_some(Lacking::History))
    }
}

/// A recorded total includes calls that are not evaluated here, so it is only adjusted by how much
/// more or less this bundle has added. An unchanged bundle then reads the recorded total.
impl Totals for Reads {
    fn total(&self, counter: &Counter) -> u64 {
        let sides = self.totals.totals.get(&key(&self.run, *counter)).unwrap_or_default();
        let [own, real] = sides.map(|side| side.total_at(self.now_ms));
        if self.counters_read.contains(counter) {
            self.recorded.total(counter).saturating_add(own).saturating_sub(real)
        } else {
            own
        }
    }
}

impl Tables for Reads {
    fn row(&self, table: &Name, key: &str) -> Row {
        let recorded = self.recorded.recorded_row(table, key).cloned();
        recorded.unwrap_or_else(|| self.sources.tables.row(table, key))
    }
}

impl Recall for Reads {
    fn answer(&self, question: Question<'_>, now_ms: u64) -> Result<String, Reason> {
        let recorded = self.recorded.recorded_answer(question.digest()).cloned();
        recorded.unwrap_or_else(|| self.sources.history.answer(question, now_ms))
    }
}

fn key(run: &RunId, counter: Counter) -> (Option<RunId>, Counter) {
    ((counter.scope == Scope::Run).then(|| run.clone()), counter)
}
