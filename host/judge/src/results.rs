//! What an agent may see of a result. Policies screen it first, so the reader's model gets only what
//! they pass.

use std::sync::Arc;

use lockgate_api::{CallRequest, ConflictKind, Error, Result, ResultForAgent, ToolResult};
use lockgate_gate::{Call, CallId, Decision, ExecutionStatus, ResultVerdict, RunId, Verdict};
use lockgate_results::Screened;
use lockgate_runtime::{
    calls::ContentKey,
    decide::{Reporter, id_in_use},
    identity::{Action, Caller},
    runs::LiveRun,
};

use crate::Reader;

impl Reader {
    /// Returns what the agent may see of the result of an allowed call that the caller ran. On any
    /// error, show the agent only the error.
    pub async fn read_result(
        self: &Arc<Self>,
        caller: &Caller,
        run: &RunId,
        id: &CallId,
        given: ToolResult,
    ) -> Result<ResultForAgent> {
        let live = self.runs.run_for(caller, Action::Call, run).await?;
        let ToolResult { tool, arguments, site, result, failed, .. } = given;
        if self.runs.refresh(&live).await?.state.ended {
            return Err(Error::RunEnded);
        }
        let known = self.store.call(run, id).await?.ok_or(Error::NotFound("call"))?;
        let request = CallRequest::of(id.clone(), tool, arguments, site);
        let parsed = self.lanes.parse_call(&live, request, Default::default()).await?.0;
        if known.fingerprint != ContentKey::of(&parsed.evidence, &self.keys, run, id)?.fingerprint()
        {
            return Err(id_in_use(id));
        }
        let (call, decision, tools) =
            (parsed.call, &known.decision, self.runs.tools_of(&live).await?);
        let refuse = |why| Error::conflict(ConflictKind::NotAllowed, why);
        let tool = tools.resolve(&call.tool).filter(|_| decision.verdict == Verdict::Allow);
        let tool = tool.ok_or_else(|| refuse("this call has not been allowed"))?;
        if live.frozen.binding_of(tool).is_some() {
            return Err(refuse("this tool is brokered, so only the broker has its result"));
        }

        let reporter = Reporter::of(caller)?;
        let screened = match decision.quarantined || decision.wants_result {
            true => {
                // A client may have said so only when it ended the execution.
                let ended = self.store.execution(run, id).await?;
                let failed =
                    failed || ended.is_some_and(|own| own.status == ExecutionStatus::Failed);
                Some(self.decider.screen(&live, id, &call, &result, failed, &reporter).await?)
            }
            false => None,
        };
        if failed {
            self.decider.give_back(&live, (id, &known), &reporter).await?;
        }
        let told = screened.map_or_else(|| ResultForAgent::new(result, false), for_agent);
        if told.verdict == ResultVerdict::Withhold
            || !live.frozen.needs_reader(tool, decision.trusted)
        {
            return Ok(told);
        }
        self.load.start_waiting(caller)?;
        // The reading has a task of its own, so that its usage is recorded even if the caller
        // disconnects.
        let (reader, id, caller) = (Arc::clone(self), id.clone(), caller.clone());
        let reading = async move {
            // The result counts among the caller's bytes in flight until it has been read.
            let _caller = caller;
            reader.read(&live, &id, &call, told).await
        };
        self.tasks.spawn(reading).await?
    }

    /// As [`Reader::read_result`], for the broker, which knows that `decision` allowed `call`.
    pub async fn for_agent(
        &self,
        run: &Arc<LiveRun>,
        decision: &Decision,
        call: &Arc<Call>,
        result: &str,
        failed: bool,
        reporter: Reporter,
    ) -> Result<ResultForAgent> {
        if !decision.quarantined && !decision.wants_result {
            return Ok(ResultForAgent::new(result.into(), false));
        }
        let (id, tools) = (&decision.tool_call_id, self.runs.tools_of(run).await?);
        let told = for_agent(self.decider.screen(run, id, call, result, failed, &reporter).await?);
        let tool = tools.resolve(&call.tool);
        let needs_reader = tool.is_none_or(|tool| run.frozen.needs_reader(tool, decision.trusted));
        if told.verdict == ResultVerdict::Withhold || !needs_reader {
            return Ok(told);
        }
        self.read(run, id, call, told).await
    }

    async fn read(
        &self,
        run: &LiveRun,
        id: &CallId,
        call: &Call,
        mut told: ResultForAgent,
    ) -> Result<ResultForAgent> {
        (told.text, told.quarantined) = (self.extract(run, id, call, &told.text).await?, true);
        Ok(told)
    }
}

/// A client that reads only `text` is safe, since a withheld result has a notice there.
fn for_agent(screened: Screened) -> ResultForAgent {
    let notice = screened.notice();
    let mut told = ResultForAgent::new(notice.or(screened.shown).unwrap_or_default(), false);
    (told.verdict, told.reason, told.codes) = (screened.verdict, screened.reason, screened.codes);
    told
}
