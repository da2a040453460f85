//! Where the gate runs. Nearly every call finishes inline, in microseconds. One that does not
//! starts again on a thread of its own, so that a slow schema or policy holds up no other run.

use std::{num::NonZero, sync::Arc};

use tokio::sync::Semaphore;

use crate::{
    identity::{LARGE_CALLS_AT_ONCE, Load},
    runs::LiveRun,
};

/// How many calls this machine evaluates at once.
#[derive(Clone, Copy)]
pub(crate) struct Capacity {
    slow_calls: usize,
    workers: usize,
}

/// Hands out the permits to parse a large call, and to evaluate a slow one.
pub struct Lanes {
    load: Arc<Load>,
    large_permits: Semaphore,
    slow_permits: Arc<Semaphore>,
}

impl Capacity {
    pub fn of_this_machine() -> Self {
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        Self {
            slow_calls: (3 * cores).max(12),
            workers: tokio::runtime::Handle::current().metrics().num_workers(),
        }
    }

    /// Twice the workers leaves room for an embedder's own threads.
    pub fn guests_at_once(self) -> usize {
        self.slow_calls + 2 * self.workers
    }

    /// Two thirds, so that some are always left for the other tenants.
    pub fn slow_calls_of_a_tenant(self) -> usize {
        self.slow_calls * 2 / 3
    }
}

impl Lanes {
    pub(crate) fn new(load: &Arc<Load>, capacity: Capacity) -> Self {
        Self {
            load: Arc::clone(load),
            large_permits: Semaphore::new(LARGE_CALLS_AT_ONCE),
            slow_permits: Arc::new(Semaphore::new(capacity.slow_calls)),
        }
    }

    /// Waits for room for a large call, to be held for as long as its arguments are in memory.
    pub(super) async fn large_permit(&self, run: &LiveRun) -> impl Sized {
        let of_run = run.large_permit.acquire().await;
        let of_tenant = Arc::clone(&self.load.of(&run.tenant).large_permits).acquire_owned().await;
        (of_run, of_tenant, self.large_permits.acquire().await)
    }

    /// Waits for a thread to evaluate a slow call on.
    pub(super) async fn slow_permit(&self, run: &LiveRun) -> impl Send + use<> {
        let of_run = Arc::clone(&run.slow_permits).acquire_owned().await;
        let of_tenant = Arc::clone(&self.load.of(&run.tenant).slow_permits).acquire_owned().await;
        (of_run, of_tenant, Arc::clone(&self.slow_permits).acquire_owned().await)
    }
}
