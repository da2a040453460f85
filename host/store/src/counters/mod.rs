//! Lets calls that share a counter share a commit.
//!
//! Each call reads the total that is expected once the changes queued before it have committed. The
//! calls so form a [chain](chain), and replicas that keep breaking each other's chains ask for
//! [priority](priority). All of this only predicts: the commit still checks each total against its row.

mod chain;
mod priority;

use std::{collections::BTreeMap, convert::Infallible, sync::Arc, time::Instant};

use lockgate_gate::Name;
use quick_cache::{DefaultHashBuilder, Lifecycle, UnitWeighter, sync::Cache};
use tokio::sync::OwnedMutexGuard;

use self::{
    chain::Chain,
    priority::{Priorities, Priority},
};
use crate::{CounterKey, CounterRecord, RunTx, Store};

pub use chain::CounterLink;

const COUNTERS_CACHED: usize = 50_000;

/// What this replica expects of each counter.
pub struct CounterChains {
    chains: Cache<CounterKey, Arc<Chain>, UnitWeighter, DefaultHashBuilder, KeepInUse>,
    priorities: Arc<Priorities>,
}

/// How a call uses a counter.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CounterUse {
    /// It reads the total, and may add to it.
    Reads,
    OnlyAdds,
}

/// The counters of one call. While they are locked, no other call here queues a change to them.
#[derive(Default)]
pub struct CounterLocks {
    chains: BTreeMap<CounterKey, (Arc<Chain>, CounterUse)>,
    guards: Vec<OwnedMutexGuard<()>>,
    priority: Option<Arc<Priority>>,
}

#[derive(Clone)]
struct KeepInUse;

impl Lifecycle<CounterKey, Arc<Chain>> for KeepInUse {
    type RequestState = ();

    fn is_pinned(&self, _: &CounterKey, chain: &Arc<Chain>) -> bool {
        Arc::strong_count(chain) > 1
    }
}

impl CounterChains {
    pub fn new(store: &Store) -> Self {
        let (size, hasher) = (COUNTERS_CACHED, DefaultHashBuilder::default());
        Self {
            chains: Cache::with(size, size as u64, UnitWeighter, hasher, KeepInUse),
            priorities: Priorities::new(store.database.clone()),
        }
    }

    /// The row as it will be if every queued change commits.
    pub fn expected(&self, key: &CounterKey) -> CounterRecord {
        self.chains.get(key).map(|chain| chain.expected()).unwrap_or_default()
    }

    /// Writes a counter in a change that is no link of its chain.
    pub fn put(&self, tx: &mut RunTx<'_>, tenant: &Name, key: CounterKey, row: CounterRecord) {
        tx.put_counter(tenant, key, row);
        self.chain(key).changed_to(row);
    }

    /// Makes `locks` hold these counters, and waits until each that is read can take another link.
    pub async fn lock(
        &self,
        tenant: &Name,
        locks: &mut CounterLocks,
        uses: &BTreeMap<CounterKey, CounterUse>,
    ) {
        if !uses.keys().all(|key| locks.chains.contains_key(key)) {
            locks.release();
            locks.chains = uses.iter().map(|(key, how)| (*key, (self.chain(*key), *how))).collect();
        }
        for (key, (_, how)) in &mut locks.chains {
            *how = uses.get(key).copied().unwrap_or(*how);
        }
        self.lock_again(tenant, locks).await;
    }

    /// As [`CounterChains::lock`], for the counters that `locks` held last, if any.
    pub async fn lock_again(&self, tenant: &Name, locks: &mut CounterLocks) {
        if locks.guards.len() < locks.chains.len() {
            self.acquire(tenant, locks).await;
        }
        for (chain, how) in locks.chains.values() {
            if *how == CounterUse::Reads && !chain.has_room() {
                Box::pin(chain.wait_for_room()).await;
            }
        }
    }

    /// Priority comes first, and then the counters in order, so that no two calls deadlock.
    async fn acquire(&self, tenant: &Name, locks: &mut CounterLocks) {
        let since = Instant::now();
        loop {
            locks.release();
            let contended = locks.contended();
            let has_asked = !contended.is_empty();
            if has_asked {
                locks.priority = self.priorities.wait(tenant, contended, since).await;
            }
            for (chain, _) in locks.chains.values() {
                locks.guards.push(Arc::clone(&chain.lock).lock_owned().await);
            }
            let must_ask = match &locks.priority {
                Some(priority) => priority.has_expired(),
                None => !has_asked && !locks.contended().is_empty(),
            };
            if !must_ask {
                return;
            }
        }
    }

    fn chain(&self, key: CounterKey) -> Arc<Chain> {
        let Ok(chain) =
            self.chains.get_or_insert_with(&key, || Ok::<_, Infallible>(Arc::default()));
        chain
    }
}

impl CounterLocks {
    /// Adds a link to a locked counter's chain. The caller must queue its change before it releases
    /// the locks, so that changes apply in the order of their links.
    pub fn link(
        &self,
        key: CounterKey,
        change: impl FnOnce(CounterRecord) -> CounterRecord,
    ) -> Option<CounterLink> {
        let (chain, _) = self.chains.get(&key)?;
        Some(chain.link(key, self.priority.clone(), change))
    }

    /// Whether the call has used no counter so far.
    pub fn is_empty(&self) -> bool {
        self.chains.is_empty()
    }

    pub fn release(&mut self) {
        self.guards.clear();
        self.priority = None;
    }

    fn contended(&self) -> Vec<(CounterKey, Arc<Chain>)> {
        let contended = self.chains.iter().filter(|(_, (chain, _))| chain.is_contended());
        contended.map(|(key, (chain, _))| (*key, Arc::clone(chain))).collect()
    }
}
