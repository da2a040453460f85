//! The little of sqlx that the store uses. Only this module knows which database it is.

mod open;
mod row;
mod statement;

pub use open::Location;
pub use row::Row;
use sqlx::{AssertSqlSafe, Sqlite, SqliteConnection, SqlitePool, sqlite::SqliteArguments};
pub(crate) use statement::params;
pub use statement::{Json, Param, Statement, sql};

use crate::Result;

/// Each count of rows is a prepared statement of its own, so the counts are kept few.
const ROWS_IN_A_STATEMENT: usize = 64;

#[derive(Clone)]
pub struct Database {
    /// SQLite has one writer. Queueing for it here is fair, and its own busy-waiting is not.
    writer: SqlitePool,
    readers: SqlitePool,
}

/// Rolls back when dropped.
pub struct Transaction(sqlx::Transaction<'static, Sqlite>);

impl Database {
    pub async fn begin(&self) -> Result<Transaction> {
        Ok(Transaction(self.writer.begin_with("BEGIN IMMEDIATE").await?))
    }

    pub async fn fetch(&self, statement: Statement) -> Result<Vec<Row>> {
        fetch(&mut *self.readers.acquire().await?, statement).await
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

    pub async fn close(&self) {
        self.readers.close().await;
        self.writer.close().await;
    }
}

impl Transaction {
    pub async fn execute(&mut self, statement: Statement) -> Result<u64> {
        Ok(query(statement).execute(&mut *self.0).await?.rows_affected())
    }

    /// Runs `template` with `{rows}` standing for a table of `rows`, whose columns are named
    /// `column1`, `column2` and so on. With no rows it does nothing.
    pub async fn with_rows<const N: usize>(
        &mut self,
        template: &str,
        rows: Vec<[Param; N]>,
    ) -> Result<Vec<Row>> {
        let mut found = Vec::new();
        let mut rows = rows.into_iter();
        while rows.len() > 0 {
            let count = rows.len().min(ROWS_IN_A_STATEMENT);
            let row = format!("({})", ["?"; N].join(","));
            let text =
                template.replace("{rows}", &format!("VALUES {}", vec![row; count].join(",")));
            let params = rows.by_ref().take(count).flatten().collect();
            found.extend(fetch(&mut self.0, Statement { text: text.into(), params }).await?);
        }
        Ok(found)
    }

    pub async fn commit(self) -> Result<()> {
        Ok(self.0.commit().await?)
    }
}

async fn fetch(connection: &mut SqliteConnection, statement: Statement) -> Result<Vec<Row>> {
    Ok(query(statement).fetch_all(connection).await?.into_iter().map(Row::new).collect())
}

/// The text is only ever put together from constants: users' values travel as parameters.
fn query(statement: Statement) -> sqlx::query::Query<'static, Sqlite, SqliteArguments> {
    let mut query = sqlx::query(AssertSqlSafe(statement.text));
    for param in statement.params {
        query = match param {
            Param::Int(value) => query.bind(value),
            Param::Text(value) => query.bind(value),
            Param::Bytes(value) => query.bind(value),
        };
    }
    query
}
