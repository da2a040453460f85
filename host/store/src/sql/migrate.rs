//! The embedded migrations. Each is written twice, once for each database.
//!
//! A PostgreSQL database keeps the checksum of each script that it has run, and does not open if one
//! differs. So not even a comment in a released script may change, however outdated it is.

use rusqlite::{Connection, Transaction, TransactionBehavior};
use sqlx::{
    PgConnection, SqlSafeStr,
    migrate::{MigrateError, Migration, MigrationType, Migrator},
};

use crate::{Result, SEAL_HEAD_BYTES, StoreError};

struct Script {
    name: &'static str,
    sqlite: &'static str,
    postgres: &'static str,
}

macro_rules! script {
    ($number:literal, $name:literal) => {
        Script {
            name: $name,
            sqlite: include_str!(concat!("../../migrations/sqlite/", $number, "_", $name, ".sql")),
            postgres: include_str!(concat!(
                "../../migrations/postgres/",
                $number,
                "_",
                $name,
                ".sql"
            )),
        }
    };
}

const MIGRATIONS: [Script; 8] = [
    script!("0001", "initial"),
    script!("0002", "erasure"),
    script!("0003", "answers"),
    script!("0004", "contracts"),
    script!("0005", "tables"),
    script!("0006", "history"),
    script!("0007", "results"),
    script!("0008", "journal"),
];

const LATEST: i64 = MIGRATIONS.len() as i64;

/// The file's `user_version` counts the migrations that it has had.
pub fn sqlite(connection: &Connection) -> Result<()> {
    let transaction = Transaction::new_unchecked(connection, TransactionBehavior::Immediate)?;
    let found: i64 = transaction.query_one("PRAGMA user_version", [], |row| row.get(0))?;
    if found > LATEST {
        return Err(StoreError::TooNew { found, known: LATEST });
    }
    for (version, script) in (1..).zip(MIGRATIONS).filter(|(version, _)| *version > found) {
        transaction.execute_batch(script.sqlite)?;
        transaction.execute_batch(&format!("PRAGMA user_version = {version}"))?;
        if (found, version) == (1, 2) {
            transaction.execute_batch(&split_sealed_values())?;
        }
    }
    transaction.commit()?;
    if let Err(error) = vacuum_if_needed(connection) {
        tracing::warn!(
            "the database may still hold evidence that an earlier version erased, until a later \
             start can rewrite its file: {error}"
        );
    }
    Ok(())
}

/// Stores the first format's sealed values as [`crate::sealed`] describes. Its file has stray copies
/// of them, erased ones too, which only a rewrite removes. That cannot be part of a transaction.
fn split_sealed_values() -> String {
    let rest = SEAL_HEAD_BYTES + 1;
    format!(
        "UPDATE events SET seal_head = substr(sealed_evidence, 1, {SEAL_HEAD_BYTES}) FROM calls
           WHERE events.run = calls.run AND seq = decision ->> 'seq' AND sealed_evidence IS NOT NULL;
         UPDATE calls SET head_seq = decision ->> 'seq', sealed_evidence = substr(sealed_evidence, {rest})
           WHERE sealed_evidence IS NOT NULL;
         UPDATE events SET seal_head = substr(sealed_text, 1, {SEAL_HEAD_BYTES}) FROM messages
           WHERE events.run = messages.run AND events.seq = messages.seq AND sealed_text IS NOT NULL;
         UPDATE messages SET sealed_text = substr(sealed_text, {rest}) WHERE sealed_text IS NOT NULL;
         UPDATE events SET holdings_head = substr(sealed, 1, {SEAL_HEAD_BYTES}) FROM holdings
           WHERE events.run = holdings.run AND seq = 1;
         UPDATE holdings SET head_seq = 1, sealed = substr(sealed, {rest});
         CREATE TABLE needs_vacuum (unused)"
    )
}

fn vacuum_if_needed(connection: &Connection) -> rusqlite::Result<()> {
    if !connection.table_exists(None, "needs_vacuum")? {
        return Ok(());
    }
    connection
        .execute_batch("VACUUM; DROP TABLE IF EXISTS needs_vacuum; PRAGMA wal_checkpoint(TRUNCATE)")
}

/// Applies the migrations that the database lacks. sqlx locks out other replicas meanwhile.
pub async fn postgres(connection: &mut PgConnection) -> Result<()> {
    let migration = |(version, script): (i64, Script)| {
        let text = script.postgres.into_sql_str();
        Migration::new(version, script.name.into(), MigrationType::Simple, text, false)
    };
    let migrations = (1..).zip(MIGRATIONS).map(migration).collect();
    Ok(Migrator::with_migrations(migrations).run(connection).await?)
}

impl From<MigrateError> for StoreError {
    fn from(error: MigrateError) -> Self {
        match error {
            MigrateError::VersionMissing(found) => Self::TooNew { found, known: LATEST },
            other => Self::Failed(other.to_string()),
        }
    }
}
