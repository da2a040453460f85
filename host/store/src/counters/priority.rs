//! Gives each replica that races for a counter its share of it.
//!
//! In a plain race, the replica that is furthest from the database always loses. So once a counter is
//! contended, its calls wait for priority: a lock that the database grants to the replicas in order.
//! The holder reads the total, decides the calls that were waiting, and lets go. No commit waits for
//! that lock. A commit only notices it, and its replica then asks for priority too.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use lockgate_gate::Name;
use tokio::{runtime::Handle, sync::oneshot, time::timeout};

use super::chain::Chain;
use crate::{
    CounterKey, CounterRecord, Result,
    sql::{Database, Transaction, params},
};

/// A call that has not begun by then waits for the next grant, so that a slow policy holds up no replica long.
const STARTING_TIME: Duration = Duration::from_millis(200);
/// Priority ends then, even if a call is still being decided.
const HOLDING_TIME: Duration = Duration::from_secs(1);
/// Past this, a call races without priority.
const WAITING_TIME: Duration = Duration::from_secs(10);
/// Keeps one grant from filling the database's table of locks.
const COUNTERS_IN_A_GRANT: usize = 128;

/// The calls that wait for priority. Those of a tenant share a grant, and so one connection.
pub struct Priorities {
    database: Database,
    /// The store's own, since a caller's may stop while others wait.
    runtime: Handle,
    waiting: Mutex<HashMap<Name, Vec<Request>>>,
}

/// One grant, which ends when its last call drops it.
pub struct Priority {
    granted_at: Instant,
    _in_use: oneshot::Sender<()>,
}

struct Request {
    counters: Vec<(CounterKey, Arc<Chain>)>,
    since: Instant,
    reply: oneshot::Sender<Arc<Priority>>,
}

type Chains = BTreeMap<CounterKey, Arc<Chain>>;

impl Priority {
    pub fn has_expired(&self) -> bool {
        self.granted_at.elapsed() > STARTING_TIME
    }
}

impl Priorities {
    pub fn new(database: Database) -> Arc<Self> {
        Arc::new(Self { database, runtime: Handle::current(), waiting: Mutex::default() })
    }

    /// `None` if the database gives no priority. The call then races, which is as correct.
    pub async fn wait(
        self: &Arc<Self>,
        tenant: &Name,
        counters: Vec<(CounterKey, Arc<Chain>)>,
        since: Instant,
    ) -> Option<Arc<Priority>> {
        let (reply, granted) = oneshot::channel();
        let start = || {
            self.runtime.spawn(Arc::clone(self).serve(tenant.clone()));
            Vec::new()
        };
        let request = Request { counters, since, reply };
        self.waiting().entry(tenant.clone()).or_insert_with(start).push(request);
        timeout(WAITING_TIME, granted).await.ok()?.ok()
    }

    /// Gets one grant after another, until none of the tenant's calls waits.
    async fn serve(self: Arc<Self>, tenant: Name) {
        while let Some(chains) = self.next_counters(&tenant) {
            chains.values().for_each(|chain| chain.set_wants_priority(true));
            if let Err(error) = self.grant(&tenant, &chains).await {
                tracing::warn!("calls race for a counter, since they got no priority: {error}");
            }
            chains.values().for_each(|chain| chain.set_wants_priority(false));
        }
    }

    async fn grant(&self, tenant: &Name, chains: &Chains) -> Result<()> {
        let held = self.lock_and_read(chains).await;
        let requests = self.take_covered(tenant, chains);
        let Some(transaction) = held? else { return Ok(()) };
        let (in_use, unused) = oneshot::channel();
        let priority = Arc::new(Priority { granted_at: Instant::now(), _in_use: in_use });
        for request in requests {
            drop(request.reply.send(Arc::clone(&priority)));
        }
        drop(priority);
        let _ = timeout(HOLDING_TIME, unused).await;
        transaction.commit().await
    }

    async fn lock_and_read(&self, chains: &Chains) -> Result<Option<Transaction>> {
        let hashes: Vec<_> = chains.keys().map(|key| key.0).collect();
        let Some(mut transaction) = self.database.lock_priority(&hashes).await? else {
            return Ok(None);
        };
        let keys = hashes.iter().map(|hash| params![hash]).collect();
        let mut rows = transaction.with_rows(CounterRecord::SELECT, keys).await?;
        let rows: HashMap<_, _> =
            rows.iter_mut().map(CounterRecord::read).collect::<Result<_>>()?;
        for (key, chain) in chains {
            chain.read_with_priority(rows.get(key).copied().unwrap_or_default());
        }
        Ok(Some(transaction))
    }

    /// The counters of the calls that have waited longest.
    fn next_counters(&self, tenant: &Name) -> Option<Chains> {
        let mut waiting = self.waiting();
        let requests = waiting.get_mut(tenant)?;
        if requests.is_empty() {
            waiting.remove(tenant);
            return None;
        }
        requests.sort_by_key(|request| request.since);
        let mut chains = Chains::new();
        for request in requests {
            if chains.len() < COUNTERS_IN_A_GRANT {
                chains.extend(request.counters.iter().cloned());
            }
        }
        Some(chains)
    }

    /// Takes the calls that need no other counters than these, the oldest first.
    fn take_covered(&self, tenant: &Name, chains: &Chains) -> Vec<Request> {
        let mut waiting = self.waiting();
        let Some(requests) = waiting.get_mut(tenant) else { return Vec::new() };
        requests.sort_by_key(|request| request.since);
        let is_covered = |request: &mut Request| {
            request.counters.iter().all(|(key, _)| chains.contains_key(key))
        };
        requests.extract_if(.., is_covered).collect()
    }

    fn waiting(&self) -> MutexGuard<'_, HashMap<Name, Vec<Request>>> {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
