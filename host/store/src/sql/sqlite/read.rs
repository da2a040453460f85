//! Reads outside any transaction. One that names the [journal](super::journal) sees all of it.

use std::sync::Arc;

use lockgate_gate::RunId;
use rusqlite::Connection;
use tokio::task::spawn_blocking;

use super::{
    Pools, for_one_row,
    journal::{self, Position},
    pool::{Lease, Pool},
    query,
};
use crate::{
    Result,
    sql::{Param, Row, Statement},
};

type Read = Arc<dyn Fn(&Connection) -> Result<Vec<Row>> + Send + Sync>;

impl Pools {
    pub async fn fetch(&self, mut statement: Statement) -> Result<Vec<Row>> {
        let (needs_index, run) = (journal::is_named_in(&statement.text), statement.run.take());
        self.read(needs_index, run, Arc::new(move |sqlite| query::fetch(sqlite, &statement))).await
    }

    pub async fn fetch_with_rows<const N: usize>(
        &self,
        template: &str,
        rows: Vec<[Param; N]>,
    ) -> Result<Vec<Row>> {
        let text = for_one_row::<N>(template);
        let read = move |sqlite: &Connection| query::fetch_for_each(sqlite, &text, &rows);
        self.read(journal::is_named_in(template), None, Arc::new(read)).await
    }

    /// Reads on this thread, unless no connection is free or it might have to wait for the writer.
    pub fn fetch_now<const N: usize>(
        &self,
        template: &str,
        row: [Param; N],
    ) -> Option<Result<Vec<Row>>> {
        if journal::is_named_in(template) {
            return None;
        }
        let (mut lease, text) = (self.direct_readers.try_lease()?, for_one_row::<N>(template));
        Some(lease.run(|sqlite| query::fetch_for_each(sqlite, &text, &[row])))
    }

    async fn read(&self, needs_index: bool, run: Option<RunId>, read: Read) -> Result<Vec<Row>> {
        let (tail, first_try) = (self.tail.clone(), Arc::clone(&read));
        let if_indexed = move |sqlite: &Connection| {
            if needs_index {
                let seen = take_snapshot(sqlite)?;
                if !seen.is_indexed() && !run.is_some_and(|run| tail.lacks(&run, seen)) {
                    return Ok(None);
                }
            }
            first_try(sqlite).map(Some)
        };
        if let Some(rows) = self.readers.lease().await?.run_and_release(if_indexed).await? {
            return Ok(rows);
        }
        let (writer, readers) = (self.writer.lease().await?, Arc::clone(&self.direct_readers));
        spawn_blocking(move || index_and_read(writer, &readers, &read)).await?
    }
}

/// Commits wait only until the reader has its snapshot. If the index cannot be written, as on a
/// full disk, the writer reads from an index that it then rolls back.
fn index_and_read(mut writer: Lease, readers: &Arc<Pool>, read: &Read) -> Result<Vec<Row>> {
    if writer.run(journal::commit_index)?
        && let Some(mut reader) = readers.try_lease()
        && reader.run(take_snapshot)?.is_indexed()
    {
        drop(writer);
        return reader.run(&**read);
    }
    writer.run(|sqlite| {
        query::command(sqlite, "BEGIN IMMEDIATE")?;
        journal::index(sqlite)?;
        read(sqlite)
    })
}

/// The connection sees this state until its lease ends.
fn take_snapshot(sqlite: &Connection) -> Result<Position> {
    query::command(sqlite, "BEGIN")?;
    Position::read(sqlite)
}
