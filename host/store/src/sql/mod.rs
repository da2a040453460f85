//! One way to talk to SQLite and to PostgreSQL. Only this module knows which it is.

mod location;
mod migrate;
mod peers;
mod postgres;
mod row;
mod sqlite;
mod statement;

use std::{pin::Pin, sync::Arc, time::Duration};

use lockgate_gate::Name;

pub use location::Location;
pub use peers::{Liveness, Peers};
pub use row::Row;
pub use sqlite::{Appended, Tail, copy as copy_sqlite};
pub(crate) use statement::params;
pub use statement::{Json, Param, Statement, sql};

use crate::{
    Result,
    health::{Failures, PendingCommits},
    wakeups::Wakeups,
};

/// How long to wait for a connection, or for a lock that another process holds.
const WAIT_TIMEOUT: Duration = Duration::from_secs(5);

/// An `async fn` is compiled again in each crate that awaits it, with all that it awaits. One that
/// returns this, and is not inlined, is compiled once.
type Boxed<'a, T> = Pin<Box<dyn Future<Output = Result<T>> + Send + 'a>>;

#[derive(Clone)]
pub struct Database {
    pools: Pools,
    pub failures: Arc<Failures>,
    pub pending_commits: Arc<PendingCommits>,
}

#[derive(Clone)]
enum Pools {
    Sqlite(sqlite::Pools),
    Postgres(postgres::Pools),
}

/// Rolls back when dropped.
pub struct Transaction {
    open: Open,
    failures: Arc<Failures>,
    pending_commits: Arc<PendingCommits>,
}

/// A shared lock waits only for an exclusive one.
#[derive(Clone, Copy)]
pub enum LockMode {
    Shared,
    Exclusive,
}

enum Open {
    Sqlite(sqlite::Transaction),
    Postgres(postgres::Lease),
}

impl Database {
    /// Connects and migrates. Changes that other replicas make will reach `wakeups`.
    pub async fn open(location: &Location, wakeups: &Arc<Wakeups>) -> Result<Self> {
        let pools = match location {
            Location::Memory => Pools::Sqlite(sqlite::Pools::in_memory().await?),
            Location::Sqlite(path) => Pools::Sqlite(sqlite::Pools::open(path).await?),
            Location::Postgres(url) => Pools::Postgres(postgres::Pools::open(url, wakeups).await?),
        };
        Ok(Self { pools, failures: Arc::default(), pending_commits: Arc::default() })
    }

