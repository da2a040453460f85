//! Policies' counters. A guest reads the total last seen here, and the commit checks it against
//! the row, so no guest ever waits for the database.

use std::{collections::BTreeSet, sync::Arc};

use lockgate_engine::Totals;
use lockgate_gate::{Counter, Name, RunId, Scope};
use lockgate_store::{CounterKey, CounterRecord};
use quick_cache::sync::Cache;

use crate::{
    keyed_locks::{KeyGuard, KeyedLocks},
    keys::Keys,
    runs::LiveRun,
};

const TOTALS_CACHED: usize = 50_000;

pub struct Counters {
    keys: Arc<Keys>,
    last_seen: Cache<CounterKey, CounterRecord>,
    /// Calls that read one counter take turns. Racing would be as correct, but all but one of
    /// them would be judged again, each time.
    locks: KeyedLocks<CounterKey>,
}

/// The counters as one call sees them.
pub struct CounterView {
    counters: Arc<Counters>,
    tenant: Name,
    run: RunId,
    now_ms: u64,
}

/// The counters that one call has locked.
#[derive(Default)]
pub struct Turn<'a> {
    keys: BTreeSet<CounterKey>,
    guards: Vec<KeyGuard<'a, CounterKey>>,
}

impl Counters {
    pub fn new(keys: Arc<Keys>) -> Self {
        Self { keys, last_seen: Cache::new(TOTALS_CACHED), locks: KeyedLocks::default() }
    }

    pub fn view(self: &Arc<Self>, run: &LiveRun, now_ms: u64) -> CounterView {
        CounterView {
            counters: Arc::clone(self),
            tenant: run.tenant.clone(),
            run: run.frozen.id.clone(),
            now_ms,
        }
    }

    pub fn saw(&self, key: CounterKey, counter: CounterRecord) {
        self.last_seen.insert(key, counter);
    }

    /// Makes `turn` cover `keys`. They are locked in order, so that no two calls deadlock.
    pub async fn take_turn<'a>(&'a self, turn: &mut Turn<'a>, keys: BTreeSet<CounterKey>) {
        if keys.is_subset(&turn.keys) {
            return;
        }
        turn.guards.clear();
        for key in &keys {
            turn.guards.push(self.locks.lock(*key).await);
        }
        turn.keys = keys;
    }
}

impl CounterView {
    pub fn key(&self, counter: &Counter) -> CounterKey {
        let run = if counter.scope == Scope::Run { self.run.as_str() } else { "" };
        let parts =
            [b"counter", self.tenant.as_str().as_bytes(), run.as_bytes(), counter.id.as_bytes()];
        CounterKey(self.counters.keys.hash(&parts))
    }

    pub fn last_seen(&self, key: &CounterKey) -> u64 {
        self.counters.last_seen.get(key).map_or(0, |counter| counter.total_at(self.now_ms))
    }
}

impl Totals for CounterView {
    fn total(&self, counter: &Counter) -> u64 {
        self.last_seen(&self.key(counter))
    }
}
