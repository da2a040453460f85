//! What is particular to SQLite.

use std::{
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use sqlx::{
    AssertSqlSafe, ConnectOptions, Sqlite, SqliteConnection, SqlitePool,
    query::Query,
    sqlite::{
        SqliteArguments, SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions,
        SqliteSynchronous,
    },
};

use super::{PATIENCE, Param, Row, Statement, migrate::migrator};
use crate::Result;

const READERS: u32 = 4;
/// Each count of rows is a prepared statement of its own, so the counts are kept few.
const ROWS_IN_A_STATEMENT: usize = 128;
/// The further apart checkpoints are, the more rewrites of a page each one copies as one.
const CHANGES_BETWEEN_CHECKPOINTS: usize = 4_000;

#[derive(Clone)]
pub struct Pools {
    /// SQLite has one writer. Queueing for it here is fair, and its own busy-waiting is not.
    writer: SqlitePool,
    pub(super) readers: SqlitePool,
    checkpointer: SqlitePool,
    changes: Arc<AtomicUsize>,
}

impl Pools {
    pub async fn in_memory() -> Result<Self> {
        let only = pool(1).connect_with(options().in_memory(true)).await?;
        migrator(&[]).run(&only).await?;
        Ok(Self {
            writer: only.clone(),
            readers: only.clone(),
            checkpointer: only,
            changes: Arc::default(),
        })
    }

    pub async fn open(path: &Path) -> Result<Self> {
        let writing = options()
            .filename(path)
            .create_if_missing(true)
            .journal_mode(SqliteJournalMode::Wal)
            .synchronous(SqliteSynchronous::Full)
            // On macOS a plain sync stops at the drive's cache.
            .pragma("fullfsync", "ON")
            // Each commit that splits a page scans the whole cache, so more is slower.
            .pragma("cache_size", "-8192")
            // Only a backstop, for when few changes write much.
            .pragma("wal_autocheckpoint", "32768")
            .pragma("temp_store", "MEMORY");
        let writer = pool(1).connect_with(writing.clone()).await?;
        migrator(&[]).run(&writer).await?;
        Ok(Self {
            writer,
            readers: pool(READERS).connect_lazy_with(options().filename(path).read_only(true)),
            checkpointer: pool(1).connect_lazy_with(writing),
            changes: Arc::default(),
        })
    }

    pub async fn begin(&self) -> Result<sqlx::Transaction<'static, Sqlite>> {
        Ok(self.writer.begin_with("BEGIN IMMEDIATE").await?)
    }

    /// Now and then, copies the log into the database while commits go on.
    pub fn note_commit(&self, changes: usize) {
        let before = self.changes.fetch_add(changes, Ordering::Relaxed);
        if before % CHANGES_BETWEEN_CHECKPOINTS + changes < CHANGES_BETWEEN_CHECKPOINTS {
            return;
        }
        let pools = self.clone();
        tokio::spawn(async move {
            // The log starts over only once all of it is copied. Each round leaves less, and the
            // last holds up the writer for that little.
            for pool in [&pools.checkpointer, &pools.checkpointer, &pools.writer] {
                if let Err(error) =
                    sqlx::query("PRAGMA wal_checkpoint(PASSIVE)").execute(pool).await
                {
                    return tracing::warn!("a checkpoint failed: {error}");
                }
            }
        });
    }

    /// The writer last, so that it folds the log into the database.
    pub async fn close(&self) {
        for pool in [&self.readers, &self.checkpointer, &self.writer] {
            pool.close().await;
        }
    }
}

/// Writes one consistent state of a database to an empty file, while a server goes on using it.
pub async fn copy(database: &Path, to: &str) -> Result<()> {
    let mut connection = options().filename(database).read_only(true).connect().await?;
    sqlx::query("VACUUM INTO ?").bind(to).execute(&mut connection).await?;
    Ok(sqlx::Connection::close(connection).await?)
}

fn pool(connections: u32) -> SqlitePoolOptions {
    SqlitePoolOptions::new()
        .max_connections(connections)
        .acquire_timeout(PATIENCE)
        .test_before_acquire(false)
        .idle_timeout(None)
        .max_lifetime(None)
}

fn options() -> SqliteConnectOptions {
    SqliteConnectOptions::new()
        .disable_statement_logging()
        .statement_cache_capacity(512)
        .busy_timeout(PATIENCE)
}

pub async fn with_rows<const N: usize>(
    connection: &mut SqliteConnection,
    template: &str,
    rows: Vec<[Param; N]>,
) -> Result<Vec<Row>> {
    let row = format!("({}),", ["?"; N].join(","));
    let (mut rows, mut found) = (rows.into_iter(), Vec::new());
    while rows.len() > 0 {
        let count = rows.len().min(ROWS_IN_A_STATEMENT);
        let text = template
            .replace("{rows}", &format!("VALUES {}", row.repeat(count).trim_end_matches(',')));
        let params = rows.by_ref().take(count).flatten().collect();
        found.extend(fetch(connection, Statement { text: text.into(), params }).await?);
    }
    Ok(found)
}

pub async fn fetch(connection: &mut SqliteConnection, statement: Statement) -> Result<Vec<Row>> {
    Ok(query(statement).fetch_all(connection).await?.into_iter().map(Row::from).collect())
}

pub fn query(statement: Statement) -> Query<'static, Sqlite, SqliteArguments> {
    let query = sqlx::query(AssertSqlSafe(statement.text));
    statement.params.into_iter().fold(query, |query, param| match param {
        Param::Int(value) => query.bind(value),
        Param::Text(value) => query.bind(value),
        Param::Bytes(value) => query.bind(value),
    })
}
