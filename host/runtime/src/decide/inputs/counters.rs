//! Policies' counters. A guest reads the total last seen here, and the commit checks it against
//! the row, so no guest ever waits for the database.

use std::{
    collections::BTreeSet,
    sync::Arc,
    time::{Duration, Instant},
};

use async_trait::async_trait;
use lockgate_api::Result;
use lockgate_engine::Totals;
use lockgate_gate::{Addition, Counter, Evaluation, Name, Observed, RunId, Scope};
use lockgate_store::{CounterKey, CounterRecord, Need, RunTx};
use quick_cache::sync::Cache;

use super::{
    Assumed, Assumption, Input,
    keyed_locks::{KeyGuard, KeyedLocks},
};
use crate::{decide::case::Case, runs::LiveRun, secrets::Keys};

const TOTALS_CACHED: usize = 50_000;
/// A call that waited longer than this for its counters is evaluated again, at the present time.
const LOCK_WAIT_MAX: Duration = Duration::from_millis(100);

pub struct Counters {
    keys: Arc<Keys>,
    last_seen: Cache<CounterKey, CounterRecord>,
    /// Calls that read one counter wait for each other. Racing would be as correct, but all but one of
    /// them would be evaluated again, each time.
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
pub struct HeldLocks<'a> {
    keys: BTreeSet<CounterKey>,
    guards: Vec<KeyGuard<'a, CounterKey>>,
}

pub struct CountersInput<'a> {
    counters: &'a Arc<Counters>,
    run: &'a LiveRun,
    held: HeldLocks<'a>,
}

struct UnchangedTotals {
    counters: Arc<Counters>,
    tenant: Name,
    evaluated_at_ms: u64,
    reads: Vec<(CounterKey, u64)>,
    additions: Vec<(CounterKey, Addition)>,
    rows: Vec<(CounterKey, CounterRecord)>,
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

    /// Makes `held` cover `keys`. They are locked in order, so that no two calls deadlock.
    pub async fn lock<'a>(&'a self, held: &mut HeldLocks<'a>, keys: BTreeSet<CounterKey>) {
        if keys.is_subset(&held.keys) {
            return;
        }
        held.guards.clear();
        for key in &keys {
            held.guards.push(self.locks.lock(*key).await);
        }
        held.keys = keys;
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

impl<'a> CountersInput<'a> {
    pub fn new(counters: &'a Arc<Counters>, run: &'a LiveRun) -> Self {
        Self { counters, run, held: HeldLocks::default() }
    }
}

#[async_trait]
impl Input for CountersInput<'_> {
    /// Policies ask for totals while they run, through a [`CounterView`].
    async fn observe(&mut self, _: &mut Observed) -> Result<()> {
        Ok(())
    }

    async fn assume(&mut self, case: &Case, evaluation: &Evaluation) -> Result<Assumed> {
        let additions = evaluation.additions();
        if additions.is_empty() && evaluation.reads().next().is_none() {
            return Ok(Assumed::Nothing);
        }
        let view = self.counters.view(self.run, case.now_ms);
        let reads: Vec<_> =
            evaluation.reads().map(|read| (view.key(&read.counter), read.total)).collect();
        let waiting = Instant::now();
        self.counters.lock(&mut self.held, reads.iter().map(|(key, _)| *key).collect()).await;
        if (!reads.is_empty() && waiting.elapsed() > LOCK_WAIT_MAX)
            || reads.iter().any(|(key, total)| view.last_seen(key) != *total)
        {
            return Ok(Assumed::Outdated);
        }
        let additions = additions.into_iter().map(|each| (view.key(&each.counter), each)).collect();
        let (counters, tenant) = (Arc::clone(self.counters), self.run.tenant.clone());
        Ok(Assumed::Rows(Box::new(UnchangedTotals {
            counters,
            tenant,
            evaluated_at_ms: case.now_ms,
            reads,
            additions,
            rows: Vec::new(),
        })))
    }
}

impl UnchangedTotals {
    fn keys(&self) -> impl Iterator<Item = CounterKey> {
        let read = self.reads.iter().map(|(key, _)| *key);
        read.chain(self.additions.iter().map(|(key, _)| *key))
    }
}

impl Assumption for UnchangedTotals {
    fn add_needs(&self, needs: &mut Vec<Need>) {
        needs.extend(self.keys().map(Need::Counter));
    }

    fn holds(&self, tx: &RunTx<'_>) -> bool {
        self.reads
            .iter()
            .all(|(key, total)| tx.counter(key).total_at(self.evaluated_at_ms) == *total)
    }

    fn write(&mut self, tx: &mut RunTx<'_>) {
        for (key, addition) in &self.additions {
            let counter =
                tx.counter(key).plus(addition.amount, addition.keep_seconds, self.evaluated_at_ms);
            tx.put_counter(&self.tenant, *key, counter);
        }
    }

    fn reread(&mut self, tx: &RunTx<'_>) {
        self.rows = self.keys().map(|key| (key, tx.counter(&key))).collect();
    }

    fn update_cache(self: Box<Self>) -> Result<()> {
        self.rows.into_iter().for_each(|(key, row)| self.counters.saw(key, row));
        Ok(())
    }
}
