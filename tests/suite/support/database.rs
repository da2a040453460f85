//! A database for one test, and a way round the gate to inspect it and to break it.

use std::path::{Path, PathBuf};

use sqlx::{AssertSqlSafe, Connection, SqliteConnection, sqlite::SqliteConnectOptions};
use tempfile::TempDir;

pub struct TestDatabase {
    dir: TempDir,
}

impl TestDatabase {
    pub async fn new() -> Self {
        Self { dir: TempDir::new().unwrap() }
    }

    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    pub fn url(&self) -> String {
        format!("sqlite:{}", self.file().display())
    }

    pub async fn execute(&self, text: &str) {
        sqlx::raw_sql(AssertSqlSafe(text)).execute(&mut self.connect().await).await.unwrap();
    }

    pub async fn count(&self, from: &str) -> i64 {
        let text = AssertSqlSafe(format!("SELECT count(*) FROM {from}"));
        sqlx::query_scalar(text).fetch_one(&mut self.connect().await).await.unwrap()
    }

    /// Makes every append to the ledger fail. It is the last write of a transaction.
    pub async fn break_ledger(&self) {
        self.execute("CREATE TRIGGER broken BEFORE INSERT ON events BEGIN SELECT RAISE(FAIL, 'injected'); END")
            .await;
    }

    pub async fn mend_ledger(&self) {
        self.execute("DROP TRIGGER broken").await;
    }

    /// Whether `text` is anywhere in what the database has written.
    pub async fn holds(&self, text: &str) -> bool {
        // Through SQLite: opening and closing its file directly would drop this process's locks.
        let copy = self.dir().join("copy.db");
        self.execute(&format!("VACUUM INTO '{}'", copy.display())).await;
        let bytes = std::fs::read(&copy).unwrap();
        std::fs::remove_file(copy).unwrap();
        bytes.windows(text.len()).any(|window| window == text.as_bytes())
    }

    fn file(&self) -> PathBuf {
        self.dir().join("lockgate.db")
    }

    async fn connect(&self) -> SqliteConnection {
        SqliteConnection::connect_with(&SqliteConnectOptions::new().filename(self.file()))
            .await
            .unwrap()
    }
}
