//! A transaction on the one connection that writes.

use rusqlite::Connection;

use super::{
    Pools, for_one_row,
    journal::{self, Position},
    pool::Lease,
    query,
    tail::{Appended, Tail},
};
use crate::{
    Result, StoreError,
    sql::{Param, Row, Statement},
};

/// The more events a batch has, the more of them share each page of the index. Commits wait for it.
pub const UNINDEXED_EVENTS_MAX: i64 = 32_000;
const INDEXING_ATTEMPTS: usize = 3;

/// Rolls back when dropped.
pub struct Transaction {
    /// Absent while a statement runs. It stays absent if that statement's future is dropped.
    lease: Option<Lease>,
    thread: Thread,
    /// Only a group commit has it, and has checked that it is current.
    pub tail: Option<Tail>,
    /// What it has appended to the journal.
    pub appended: Appended,
}

/// Where a transaction's statements run.
#[derive(Clone, Copy)]
enum Thread {
    /// They block the caller's thread.
    Current,
    /// They run in tokio's pool for blocking work.
    Blocking,
}

impl Pools {
    pub async fn begin(&self) -> Result<Transaction> {
        let mut transaction = self.transaction(Thread::Blocking).await?;
        transaction.run(begin).await?;
        Ok(transaction)
    }

    /// Indexes the journal first, so that no read has to wait for this transaction to end.
    pub async fn begin_indexed(&self) -> Result<Transaction> {
        let mut transaction = self.transaction(Thread::Blocking).await?;
        let begin_indexed = |sqlite: &Connection| {
            // Another process can append between the two steps.
            for _ in 0..INDEXING_ATTEMPTS {
                journal::commit_index(sqlite)?;
                begin(sqlite)?;
                if Position::read(sqlite)?.is_indexed() {
                    return Ok(());
                }
                query::command(sqlite, "ROLLBACK")?;
            }
            begin(sqlite)
        };
        transaction.run(begin_indexed).await?;
        Ok(transaction)
    }

    pub async fn begin_group(&self) -> Result<Transaction> {
        let (mut transaction, tail) = (self.transaction(Thread::Current).await?, self.tail.clone());
        let begin_at_tail = move |sqlite: &Connection| {
            begin(sqlite)?;
            let position = Position::read(sqlite)?;
            if !tail.is_at(position) || position.unindexed_events() >= UNINDEXED_EVENTS_MAX {
                tail.forget();
                journal::index(sqlite)?;
            }
            Ok(tail)
        };
        transaction.tail = Some(transaction.run(begin_at_tail).await?);
        Ok(transaction)
    }

    async fn transaction(&self, thread: Thread) -> Result<Transaction> {
        let lease = Some(self.writer.lease().await?);
        Ok(Transaction { lease, thread, tail: None, appended: Appended::default() })
    }
}

impl Transaction {
    pub async fn execute(&mut self, statement: Statement) -> Result<u64> {
        self.index_for(&statement.text).await?;
        self.run_if_open(move |sqlite| query::fetch(sqlite, &statement).map(|_| sqlite.changes()))
            .await
    }

    pub async fn fetch(&mut self, statement: Statement) -> Result<Vec<Row>> {
        self.index_for(&statement.text).await?;
        self.run_if_open(move |sqlite| query::fetch(sqlite, &statement)).await
    }

    pub async fn with_rows<const N: usize>(
        &mut self,
        template: &str,
        rows: Vec<[Param; N]>,
    ) -> Result<Vec<Row>> {
        self.index_for(template).await?;
        self.with_rows_before_tail(template, rows).await
    }

    /// One row at a time: a statement of many rows keeps a copy of each page, in order to undo itself.
    pub async fn with_rows_before_tail<const N: usize>(
        &mut self,
        template: &str,
        rows: Vec<[Param; N]>,
    ) -> Result<Vec<Row>> {
        if rows.is_empty() {
            return Ok(Vec::new());
        }
        let text = for_one_row::<N>(template);
        self.run_if_open(move |sqlite| query::fetch_for_each(sqlite, &text, &rows)).await
    }

    /// Inserts into the table itself, and not into the view that hides it.
    pub async fn append<const N: usize>(
        &mut self,
        insert: &str,
        rows: Vec<[Param; N]>,
    ) -> Result<Vec<Row>> {
        self.with_rows_before_tail(&insert.replacen("INTO ", "INTO main.", 1), rows).await
    }

    pub async fn index(&mut self) -> Result<()> {
        self.run_if_open(journal::index).await
    }

    pub async fn commit(mut self) -> Result<()> {
        let (tail, appended) = (self.tail.take(), std::mem::take(&mut self.appended));
        self.run_if_open(move |sqlite| {
            let Some(tail) = tail else { return query::command(sqlite, "COMMIT") };
            tail.extend(appended, Position::read(sqlite)?);
            query::command(sqlite, "COMMIT").inspect_err(|_| tail.forget())
        })
        .await
    }

    async fn index_for(&mut self, text: &str) -> Result<()> {
        if journal::is_named_in(text) { self.index().await } else { Ok(()) }
    }

    /// After some errors SQLite rolls back by itself, and would commit each later statement alone.
    async fn run_if_open<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.run(|sqlite| if sqlite.is_autocommit() { Err(ended()) } else { work(sqlite) }).await
    }

    async fn run<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let mut lease = self.lease.take().ok_or_else(ended)?;
        let work = move || (lease.run(work), lease);
        let (result, lease) = match self.thread {
            Thread::Current => work(),
            Thread::Blocking => tokio::task::spawn_blocking(work).await?,
        };
        self.lease = Some(lease);
        result
    }
}

fn begin(sqlite: &Connection) -> Result<()> {
    sqlite.execute_batch("PRAGMA synchronous = FULL; PRAGMA cache_spill = ON")?;
    query::command(sqlite, "BEGIN IMMEDIATE")
}

fn ended() -> StoreError {
    StoreError::Failed("the transaction was rolled back".into())
}
