//! Policies' counters. A guest reads the total that is expected once the changes queued here have
//! committed, and the commit checks it against the row. So no guest ever waits for the database.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use lockgate_api::Result;
use lockgate_engine::Totals;
use lockgate_gate::{Addition, Counter, Evaluation, FrozenRun, Name, Scope};
use lockgate_store::{
    CounterChains, CounterKey, CounterLink, CounterLocks, CounterUse, Need, RunTx, Store,
};

use super::{Assumed, Assumption};
use crate::{runs::LiveRun, secrets::Keys};

/// A call that waited longer than this for its counters is evaluated again, at the present time.
const LOCK_WAIT_MAX: Duration = Duration::from_millis(100);

pub struct Counters {
    keys: Arc<Keys>,
    pub chains: CounterChains,
}

/// The counters as one call sees them.
pub struct CounterView {
    counters: Arc<Counters>,
    tenant: Name,
    run: Arc<FrozenRun>,
    now_ms: u64,
}

/// A call holds its counters from its first evaluation until its change is queued. A race would also be
/// correct, but a call could lose it every time.
pub struct CountersInput<'a> {
    counters: &'a Arc<Counters>,
    run: &'a LiveRun,
    pub locks: CounterLocks,
}

struct UnchangedTotals {
    tenant: Name,
    evaluated_at_ms: u64,
    reads: Vec<(CounterKey, u64)>,
    additions: Vec<(CounterKey, Addition)>,
    /// One for each counter that is read or added to.
    links: Vec<CounterLink>,
    is_written: bool,
}

impl Counters {
    pub fn new(store: &Store, keys: Arc<Keys>) -> Self {
        Self { keys, chains: CounterChains::new(store) }
    }

    pub fn view(self: &Arc<Self>, run: &LiveRun, now_ms: u64) -> CounterView {
        CounterView {
            counters: Arc::clone(self),
            tenant: run.tenant.clone(),
            run: Arc::clone(&run.frozen),
            now_ms,
        }
    }
}

impl CounterView {
    pub fn key(&self, counter: &Counter) -> CounterKey {
        let run = if counter.scope == Scope::Run { self.run.id.as_str() } else { "" };
        let parts =
            [b"counter", self.tenant.as_str().as_bytes(), run.as_bytes(), counter.id.as_bytes()];
        CounterKey(self.counters.keys.hash(&parts))
    }

    fn expected(&self, key: &CounterKey) -> u64 {
        self.counters.chains.expected(key).total_at(self.now_ms)
    }
}

impl Totals for CounterView {
    fn total(&self, counter: &Counter) -> u64 {
        self.expected(&self.key(counter))
    }
}

impl<'a> CountersInput<'a> {
    pub fn new(counters: &'a Arc<Counters>, run: &'a LiveRun) -> Self {
        Self { counters, run, locks: CounterLocks::default() }
    }

    /// Locks the counters that the last attempt used, so that this one reads totals which will hold.
    pub async fn observe(&mut self) {
        if !self.locks.is_empty() {
            Box::pin(self.counters.chains.lock_again(&self.run.tenant, &mut self.locks)).await;
        }
    }

    pub async fn assume(&mut self, evaluation: &Evaluation, now_ms: u64) -> Assumed {
        let additions = evaluation.additions();
        if additions.is_empty() && evaluation.reads().next().is_none() {
            return Assumed::Nothing;
        }
        let view = self.counters.view(self.run, now_ms);
        let reads = evaluation.reads().map(|read| (view.key(&read.counter), read.total)).collect();
        let additions = additions.into_iter().map(|each| (view.key(&each.counter), each)).collect();
        Box::pin(self.join_chains(view, reads, additions)).await
    }

    async fn join_chains(
        &mut self,
        view: CounterView,
        reads: Vec<(CounterKey, u64)>,
        additions: Vec<(CounterKey, Addition)>,
    ) -> Assumed {
        let mut uses = BTreeMap::new();
        uses.extend(additions.iter().map(|(key, _)| (*key, CounterUse::OnlyAdds)));
        uses.extend(reads.iter().map(|(key, _)| (*key, CounterUse::Reads)));
        let waiting = Instant::now();
        self.counters.chains.lock(&view.tenant, &mut self.locks, &uses).await;
        if (!reads.is_empty() && waiting.elapsed() > LOCK_WAIT_MAX)
            || reads.iter().any(|(key, total)| view.expected(key) != *total)
        {
            return Assumed::Outdated;
        }
        let link = |key| {
            let own = additions.iter().filter(move |(own, _)| *own == key);
            self.locks.link(key, |row| {
                own.fold(row, |row, (_, each)| {
                    row.plus(each.amount, each.keep_seconds, view.now_ms)
                })
            })
        };
        Assumed::Rows(Box::new(UnchangedTotals {
            links: uses.into_keys().filter_map(link).collect(),
            tenant: view.tenant,
            evaluated_at_ms: view.now_ms,
            reads,
            additions,
            is_written: false,
        }))
    }
}

impl Assumption for UnchangedTotals {
    fn add_needs(&self, needs: &mut Vec<Need>) {
        needs.extend(self.links.iter().map(|link| Need::Counter(link.key())));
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
        self.is_written = true;
    }

    /// The chains learn of the rows here, so that they do so in order, and even if the caller has gone.
    fn reread(&mut self, tx: &RunTx<'_>) {
        for link in &mut self.links {
            let read = (link.key(), tx.counter(&link.key()).total_at(self.evaluated_at_ms));
            let differs = self.reads.iter().any(|(key, total)| *key == read.0 && *total != read.1);
            link.settle(tx, differs && !self.is_written);
        }
    }

    fn update_cache(self: Box<Self>) -> Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use lockgate_store::{CounterRecord, Location};

    use super::*;
    use crate::test_run::{commit, name};

    #[tokio::test]
    async fn a_total_that_was_read_holds_until_it_changes_or_expires() {
        let (store, key) = (Store::open(&Location::Memory).await.unwrap(), CounterKey([7; 32]));
        for (read, evaluated_at_ms, holds) in
            [(5, 999, true), (4, 999, false), (5, 1000, false), (0, 1000, true)]
        {
            let (chains, mut locks) = (CounterChains::new(&store), CounterLocks::default());
            chains.lock(&name("acme"), &mut locks, &[(key, CounterUse::Reads)].into()).await;
            let mut assumption = UnchangedTotals {
                tenant: name("acme"),
                evaluated_at_ms,
                reads: vec![(key, read)],
                additions: Vec::new(),
                links: vec![locks.link(key, |row| row).unwrap()],
                is_written: false,
            };
            let mut needs = Vec::new();
            assumption.add_needs(&mut needs);
            let held = commit(needs, move |tx, _| {
                tx.put_counter(&name("acme"), key, CounterRecord::default().plus(5, Some(1), 0));
                assumption.reread(tx);
                assumption.holds(tx)
            });
            assert_eq!(held.await, holds, "{read} at {evaluated_at_ms}");
            assert_eq!(chains.expected(&key).total_at(0), 5);
        }
    }
}
