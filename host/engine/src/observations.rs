//! A guest's questions about tables, its run's history and a tool's result, with their limits.

use std::{collections::HashMap, sync::Arc};

use lockgate_gate::{Digest, HistoryRead, Name, Question, Reason, Redaction, Row, RowRead};
use lockgate_results::{Returned, Selector};

use crate::{Recall, Tables, needs, sandbox::Violation};

/// Each is a row that the decision's transaction must check.
const ROWS_MAX: usize = 1_000;
/// No table has a longer key.
const KEY_BYTES_MAX: usize = 1_024;
/// Bounds the evidence of one evaluation.
const TOLD_BYTES_MAX: usize = 4 << 20;
/// Each may search the whole of a result.
const SELECTORS_MAX: usize = 256;

/// What one policy may read, and what it has read.
pub struct Observations {
    pub tables: Arc<dyn Tables>,
    pub declared_tables: Arc<[Name]>,
    /// Absent if the policy did not say that it needs history.
    pub history: Option<Arc<dyn Recall>>,
    /// Present only while a result is screened.
    pub result: Option<Arc<Returned>>,
    pub log: ObservationLog,
}

#[derive(Default)]
pub struct ObservationLog {
    pub row_reads: Vec<RowRead>,
    pub history_reads: Vec<HistoryRead>,
    pub result_counts: Vec<u32>,
    pub redactions: Vec<Redaction>,
    /// The position in `history_reads` of each question that has been asked.
    asked: HashMap<Digest, usize>,
    told_bytes: usize,
}

impl Observations {
    pub fn lookup(&mut self, table: &str, key: String) -> Result<Option<String>, Violation> {
        let declared = self.declared_tables.iter().find(|name| name.as_str() == table);
        let table = declared
            .ok_or_else(|| Violation::Misuse(needs::undeclared(table, &self.declared_tables)))?;
        // No table has the empty key either, and reading it still checks that the table is usable.
        let key = if key.len() > KEY_BYTES_MAX { String::new() } else { key };
        let reads = &mut self.log.row_reads;
        let row = match reads.iter().find(|read| read.key == key && read.table == *table) {
            Some(earlier) => earlier.row.clone(),
            None if reads.len() == ROWS_MAX => return Err(Violation::Context(ROWS_MAX, "lookups")),
            None => {
                let row = self.tables.row(table, &key);
                self.log.told_bytes += if let Row::Found(json) = &row { json.len() } else { 0 };
                reads.push(RowRead { table: table.clone(), key, row: row.clone() });
                row
            }
        };
        self.log.check_size()?;
        let (code, problem) = match row {
            Row::Found(json) => return Ok(Some(json)),
            Row::Absent => return Ok(None),
            Row::NoTable => ("table_missing", "does not exist"),
            Row::TooOld => ("table_too_old", "is older than its `max_age`"),
        };
        let message = format!("needs the table `{table}`, which {problem}");
        Err(Violation::Unanswered(Reason::new(code, message)))
    }

    pub fn ask_history(
        &mut self,
        question: Question<'_>,
        now_ms: u64,
    ) -> Result<String, Violation> {
        let history = self.history.as_ref().ok_or_else(|| {
            let message = "asked about the run's history, without `history` among its needs: \
                call the SDK's `use_history` before any call";
            Violation::Misuse(message.into())
        })?;
        let (log, digest) = (&mut self.log, question.digest());
        let position = *log.asked.entry(digest).or_insert_with(|| {
            let answer = history.answer(question, now_ms);
            log.told_bytes += answer.as_ref().map_or(0, String::len);
            let has_origins = matches!(question, Question::Origin(_) | Question::OriginsIn(_));
            log.history_reads.push(HistoryRead { question: digest, answer, has_origins });
            log.history_reads.len() - 1
        });
        log.check_size()?;
        log.history_reads[position].answer.clone().map_err(Violation::Unanswered)
    }

    pub fn result(&self) -> Result<&Returned, Violation> {
        let misuse = || Violation::Misuse("asked about a result while it evaluated a call".into());
        self.result.as_deref().ok_or_else(misuse)
    }

    /// A replay gives the `recorded` counts, since a later version's detectors may find more.
    pub fn count_in_result(
        &mut self,
        selector: &str,
        recorded: Option<&[u32]>,
    ) -> Result<u32, Violation> {
        let (result, asked) = (self.result()?, self.log.result_counts.len());
        if asked == SELECTORS_MAX {
            return Err(Violation::Context(SELECTORS_MAX, "searches of a result"));
        }
        let selector = parse(selector)?;
        let count = match recorded {
            Some(counts) => *counts.get(asked).ok_or(Violation::Unrecorded)?,
            None => result.count(&selector),
        };
        self.log.result_counts.push(count);
        Ok(count)
    }

    pub fn redact(&mut self, selector: String, code: &str) -> Result<(), Violation> {
        self.result()?;
        if self.log.redactions.len() == SELECTORS_MAX {
            return Err(Violation::Context(SELECTORS_MAX, "redactions"));
        }
        parse(&selector)?;
        let invalid = |rule| Violation::Misuse(format!("gave a redaction an invalid code: {rule}"));
        self.log.redactions.push(Redaction { selector, code: code.parse().map_err(invalid)? });
        Ok(())
    }
}

impl ObservationLog {
    fn check_size(&self) -> Result<(), Violation> {
        if self.told_bytes > TOLD_BYTES_MAX {
            return Err(Violation::Context(TOLD_BYTES_MAX, "bytes read from tables and history"));
        }
        Ok(())
    }
}

fn parse(selector: &str) -> Result<Selector, Violation> {
    Selector::parse(selector)
        .map_err(|error| Violation::Misuse(format!("gave a selector that cannot be used: {error}")))
}