    #[inline(never)]
    pub fn begin(&self) -> Boxed<'_, Transaction> {
        Box::pin(async move {
            self.transaction(match &self.pools {
                Pools::Sqlite(pools) => pools.begin().await.map(Open::Sqlite),
                Pools::Postgres(pools) => pools.general.begin().await.map(Open::Postgres),
            })
        })
    }

    /// As [`Database::begin`], for a caller who may also read outside the transaction while it is open.
    #[inline(never)]
    pub fn begin_beside_reads(&self) -> Boxed<'_, Transaction> {
        Box::pin(async move {
            match &self.pools {
                Pools::Sqlite(pools) => {
                    self.transaction(pools.begin_indexed().await.map(Open::Sqlite))
                }
                Pools::Postgres(_) => self.begin().await,
            }
        })
    }

    /// As [`Database::begin`], for the thread that does nothing but commit. SQLite blocks that
    /// thread, and PostgreSQL has a connection for it that no burst of other work can take.
    pub async fn begin_group(&self) -> Result<Transaction> {
        self.transaction(match &self.pools {
            Pools::Sqlite(pools) => pools.begin_group().await.map(Open::Sqlite),
            Pools::Postgres(pools) => pools.commits.begin_later().await.map(Open::Postgres),
        })
    }

    /// Waits for priority on these hashes, which lasts until the transaction ends. It holds up no commit.
    /// `None` on SQLite, which has no replicas.
    pub async fn lock_priority(&self, hashes: &[[u8; 32]]) -> Result<Option<Transaction>> {
        let Pools::Postgres(pools) = &self.pools else { return Ok(None) };
        let lease = postgres::lock_priority(pools, hashes).await?;
        self.transaction(Ok(Open::Postgres(lease))).map(Some)
    }

    fn transaction(&self, open: Result<Open>) -> Result<Transaction> {
        Ok(Transaction {
            open: self.failures.count_write(open)?,
            failures: Arc::clone(&self.failures),
            pending_commits: Arc::clone(&self.pending_commits),
        })
    }

    pub fn note_commit(&self, changes: usize) {
        if let Pools::Sqlite(pools) = &self.pools {
            pools.note_commit(changes);
        }
    }

    /// Notes that something was erased, so that its old version may still be stored.
    pub fn note_erasure(&self) {
        if let Pools::Sqlite(pools) = &self.pools {
            pools.note_erasure();
        }
    }

    /// Drops the versions of rows from before the latest commit. PostgreSQL does that in its own time.
    pub async fn discard_old_versions(&self) -> Result<()> {
        match &self.pools {
            Pools::Sqlite(pools) => pools.empty_log().await,
            Pools::Postgres(_) => Ok(()),
        }
    }

    pub async fn discard_old_versions_if_erased(&self) -> Result<()> {
        match &self.pools {
            Pools::Sqlite(pools) if pools.log_may_hold_erased() => pools.empty_log().await,
            _ => Ok(()),
        }
    }

    #[inline(never)]
    pub fn fetch(&self, statement: Statement) -> Boxed<'_, Vec<Row>> {
        Box::pin(async move {
            self.failures.count_read(match &self.pools {
                Pools::Sqlite(pools) => pools.fetch(statement).await,
                Pools::Postgres(pools) => match pools.general.lease().await {
                    Ok(mut lease) => postgres::fetch(&mut lease, statement).await,
                    Err(error) => Err(error),
                },
            })
        })
    }

    /// As [`Transaction::with_rows`], for a read outside any transaction.
    pub async fn fetch_with_rows<const N: usize>(
        &self,
        template: &str,
        rows: Vec<[Param; N]>,
    ) -> Result<Vec<Row>> {
        self.failures.count_read(match &self.pools {
            _ if rows.is_empty() => Ok(Vec::new()),
            Pools::Sqlite(pools) => pools.fetch_with_rows(template, rows).await,
            Pools::Postgres(pools) => match pools.general.lease().await {
                Ok(mut lease) => postgres::with_rows(&mut lease, template, rows).await,
                Err(error) => Err(error),
            },
        })
    }

    /// The same for one row, on this thread. `None` if it would have to wait, as PostgreSQL always does.
    pub fn fetch_now<const N: usize>(
        &self,
        template: &str,
        row: impl FnOnce() -> [Param; N],
    ) -> Option<Result<Vec<Row>>> {
        let Pools::Sqlite(pools) = &self.pools else { return None };
        Some(self.failures.count_read(pools.fetch_now(template, row())?))
    }

    pub async fn fetch_one<T>(
        &self,
        statement: Statement,
        read: impl FnOnce(&mut Row) -> Result<T>,
    ) -> Result<Option<T>> {
        self.fetch(statement).await?.first_mut().map(read).transpose()
    }

    pub async fn fetch_all<T>(
        &self,
        statement: Statement,
        read: impl FnMut(&mut Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.fetch(statement).await?.iter_mut().map(read).collect()
    }

    /// Runs one statement as a transaction of its own, and says how many rows it changed.
    pub async fn execute(&self, statement: Statement) -> Result<u64> {
        let mut transaction = self.begin().await?;
        let changed = transaction.execute(statement).await?;
        transaction.commit().await.map(|()| changed)
    }

    /// `rows` is a table and a condition. Reading first keeps an idle server from taking the write lock.
    pub async fn delete_if_any(&self, rows: &str, params: Vec<Param>) -> Result<()> {
        if !self
            .fetch(sql(format!("SELECT 1 FROM {rows} LIMIT 1"), params.clone()))
            .await?
            .is_empty()
        {
            self.execute(sql(format!("DELETE FROM {rows}"), params)).await?;
        }
        Ok(())
    }

    pub async fn close(&self) {
        match &self.pools {
            Pools::Sqlite(pools) => pools.close().await,
            Pools::Postgres(pools) => pools.close().await,
        }
    }
}

