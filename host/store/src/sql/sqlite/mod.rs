//! What is particular to SQLite.
//!
//! It is driven by rusqlite. sqlx would hand each statement and each row to another thread, which
//! costs a decision more than its sync does.

mod journal;
mod pool;
mod query;
mod read;
mod tail;
#[cfg(test)]
mod tests;
mod transaction;

use std::{
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering},
    },
    time::{Duration, Instant},
};

use rusqlite::{Connection, ErrorCode, OpenFlags};

use self::pool::Pool;
use super::{WAIT_TIMEOUT, migrate};
use crate::{Result, StoreError};

pub use tail::{Appended, Tail};
pub use transaction::Transaction;

const READERS: u32 = 4;
/// For reads that must not wait for a connection, such as a policy's lookup. They open as needed.
const DIRECT_READERS: u32 = 16;
const STATEMENT_CACHE_SIZE: usize = 256;
/// The further apart checkpoints are, the more rewrites of a page each one copies as one.
const CHANGES_BETWEEN_CHECKPOINTS: usize = 16_000;
/// How long a server that is starting waits for another to create or migrate the file.
const START_TIMEOUT: Duration = Duration::from_secs(120);
/// Commits wait too while the log is emptied, so each try is short.
const READERS_TIMEOUT: Duration = Duration::from_millis(20);
const RETRY_DELAY: Duration = Duration::from_millis(10);

/// `fullfsync`: on macOS a plain sync stops at the drive's cache.
/// `cache_size`: each commit that splits a page scans the whole cache, so more is slower.
/// `secure_delete`: what is erased is overwritten, and not only marked as free.
/// `wal_autocheckpoint`: only a backstop, for when few changes write much.
const WRITER_PRAGMAS: &str = "
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    PRAGMA fullfsync = ON;
    PRAGMA cache_size = -8192;
    PRAGMA wal_autocheckpoint = 32768;
    PRAGMA secure_delete = ON";

#[derive(Clone)]
pub struct Pools {
    /// SQLite has one writer. Queueing for it here is fair, and its own busy-waiting is not.
    writer: Arc<Pool>,
    readers: Arc<Pool>,
    direct_readers: Arc<Pool>,
    checkpointer: Arc<Pool>,
    tail: Tail,
    changes: Arc<AtomicUsize>,
    /// Whether the log is known to hold nothing that has been erased. After a crash it may.
    is_log_clean: Arc<AtomicBool>,
}

impl Pools {
    pub async fn in_memory() -> Result<Self> {
        let only = Pool::new(1, || migrate_and_create_views(Connection::open_in_memory()?));
        only.lease().await?.run_and_release(|_| Ok(())).await?;
        Ok(Self {
            writer: Arc::clone(&only),
            readers: Arc::clone(&only),
            direct_readers: Arc::clone(&only),
            checkpointer: only,
            tail: Tail::default(),
            changes: Arc::default(),
            is_log_clean: Arc::default(),
        })
    }

    pub async fn open(path: &Path) -> Result<Self> {
        let pool = |connections, connect: fn(&Path) -> Result<Connection>| {
            let path = path.to_owned();
            Pool::new(connections, move || connect(&path))
        };
        let writer = pool(1, |path| migrate_and_create_views(connect_to_write(path)?));
        writer.lease().await?.run_and_release(|_| Ok(())).await?;
        let reader = |path: &Path| {
            let sqlite = connect_to_read(path)?;
            journal::create_views(&sqlite).map(|()| sqlite)
        };
        Ok(Self {
            writer,
            readers: pool(READERS, reader),
            direct_readers: pool(DIRECT_READERS, reader),
            checkpointer: pool(1, |path| Ok(connect_to_write(path)?)),
            tail: Tail::default(),
            changes: Arc::default(),
            is_log_clean: Arc::default(),
        })
    }

    /// Now and then, copies the log into the database while commits go on.
    pub fn note_commit(&self, changes: usize) {
        let before = self.changes.fetch_add(changes, Ordering::Relaxed);
        if before % CHANGES_BETWEEN_CHECKPOINTS + changes < CHANGES_BETWEEN_CHECKPOINTS {
            return;
        }
        let pools = self.clone();
        tokio::spawn(async move {
            if let Err(error) = pools.checkpoint().await {
                tracing::warn!("a checkpoint failed: {error}");
            }
        });
    }

