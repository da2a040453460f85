//! Where a policy's questions about counters, tables and history are answered.

use std::collections::HashMap;

use lockgate_gate::{Answer, Counter, Digest, Name, Question, Reason, Row};
use lockgate_history::History;

/// Counters' totals as last seen. They may be out of date: the commit checks each one read.
pub trait Totals: Send + Sync {
    fn total(&self, counter: &Counter) -> u64;
}

/// A tenant's tables as last seen. They may be out of date: the commit checks each row read.
pub trait Tables: Send + Sync {
    fn row(&self, table: &Name, key: &str) -> Row;
}

/// A run's history as last seen. The commit checks that it has not grown.
pub trait Recall: Send + Sync {
    fn answer(&self, question: Question<'_>, now_ms: u64) -> Result<String, Reason>;
}

/// What policies were once told. The default has no counter, no table and no history.
#[derive(Default)]
pub struct RecordedReads {
    totals: HashMap<Counter, u64>,
    rows: HashMap<(Name, String), Row>,
    history: HashMap<Digest, Result<String, Reason>>,
}

impl RecordedReads {
    pub fn of(answers: &[Answer]) -> Self {
        let mut all = Self::default();
        for answer in answers {
            all.totals.extend(answer.reads.iter().map(|read| (read.counter, read.total)));
            for read in &answer.row_reads {
                all.rows.insert((read.table.clone(), read.key.clone()), read.row.clone());
            }
            let told = answer.history_reads.iter();
            all.history.extend(told.map(|read| (read.question, read.answer.clone())));
        }
        all
    }

    /// `None` if no policy looked the key up.
    pub fn recorded_row(&self, table: &Name, key: &str) -> Option<&Row> {
        self.rows.get(&(table.clone(), key.to_owned()))
    }

    /// `None` if no policy asked the question of this digest.
    pub fn recorded_answer(&self, question: Digest) -> Option<&Result<String, Reason>> {
        self.history.get(&question)
    }
}

/// A read that was not recorded shows when the answers are compared.
impl Totals for RecordedReads {
    fn total(&self, counter: &Counter) -> u64 {
        self.totals.get(counter).copied().unwrap_or(0)
    }
}

impl Tables for RecordedReads {
    fn row(&self, table: &Name, key: &str) -> Row {
        self.recorded_row(table, key).cloned().unwrap_or(Row::NoTable)
    }
}

impl Recall for RecordedReads {
    fn answer(&self, question: Question<'_>, _: u64) -> Result<String, Reason> {
        self.recorded_answer(question.digest()).cloned().unwrap_or_else(|| {
            Err(Reason::new("history_unavailable", "asked about history that was not recorded"))
        })
    }
}

impl Recall for History {
    fn answer(&self, question: Question<'_>, now_ms: u64) -> Result<String, Reason> {
        History::answer(self, question, now_ms)
    }
}
