//! Deciding and executing in one step, and closing the executions that others carry out or abandon.

use std::{sync::Arc, time::Duration};

use lockgate_gate::{CallId, Digest, Executed, ExecutionStatus, Name, RunId, Site};
use lockgate_ledger::Salt;
use lockgate_store::Needs;
use quick_cache::{Weighter, sync::Cache};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tokio_util::sync::CancellationToken;
use utoipa::ToSchema;

use super::{
    errand::Errand,
    transitions::{self, Ending},
};
use crate::{Caller, Error, Lockgate, Result, access::Action, runs::LiveRun};

const RESULTS_KEPT_BYTES: u64 = 64 << 20;
const ABANDONED_BATCH: u64 = 256;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ExecutionRequest {
    /// Sending it again is a retry. Without one, an identical call is taken for a retry until its
    /// outcome has been collected.
    pub tool_call_id: Option<CallId>,
    pub tool: String,
    #[schema(value_type = Option<Object>)]
    pub arguments: Option<Box<RawValue>>,
    /// As for a call that is only decided.
    #[serde(default, deserialize_with = "lockgate_gate::json::optional_object")]
    #[schema(value_type = Option<Object>)]
    pub site: Option<Site>,
    /// The caller will execute a tool that is not brokered, if the answer says `claimed`.
    #[serde(default)]
    pub claim: bool,
    /// Picked at random for one attempt to execute. Its retry is `claimed` again, if an answer was lost.
    pub claim_key: Option<Name>,
    /// How the tool's sandbox server has changed, if the caller has seen that. It denies the call.
    pub drift: Option<String>,
    /// This and the rest are as for a call that is only decided.
    pub explanation: Option<String>,
    pub thread: Option<Name>,
    pub turn: Option<u64>,
    #[schema(value_type = Option<Vec<Object>>)]
    pub conversation: Option<Box<RawValue>>,
    #[serde(skip)]
    pub(super) wait: Duration,
}

/// How a claimed execution ended.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ExecutionReport {
    /// `succeeded`, `failed`, `not_sent` or `ambiguous`.
    pub execution: ExecutionStatus,
    /// The SHA-256 of the result's text.
    pub result_digest: Option<Digest>,
    /// The agent had stopped waiting, so an identical call is its retry.
    #[serde(default)]
    pub uncollected: bool,
}

/// Recent results, in memory only, for the retry that comes to this server.
pub(super) struct Results(pub Cache<(RunId, CallId), Arc<RawValue>, ByLength>);

#[derive(Clone)]
pub(super) struct ByLength;

impl<K> Weighter<K, Arc<RawValue>> for ByLength {
    fn weight(&self, _: &K, result: &Arc<RawValue>) -> u64 {
        256 + result.get().len() as u64
    }
}

impl Default for Results {
    fn default() -> Self {
        Self(Cache::with_weighter(256, RESULTS_KEPT_BYTES, ByLength))
    }
}

impl ExecutionRequest {
    pub fn new(tool: &str, arguments: Box<RawValue>) -> Self {
        Self {
            tool_call_id: None,
            tool: tool.into(),
            arguments: Some(arguments),
            site: None,
            claim: false,
            drift: None,
            explanation: None,
            claim_key: None,
            thread: None,
            turn: None,
            conversation: None,
            wait: Duration::ZERO,
        }
    }

    /// If the call needs approval or is paused, waits up to this long, an hour at most.
    pub fn waiting(self, wait: Duration) -> Self {
        Self { wait: wait.min(crate::decide::WAIT_MAX), ..self }
    }
}

impl ExecutionReport {
    pub fn new(execution: ExecutionStatus, result: Option<&str>) -> Self {
        Self { execution, result_digest: result.map(Digest::of), uncollected: false }
    }
}

impl Lockgate {
    /// Decides a call and, if it is allowed, executes it once. A call that has started runs to its
    /// end and is recorded, even if this future is dropped.
    pub async fn execute(
        &self,
        caller: &Caller,
        run: &RunId,
        request: ExecutionRequest,
    ) -> Result<Executed> {
        let run = self.run_for(caller, Action::Call, run).await?;
        let (gate, caller, gone) = (self.clone(), caller.clone(), CancellationToken::new());
        let _leaving = gone.clone().drop_guard();
        let errand = async move { Errand::run(&gate, &caller, &run, request, gone).await };
        self.0.broker.tasks.spawn(errand).await?
    }

    /// Whether the caller may make the run's calls, and not only read them.
    #[doc(hidden)]
    pub async fn may_call(&self, caller: &Caller, run: &RunId) -> Result<bool> {
        match self.run_for(caller, Action::Call, run).await {
            Ok(_) => Ok(true),
            Err(Error::Forbidden(_) | Error::NotFound(_)) => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// Ends an execution that the caller claimed. A second report changes nothing.
    pub async fn report_execution(
        &self,
        caller: &Caller,
        run: &RunId,
        call: &CallId,
        report: ExecutionReport,
    ) -> Result<ExecutionStatus> {
        let run = self.run_for(caller, Action::Call, run).await?;
        if !report.execution.is_an_end() {
            return Err(Error::invalid(
                "execution",
                "expected succeeded, failed, not_sent or ambiguous",
            ));
        }
        let known = self.0.store.execution(&run.frozen.id, call).await?;
        let is_claimed =
            known.is_some_and(|known| known.replica.is_none() && known.started_at_ms > 0);
        if !is_claimed {
            return Err(Error::NotFound("claimed execution"));
        }
        let result = report.result_digest.zip(Some(self.salt_of(&run, call).await?));
        let ending = Ending { status: report.execution, result, is_collected: !report.uncollected };
        self.end_execution(&run, call, ending).await
    }

    /// Marks as ambiguous each execution that is overdue, or whose server has gone.
    pub(crate) async fn abandon_executions(&self) -> Result<()> {
        let (own, silent_ms) = self.0.replica.presence();
        let abandoned =
            self.0.store.abandoned_executions(self.now_ms(), own, silent_ms, ABANDONED_BATCH);
        for (run, call) in abandoned.await? {
            let run = self
                .live_run(&run)
                .await?
                .ok_or_else(|| Error::damaged("an execution has no run"))?;
            let ending =
                Ending { status: ExecutionStatus::Ambiguous, result: None, is_collected: false };
            self.end_execution(&run, &call, ending).await?;
        }
        Ok(())
    }

    pub(super) async fn end_execution(
        &self,
        run: &LiveRun,
        call: &CallId,
        ending: Ending,
    ) -> Result<ExecutionStatus> {
        let (needs, call) =
            (Needs { execution: Some(call.clone()), ..Needs::default() }, call.clone());
        let ended = self
            .change_run(run, needs, move |tx, now_ms| transitions::end(tx, &call, ending, now_ms));
        ended.await?.ok_or(Error::NotFound("execution"))
    }

    /// With no evidence there is nothing to check a digest against, and any salt hides it.
    pub(super) async fn salt_of(&self, run: &LiveRun, call: &CallId) -> Result<Salt> {
        let evidence = self.stored_evidence(&run.frozen.id, call).await?;
        Ok(evidence.map_or_else(|| Salt::from_random(rand::random()), |evidence| evidence.salt))
    }
}