impl Transaction {
    #[inline(never)]
    pub fn execute(&mut self, statement: Statement) -> Boxed<'_, u64> {
        Box::pin(async move {
            self.failures.count_write(match &mut self.open {
                Open::Sqlite(tx) => tx.execute(statement).await,
                Open::Postgres(tx) => postgres::execute(tx, statement).await,
            })
        })
    }

    #[inline(never)]
    pub fn fetch(&mut self, statement: Statement) -> Boxed<'_, Vec<Row>> {
        Box::pin(async move {
            self.failures.count_write(match &mut self.open {
                Open::Sqlite(tx) => tx.fetch(statement).await,
                Open::Postgres(tx) => postgres::fetch(tx, statement).await,
            })
        })
    }

    /// Runs `template` with `{rows}` standing for a table of `rows`, whose columns are named
    /// `column1`, `column2` and so on. With no rows it does nothing.
    pub async fn with_rows<const N: usize>(
        &mut self,
        template: &str,
        rows: Vec<[Param; N]>,
    ) -> Result<Vec<Row>> {
        self.failures.count_write(match &mut self.open {
            _ if rows.is_empty() => Ok(Vec::new()),
            Open::Sqlite(tx) => tx.with_rows(template, rows).await,
            Open::Postgres(tx) => postgres::with_rows(tx, template, rows).await,
        })
    }

    /// As [`Transaction::with_rows`], for an insert that returns nothing. PostgreSQL gets consecutive inserts
    /// as one statement, so each must be into another table and read none. A later call may report its error.
    pub async fn insert_rows<const N: usize>(
        &mut self,
        template: &str,
        rows: Vec<[Param; N]>,
    ) -> Result<()> {
        match &mut self.open {
            Open::Postgres(tx) if !rows.is_empty() => tx.inserts.add(template, rows),
            _ => self.with_rows(template, rows).await.map(drop),
        }
    }

    /// What earlier group commits have appended, and is not indexed yet. PostgreSQL has no such rows.
    pub fn tail(&self) -> Option<&Tail> {
        if let Open::Sqlite(tx) = &self.open { tx.tail.as_ref() } else { None }
    }

    /// Says what this group commit adds to the [tail](Transaction::tail).
    pub fn extend_tail(&mut self, appended: Appended) {
        if let Open::Sqlite(tx) = &mut self.open {
            tx.appended = appended;
        }
    }

    /// Indexes the [tail](Transaction::tail), and what this transaction has appended so far.
    pub async fn index_tail(&mut self) -> Result<()> {
        let Open::Sqlite(tx) = &mut self.open else { return Ok(()) };
        self.failures.count_write(tx.index().await)
    }

    /// As [`Transaction::with_rows`], for a caller who knows that the [tail](Transaction::tail) has
    /// nothing that it wants.
    pub async fn with_rows_before_tail<const N: usize>(
        &mut self,
        template: &str,
        rows: Vec<[Param; N]>,
    ) -> Result<Vec<Row>> {
        let Open::Sqlite(tx) = &mut self.open else { return self.with_rows(template, rows).await };
        self.failures.count_write(tx.with_rows_before_tail(template, rows).await)
    }

    /// As [`Transaction::insert_rows`], for `events` or `calls`.
    pub async fn append<const N: usize>(
        &mut self,
        insert: &str,
        rows: Vec<[Param; N]>,
    ) -> Result<()> {
        let Open::Sqlite(tx) = &mut self.open else { return self.insert_rows(insert, rows).await };
        self.failures.count_write(tx.append(insert, rows).await.map(drop))
    }

    /// Returns `clause` on SQLite, whose planner has no statistics, and nothing on PostgreSQL.
    pub fn index_hint(&self, clause: &'static str) -> &'static str {
        if matches!(self.open, Open::Postgres(_)) { "" } else { clause }
    }

    /// Returns `clause` on PostgreSQL, and nothing on SQLite, whose transactions lock the whole database.
    pub fn locking(&self, clause: &'static str) -> &'static str {
        if matches!(self.open, Open::Postgres(_)) { clause } else { "" }
    }

    /// Locks things that may have no row yet, by their hashes, until the transaction ends. Returns those
    /// on which a replica has [priority](Database::lock_priority), or waits for it.
    pub async fn lock_hashes(&mut self, hashes: Vec<[u8; 32]>) -> Result<Vec<[u8; 32]>> {
        self.failures.count_write(match &mut self.open {
            Open::Postgres(tx) if !hashes.is_empty() => postgres::lock_hashes(tx, hashes).await,
            _ => Ok(Vec::new()),
        })
    }

    /// Locks tables, which need not exist, by tenant and name until the transaction ends.
    pub async fn lock_tables(&mut self, tables: &[(&Name, &Name)], mode: LockMode) -> Result<()> {
        self.failures.count_write(match &mut self.open {
            Open::Sqlite(_) => Ok(()),
            Open::Postgres(tx) => postgres::lock_tables(tx, tables, mode).await,
        })
    }

    /// Tells the other replicas, at commit, that these things changed.
    pub async fn announce(&mut self, topics: &[&str]) -> Result<()> {
        self.failures.count_write(match &mut self.open {
            Open::Sqlite(_) => Ok(()),
            Open::Postgres(tx) => postgres::announce(tx, topics).await,
        })
    }

    #[inline(never)]
    pub fn commit(self) -> Boxed<'static, ()> {
        Box::pin(async move {
            let _pending = self.pending_commits.start();
            self.failures.count_write(match self.open {
                Open::Sqlite(tx) => tx.commit().await,
                Open::Postgres(tx) => tx.commit().await,
            })
        })
    }
}
