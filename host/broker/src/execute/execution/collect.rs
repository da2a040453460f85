//! Gives a retry the outcome of an execution that has already ended.

use lockgate_api::Result;
use lockgate_gate::{Decision, Executed, ExecutionStatus, Outcome, Reason};
use lockgate_ledger::ApprovalStatus;
use lockgate_runtime::calls::{UNCOLLECTED_MS, executions};
use lockgate_store::{ExecutionRecord, Need};

use super::Execution;

impl Execution<'_> {
    /// Returns the outcome of an ended execution, or `None` if it belongs to another, identical
    /// call.
    pub(super) async fn collect(
        &self,
        decision: Decision,
        known: ExecutionRecord,
    ) -> Result<Option<Executed>> {
        let is_collected = known.joinable_until_ms <= self.executor.clock.now_ms();
        let is_another_callers = known.call_id != self.request.call.id && is_collected;
        // Callers that joined one card share the one execution that it approved.
        if is_another_callers && decision.approval_id.is_none() {
            return Ok(None);
        }
        if let Some(refusal) = known.refusal {
            let message =
                "the call was allowed, but was withheld when it was about to start".into();
            let denial = Outcome::deny(refusal.source, Reason::coded(refusal.code, message));
            return Ok(Some(self.withheld(decision, denial, refusal.seq)));
        }
        let kept = self.executor.results.get(&self.run.frozen.id, &known.call_id);
        let bytes = kept.as_ref().map_or(0, |result| result.get().len());
        // An MCP endpoint repeats a call that had a card under the call's id. The agent does not
        // know that id, so its own retry would be a new call.
        let retry_may_run_it = decision.approval_id.is_some() || (self.plan.joins && is_collected);
        let mut executed = self.unexecuted(decision, known.status);
        match self.executor.load.reserve_kept_result(self.caller, bytes) {
            // An error would invite such a retry, so the status is returned without the result.
            Err(refusal) if retry_may_run_it => {
                executed.problem = Some(refusal.to_string());
                return Ok(Some(executed));
            }
            reserved => reserved?,
        }
        if known.status == ExecutionStatus::Ambiguous {
            executed.problem = Some("it is never sent again".into());
        } else {
            self.release(&known).await?;
        }
        Ok(Some(executed.with_result(kept.map(|result| (*result).to_owned()))))
    }

    /// Whether the earlier call's card ended too long ago for this call to count as its retry.
    pub(super) async fn has_lapsed(&self, earlier: &ExecutionRecord) -> Result<bool> {
        let (store, now_ms) = (&self.executor.store, self.executor.clock.now_ms());
        if earlier.status != ExecutionStatus::Prepared {
            return Ok(false);
        }
        let call = store.call(&self.run.frozen.id, &earlier.call_id).await?;
        let Some(id) = call.and_then(|call| call.decision.approval_id) else { return Ok(false) };
        Ok(store.approval(&id).await?.is_none_or(|card| match card.status {
            ApprovalStatus::Pending => now_ms >= card.expires_at_ms,
            ApprovalStatus::Approved | ApprovalStatus::Denied => {
                card.decided_at_ms.is_none_or(|at_ms| now_ms >= at_ms + UNCOLLECTED_MS)
            }
            _ => true,
        }))
    }

    pub(super) async fn release(&self, known: &ExecutionRecord) -> Result<()> {
        if known.joinable_until_ms == 0 {
            return Ok(());
        }
        let (id, status) = (known.call_id.clone(), known.status);
        let needs = vec![Need::Execution(id.clone())];
        self.executor
            .runs
            .change(self.run, needs, move |tx, _| executions::release(tx, &id, status))
            .await
    }
}
