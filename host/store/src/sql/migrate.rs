//! The embedded migrations.

use sqlx::{
    AssertSqlSafe, SqlSafeStr,
    migrate::{MigrateError, Migration, MigrationType, Migrator},
};

use crate::StoreError;

const MIGRATIONS: [(&str, &str); 1] =
    [("initial", include_str!("../../migrations/0001_initial.sql"))];

/// The migrations, which are written for SQLite, with each of `respellings` applied.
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
            MigrateError::VersionMissing(found) => {
                Self::TooNew { found, known: MIGRATIONS.len() as i64 }
            }
            other => Self::Failed(other.to_string()),
        }
    }
}
