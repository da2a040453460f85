//! Changes to an execution inside its run's transaction.
//!
//! MCP has no stable call id. So an identical call counts as a retry, and joins the earlier one, until
//! that one's outcome has been delivered. After an ambiguous outcome it does so until that is released.

use lockgate_api::Result;
use lockgate_gate::{
    CallId, Digest, ExecutionStatus, FrozenRun, Name, Outcome, Reason, Ruling, Source, Verdict,
    refuse_if_late,
};
use lockgate_ledger::{Redacted, Salt};
use lockgate_store::{ExecutionRecord, Need, Refusal, RunTx};

use super::stored::ruling_of;

/// How long an outcome waits for the retry that collects it.
pub const UNCOLLECTED_MS: u64 = 600_000;
/// Why a call that was allowed must not be tried again.
pub(crate) const GIVEN_BACK: &str =
    "it failed, and what it added to counters was given back, so send it as a new call";
const UNTIL_RELEASED: u64 = i64::MAX.cast_unsigned();

/// A call that is to be executed if it is allowed.
#[derive(Clone)]
pub struct Plan {
    pub content: [u8; 32],
    /// The call came with no id, so it may be a retry of an identical call.
    pub joins: bool,
    pub is_repeatable: bool,
    /// The connection and the server that execute it, unless the caller does.
    pub broker: Option<(Name, String)>,
    pub timeout_ms: u64,
    pub claim_key: Option<Name>,
    /// What the caller says has changed in the tool's sandbox server.
    pub drift: Option<String>,
}

/// How an execution ended.
pub struct Ending {
    pub status: ExecutionStatus,
    pub result: Option<(Digest, Salt)>,
    /// Whether whoever made the call is still there to be told.
    pub is_collected: bool,
}

impl Plan {
    /// Records the execution of a call that waits for a card, without starting it.
    pub fn prepare(&self, tx: &mut RunTx<'_>, call: &CallId) {
        tx.put_execution(self.prepared(call));
    }

    /// Starts the execution. This transaction must have checked that the call is allowed and its run is
    /// live.
    pub fn start(&self, tx: &mut RunTx<'_>, call: &CallId, now_ms: u64) {
        let (connection, replica) = self.broker.clone().unzip();
        tx.append(now_ms, Redacted::tool_started(call, connection.as_ref()));
        tx.put_execution(ExecutionRecord {
            status: ExecutionStatus::Started,
            joinable_until_ms: if self.is_repeatable { 0 } else { UNTIL_RELEASED },
            replica,
            started_at_ms: now_ms,
            deadline_ms: now_ms + self.timeout_ms,
            claim_key: self.claim_key.clone(),
            ..self.prepared(call)
        });
    }

    /// Records that an allowed call will not be executed, and returns that event's `seq`.
    pub fn withhold(
        &self,
        tx: &mut RunTx<'_>,
        call: &CallId,
        denial: &Outcome,
        now_ms: u64,
    ) -> u64 {
        let seq = tx.append(now_ms, Redacted::tool_withheld(call, denial));
        tx.put_execution(ExecutionRecord {
            status: ExecutionStatus::Withheld,
            joinable_until_ms: 0,
            refusal: Some(Refusal { seq, source: denial.source, code: denial.reason.code.clone() }),
            ..self.prepared(call)
        });
        seq
    }

    fn prepared(&self, call: &CallId) -> ExecutionRecord {
        ExecutionRecord {
            call_id: call.clone(),
            content: self.content,
            status: ExecutionStatus::Prepared,
            joinable_until_ms: UNTIL_RELEASED,
            is_repeatable: self.is_repeatable,
            replica: None,
            started_at_ms: 0,
            deadline_ms: 0,
            refusal: None,
            claim_key: None,
        }
    }
}

/// The rows that [`check_still_allowed`] reads.
pub fn needs_of_still_allowed(call: &CallId) -> Vec<Need> {
    vec![Need::Call(call.clone()), Need::Judgment(call.clone()), Need::Threads]
}

