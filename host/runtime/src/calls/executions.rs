//! What happens to an execution inside its run's transaction.
//!
//! MCP has no stable call id. So an identical call is taken for a retry for as long as the earlier
//! one's outcome has reached nobody, and for good if that outcome is ambiguous.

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
const UNTIL_RELEASED: u64 = i64::MAX.cast_unsigned();

/// A call that is to be executed if it is allowed.
#[derive(Clone)]
pub struct Plan {
    pub content: [u8; 32],
    /// It came with no id.
    pub joins: bool,
    pub is_repeatable: bool,
    /// The connection and the server that execute it, unless the caller does.
    pub broker: Option<(Name, String)>,
    pub timeout_ms: u64,
    pub claim_key: Option<Name>,
    /// How the caller says that the tool's sandbox server has changed.
    pub drift: Option<String>,
}

pub struct Ending {
    pub status: ExecutionStatus,
    pub result: Option<(Digest, Salt)>,
    /// Whether whoever made the call is still there to be told.
    pub is_collected: bool,
}

impl Plan {
    /// For a call that waits on a card.
    pub fn prepare(&self, tx: &mut RunTx<'_>, call: &CallId) {
        tx.put_execution(self.prepared(call));
    }

    /// The caller has checked, in this transaction, that the call is allowed and its run live.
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

    /// Returns the event's `seq`.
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

pub fn needs_for_standing(call: &CallId) -> Vec<Need> {
    vec![Need::Call(call.clone()), Need::Judgment(call.clone()), Need::Threads]
}

/// Whether exactly this call is allowed, its turn still live and in time, and any receipt that it
/// rests on in place.
pub fn check_standing(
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

/// Ends the execution if it is started. Either way, returns where it stands.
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
        // Its approval, if it had one, is not spent.
        ExecutionStatus::NotSent => now_ms + UNCOLLECTED_MS,
        _ if started.is_repeatable => 0,
        ExecutionStatus::Ambiguous => UNTIL_RELEASED,
        _ if is_collected => 0,
        _ => now_ms + UNCOLLECTED_MS,
    };
    tx.put_execution(ExecutionRecord { status, joinable_until_ms, ..started });
    Some(status)
}

/// From now on an identical call is a new one, unless this one has moved on from `status`.
pub fn release(tx: &mut RunTx<'_>, call: &CallId, status: ExecutionStatus) {
    if let Some(execution) = tx.execution(call).filter(|execution| execution.status == status) {
        tx.put_execution(ExecutionRecord { joinable_until_ms: 0, ..execution.clone() });
    }
}
