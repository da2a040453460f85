//! Wakes those who wait on a run. Only a hint to read again: the rows are the truth.

use std::hash::{BuildHasher, RandomState};

use lockgate_gate::RunId;
use tokio::sync::{Notify, futures::Notified};

use crate::Store;

/// Runs share these, so that nothing grows with their number. A needless wake costs one read.
const STRIPES: usize = 4096;

pub struct Wakeups {
    stripes: Vec<Notify>,
    hasher: RandomState,
}

impl Default for Wakeups {
    fn default() -> Self {
        Self { stripes: (0..STRIPES).map(|_| Notify::new()).collect(), hasher: RandomState::new() }
    }
}

impl Wakeups {
    pub fn wake(&self, run: &str) {
        self.stripe(run).notify_waiters();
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
