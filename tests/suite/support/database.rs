//! A database for one test, and a way round the gate to inspect it and to break it.
//!
//! It is SQLite, or PostgreSQL under `scripts/with-postgres`.

use std::path::Path;

use sqlx::{AssertSqlSafe, Connection, PgConnection};
use tempfile::TempDir;

pub struct TestDatabase {
    dir: TempDir,
    url: String,
}

impl TestDatabase {
    pub async fn new() -> Self {
        match std::env::var("LOCKGATE_TEST_POSTGRES") {
            Ok(_) => Self::postgres().await,
            Err(_) => Self::sqlite(),
        }
    }

    pub fn sqlite() -> Self {
        let dir = TempDir::new().unwrap();
        Self { url: format!("sqlite:{}", dir.path().join("lockgate.db").display()), dir }
    }

    pub async fn postgres() -> Self {
        let server =
            std::env::var("LOCKGATE_TEST_POSTGRES").expect("run under scripts/with-postgres");
        let name = format!("test_{:x}", rand::random::<u64>());
        let mut database = Self { dir: TempDir::new().unwrap(), url: format!("{server}/postgres") };
        database.execute(&format!("CREATE DATABASE {name}")).await;
        database.url = format!("{server}/{name}");
        database
    }

    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    pub fn url(&self) -> String {
        self.url.clone()
    }

    pub fn is_postgres(&self) -> bool {
        self.url.starts_with("postgres")
    }

    pub async fn execute(&self, text: &str) {
        if self.is_postgres() {
            let statements = sqlx::raw_sql(AssertSqlSafe(text));
            statements.execute(&mut PgConnection::connect(&self.url).await.unwrap()).await.unwrap();
        } else {
            let text = text.to_owned();
            self.on_sqlite(move |sqlite| sqlite.execute_batch(&text)).await;
        }
    }

    pub async fn count(&self, from: &str) -> i64 {
        let text = format!("SELECT count(*) FROM {from}");
        if self.is_postgres() {
            sqlx::query_scalar(AssertSqlSafe(text))
                .fetch_one(&mut PgConnection::connect(&self.url).await.unwrap())
                .await
                .unwrap()
        } else {
            self.on_sqlite(move |sqlite| sqlite.query_one(&text, [], |row| row.get(0))).await
        }
    }

    /// On another thread, since it may wait for a transaction that this one has begun.
    async fn on_sqlite<T: Send + 'static>(
        &self,
        work: impl FnOnce(&rusqlite::Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> T {
        let path = self.dir().join("lockgate.db");
        let work = || work(&rusqlite::Connection::open(path)?);
        tokio::task::spawn_blocking(work).await.unwrap().unwrap()
    }

    /// Makes every append to the ledger fail. It is the last write of a transaction.
    pub async fn break_ledger(&self) {
        self.execute(if self.is_postgres() {
            "ALTER TABLE events ADD CONSTRAINT broken CHECK (false) NOT VALID"
        } else {
            "CREATE TRIGGER broken BEFORE INSERT ON events BEGIN SELECT RAISE(FAIL, 'injected'); END"
        })
        .await;
    }

    pub async fn mend_ledger(&self) {
        self.execute(if self.is_postgres() {
            "ALTER TABLE events DROP CONSTRAINT broken"
        } else {
            "DROP TRIGGER broken"
        })
        .await;
    }

    /// Whether `text` is anywhere in the database.
    pub async fn holds(&self, text: &str) -> bool {
        if self.is_postgres() {
            // A row as text shows its binary columns in hex.
            let rows = "query_to_xml(format('SELECT t::text FROM %I t', tablename), true, false, '')::text";
            let search = format!("{rows} ~ ('{text}|' || encode('{text}', 'hex'))");
            let tables =
                "(SELECT tablename FROM pg_tables WHERE schemaname = 'public' OFFSET 0) AS ours";
            return self.count(&format!("{tables} WHERE {search}")).await > 0;
        }
        // Through SQLite: opening and closing its file directly would drop this process's locks.
        let copy = self.dir().join("copy.db");
        self.execute(&format!("VACUUM INTO '{}'", copy.display())).await;
        let bytes = std::fs::read(&copy).unwrap();
        std::fs::remove_file(copy).unwrap();
        bytes.windows(text.len()).any(|window| window == text.as_bytes())
    }
}
