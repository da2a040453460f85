//! Connects, with the settings that make a commit durable, and migrates.

use std::{path::PathBuf, str::FromStr, time::Duration};

use sqlx::{
    AssertSqlSafe, ConnectOptions, SqlSafeStr,
    migrate::{MigrateError, Migration, MigrationType, Migrator},
    sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous},
};

use super::Database;
use crate::{Result, StoreError};

const MIGRATIONS: [(&str, &str); 1] =
    [("initial", include_str!("../../migrations/0001_initial.sql"))];

const READERS: u32 = 4;
/// How long to wait for a connection, or for a lock that another process holds.
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Location {
    /// Gone when the store is dropped.
    Memory,
    Sqlite(PathBuf),
}

impl FromStr for Location {
    /// Never repeats the URL, which may hold a password.
    type Err = &'static str;

    fn from_str(url: &str) -> Result<Self, &'static str> {
        match url.split_once(':') {
            Some(("sqlite", path)) => match path.strip_prefix("//").unwrap_or(path) {
                "" | ":memory:" => Err("a server needs a file for its database"),
                path if path.contains('?') => Err("a SQLite URL takes no options"),
                path => Ok(Self::Sqlite(path.into())),
            },
            _ => Err("expected sqlite:FILE"),
        }
    }
}

impl Database {
    pub async fn open(location: &Location) -> Result<Self> {
        let pool = |connections| {
            SqlitePoolOptions::new()
                .max_connections(connections)
                .acquire_timeout(PATIENCE)
                .test_before_acquire(false)
                .idle_timeout(None)
                .max_lifetime(None)
        };
        let options = SqliteConnectOptions::new()
            .disable_statement_logging()
            .statement_cache_capacity(512)
            .busy_timeout(PATIENCE);
        let database = match location {
            Location::Memory => {
                let only = pool(1).connect_with(options.in_memory(true)).await?;
                Self { writer: only.clone(), readers: only }
            }
            Location::Sqlite(path) => {
                let options = options.filename(path);
                let writing = options
                    .clone()
                    .create_if_missing(true)
                    .journal_mode(SqliteJournalMode::Wal)
                    .synchronous(SqliteSynchronous::Full)
                    // On macOS a plain sync stops at the drive's cache.
                    .pragma("fullfsync", "ON")
                    .pragma("cache_size", "-32768")
                    // A page that many commits rewrite is copied to the database once for them all.
                    .pragma("wal_autocheckpoint", "8192")
                    .pragma("temp_store", "MEMORY");
                Self {
                    writer: pool(1).connect_with(writing).await?,
                    readers: pool(READERS).connect_lazy_with(options.read_only(true)),
                }
            }
        };
        migrator().run(&database.writer).await.map_err(explain)?;
        Ok(database)
    }
}

fn migrator() -> Migrator {
    let migration = |(version, (name, text)): (i64, (&'static str, &str))| {
        // A checkout with CRLF line ends must not change a migration's checksum.
        let text = AssertSqlSafe(text.replace('\r', "")).into_sql_str();
        Migration::new(version, name.into(), MigrationType::Simple, text, false)
    };
    Migrator::with_migrations((1..).zip(MIGRATIONS).map(migration).collect())
}

fn explain(error: MigrateError) -> StoreError {
    match error {
        MigrateError::VersionMissing(found) => {
            StoreError::TooNew { found, known: MIGRATIONS.len() as i64 }
        }
        other => StoreError::Failed(other.to_string()),
    }
}
