//! Runs that exist: keeping them at hand, showing them and ending them.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, PoisonError},
};

use lockgate_gate::{
    Binding, Budget, BundleRef, CapabilityRef, Digest, FrozenRun, Limits, Name, Origin, Reason,
    RunId, RunState, TrustTier, Usage, permissions::RunAgent,
};
use lockgate_ledger::Redacted;
use lockgate_store::{Needs, RunProgress, RunRecord, RunTx};
use quick_cache::sync::Cache;
use serde::{Deserialize, Serialize};
use tokio::sync::{OnceCell, Semaphore};
use utoipa::ToSchema;

use crate::{
    Caller, Error, Lockgate, Result,
    access::Action,
    agents::Known,
    cards, lanes,
    threads::{ThreadCache, ThreadView},
};

const RUNS_CACHED: usize = 20_000;

pub(crate) struct LiveRuns(Cache<RunId, Arc<LiveRun>>);

pub(crate) struct LiveRun {
    pub tenant: Name,
    pub token_hash: Digest,
    pub frozen: Arc<FrozenRun>,
    /// This run's share of the slow lane.
    pub slow_turns: Arc<Semaphore>,
    pub large_turn: Semaphore,
    /// As last seen here. Each commit checks it against the row.
    state: Mutex<RunState>,
    end_seq: OnceCell<u64>,
    pub holdings: Mutex<Known>,
    pub threads: ThreadCache,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum RunStatus {
    Active,
    /// At least one card is pending. The run's other calls go on.
    AwaitingApproval,
    Ended,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Run {
    pub id: RunId,
    pub status: RunStatus,
    pub created_at_ms: u64,
    pub created_by: Name,
    pub invoker: Option<Name>,
    pub profile: Option<Name>,
    pub policy_digest: Digest,
    pub bundles: Vec<BundleRef>,
    pub tools_digest: Digest,
    pub bindings: Vec<Binding>,
    pub capabilities: Vec<CapabilityRef>,
    pub agent: Option<RunAgent>,
    pub trust_tier: TrustTier,
    pub origin: Option<Origin>,
    pub autonomous: bool,
    pub approval_timeout_seconds: u64,
    pub evidence: bool,
    pub workspace: Option<String>,
    pub home: Option<String>,
    pub secrets: Vec<String>,
    pub protected: Vec<String>,
    pub hand_over: bool,
    #[serde(default)]
    pub confined: bool,
    pub attributes: BTreeMap<String, String>,
    pub limits: Limits,
    pub budget: Budget,
    /// Settled usage, plus every open or expired booking in full.
    pub used: Usage,
    /// Empty until a message or an interrupt names one.
    pub threads: Vec<ThreadView>,
    /// The latest event.
    pub seq: u64,
    /// That event's hash.
    pub head: Digest,
}

impl RunStatus {
    pub(crate) fn of(progress: &RunProgress) -> Self {
        match (progress.state.ended, progress.pending_cards) {
            (true, _) => Self::Ended,
            (false, 0) => Self::Active,
            (false, _) => Self::AwaitingApproval,
        }
    }
}

impl Default for LiveRuns {
    fn default() -> Self {
        Self(Cache::new(RUNS_CACHED))
    }
}

impl LiveRuns {
    pub fn remember(&self, run: LiveRun) -> Arc<LiveRun> {
        let run = Arc::new(run);
        self.0.insert(run.frozen.id.clone(), Arc::clone(&run));
        run
    }
}

impl LiveRun {
    pub fn new(record: &RunRecord, frozen: Arc<FrozenRun>, state: RunState) -> Self {
        Self {
            tenant: record.tenant.clone(),
            token_hash: record.token_hash,
            frozen,
            slow_turns: Arc::new(Semaphore::new(lanes::SLOW_TURNS_FOR_A_RUN)),
            large_turn: Semaphore::new(1),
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

    fn view(&self, progress: &RunProgress, threads: Vec<ThreadView>) -> Run {
        let frozen = FrozenRun::clone(&self.frozen);
        Run {
            id: frozen.id,
            status: RunStatus::of(progress),
            created_at_ms: frozen.created_at_ms,
            created_by: frozen.created_by,
            invoker: frozen.invoker,
            profile: frozen.profile,
            policy_digest: frozen.policy_digest,
            bundles: frozen.bundles,
            tools_digest: frozen.tools_digest,
            bindings: frozen.bindings,
            capabilities: frozen.capabilities,
            agent: frozen.agent,
            trust_tier: frozen.trust_tier,
            origin: frozen.origin,
            autonomous: frozen.autonomous,
            approval_timeout_seconds: frozen.approval_timeout_seconds,
            evidence: frozen.evidence,
            workspace: frozen.workspace,
            home: frozen.home,
            secrets: frozen.secrets,
            protected: frozen.protected,
            hand_over: frozen.hand_over,
            confined: frozen.confined,
            attributes: frozen.attributes,
            limits: frozen.limits,
            budget: progress.state.budget,
            used: progress.state.used,
            threads,
            seq: progress.chain.seq,
            head: progress.chain.head,
        }
    }
}

impl Lockgate {
    pub async fn run(&self, caller: &Caller, id: &RunId) -> Result<Run> {
        self.view_of(&*self.run_for(caller, Action::ReadRun, id).await?).await
    }

    pub(crate) async fn view_of(&self, run: &LiveRun) -> Result<Run> {
        let progress = self.refresh(run).await?;
        Ok(run.view(&progress, ThreadView::all(&self.threads_of(run).await?.threads)))
    }

    /// The run, for a caller who may read what has happened in it. Its own token may only while it lives.
    pub(crate) async fn run_to_read(&self, caller: &Caller, id: &RunId) -> Result<Arc<LiveRun>> {
        let run = self.run_for(caller, Action::ReadRun, id).await?;
        if caller.own_run().is_some() && self.refresh(&run).await?.state.ended {
            return Err(Error::RunEnded);
        }
        Ok(run)
    }

    /// The `seq` of an ended run's `run.ended`.
    pub(crate) async fn end_seq(&self, run: &LiveRun) -> Result<u64> {
        let read = async || {
            let seq = self.0.store.end_seq(&run.frozen.id).await?;
            seq.ok_or_else(|| Error::damaged("an ended run has no `run.ended`"))
        };
        run.end_seq.get_or_try_init(read).await.copied()
    }

    /// Reads where the run stands, which another server may have changed.
    pub(crate) async fn refresh(&self, run: &LiveRun) -> Result<RunProgress> {
        let (_, progress) =
            self.0.store.run(&run.frozen.id).await?.ok_or(Error::NotFound("run"))?;
        run.saw(progress.state, progress.threads_version);
        Ok(progress)
    }

    /// Closes the run's cards, and denies its every later call. Ending it again changes nothing.
    pub async fn end_run(&self, caller: &Caller, id: &RunId) -> Result<Run> {
        let by = caller.may(Action::SteerRun)?.clone();
        let run = self.run_for(caller, Action::SteerRun, id).await?;
        self.end(&run, by, None).await?;
        self.view_of(&run).await
    }

    pub(crate) async fn end(&self, run: &LiveRun, by: Name, revoked: Option<Digest>) -> Result<()> {
        let frozen = Arc::clone(&run.frozen);
        if !frozen.bindings.is_empty() {
            self.0.broker.sessions.close_all_of(&frozen.id);
        }
        let needs = Needs { pending_cards: true, ..Needs::default() };
        let ended = self.change_run(run, needs, move |tx, now_ms| {
            if !tx.state().ended {
                for card in tx.pending_cards() {
                    let reason =
                        Reason::new("run_ended", "the run ended before this call was approved");
                    cards::close(tx, &frozen, card, reason, now_ms);
                }
                tx.state().ended = true;
                tx.append(now_ms, Redacted::run_ended(&by, revoked));
                if !frozen.evidence && tx.threads_version() > 0 {
                    // The judge needed its intent until now.
                    tx.erase_data();
                    return true;
                }
            }
            false
        });
        if ended.await?
            && let Err(error) = self.0.store.finish_erasure(&run.frozen.id).await
        {
            tracing::warn!("an erasure must wait: {error}");
        }
        if let Err(error) = self.remove_spent_rules(&run.tenant, Some(&run.frozen.id), 0).await {
            tracing::warn!("removing an ended run's rules must wait: {error}");
        }
        Ok(())
    }

    pub(crate) async fn live_run(&self, id: &RunId) -> Result<Option<Arc<LiveRun>>> {
        if let Some(run) = self.0.runs.0.get(id) {
            return Ok(Some(run));
        }
        let Some((record, progress)) = Box::pin(self.0.store.run(id)).await? else {
            return Ok(None);
        };
        let frozen = serde_json::from_str(&record.frozen).map_err(Error::damaged)?;
        let run = LiveRun::new(&record, frozen, progress.state);
        run.threads.saw_version(progress.threads_version);
        Ok(Some(self.0.runs.remember(run)))
    }

    /// Applies `change` under the run's lock, at the time that it gets the lock.
    pub(crate) async fn change_run<T: Send + Sync + 'static>(
        &self,
        run: &LiveRun,
        needs: Needs,
        change: impl FnOnce(&mut RunTx<'_>, u64) -> T + Send + Sync + 'static,
    ) -> Result<T> {
        let clock = self.0.config.clock.clone();
        let change = move |tx: &mut RunTx<'_>| {
            (change(tx, clock.now_ms()), *tx.state(), tx.threads_version(), tx.take_verdicts())
        };
        let (output, state, threads_version, verdicts) =
            self.0.store.transact(&run.frozen.id, needs, change).await?;
        verdicts.into_iter().for_each(|(verdict, source)| self.0.metrics.decided(verdict, source));
        run.saw(state, threads_version);
        Ok(output)
    }
}
