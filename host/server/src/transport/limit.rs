//! Bounds the open connections. At the bound, the one that has been idle longest makes way.
//!
//! A connection counts as busy only while it serves an admitted request, and the server admits
//! fewer requests than it allows connections. So neither silent or slow unauthenticated clients
//! nor waiting requests can keep a new connection out.

use std::{
    collections::HashMap,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use lockgate_runtime::identity::AnswerLimits;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::timeout,
};
use tokio_util::sync::CancellationToken;

/// In a burst, a connection gets this long to send its request before it can be closed for another.
const GRACE: Duration = Duration::from_millis(250);
const RETRY_DELAY: Duration = Duration::from_millis(20);
const BUSY: u64 = u64::MAX;

pub struct ConnectionLimit {
    free: Arc<Semaphore>,
    open: Mutex<HashMap<u64, Arc<Activity>>>,
    next_id: AtomicU64,
}

pub struct ConnectionPermit {
    pub activity: Arc<Activity>,
    limit: Arc<ConnectionLimit>,
    id: u64,
    _permit: Option<OwnedSemaphorePermit>,
}

/// What one connection is doing. Each of its requests has this among its extensions.
pub struct Activity {
    opened: Instant,
    /// When the connection became idle, in milliseconds since `opened`, or `BUSY`.
    idle_from_ms: AtomicU64,
    /// The limits of the present request's caller, once it is admitted.
    recipient: Mutex<Option<AnswerLimits>>,
    pub evicted: CancellationToken,
}

impl ConnectionLimit {
    pub fn new(count: u32) -> Arc<Self> {
        let free = Arc::new(Semaphore::new(count as usize));
        Arc::new(Self { free, open: Mutex::default(), next_id: AtomicU64::new(0) })
    }

    pub async fn acquire(self: &Arc<Self>) -> ConnectionPermit {
        let permit = loop {
            if self.free.available_permits() == 0 {
                self.evict_one();
            }
            if let Ok(permit) = timeout(RETRY_DELAY, Arc::clone(&self.free).acquire_owned()).await {
                break permit.ok();
            }
        };
        let activity = Arc::new(Activity {
            opened: Instant::now(),
            idle_from_ms: AtomicU64::new(0),
            recipient: Mutex::default(),
            evicted: CancellationToken::new(),
        });
        let id = self.next_id.fetch_add(1, Relaxed);
        self.open().insert(id, Arc::clone(&activity));
        ConnectionPermit { activity, limit: Arc::clone(self), id, _permit: permit }
    }

    pub fn evict_one(&self) {
        let open = self.open();
        let idle = open.values().filter_map(|activity| Some((activity.idle_since()?, activity)));
        if let Some((since, longest)) = idle.min_by_key(|(since, _)| *since)
            && since.elapsed() >= GRACE
        {
            longest.evicted.cancel();
        }
    }

    fn open(&self) -> MutexGuard<'_, HashMap<u64, Arc<Activity>>> {
        self.open.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for ConnectionPermit {
    fn drop(&mut self) {
        self.limit.open().remove(&self.id);
    }
}

impl Activity {
    /// Keeps the connection from being closed to make way for another, and notes whom it will answer.
    pub fn set_busy(&self, recipient: Option<AnswerLimits>) {
        self.idle_from_ms.store(BUSY, Relaxed);
        *self.recipient.lock().unwrap_or_else(PoisonError::into_inner) = recipient;
    }

    pub(super) fn take_recipient(&self) -> Option<AnswerLimits> {
        self.recipient.lock().unwrap_or_else(PoisonError::into_inner).take()
    }

    /// Counts the connection as idle from now.
    pub fn set_idle(&self) {
        self.idle_from_ms.store(self.opened.elapsed().as_millis() as u64, Relaxed);
    }

    fn idle_since(&self) -> Option<Instant> {
        let ms = self.idle_from_ms.load(Relaxed);
        (ms != BUSY).then(|| self.opened + Duration::from_millis(ms))
    }
}
