//! The embedded migrations.

use rusqlite::{Connection, Transaction, TransactionBehavior};
use sqlx::{
    AssertSqlSafe, SqlSafeStr,
    migrate::{MigrateError, Migration, MigrationType, Migrator},
};

use crate::{Result, StoreError};

const MIGRATIONS: [(&str, &str); 1] =
    [("initial", include_str!("../../migrations/0001_initial.sql"))];

const LATEST: i64 = MIGRATIONS.len() as i64;

/// The file's `user_version` counts the migrations that it has had.
pub fn sqlite(connection: &Connection) -> Result<()> {
    let transaction = Transaction::new_unchecked(connection, TransactionBehavior::Immediate)?;
    let found: i64 = transaction.query_one("PRAGMA user_version", [], |row| row.get(0))?;
    if found > LATEST {
        return Err(StoreError::TooNew { found, known: LATEST });
    }
    for (version, (_, text)) in (1..).zip(MIGRATIONS).filter(|(version, _)| *version > found) {
        transaction.execute_batch(text)?;
        transaction.execute_batch(&format!("PRAGMA user_version = {version}"))?;
    }
    Ok(transaction.commit()?)
}

/// For PostgreSQL: the migrations, which are written for SQLite, with each of `respellings` applied.
pub fn migrator(respellings: &[(&str, &str)]) -> Migrator {
    let migration = |(version, (name, text)): (i64, (&'static str, &str))| {
        // A checkout with CRLF line ends must not change a migration's checksum.
        let text = respellings
            .iter()
            .fold(text.replace('\r', ""), |text, (from, to)| text.replace(from, to));
        Migration::new(
            version,
            name.into(),
            MigrationType::Simple,
            AssertSqlSafe(text).into_sql_str(),
            false,
        )
    };
    Migrator::with_migrations((1..).zip(MIGRATIONS).map(migration).collect())
}

impl From<MigrateError> for StoreError {
    fn from(error: MigrateError) -> Self {
        match error {
            MigrateError::VersionMissing(found) => Self::TooNew { found, known: LATEST },
            other => Self::Failed(other.to_string()),
        }
    }
}
