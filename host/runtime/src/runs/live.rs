//! What is kept in memory about a run while it makes calls.

use std::sync::{Arc, Mutex, PoisonError, atomic::AtomicU64};

use lockgate_gate::{Digest, FrozenRun, Name, RunState};
use lockgate_store::RunRecord;
use tokio::sync::{OnceCell, RwLock, Semaphore};

use super::{holdings::CachedHoldings, thread_cache::ThreadCache};

const SLOW_PERMITS_FOR_A_RUN: usize = 2;

/// A run's frozen record, with caches of the parts that change.
pub struct LiveRun {
    pub tenant: Name,
    pub token_hash: Digest,
    pub frozen: Arc<FrozenRun>,
    /// Limits how many of this run's calls are evaluated on threads of their own at once.
    pub(crate) slow_permits: Arc<Semaphore>,
    pub(crate) large_permit: Semaphore,
    /// The state as this process last saw it. Each commit checks it against the row.
    state: Mutex<RunState>,
    pub(super) end_seq: OnceCell<u64>,
    pub(super) holdings: Mutex<CachedHoldings>,
    pub(super) threads: ThreadCache,
    pub(super) history_length: AtomicU64,
    /// Orders the calls that ask about the history among those that add to it.
    pub(crate) history_lock: RwLock<()>,
}

impl LiveRun {
    pub(super) fn new(record: &RunRecord, frozen: Arc<FrozenRun>, state: RunState) -> Self {
        Self {
            tenant: record.tenant.clone(),
            token_hash: record.token_hash,
            frozen,
            slow_permits: Arc::new(Semaphore::new(SLOW_PERMITS_FOR_A_RUN)),
            large_permit: Semaphore::new(1),
            state: Mutex::new(state),
            end_seq: OnceCell::new(),
            holdings: Mutex::default(),
            threads: ThreadCache::default(),
            history_length: AtomicU64::new(0),
            history_lock: RwLock::new(()),
        }
    }

    pub fn state(&self) -> RunState {
        *self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Caches the run's state. Updates can arrive out of order, which at worst costs a second evaluation.
    pub(super) fn saw(&self, state: RunState, threads_version: u64) {
        *self.state.lock().unwrap_or_else(PoisonError::into_inner) = state;
        self.threads.saw_version(threads_version);
    }
}
