//! How a call's decision is stored, and read back for a retry.

use lockgate_api::{Error, Result};
use lockgate_gate::{
    ApprovalId, CallId, Decision, FrozenRun, Outcome, Reason, Ruling, Source, TurnRef, Verdict,
};
use lockgate_store::{CallRecord, JudgmentRecord, RecordedDecision};

use super::evidence::ContentKey;

/// Seals the message, unless it is one that the host wrote without looking at the call.
pub fn seal_message(outcome: &Outcome, content: &ContentKey) -> Result<Option<Vec<u8>>> {
    match (outcome.verdict, outcome.source) {
        (Verdict::Allow, Source::Policy | Source::Approval | Source::Judge)
        | (_, Source::Run | Source::Budget) => Ok(None),
        _ => content.seal(&outcome.reason.message).map(Some),
    }
}

/// Seals the rules that an ask offers, so that a retry is offered the same.
pub fn seal_rules(outcome: &Outcome, content: &ContentKey) -> Result<Option<Vec<u8>>> {
    if outcome.remember.is_empty() {
        return Ok(None);
    }
    content.seal(&serde_json::to_string(&outcome.remember).map_err(Error::damaged)?).map(Some)
}

/// The stored form of an outcome. It omits a message that is sealed.
pub fn recorded(
    outcome: &Outcome,
    seq: u64,
    card: Option<ApprovalId>,
    is_sealed: bool,
    turn: TurnRef,
) -> RecordedDecision {
    RecordedDecision {
        seq,
        verdict: outcome.verdict,
        source: outcome.source,
        code: outcome.reason.code.clone(),
        message: (!is_sealed).then(|| outcome.reason.message.clone()),
        approval_id: card,
        original_verdict: outcome.original_verdict,
        trusted: outcome.trusted,
        evaluated: outcome.evaluated,
        quarantined: outcome.quarantined,
        wants_result: outcome.wants_result,
        turn,
        user_approved: None,
        added_at_ms: None,
        given_back: false,
    }
}

/// Rebuilds a stored call's decision.
pub fn decision(
    run: &FrozenRun,
    call: &CallId,
    known: CallRecord,
    content: &ContentKey,
) -> Result<Decision> {
    let RecordedDecision {
        seq,
        verdict,
        source,
        code,
        message,
        approval_id,
        original_verdict,
        trusted,
        evaluated,
        quarantined,
        wants_result,
        turn: _,
        user_approved: _,
        added_at_ms: _,
        given_back: _,
    } = known.decision;
    let message = match known.sealed_message {
        Some(sealed) => content.unseal(&sealed)?,
        // An erased call has no message.
        None => message.unwrap_or_default(),
    };
    let remember = match known.sealed_rules {
        Some(sealed) => serde_json::from_str(&content.unseal(&sealed)?).map_err(Error::damaged)?,
        None => Vec::new(),
    };
    let outcome = Outcome {
        verdict,
        source,
        reason: Reason::coded(code, message),
        original_verdict,
        trusted,
        evaluated,
        quarantined,
        wants_result,
        remember,
    };
    Ok(outcome.recorded(run, call, seq, approval_id))
}

/// The judge's ruling, unless there is none yet or it came too late to count.
pub fn ruling_of(judgment: &JudgmentRecord) -> Option<Ruling> {
    judgment.receipt.as_ref().filter(|receipt| !receipt.late).map(|receipt| receipt.decision)
}
