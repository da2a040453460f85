//! Wakes the tasks that wait for a run to change. A wakeup only tells them to read the run again.

use std::{
    collections::HashSet,
    hash::{BuildHasher, RandomState},
    sync::{Mutex, PoisonError},
};

use lockgate_gate::RunId;
use tokio::sync::{Notify, futures::Notified};

use crate::Store;

/// Runs share these, so that nothing grows with their number. A needless wake costs one read.
const STRIPES: usize = 4096;

pub struct Wakeups {
    stripes: Vec<Notify>,
    hasher: RandomState,
    /// The runs with new events. The Merkle log polls this set instead of waiting.
    grown: Mutex<HashSet<RunId>>,
}

impl Default for Wakeups {
    fn default() -> Self {
        Self {
            stripes: (0..STRIPES).map(|_| Notify::new()).collect(),
            hasher: RandomState::new(),
            grown: Mutex::default(),
        }
    }
}

impl Wakeups {
    pub fn wake(&self, run: &str) {
        self.stripe(run).notify_waiters();
    }

    pub fn note_grown(&self, runs: impl IntoIterator<Item = RunId>) {
        self.grown.lock().unwrap_or_else(PoisonError::into_inner).extend(runs);
    }

    pub fn take_grown(&self) -> HashSet<RunId> {
        std::mem::take(&mut self.grown.lock().unwrap_or_else(PoisonError::into_inner))
    }

    fn stripe(&self, run: &str) -> &Notify {
        &self.stripes[self.hasher.hash_one(run) as usize % STRIPES]
    }
}

impl Store {
    /// Resolves at the run's next change. Call it before reading, so that none is missed.
    pub fn next_change(&self, run: &RunId) -> Notified<'_> {
        self.wakeups.stripe(run.as_str()).notified()
    }
}
