//! Runs that exist: keeping them at hand, showing them and changing them.

use std::{
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use async_trait::async_trait;
use lockgate_api::{Error, Result, Run, RunStatus, ThreadView};
use lockgate_engine::builtin::PLATFORM;
use lockgate_gate::{
    ApprovalId, CallId, Digest, ExecutionStatus, FrozenRun, Name, RunId, RunState, ToolName,
    ToolSet,
};
use lockgate_store::{ApprovalRecord, Need, RunProgress, RunRecord, RunTx, Store};
use quick_cache::sync::Cache;
use tokio::sync::{OnceCell, Semaphore};

use super::{holdings::CachedHoldings, thread_cache::ThreadCache};
use crate::{
    calls::{Ending, cards, executions},
    clock::Clock,
    identity::{Action, Caller, Identity, RunTokens},
    metrics::Metrics,
    policies::Catalog,
};

const RUNS_CACHED: usize = 20_000;
/// A waiter reads its row this often even if nothing wakes it.
pub const POLL: Duration = Duration::from_secs(1);
pub const SLOW_PERMITS_FOR_A_RUN: usize = 2;

/// Finds runs, checks who may reach them, and commits changes to them.
pub struct Runs {
    pub(super) store: Arc<Store>,
    pub(super) clock: Clock,
    pub(super) metrics: Arc<Metrics>,
    pub(super) catalog: Arc<Catalog>,
    pub(super) cache: Cache<RunId, Arc<LiveRun>>,
}

pub struct LiveRun {
    pub tenant: Name,
    pub token_hash: Digest,
    pub frozen: Arc<FrozenRun>,
    /// This run's share of the slow lane.
    pub slow_permits: Arc<Semaphore>,
    pub large_permit: Semaphore,
    /// As last seen here. Each commit checks it against the row.
    state: Mutex<RunState>,
    end_seq: OnceCell<u64>,
    pub holdings: Mutex<CachedHoldings>,
    pub threads: ThreadCache,
}

impl Runs {
    pub(crate) fn new(
        store: &Arc<Store>,
        clock: &Clock,
        metrics: &Arc<Metrics>,
        catalog: &Arc<Catalog>,
    ) -> Arc<Self> {
        Arc::new(Self {
            store: Arc::clone(store),
            clock: clock.clone(),
            metrics: Arc::clone(metrics),
            catalog: Arc::clone(catalog),
            cache: Cache::new(RUNS_CACHED),
        })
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
        let reached = |run: &Arc<LiveRun>| {
            run.tenant == caller.tenant
                && caller.member().is_none_or(|member| member.reaches(&run.frozen, action))
        };
        self.find(id).await?.filter(reached).ok_or(Error::NotFound("run"))
    }

    pub async fn run(&self, caller: &Caller, id: &RunId) -> Result<Run> {
        self.view_of(&*self.run_for(caller, Action::ReadRun, id).await?).await
    }

    pub(crate) async fn view_of(&self, run: &LiveRun) -> Result<Run> {
        let progress = self.refresh(run).await?;
        let threads = ThreadView::all(&self.threads_of(run).await?.threads);
        let latest = (progress.chain.seq, progress.chain.head);
        Ok(Run::new(
            FrozenRun::clone(&run.frozen),
            status_of(&progress),
            &progress.state,
            threads,
            latest,
        ))
    }

    /// The run, for a caller who may read what has happened in it. Its own token may only while it lives.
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

    /// Reads where the run stands, which another server may have changed.
    pub async fn refresh(&self, run: &LiveRun) -> Result<RunProgress> {
        let (_, progress) = self.store.run(&run.frozen.id).await?.ok_or(Error::NotFound("run"))?;
        run.saw(progress.state, progress.threads_version);
        Ok(progress)
    }

    pub async fn find(&self, id: &RunId) -> Result<Option<Arc<LiveRun>>> {
        if let Some(run) = self.cache.get(id) {
            return Ok(Some(run));
        }
        let Some((record, progress)) = Box::pin(self.store.run(id)).await? else {
            return Ok(None);
        };
        let frozen = serde_json::from_str(&record.frozen).map_err(Error::damaged)?;
        let run = LiveRun::new(&record, frozen, progress.state);
        run.threads.saw_version(progress.threads_version);
        Ok(Some(self.keep(run)))
    }

    /// Applies `change` under the run's lock, at the time that it gets the lock.
    pub async fn change<T: Send + Sync + 'static>(
        &self,
        run: &LiveRun,
        needs: Vec<Need>,
        change: impl FnOnce(&mut RunTx<'_>, u64) -> T + Send + Sync + 'static,
    ) -> Result<T> {
        let clock = self.clock.clone();
        let change = move |tx: &mut RunTx<'_>| {
            (change(tx, clock.now_ms()), *tx.state(), tx.threads_version(), tx.take_verdicts())
        };
        let (output, state, threads_version, verdicts) =
            self.store.transact(&run.frozen.id, needs, change).await?;
        verdicts.into_iter().for_each(|(verdict, source)| self.metrics.decided(verdict, source));
        run.saw(state, threads_version);
        Ok(output)
    }

    /// Does nothing unless the card is pending and overdue.
    pub(crate) async fn expire_card(&self, run: &LiveRun, id: &ApprovalId) -> Result<()> {
        let (frozen, id) = (Arc::clone(&run.frozen), id.clone());
        let needs = vec![Need::Approval(id.clone())];
        self.change(run, needs, move |tx, now_ms| drop(cards::claim(tx, &frozen, &id, now_ms)))
            .await
    }

    pub(crate) async fn run_of(&self, card: &ApprovalRecord) -> Result<Arc<LiveRun>> {
        self.find(&card.run_id).await?.ok_or_else(|| Error::damaged("a card has no run"))
    }

    pub async fn tool_set(&self, caller: &Caller, run: &RunId) -> Result<std::sync::Arc<ToolSet>> {
        self.tools_of(&*self.run_for(caller, Action::ReadRun, run).await?).await
    }

    /// Whether the caller may make the run's calls, and not only read them.
    pub async fn may_call(&self, caller: &Caller, run: &RunId) -> Result<bool> {
        match self.run_for(caller, Action::Call, run).await {
            Ok(_) => Ok(true),
            Err(Error::Forbidden(_) | Error::NotFound(_)) => Ok(false),
            Err(error) => Err(error),
        }
    }

    pub async fn end_execution(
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

    /// The names of the tools that a model is to be shown, in order.
    pub async fn offered_tools(&self, caller: &Caller, run: &RunId) -> Result<Vec<ToolName>> {
        let run = self.run_for(caller, Action::ReadRun, run).await?;
        Ok(self
            .tools_of(&run)
            .await?
            .iter()
            .filter(|tool| run.frozen.offers(&PLATFORM, tool))
            .map(|tool| tool.name.clone())
            .collect())
    }

    pub async fn tools_of(&self, run: &LiveRun) -> Result<Arc<ToolSet>> {
        self.catalog.stored_tools(&run.tenant, run.frozen.tools_digest, run.frozen.limits).await
    }

    pub(super) fn keep(&self, run: LiveRun) -> Arc<LiveRun> {
        let run = Arc::new(run);
        self.cache.insert(run.frozen.id.clone(), Arc::clone(&run));
        run
    }
}

pub(crate) fn status_of(progress: &RunProgress) -> RunStatus {
    match (progress.state.ended, progress.pending_cards) {
        (true, _) => RunStatus::Ended,
        (false, 0) => RunStatus::Active,
        (false, _) => RunStatus::AwaitingApproval,
    }
}

impl LiveRun {
    pub fn new(record: &RunRecord, frozen: Arc<FrozenRun>, state: RunState) -> Self {
        Self {
            tenant: record.tenant.clone(),
            token_hash: record.token_hash,
            frozen,
            slow_permits: Arc::new(Semaphore::new(SLOW_PERMITS_FOR_A_RUN)),
            large_permit: Semaphore::new(1),
            state: Mutex::new(state),
            end_seq: OnceCell::new(),
            holdings: Mutex::default(),
            threads: ThreadCache::default(),
        }
    }

    pub fn state(&self) -> RunState {
        *self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Answers can arrive out of order. That costs a second evaluation at worst.
    fn saw(&self, state: RunState, threads_version: u64) {
        *self.state.lock().unwrap_or_else(PoisonError::into_inner) = state;
        self.threads.saw_version(threads_version);
    }
}

#[async_trait]
impl RunTokens for Runs {
    async fn token_of(&self, run: &RunId) -> Result<Option<(Name, Digest)>> {
        Ok(self.find(run).await?.map(|run| (run.tenant.clone(), run.token_hash)))
    }
}
