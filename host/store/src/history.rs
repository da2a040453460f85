//! A run's history: sealed entries, which are only ever appended or erased.

use lockgate_gate::RunId;

use crate::{
    Result, Store,
    read::OF_RUN,
    sealed::{self, HISTORY_COLUMNS, Heads},
    sql::{Param, Row, params, sql},
};

const PAGE_ROWS: u64 = 1_024;
const PAGE_BYTES: u64 = 8 << 20;

#[derive(Clone, Debug)]
pub struct HistoryRecord {
    /// Its position in the run's history, from zero.
    pub number: u64,
    pub sealed: Vec<u8>,
}

pub(crate) struct NewHistoryEntry {
    pub record: HistoryRecord,
    pub seq: u64,
    pub created_at_ms: u64,
}

impl NewHistoryEntry {
    pub const INSERT: &str = "INSERT INTO history (run, number, seq, created_at_ms, sealed) {rows}";

    pub fn into_row(self, run: u64, heads: &mut Heads) -> [Param; 5] {
        let rest = sealed::split(self.record.sealed, self.seq, heads);
        params![run, self.record.number, self.seq, self.created_at_ms, Some(rest)]
    }
}

impl Store {
    /// A page of the entries from number `from` up to `until`, in order. Erased ones are missing.
    pub async fn history(&self, run: &RunId, from: u64, until: u64) -> Result<Vec<HistoryRecord>> {
        let wanted = format!("FROM history WHERE {OF_RUN} AND number >= ? AND number < ?");
        // A call and its result are the usual page, and are not worth measuring first.
        let until = if until - from > 2 {
            self.end_of_page(&wanted, run, from, until).await?
        } else {
            until
        };
        let select = format!("SELECT number, {HISTORY_COLUMNS} {wanted} ORDER BY number");
        let read = |row: &mut Row| {
            Ok(HistoryRecord { number: row.count()?, sealed: sealed::read_required(row)? })
        };
        self.database.fetch_all(sql(select, params![run, from, until]).of_run(run), read).await
    }

    async fn end_of_page(&self, wanted: &str, run: &RunId, from: u64, until: u64) -> Result<u64> {
        let select = format!(
            "SELECT number, CAST(length(sealed) AS BIGINT) {wanted} ORDER BY number LIMIT ?"
        );
        let (mut end, mut bytes) = (until, 0);
        for mut row in
            self.database.fetch(sql(select, params![run, from, until, PAGE_ROWS])).await?
        {
            end = row.count()? + 1;
            bytes += row.count()?;
            if bytes > PAGE_BYTES {
                break;
            }
        }
        Ok(end)
    }
}
