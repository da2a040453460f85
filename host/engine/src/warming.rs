//! Decides which policies get a snapshot. Compiling one takes as long as compiling the module, and
//! as much memory, so a new settings file starts without, and earns one by being called.

use std::{
    collections::{HashMap, VecDeque},
    sync::{
        Arc, Mutex, PoisonError, RwLock, Weak,
        atomic::{AtomicU64, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

use lockgate_gate::{CacheUsage, Digest};

use crate::{
    Engine, Urgency,
    compiled::{Reuse, lower_thread_priority},
    load::LoadedPolicy,
    snapshot::{self, Snapshot},
};

const CALLS_BEFORE_A_SNAPSHOT: u64 = 32;
pub const DEFAULT_SNAPSHOT_BYTES: u64 = 160 << 20;
/// A snapshot that is in use is never given up for another, so that none is made over and over.
const IDLE_BEFORE_EVICTION: Duration = Duration::from_secs(30);

/// One policy's snapshot, if it has one now.
#[derive(Default)]
pub struct SnapshotCell {
    snapshot: RwLock<Option<Arc<Snapshot>>>,
    calls: AtomicU64,
}

pub struct Warming {
    capacity: u64,
    /// Calls that ran `configure` for want of a snapshot.
    misses: AtomicU64,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    wanted: VecDeque<Weak<LoadedPolicy>>,
    is_working: bool,
    held: Vec<Held>,
}

struct Held {
    policy: Weak<LoadedPolicy>,
    /// Which snapshot it holds. One that several policies hold counts once.
    key: Digest,
    bytes: u64,
    /// The policy's count of calls, and when that count last changed.
    calls: (u64, Instant),
}

impl SnapshotCell {
    pub fn snapshot(&self) -> Option<Arc<Snapshot>> {
        self.snapshot.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub fn set(&self, snapshot: Option<Snapshot>) {
        *self.snapshot.write().unwrap_or_else(PoisonError::into_inner) = snapshot.map(Arc::new);
    }
}

impl Engine {
    /// The bytes of the snapshots that policies have earned, and the calls that had none.
    pub fn snapshot_usage(&self) -> CacheUsage {
        let misses = self.warming.misses.load(Ordering::Relaxed);
        CacheUsage { misses, size: self.warming.lock().bytes(), capacity: self.warming.capacity }
    }

    /// Counts a call that the policy has answered. If it has no snapshot, that goes towards earning one.
    pub(crate) fn count_call(self: &Arc<Self>, policy: &Arc<LoadedPolicy>) {
        let calls = policy.snapshot_cell.calls.fetch_add(1, Ordering::Relaxed) + 1;
        if !policy.can_earn_snapshot || policy.snapshot_cell.snapshot().is_some() {
            return;
        }
        self.warming.misses.fetch_add(1, Ordering::Relaxed);
        // Attempts become rarer, since there may be no room, or the module may not allow a snapshot.
        let is_due = calls >= CALLS_BEFORE_A_SNAPSHOT
            && (calls.is_power_of_two() || calls.is_multiple_of(1 << 14));
        if is_due {
            let mut state = self.warming.lock();
            let weak = Arc::downgrade(policy);
            if !state.wanted.iter().any(|earlier| earlier.ptr_eq(&weak)) {
                state.wanted.push_back(weak);
            }
            if !state.is_working {
                let engine = Arc::clone(self);
                let worker = thread::Builder::new().name("lockgate-warming".into());
                state.is_working = worker.spawn(move || engine.warm_all()).is_ok();
            }
        }
    }

    fn warm_all(&self) {
        lower_thread_priority();
        while let Some(policy) = self.warming.next() {
            if let Some(snapshot) =
                snapshot::take(self, &policy, Urgency::Background, Reuse::Allowed)
            {
                let calls = (policy.snapshot_cell.calls.load(Ordering::Relaxed), Instant::now());
                let held = Held {
                    policy: Arc::downgrade(&policy),
                    key: snapshot::key(&policy),
                    bytes: snapshot::bytes_of(&snapshot),
                    calls,
                };
                let mut state = self.warming.lock();
                state.held.retain(|held| held.policy.strong_count() > 0);
                state.held.push(held);
                policy.snapshot_cell.set(Some(snapshot));
            }
        }
    }
}

impl Warming {
    pub fn new(capacity: u64) -> Self {
        Self { capacity, misses: AtomicU64::new(0), state: Mutex::default() }
    }

    fn lock(&self) -> std::sync::MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The next policy to snapshot. The newest comes first, since new runs use it.
    fn next(&self) -> Option<Arc<LoadedPolicy>> {
        let mut state = self.lock();
        while let Some(wanted) = state.wanted.pop_back() {
            let policy =
                wanted.upgrade().filter(|policy| policy.snapshot_cell.snapshot().is_none());
            if let Some(policy) = policy
                && (state.holds(snapshot::key(&policy)) || state.make_room(self.capacity))
            {
                return Some(policy);
            }
        }
        state.is_working = false;
        None
    }
}

impl State {
    fn live(&self) -> impl Iterator<Item = &Held> {
        self.held.iter().filter(|held| held.policy.strong_count() > 0)
    }

    fn holds(&self, key: Digest) -> bool {
        self.live().any(|held| held.key == key)
    }

    fn bytes(&self) -> u64 {
        let distinct: HashMap<_, _> = self.live().map(|held| (held.key, held.bytes)).collect();
        distinct.values().sum()
    }

    /// Gives up idle snapshots, the oldest first, until there is room for one more.
    fn make_room(&mut self, capacity: u64) -> bool {
        self.held.retain_mut(|held| {
            let Some(policy) = held.policy.upgrade() else { return false };
            let calls = policy.snapshot_cell.calls.load(Ordering::Relaxed);
            if calls != held.calls.0 {
                held.calls = (calls, Instant::now());
            }
            true
        });
        while self.bytes() >= capacity {
            let is_idle = |held: &Held| held.calls.1.elapsed() >= IDLE_BEFORE_EVICTION;
            let Some(oldest) = self.held.iter().position(is_idle) else { return false };
            if let Some(policy) = self.held.remove(oldest).policy.upgrade() {
                policy.snapshot_cell.set(None);
                policy.snapshot_cell.calls.store(0, Ordering::Relaxed);
            }
        }
        true
    }
}
