//! One way to talk to SQLite and to PostgreSQL. Only this module knows which it is.

mod location;
mod migrate;
mod postgres;
mod row;
mod sqlite;
mod statement;

use std::{sync::Arc, time::Duration};

use lockgate_gate::Name;

pub use location::Location;
pub use row::Row;
pub use sqlite::copy as copy_sqlite;
pub(crate) use statement::params;
pub use statement::{Json, Param, Statement, sql};

use crate::{
    Result,
    health::{Failures, PendingCommits},
    wakeups::Wakeups,
};

/// How long to wait for a connection, or for a lock that another process holds.
const WAIT_TIMEOUT: Duration = Duration::from_secs(5);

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

    pub async fn begin(&self) -> Result<Transaction> {
        self.transaction(match &self.pools {
            Pools::Sqlite(pools) => pools.begin(sqlite::Thread::Blocking).await.map(Open::Sqlite),
            Pools::Postgres(pools) => pools.general.begin().await.map(Open::Postgres),
        })
    }

    /// As [`Database::begin`], for the thread that does nothing but commit. SQLite blocks that
    /// thread, and PostgreSQL has a connection for it that no burst of other work can take.
    pub async fn begin_group(&self) -> Result<Transaction> {
        self.transaction(match &self.pools {
            Pools::Sqlite(pools) => pools.begin(sqlite::Thread::Current).await.map(Open::Sqlite),
            Pools::Postgres(pools) => pools.commits.begin().await.map(Open::Postgres),
        })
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

    pub async fn fetch(&self, statement: Statement) -> Result<Vec<Row>> {
        self.failures.count_read(match &self.pools {
            Pools::Sqlite(pools) => pools.fetch(statement).await,
            Pools::Postgres(pools) => match pools.general.lease().await {
                Ok(mut lease) => postgres::fetch(&mut lease, statement).await,
                Err(error) => Err(error),
            },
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
    pub async fn execute(&mut self, statement: Statement) -> Result<u64> {
        self.failures.count_write(match &mut self.open {
            Open::Sqlite(tx) => tx.execute(statement).await,
            Open::Postgres(tx) => postgres::execute(tx, statement).await,
        })
    }

    pub async fn fetch(&mut self, statement: Statement) -> Result<Vec<Row>> {
        self.failures.count_write(match &mut self.open {
            Open::Sqlite(tx) => tx.fetch(statement).await,
            Open::Postgres(tx) => postgres::fetch(tx, statement).await,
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

    /// Returns `clause` on PostgreSQL, and nothing on SQLite, whose transactions lock the whole database.
    pub fn locking(&self, clause: &'static str) -> &'static str {
        if matches!(self.open, Open::Postgres(_)) { clause } else { "" }
    }

    /// Locks things that may have no row yet, by their hashes, until the transaction ends.
    pub async fn lock_hashes(&mut self, hashes: Vec<[u8; 32]>) -> Result<()> {
        self.failures.count_write(match &mut self.open {
            Open::Postgres(tx) if !hashes.is_empty() => postgres::lock_hashes(tx, &hashes).await,
            _ => Ok(()),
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

    pub async fn commit(self) -> Result<()> {
        let _pending = self.pending_commits.start();
        self.failures.count_write(match self.open {
            Open::Sqlite(tx) => tx.commit().await,
            Open::Postgres(tx) => tx.commit().await,
        })
    }
}