    /// SQLite reuses the write-ahead log only once all of it is copied. Two rounds run beside the
    /// commits, so that little is left for the third, which blocks them.
    async fn checkpoint(&self) -> Result<()> {
        for pool in [&self.checkpointer, &self.checkpointer, &self.writer] {
            let lease = pool.lease().await?;
            lease
                .run_and_release(|sqlite| query::command(sqlite, "PRAGMA wal_checkpoint(PASSIVE)"))
                .await?;
        }
        Ok(())
    }

    pub fn note_erasure(&self) {
        self.is_log_clean.store(false, Ordering::SeqCst);
    }

    pub fn log_may_hold_erased(&self) -> bool {
        !self.is_log_clean.load(Ordering::SeqCst)
    }

    /// Copies the whole log into the database and cuts it to nothing, since it has old versions of pages.
    pub async fn empty_log(&self) -> Result<()> {
        self.is_log_clean.store(true, Ordering::SeqCst);
        let emptied = async {
            let deadline = tokio::time::Instant::now() + WAIT_TIMEOUT;
            loop {
                self.checkpoint().await?;
                if self.writer.lease().await?.run_and_release(try_to_empty_log).await? {
                    return Ok(());
                }
                if tokio::time::Instant::now() > deadline {
                    return Err(StoreError::Failed(
                        "a long read, such as a backup, keeps erased data in the log for now"
                            .into(),
                    ));
                }
                tokio::time::sleep(10 * READERS_TIMEOUT).await;
            }
        };
        emptied.await.inspect_err(|_| self.note_erasure())
    }

    /// Closes the writer last, so that it folds the log into the database.
    pub async fn close(&self) {
        // Other programs that read the file then find `run_state` current. The next start does without.
        if let Ok(writer) = self.writer.lease().await {
            drop(writer.run_and_release(journal::commit_index).await);
        }
        for pool in [&self.readers, &self.direct_readers, &self.checkpointer, &self.writer] {
            pool.close().await;
        }
    }
}

/// Writes one consistent state of a database to an empty file, while a server goes on using it.
pub async fn copy(database: &Path, to: &str) -> Result<()> {
    let (database, to) = (PathBuf::from(database), to.to_owned());
    let copy = move || connect_to_read(&database)?.execute("VACUUM INTO ?", [to]).map(drop);
    Ok(tokio::task::spawn_blocking(copy).await??)
}

fn for_one_row<const N: usize>(template: &str) -> String {
    template.replace("{rows}", &format!("VALUES ({})", ["?"; N].join(",")))
}

fn migrate_and_create_views(sqlite: Connection) -> Result<Connection> {
    sqlite.busy_timeout(START_TIMEOUT)?;
    migrate::sqlite(&sqlite)?;
    // Only now, because a migration's temporary data can be as large as the database.
    sqlite.execute_batch("PRAGMA temp_store = MEMORY")?;
    sqlite.busy_timeout(WAIT_TIMEOUT)?;
    journal::create_views(&sqlite).map(|()| sqlite)
}

fn try_to_empty_log(sqlite: &Connection) -> Result<bool> {
    sqlite.busy_timeout(READERS_TIMEOUT)?;
    let is_busy =
        sqlite.query_one("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get::<_, bool>(0));
    sqlite.busy_timeout(WAIT_TIMEOUT)?;
    Ok(!is_busy?)
}

/// Switching a new file to WAL upgrades a read lock. If another process is doing the same, SQLite
/// fails at once rather than risk a deadlock, whatever the busy timeout, so this tries again.
fn connect_to_write(path: &Path) -> rusqlite::Result<Connection> {
    let sqlite = connect(path, OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE)?;
    let start = Instant::now();
    loop {
        match sqlite.execute_batch(WRITER_PRAGMAS) {
            Err(error)
                if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy)
                    && start.elapsed() < START_TIMEOUT =>
            {
                std::thread::sleep(RETRY_DELAY);
            }
            done => return done.map(|()| sqlite),
        }
    }
}

fn connect_to_read(path: &Path) -> rusqlite::Result<Connection> {
    connect(path, OpenFlags::SQLITE_OPEN_READ_ONLY)
}

fn connect(path: &Path, flags: OpenFlags) -> rusqlite::Result<Connection> {
    let sqlite = Connection::open_with_flags(path, flags | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
    sqlite.set_prepared_statement_cache_capacity(STATEMENT_CACHE_SIZE);
    sqlite.busy_timeout(WAIT_TIMEOUT).map(|()| sqlite)
}