/// Fails unless exactly this call was allowed, its run and turn are still live and in time, and any
/// receipt from the judge that it relies on still exists.
pub fn check_still_allowed(
    tx: &mut RunTx<'_>,
    run: &FrozenRun,
    call: &CallId,
    fingerprint: [u8; 32],
    now_ms: u64,
) -> Result<(), Outcome> {
    let state = *tx.state();
    let refuse = |source, code, message| Outcome::deny(source, Reason::new(code, message));
    let allowed = tx.call(call).filter(|known| {
        known.fingerprint == fingerprint && known.decision.verdict == Verdict::Allow
    });
    let decision = &allowed
        .ok_or_else(|| refuse(Source::Run, "not_allowed", "this is not the call that was allowed"))?
        .decision;
    refuse_if_late(run, &state, tx.threads().is_interrupted(&decision.turn), now_ms)?;
    if decision.given_back {
        return Err(refuse(Source::Run, "given_back", GIVEN_BACK));
    }
    let receipt =
        tx.judgment(call).filter(|judgment| *judgment.claim.call.as_bytes() == fingerprint);
    if decision.source == Source::Judge && receipt.and_then(ruling_of) != Some(Ruling::Allow) {
        return Err(refuse(
            Source::Judge,
            "receipt_missing",
            "the judge's receipt for this call is gone",
        ));
    }
    Ok(())
}

/// Ends the execution if it is started. Either way, returns its status.
pub fn end(
    tx: &mut RunTx<'_>,
    call: &CallId,
    ending: Ending,
    now_ms: u64,
) -> Option<ExecutionStatus> {
    let started = tx.execution(call)?.clone();
    if started.status != ExecutionStatus::Started {
        return Some(started.status);
    }
    let Ending { status, result, is_collected } = ending;
    let latency_ms = now_ms.saturating_sub(started.started_at_ms);
    tx.append(now_ms, Redacted::tool_brokered(call, status, latency_ms, result));
    let joinable_until_ms = match status {
        // The call's approval, if it had one, is not spent, so a retry can use it.
        ExecutionStatus::NotSent => now_ms + UNCOLLECTED_MS,
        _ if started.is_repeatable => 0,
        ExecutionStatus::Ambiguous => UNTIL_RELEASED,
        _ if is_collected => 0,
        _ => now_ms + UNCOLLECTED_MS,
    };
    tx.put_execution(ExecutionRecord { status, joinable_until_ms, ..started });
    Some(status)
}

/// Makes the next identical call a new one, unless the execution's status is no longer `status`.
pub fn release(tx: &mut RunTx<'_>, call: &CallId, status: ExecutionStatus) {
    if let Some(execution) = tx.execution(call).filter(|execution| execution.status == status) {
        tx.put_execution(ExecutionRecord { joinable_until_ms: 0, ..execution.clone() });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::test_run::commit;

    #[tokio::test]
    async fn an_execution_ends_once_and_is_joined_until_its_outcome_is_delivered() {
        use ExecutionStatus::*;
        for (status, is_repeatable, is_collected, joinable_until_ms) in [
            (Succeeded, false, true, 0),
            (Succeeded, false, false, 5 + UNCOLLECTED_MS),
            (Succeeded, true, false, 0),
            (Ambiguous, false, true, UNTIL_RELEASED),
            (Ambiguous, true, true, 0),
            (NotSent, true, true, 5 + UNCOLLECTED_MS),
        ] {
            let call: CallId = "c".parse().unwrap();
            let plan = Plan {
                content: [0; 32],
                joins: true,
                is_repeatable,
                broker: None,
                timeout_ms: 10,
                claim_key: None,
                drift: None,
            };
            let found = commit(vec![Need::Execution(call.clone())], move |tx, _| {
                let ending = |status| Ending { status, result: None, is_collected };
                plan.prepare(tx, &call);
                let unstarted = end(tx, &call, ending(status), 0);
                plan.start(tx, &call, 0);
                let ends = [
                    unstarted,
                    end(tx, &call, ending(status), 5),
                    end(tx, &call, ending(Failed), 6),
                ];
                release(tx, &call, Started);
                let until_ms = tx.execution(&call).unwrap().joinable_until_ms;
                release(tx, &call, status);
                (ends, until_ms, tx.execution(&call).unwrap().joinable_until_ms)
            });
            let expected = ([Prepared, status, status].map(Some), joinable_until_ms, 0);
            assert_eq!(found.await, expected, "{status:?} {is_repeatable} {is_collected}");
        }
    }
}
