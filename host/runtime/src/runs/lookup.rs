//! Finds existing runs, authorizes access to them, and commits changes to them.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

use async_trait::async_trait;
use lockgate_api::{Error, Result};
use lockgate_gate::{
    ApprovalId, CacheUsage, CallId, Digest, ExecutionStatus, Name, RunId, ToolSet,
};
use lockgate_store::{ApprovalRecord, Need, RunProgress, RunTx, Store};
use quick_cache::sync::Cache;

use super::LiveRun;
use crate::{
    calls::{Ending, cards, executions},
    clock::Clock,
    identity::{Action, Caller, Identity, RunTokens},
    metrics::Metrics,
    policies::Catalog,
};

/// The runs in the store, with a cache of those in use.
pub struct Runs {
    pub(super) store: Arc<Store>,
    clock: Clock,
    metrics: Arc<Metrics>,
    pub(super) catalog: Arc<Catalog>,
    cache: Cache<RunId, Arc<LiveRun>>,
    cache_misses: AtomicU64,
}

impl Runs {
    pub(crate) fn new(
        store: &Arc<Store>,
        clock: &Clock,
        metrics: &Arc<Metrics>,
        catalog: &Arc<Catalog>,
        runs_cached: u32,
    ) -> Arc<Self> {
        Arc::new(Self {
            store: Arc::clone(store),
            clock: clock.clone(),
            metrics: Arc::clone(metrics),
            catalog: Arc::clone(catalog),
            cache: Cache::new(runs_cached as usize),
            cache_misses: AtomicU64::new(0),
        })
    }

    pub(crate) fn cache_usage(&self) -> CacheUsage {
        let misses = self.cache_misses.load(Ordering::Relaxed);
        CacheUsage { misses, size: self.cache.weight(), capacity: self.cache.capacity() }
    }

    /// The run, if the caller may do this to it. Someone else's run looks like no run.
    pub async fn run_for(
        &self,
        caller: &Caller,
        action: Action,
        id: &RunId,
    ) -> Result<Arc<LiveRun>> {
        match &caller.identity {
            Identity::Agent(own) if matches!(action, Action::Call | Action::ReadRun) => {
                if own != id {
                    return Err(Error::NotFound("run"));
                }
            }
            _ => caller.may(action).map(drop)?,
        }
        let is_reachable = |run: &Arc<LiveRun>| {
            run.tenant == caller.tenant
                && caller.member().is_none_or(|member| member.reaches(&run.frozen, action))
        };
        self.find(id).await?.filter(is_reachable).ok_or(Error::NotFound("run"))
    }

    /// The run, if the caller may read its history. A run's own token may do so only until the run ends.
    pub async fn run_to_read(&self, caller: &Caller, id: &RunId) -> Result<Arc<LiveRun>> {
        let run = self.run_for(caller, Action::ReadRun, id).await?;
        if caller.own_run().is_some() && self.refresh(&run).await?.state.ended {
            return Err(Error::RunEnded);
        }
        Ok(run)
    }

    /// The `seq` of an ended run's `run.ended`.
    pub(crate) async fn end_seq(&self, run: &LiveRun) -> Result<u64> {
        let read = async || {
            let seq = self.store.end_seq(&run.frozen.id).await?;
            seq.ok_or_else(|| Error::damaged("an ended run has no `run.ended`"))
        };
        run.end_seq.get_or_try_init(read).await.copied()
    }

    /// Reads the run's progress from the store, since another server may have changed it.
    pub async fn refresh(&self, run: &LiveRun) -> Result<RunProgress> {
        let (_, progress) = self.store.run(&run.frozen.id).await?.ok_or(Error::NotFound("run"))?;
        run.saw(progress.state, progress.threads_version);
        Ok(progress)
    }

    pub async fn find(&self, id: &RunId) -> Result<Option<Arc<LiveRun>>> {
        if let Some(run) = self.cache.get(id) {
            return Ok(Some(run));
        }
        Box::pin(self.load(id)).await
    }

