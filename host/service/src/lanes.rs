//! Where the gate runs. Nearly every call finishes in place, in microseconds. One that does not
//! starts again on a thread of its own, so that a slow schema or policy holds up no other run.

use std::{num::NonZero, sync::Arc, time::Instant};

use lockgate_engine::RunPolicies;
use lockgate_gate::{
    Ask, Binding, Call, Effort, Evaluation, Inputs, Observed, RunState, ToolSet, Unfinished,
};
use tokio::{sync::Semaphore, task::spawn_blocking};

use crate::{Error, Result, load::Load, metrics::Metrics, runs::LiveRun};

pub const SLOW_TURNS_FOR_A_RUN: usize = 2;
/// Larger arguments take too long just to parse and copy.
pub const QUICK_ARGUMENT_BYTES: usize = 64 << 10;

/// Parsed, the largest arguments can take over 100 MB.
pub const LARGE_CALLS_AT_ONCE: usize = 4;

/// For people's views, which can be as large and must not take a call's turn.
const VIEWS_AT_ONCE: usize = 2;

pub struct Lanes {
    view_turns: Arc<Semaphore>,
    large_turns: Semaphore,
    slow_turns: Arc<Semaphore>,
    guests_at_once: usize,
}

/// The gate's inputs, owned, so that they can move to another thread.
#[derive(Clone)]
pub struct Case {
    pub tools: Arc<ToolSet>,
    pub policies: RunPolicies,
    pub call: Arc<Call>,
    pub approved: Vec<Ask>,
    pub observed: Observed,
    pub now_ms: u64,
    pub metrics: Arc<Metrics>,
}

impl Lanes {
    pub fn new() -> Self {
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        let slow_turns = (3 * cores).max(12);
        let workers = tokio::runtime::Handle::current().metrics().num_workers();
        // Twice the workers leaves room for an embedder's own threads.
        Self {
            view_turns: Arc::new(Semaphore::new(VIEWS_AT_ONCE)),
            large_turns: Semaphore::new(LARGE_CALLS_AT_ONCE),
            slow_turns: Arc::new(Semaphore::new(slow_turns)),
            guests_at_once: slow_turns + 2 * workers,
        }
    }

    pub fn guests_at_once(&self) -> usize {
        self.guests_at_once
    }

    /// Two thirds, so that some are always left for the others.
    pub fn slow_turns_for_a_tenant(&self) -> usize {
        self.slow_turns.available_permits() * 2 / 3
    }

    /// To be held for as long as a large call's arguments are in memory.
    pub async fn large_turn(&self, load: &Load, run: &LiveRun) -> impl Sized {
        let own_turn = run.large_turn.acquire().await;
        let tenant_turn = Arc::clone(&load.of(&run.tenant).large_turns).acquire_owned().await;
        (own_turn, tenant_turn, self.large_turns.acquire().await)
    }

    /// Runs `work`, which runs no guest, on a thread of its own.
    pub async fn viewing<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let turn = Arc::clone(&self.view_turns).acquire_owned().await;
        spawn_blocking(move || (work(), drop(turn)).0).await?
    }

    /// Waits for a thread to judge a slow call on.
    pub async fn slow_turn(&self, load: &Load, run: &LiveRun) -> impl Send + use<> {
        let own_turn = Arc::clone(&run.slow_turns).acquire_owned().await;
        let tenant_turn = Arc::clone(&load.of(&run.tenant).slow_turns).acquire_owned().await;
        (own_turn, tenant_turn, Arc::clone(&self.slow_turns).acquire_owned().await)
    }
}

impl Case {
    pub fn binding(&self) -> Option<&Binding> {
        self.policies.run.binding_of(self.tools.get(&self.call.tool)?)
    }

    /// In place. `None` if the call needs a thread of its own.
    pub fn judge_quickly(&self, state: &RunState) -> Result<Option<Evaluation>> {
        if self.call.arguments.text().len() > QUICK_ARGUMENT_BYTES {
            return Ok(None);
        }
        match self.judge(state, Effort::Quick) {
            Err(Unfinished::NeedsFullEffort) => Ok(None),
            judged => judged.map(Some).map_err(unavailable),
        }
    }

    /// `turn` moves with the work, which goes on even if the caller leaves.
    pub async fn judge_slowly(
        &self,
        state: RunState,
        turn: impl Send + 'static,
    ) -> Result<Evaluation> {
        let case = self.clone();
        let work = move || {
            let _turn = turn;
            case.judge(&state, Effort::Full)
        };
        spawn_blocking(work).await?.map_err(unavailable)
    }

    fn judge(&self, state: &RunState, effort: Effort) -> Result<Evaluation, Unfinished> {
        let inputs = Inputs {
            platform: &lockgate_engine::builtin::PLATFORM,
            run: &self.policies.run,
            tools: &self.tools,
            state,
            observed: &self.observed,
            call: &self.call,
            now_ms: self.now_ms,
            approved: &self.approved,
        };
        let mut began = Instant::now();
        lockgate_gate::evaluate(&inputs, &self.policies, effort, |stage| {
            let now = Instant::now();
            self.metrics.stage_took(stage, now - std::mem::replace(&mut began, now));
        })
    }
}

fn unavailable(fault: Unfinished) -> Error {
    Error::Unavailable(fault.to_string())
}
