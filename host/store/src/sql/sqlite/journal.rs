//! `events` and `calls` as a journal, which is indexed in batches.
//!
//! SQLite writes whole pages. A decision that kept two indexes and its run's state current would
//! write three scattered pages for 2 KB of rows. So a commit only appends, and its sync makes the
//! rows durable. The indexes and `run_state` follow from those rows, and catch up when the
//! [tail](super::Tail) is long, or before any statement that could tell the difference.

use rusqlite::{Connection, Transaction, TransactionBehavior};

use super::query;
use crate::Result;

const VIEWS: &str = include_str!("views.sql");

/// Sorted, so that each page is visited once. Beside `max`, SQLite takes the other columns from the same row.
const INDEXING: [&str; 4] = [
    "INSERT OR FAIL INTO event_index SELECT run, seq, number FROM main.events \
     WHERE number > (SELECT event FROM last_indexed) ORDER BY run, seq",
    "INSERT OR FAIL INTO call_index SELECT run, id, number FROM main.calls \
     WHERE number > (SELECT call FROM last_indexed) ORDER BY run, id",
    "INSERT OR REPLACE INTO run_state (run, seq, head, pending_cards, ended, budget, used_calls, \
       used_tokens, used_cost, threads_version, history_length) \
     SELECT run, seq, hash, state ->> 0, state ->> 1, state ->> 2, state ->> 3, \
       state ->> 4, state ->> 5, state ->> 6, state ->> 7 \
     FROM (SELECT run, max(seq) AS seq, hash, state FROM main.events \
       WHERE number > (SELECT event FROM last_indexed) AND state <> '' GROUP BY run)",
    "UPDATE last_indexed SET event = (SELECT coalesce(max(number), 0) FROM main.events), \
     call = (SELECT coalesce(max(number), 0) FROM main.calls)",
];

/// How far the journal and its index have come. Any process's append or indexing changes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    /// The numbers of an event and of a call.
    pub(super) indexed: [i64; 2],
    pub(super) appended: [i64; 2],
}

impl Position {
    pub fn read(sqlite: &Connection) -> Result<Self> {
        let select = "SELECT event, call, (SELECT coalesce(max(number), 0) FROM main.events), \
            (SELECT coalesce(max(number), 0) FROM main.calls) FROM last_indexed";
        Ok(sqlite.prepare_cached(select)?.query_one([], |row| {
            Ok(Self { indexed: [row.get(0)?, row.get(1)?], appended: [row.get(2)?, row.get(3)?] })
        })?)
    }

    pub fn is_indexed(self) -> bool {
        self.indexed == self.appended
    }

    pub fn unindexed_events(self) -> i64 {
        self.appended[0] - self.indexed[0]
    }
}

pub fn create_views(sqlite: &Connection) -> Result<()> {
    Ok(sqlite.execute_batch(VIEWS)?)
}

/// Whether a statement may need the index. Its text never holds a user's values.
pub fn is_named_in(text: &str) -> bool {
    let mut words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    words.any(|word| matches!(word, "events" | "calls" | "run_state"))
}

/// Brings the index up to date, within the open transaction.
pub fn index(sqlite: &Connection) -> Result<()> {
    if Position::read(sqlite)?.is_indexed() {
        return Ok(());
    }
    INDEXING.iter().try_for_each(|text| query::command(sqlite, text))
}

/// The same in a transaction of its own, so that readers see it. Says whether that could be written.
///
/// It is not synced, since it can be made again. It writes no page early, so that a full disk fails
/// only its commit. Every other transaction restores both settings as it begins.
pub fn commit_index(sqlite: &Connection) -> Result<bool> {
    if Position::read(sqlite)?.is_indexed() {
        return Ok(true);
    }
    sqlite.execute_batch("PRAGMA synchronous = NORMAL; PRAGMA cache_spill = OFF")?;
    let transaction = Transaction::new_unchecked(sqlite, TransactionBehavior::Immediate)?;
    index(sqlite)?;
    Ok(transaction.commit().is_ok())
}
