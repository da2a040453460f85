//! Decides which policies get a snapshot. Compiling one takes as long as compiling the module, and
//! as much memory, so a new settings file starts without, and earns one by being called.

use std::{
    collections::VecDeque,
    sync::{
        Arc, Mutex, PoisonError, RwLock, Weak,
        atomic::{AtomicU64, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

use crate::{
    Engine, Urgency, bindings::PolicyPre, compiled::lower_thread_priority, load::LoadedPolicy,
    sandbox::Guest, snapshot,
};

const CALLS_BEFORE_A_SNAPSHOT: u64 = 32;
const SNAPSHOTS_BYTES_MAX: usize = 160 << 20;
/// A snapshot that is in use is never given up for another, so that none is made over and over.
const IDLE_BEFORE_EVICTION: Duration = Duration::from_secs(30);

/// One policy's snapshot, if it has one now.
#[derive(Default)]
pub struct SnapshotCell {
    snapshot: RwLock<Option<Arc<PolicyPre<Guest>>>>,
    calls: AtomicU64,
}

#[derive(Default)]
pub struct Warming(Mutex<State>);

#[derive(Default)]
struct State {
    wanted: VecDeque<Weak<LoadedPolicy>>,
    is_working: bool,
    held: Vec<Held>,
}

struct Held {
    policy: Weak<LoadedPolicy>,
    bytes: usize,
    /// The policy's count of calls, and when that count last changed.
    calls: (u64, Instant),
}

impl SnapshotCell {
    pub fn snapshot(&self) -> Option<Arc<PolicyPre<Guest>>> {
        self.snapshot.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub fn set(&self, snapshot: Option<PolicyPre<Guest>>) {
        *self.snapshot.write().unwrap_or_else(PoisonError::into_inner) = snapshot.map(Arc::new);
    }
}

impl Engine {
    /// The snapshot for one call, if there is one. If not, the call counts towards getting one.
    pub(crate) fn snapshot_for_call(
        self: &Arc<Self>,
        policy: &Arc<LoadedPolicy>,
    ) -> Option<Arc<PolicyPre<Guest>>> {
        let calls = policy.snapshot_cell.calls.fetch_add(1, Ordering::Relaxed) + 1;
        let snapshot = policy.snapshot_cell.snapshot();
        // Attempts become rarer, since there may be no room, or the module may not allow a snapshot.
        let is_due = calls >= CALLS_BEFORE_A_SNAPSHOT
            && (calls.is_power_of_two() || calls.is_multiple_of(1 << 14));
        if snapshot.is_none() && is_due && policy.compiled.module.is_instrumented {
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
        snapshot
    }

    fn warm_all(&self) {
        lower_thread_priority();
        while let Some(policy) = self.warming.next() {
            if let Some(snapshot) = snapshot::take(self, &policy, Urgency::Background) {
                let calls = (policy.snapshot_cell.calls.load(Ordering::Relaxed), Instant::now());
                let held = Held {
                    policy: Arc::downgrade(&policy),
                    bytes: snapshot::bytes_of(&snapshot),
                    calls,
                };
                policy.snapshot_cell.set(Some(snapshot));
                self.warming.lock().held.push(held);
            }
        }
    }
}

impl Warming {
    fn lock(&self) -> std::sync::MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The next policy to snapshot. The newest comes first, since new runs use it.
    fn next(&self) -> Option<Arc<LoadedPolicy>> {
        let mut state = self.lock();
        while let Some(wanted) = state.wanted.pop_back() {
            let policy =
                wanted.upgrade().filter(|policy| policy.snapshot_cell.snapshot().is_none());
            if policy.is_some() && state.make_room() {
                return policy;
            }
        }
        state.is_working = false;
        None
    }
}

impl State {
    /// Gives up idle snapshots, the oldest first, until there is room for one more.
    fn make_room(&mut self) -> bool {
        self.held.retain(|held| held.policy.strong_count() > 0);
        let mut bytes: usize = self.held.iter().map(|held| held.bytes).sum();
        self.held.retain_mut(|held| {
            let Some(policy) = held.policy.upgrade() else { return true };
            let calls = policy.snapshot_cell.calls.load(Ordering::Relaxed);
            if calls != held.calls.0 {
                held.calls = (calls, Instant::now());
            }
            let stays =
                bytes < SNAPSHOTS_BYTES_MAX || held.calls.1.elapsed() < IDLE_BEFORE_EVICTION;
            if !stays {
                bytes -= held.bytes;
                policy.snapshot_cell.set(None);
                policy.snapshot_cell.calls.store(0, Ordering::Relaxed);
            }
            stays
        });
        bytes < SNAPSHOTS_BYTES_MAX
    }
}