    /// Concurrent callers share one read, and so one [`LiveRun`].
    async fn load(&self, id: &RunId) -> Result<Option<Arc<LiveRun>>> {
        let vacancy = match self.cache.get_value_or_guard_async(id).await {
            Ok(run) => return Ok(Some(run)),
            Err(vacancy) => vacancy,
        };
        let Some((record, progress)) = self.store.run(id).await? else { return Ok(None) };
        self.cache_misses.fetch_add(1, Ordering::Relaxed);
        let frozen = serde_json::from_str(&record.frozen).map_err(Error::damaged)?;
        let run = LiveRun::new(&record, frozen, progress.state);
        run.threads.saw_version(progress.threads_version);
        run.saw_history_length(progress.history_length);
        let run = Arc::new(run);
        drop(vacancy.insert(Arc::clone(&run)));
        Ok(Some(run))
    }

    /// Commits `change` under the run's lock. It is passed the time at which it got the lock, and may use
    /// only the rows in `needs`.
    pub async fn change<T: Send + Sync + 'static>(
        &self,
        run: &LiveRun,
        needs: Vec<Need>,
        change: impl FnOnce(&mut RunTx<'_>, u64) -> T + Send + Sync + 'static,
    ) -> Result<T> {
        let clock = self.clock.clone();
        let change = move |tx: &mut RunTx<'_>| {
            let output = change(tx, clock.now_ms());
            (output, *tx.state(), tx.threads_version(), tx.history_length(), tx.take_verdicts())
        };
        let (output, state, threads_version, history_length, verdicts) =
            self.store.transact(&run.frozen.id, needs, change).await?;
        verdicts.into_iter().for_each(|(verdict, source)| self.metrics.decided(verdict, source));
        run.saw(state, threads_version);
        run.saw_history_length(history_length);
        Ok(output)
    }

    /// Expires the card, if it is pending and overdue.
    pub(crate) async fn expire_card(&self, run: &LiveRun, id: &ApprovalId) -> Result<()> {
        let (frozen, id) = (Arc::clone(&run.frozen), id.clone());
        let needs = vec![Need::Approval(id.clone())];
        self.change(run, needs, move |tx, now_ms| drop(cards::claim(tx, &frozen, &id, now_ms)))
            .await
    }

    pub(crate) async fn run_of(&self, card: &ApprovalRecord) -> Result<Arc<LiveRun>> {
        self.find(&card.run_id).await?.ok_or_else(|| Error::damaged("a card has no run"))
    }

    /// Whether the caller may make the run's calls, and not only read them.
    pub async fn may_call(&self, caller: &Caller, run: &RunId) -> Result<bool> {
        match self.run_for(caller, Action::Call, run).await {
            Ok(_) => Ok(true),
            Err(Error::Forbidden(_) | Error::NotFound(_)) => Ok(false),
            Err(error) => Err(error),
        }
    }

    pub(crate) async fn end_execution(
        &self,
        run: &LiveRun,
        call: &CallId,
        ending: Ending,
    ) -> Result<ExecutionStatus> {
        let (needs, call) = (vec![Need::Execution(call.clone())], call.clone());
        let ended =
            self.change(run, needs, move |tx, now_ms| executions::end(tx, &call, ending, now_ms));
        ended.await?.ok_or(Error::NotFound("execution"))
    }

    pub async fn tools_of(&self, run: &LiveRun) -> Result<Arc<ToolSet>> {
        self.catalog.stored_tools(&run.tenant, run.frozen.tools_digest, run.frozen.limits).await
    }

    /// Whether one of the run's policies asks about its history.
    pub async fn keeps_history(&self, run: &LiveRun) -> Result<bool> {
        let bundles = self.catalog.policies_of(&run.tenant, &run.frozen).await?;
        Ok(bundles.iter().any(|bundle| bundle.keeps_history()))
    }

    pub(super) fn insert_in_cache(&self, run: LiveRun) -> Arc<LiveRun> {
        let run = Arc::new(run);
        self.cache.insert(run.frozen.id.clone(), Arc::clone(&run));
        run
    }
}

#[async_trait]
impl RunTokens for Runs {
    async fn token_of(&self, run: &RunId) -> Result<Option<(Name, Digest)>> {
        Ok(self.find(run).await?.map(|run| (run.tenant.clone(), run.token_hash)))
    }
}
