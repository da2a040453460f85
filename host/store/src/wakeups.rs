//! Wakes the tasks that wait for a run to change. A wakeup only tells them to read the run again.
//!
//! This process's commits wake them at once, and so do PostgreSQL's notifications. One poll for all
//! of them finds every other change, so no waiter needs to poll for itself.

use std::{
    collections::{HashMap, HashSet},
    sync::{Mutex, MutexGuard, PoisonError},
};

use lockgate_gate::RunId;
use tokio::sync::watch;

use crate::{
    Result, Store,
    sql::{Row, params},
};

#[derive(Default)]
pub struct Wakeups {
    /// By run. Dropping a sender wakes those who wait on it.
    waiting: Mutex<HashMap<String, watch::Sender<()>>>,
    last_poll: tokio::sync::Mutex<Poll>,
    /// The runs with new events. The Merkle log polls this set instead of waiting.
    grown: Mutex<HashSet<RunId>>,
}

/// What a poll found. Whoever still waits has seen at least this much.
#[derive(Default)]
struct Poll {
    data_version: Option<String>,
    /// The last event of each run that had a waiter.
    seqs: HashMap<String, u64>,
}

impl Wakeups {
    pub fn wake(&self, run: &str) {
        let sender = self.waiting().remove(run);
        drop(sender);
    }

    pub fn note_grown(&self, runs: impl IntoIterator<Item = RunId>) {
        self.grown.lock().unwrap_or_else(PoisonError::into_inner).extend(runs);
    }

    pub fn take_grown(&self) -> HashSet<RunId> {
        std::mem::take(&mut self.grown.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// Also forgets the runs whose waiters have all left.
    fn has_waiters(&self) -> bool {
        let mut waiting = self.waiting();
        waiting.retain(|_, sender| !sender.is_closed());
        !waiting.is_empty()
    }

    fn waiting(&self) -> MutexGuard<'_, HashMap<String, watch::Sender<()>>> {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Store {
    /// Resolves once the run has a new event, or sooner. Call it before reading, so that none is missed.
    pub fn next_change(&self, run: &RunId) -> impl Future<Output = ()> + Send + use<> {
        let mut receiver = self.wakeups.waiting().entry(run.to_string()).or_default().subscribe();
        async move { _ = receiver.changed().await }
    }

    /// Wakes those whose runs have changed without their being told. The gate does this every second.
    /// If it fails, it wakes them all, so that each meets the failure itself.
    pub async fn poll_for_waiters(&self) -> Result<()> {
        if !self.wakeups.has_waiters() {
            return Ok(());
        }
        let mut last = self.wakeups.last_poll.lock().await;
        let polled = self.wake_changed_since(&mut last).await;
        if polled.is_err() {
            let everyone = std::mem::take(&mut *self.wakeups.waiting());
            drop(everyone);
        }
        polled
    }

    async fn wake_changed_since(&self, last: &mut Poll) -> Result<()> {
        // The version is read first, so that a commit which the rest misses is found next time.
        let data_version = Some(self.peers.data_version(&self.database).await?);
        if data_version == last.data_version {
            return Ok(());
        }
        let runs = self.wakeups.waiting().keys().map(|run| params![run.as_str()]).collect();
        let select = "SELECT id, seq FROM ({rows}) AS wanted CROSS JOIN runs CROSS JOIN run_state \
            WHERE id = column1 AND run = number";
        let mut rows = self.database.fetch_with_rows(select, runs).await?;
        let read = |row: &mut Row| Ok((row.next()?, row.count()?));
        let seqs: HashMap<String, u64> = rows.iter_mut().map(read).collect::<Result<_>>()?;
        for (run, seq) in &seqs {
            if last.seqs.get(run) != Some(seq) {
                self.wakeups.wake(run);
            }
        }
        *last = Poll { data_version, seqs };
        Ok(())
    }
}
