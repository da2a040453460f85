//! Keeps each tenant's loaded bundles within a budget, in which what they share counts once.

use std::{
    collections::{BTreeMap, HashMap, hash_map},
    sync::{
        Arc, PoisonError, RwLock, RwLockReadGuard,
        atomic::{AtomicU64, Ordering},
    },
};

use lockgate_gate::{Digest, Name};

use crate::{LoadedBundle, snapshot};

/// About what a loaded policy takes, apart from its module and its settings.
const POLICY_BYTES: u64 = 4 << 10;

/// A tenant finds only the bundles that were inserted for it. The least recently used go first.
pub struct BundleCache {
    capacity: u64,
    state: RwLock<State>,
}

#[derive(Default)]
struct State {
    entries: HashMap<(Name, Digest), Entry>,
    /// The modules and snapshots that entries hold, by digest.
    shared: HashMap<Digest, Shared>,
    bytes: u64,
    /// Only an insertion needs to know which entries are recent, so insertions serve as the clock.
    insertions: u64,
}

struct Entry {
    bundle: Arc<LoadedBundle>,
    own_bytes: u64,
    shared: Vec<Digest>,
    last_used: AtomicU64,
}

struct Shared {
    bytes: u64,
    holders: usize,
}

impl BundleCache {
    pub fn new(capacity: u64) -> Self {
        Self { capacity, state: RwLock::default() }
    }

    pub fn capacity(&self) -> u64 {
        self.capacity
    }

    /// The size of the modules, the settings, and the snapshots that were taken at load.
    pub fn bytes(&self) -> u64 {
        self.read().bytes
    }

    pub fn get(&self, tenant: &Name, digest: Digest) -> Option<Arc<LoadedBundle>> {
        let state = self.read();
        let entry = state.entries.get(&(tenant.clone(), digest))?;
        entry.last_used.store(state.insertions, Ordering::Relaxed);
        Some(Arc::clone(&entry.bundle))
    }

    /// An entry that is there already stays, with the snapshots that it has earned.
    pub fn insert(&self, tenant: &Name, bundle: &Arc<LoadedBundle>) {
        let key = (tenant.clone(), bundle.reference.digest);
        let (own_bytes, shared) = sizes(bundle);
        // No bundle counts for more than a quarter of the capacity, so that none can empty the cache.
        let total = own_bytes + shared.values().sum::<u64>();
        let divisor = (4 * total).div_ceil(self.capacity.max(1)).max(1);

        let mut state = self.state.write().unwrap_or_else(PoisonError::into_inner);
        if state.entries.contains_key(&key) {
            return;
        }
        state.insertions += 1;
        state.bytes += own_bytes / divisor;
        for (digest, bytes) in &shared {
            state.hold(*digest, bytes / divisor);
        }
        let mut evicted = Vec::new();
        while state.bytes > self.capacity
            && let Some(oldest) = state.remove_oldest()
        {
            evicted.push(oldest);
        }
        let entry = Entry {
            bundle: Arc::clone(bundle),
            own_bytes: own_bytes / divisor,
            shared: shared.into_keys().collect(),
            last_used: state.insertions.into(),
        };
        state.entries.insert(key, entry);
        // Calls need not wait while the evicted code is unmapped.
        drop(state);
    }

    fn read(&self) -> RwLockReadGuard<'_, State> {
        self.state.read().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn hold(&mut self, digest: Digest, bytes: u64) {
        let shared = self.shared.entry(digest).or_insert(Shared { bytes, holders: 0 });
        if shared.holders == 0 {
            self.bytes += bytes;
        }
        shared.holders += 1;
    }

    fn release(&mut self, digest: Digest) {
        if let hash_map::Entry::Occupied(mut shared) = self.shared.entry(digest) {
            shared.get_mut().holders -= 1;
            if shared.get().holders == 0 {
                self.bytes -= shared.remove().bytes;
            }
        }
    }

    fn remove_oldest(&mut self) -> Option<Arc<LoadedBundle>> {
        let entries = self.entries.iter();
        let (key, _) = entries.min_by_key(|(_, entry)| entry.last_used.load(Ordering::Relaxed))?;
        let entry = self.entries.remove(&key.clone())?;
        self.bytes -= entry.own_bytes;
        entry.shared.into_iter().for_each(|digest| self.release(digest));
        Some(entry.bundle)
    }
}

/// The size of what a bundle holds alone, and of each thing that others may hold too.
fn sizes(bundle: &LoadedBundle) -> (u64, BTreeMap<Digest, u64>) {
    let (mut own, mut shared) = (0, BTreeMap::new());
    for policy in &bundle.policies {
        own += POLICY_BYTES + policy.settings.len() as u64;
        shared.insert(policy.entry.module, policy.compiled.module.bytes.len() as u64);
        if let Some(taken) = policy.snapshot_cell.snapshot() {
            shared.insert(snapshot::key(policy), snapshot::bytes_of(&taken));
        }
    }
    (own, shared)
}
