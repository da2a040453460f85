//! Counts what fails, and finds out whether the database can take a decision.

use std::{
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use tokio::time::timeout;

use crate::{
    Result, Store, StoreError,
    sql::{Database, params, sql},
};

/// A commit can hang without failing, as when PostgreSQL waits for a standby that is gone.
const WRITE_TIMEOUT: Duration = Duration::from_secs(5);
/// Anyone may ask for readiness, so a probe that failed is not repeated sooner than this.
const PROBE_INTERVAL: Duration = Duration::from_secs(1);
/// A probe writes more than fits in the free gaps of a full database, where a small write succeeds.
const PROBE_ROWS: u64 = 128;
/// PostgreSQL would compress a longer value to nothing.
const PROBE_ROW_BYTES: usize = 1_500;
/// Real runs are numbered from 1.
const NO_RUN: i64 = -1;

/// What has failed since the store was opened.
#[derive(Debug, Default)]
pub struct Failures {
    reads: AtomicU64,
    writes: AtomicU64,
}

#[derive(Default)]
pub(crate) struct LastProbe {
    /// How many writes had failed when a probe last succeeded.
    failures_cleared: u64,
    failed: Option<(Instant, StoreError)>,
}

/// When each commit that has no answer yet began, oldest first.
#[derive(Default)]
pub(crate) struct PendingCommits(Mutex<Vec<Instant>>);

/// One entry of [`PendingCommits`], until this is dropped.
pub(crate) struct PendingCommit<'a> {
    all: &'a PendingCommits,
    began: Instant,
}

impl PendingCommits {
    pub fn start(&self) -> PendingCommit<'_> {
        let mut times = self.times();
        let began = Instant::now();
        times.push(began);
        PendingCommit { all: self, began }
    }

    fn longest(&self) -> Duration {
        self.times().first().map_or(Duration::ZERO, Instant::elapsed)
    }

    fn times(&self) -> MutexGuard<'_, Vec<Instant>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for PendingCommit<'_> {
    fn drop(&mut self) {
        let mut times = self.all.times();
        if let Ok(index) = times.binary_search(&self.began) {
            times.remove(index);
        }
    }
}

impl Failures {
    pub fn reads(&self) -> u64 {
        self.reads.load(Relaxed)
    }

    pub fn writes(&self) -> u64 {
        self.writes.load(Relaxed)
    }

    pub(crate) fn count_read<T>(&self, result: Result<T>) -> Result<T> {
        result.inspect_err(|_| _ = self.reads.fetch_add(1, Relaxed))
    }

    pub(crate) fn count_write<T>(&self, result: Result<T>) -> Result<T> {
        result.inspect_err(|_| _ = self.writes.fetch_add(1, Relaxed))
    }
}

impl Store {
    pub fn failures(&self) -> &Failures {
        &self.database.failures
    }

    /// Fails while a commit hangs. Otherwise it costs nothing until some write fails. After that it
    /// fails until a trial write succeeds, so one bad transaction does not condemn the database,
    /// and recovery needs no traffic.
    pub async fn check_writable(&self) -> Result<()> {
        let late = |what| StoreError::Failed(format!("{what} has taken over {WRITE_TIMEOUT:?}"));
        if self.database.pending_commits.longest() > WRITE_TIMEOUT {
            return Err(late("a commit"));
        }
        timeout(WRITE_TIMEOUT, self.probe_if_due()).await.map_err(|_| late("a trial write"))?
    }

    async fn probe_if_due(&self) -> Result<()> {
        let mut last = Arc::clone(&self.last_probe).lock_owned().await;
        let failures = self.failures().writes();
        match &last.failed {
            _ if failures == last.failures_cleared => return Ok(()),
            Some((at, error)) if at.elapsed() < PROBE_INTERVAL => return Err(error.clone()),
            _ => {}
        }
        // The task keeps the lock after a timeout, so probes that hang take only one connection.
        let database = self.database.clone();
        let task = tokio::spawn(async move {
            let probed = probe(&database).await;
            match &probed {
                Ok(()) => *last = LastProbe { failures_cleared: failures, failed: None },
                Err(error) => last.failed = Some((Instant::now(), error.clone())),
            }
            probed
        });
        task.await?
    }
}

/// Grows a table that every decision grows. The rows are deleted before the commit, so nobody
/// ever sees them. It leaves `events` alone, whose rows [must never move](crate::sealed).
async fn probe(database: &Database) -> Result<()> {
    let filler = "-".repeat(PROBE_ROW_BYTES);
    let (filler, empty) = (filler.as_str(), b"".as_slice());
    let calls = (0..PROBE_ROWS).map(|n| params![NO_RUN, n.to_string(), empty, n, filler]);
    let mut transaction = database.begin().await?;
    let insert = "INSERT INTO calls (run, id, fingerprint, created_at_ms, decision) {rows}";
    transaction.append(insert, calls.collect()).await?;
    transaction.execute(sql("DELETE FROM calls WHERE run = ?", params![NO_RUN])).await?;
    transaction.commit().await
}
