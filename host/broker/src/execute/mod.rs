//! Decides and executes a call in one step, and takes reports of executions that callers claimed.

mod execution;
mod gateway;

use std::sync::Arc;

use lockgate_api::{Error, ExecutionReport, ExecutionRequest, Result};
use lockgate_gate::{CallId, Executed, ExecutionStatus, RunId};
use lockgate_judge::Reader;
use lockgate_ledger::Salt;
use lockgate_runtime::{
    Clock, Runtime,
    calls::{Ending, EvidenceStore},
    decide::{Decider, Lanes, Reporter},
    identity::{Action, Caller, Load},
    policies::Replicas,
    runs::{LiveRun, Runs},
    secrets::Keys,
    tasks::Tasks,
};
use lockgate_store::Store;
use tokio_util::sync::CancellationToken;

use self::execution::Execution;
pub use self::gateway::BrokeredGateway;
use crate::{limits::BrokerLimits, results::ResultCache, sessions::Sessions};

/// Decides a call and, if it is allowed, has it executed once.
pub struct Executor {
    store: Arc<Store>,
    keys: Arc<Keys>,
    clock: Clock,
    tasks: Tasks,
    decider: Arc<Decider>,
    evidence: Arc<EvidenceStore>,
    lanes: Arc<Lanes>,
    load: Arc<Load>,
    reader: Arc<Reader>,
    replicas: Arc<Replicas>,
    runs: Arc<Runs>,
    sessions: Arc<Sessions>,
    broker_limits: BrokerLimits,
    results: ResultCache,
}

impl Executor {
    pub fn new(
        runtime: &Runtime,
        reader: &Arc<Reader>,
        sessions: &Arc<Sessions>,
        broker_limits: BrokerLimits,
    ) -> Arc<Self> {
        Arc::new(Self {
            store: Arc::clone(&runtime.core.store),
            keys: Arc::clone(&runtime.core.keys),
            clock: runtime.core.config.clock.clone(),
            tasks: runtime.core.tasks.clone(),
            decider: Arc::clone(&runtime.decider),
            evidence: Arc::clone(&runtime.core.evidence),
            lanes: Arc::clone(&runtime.core.lanes),
            load: Arc::clone(&runtime.core.load),
            reader: Arc::clone(reader),
            replicas: Arc::clone(&runtime.replicas),
            runs: Arc::clone(&runtime.core.runs),
            sessions: Arc::clone(sessions),
            broker_limits,
            results: ResultCache::default(),
        })
    }

    /// Decides a call and, if it is allowed, executes it once. A call that has started runs to its
    /// end and is recorded, even if this future is dropped.
    pub async fn execute(
        self: &Arc<Self>,
        caller: &Caller,
        run: &RunId,
        request: ExecutionRequest,
    ) -> Result<Executed> {
        let run = self.runs.run_for(caller, Action::Call, run).await?;
        let (executor, caller, disconnected) =
            (Arc::clone(self), caller.clone(), CancellationToken::new());
        let _cancel_on_drop = disconnected.clone().drop_guard();
        // The future is large, and spawning would copy it several times.
        let execution = async move {
            Box::pin(Execution::run(&executor, &caller, &run, request, disconnected)).await
        };
        self.tasks.spawn(execution).await?
    }

    /// Ends an execution that the caller claimed. A second report changes nothing.
    pub async fn report_execution(
        &self,
        caller: &Caller,
        run: &RunId,
        call: &CallId,
        report: ExecutionReport,
    ) -> Result<ExecutionStatus> {
        let run = self.runs.run_for(caller, Action::Call, run).await?;
        if !report.execution.is_an_end() {
            return Err(Error::invalid(
                "execution",
                "expected succeeded, failed, not_sent or ambiguous",
            ));
        }
        let known = self.store.execution(&run.frozen.id, call).await?;
        let is_claimed =
            known.is_some_and(|known| known.replica.is_none() && known.started_at_ms > 0);
        if !is_claimed {
            return Err(Error::NotFound("claimed execution"));
        }
        let result = report.result_digest.zip(Some(self.salt_of(&run, call).await?));
        let ending = Ending { status: report.execution, result, is_collected: !report.uncollected };
        let reporter = Some(Reporter::of(caller)?).filter(|_| !report.may_have_run);
        self.decider.end_execution(&run, call, ending, reporter.as_ref()).await
    }

    /// Returns the salt for a result's digest. Without evidence the digest cannot be checked, so a
    /// random salt will do.
    async fn salt_of(&self, run: &LiveRun, call: &CallId) -> Result<Salt> {
        let evidence = self.evidence.stored_evidence(&run.frozen.id, call).await?;
        Ok(evidence.map_or_else(|| Salt::from_random(rand::random()), |evidence| evidence.salt))
    }
}
