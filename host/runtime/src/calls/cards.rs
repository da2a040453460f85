//! What happens to a card inside its run's transaction.

use lockgate_api::{ConflictKind, Error, Result};
use lockgate_engine::ENGINE_VERSION;
use lockgate_gate::{
    ApprovalId, CallId, Decision, Digest, FrozenRun, Name, Outcome, Reason, Source, Verdict,
};
use lockgate_ledger::{ApprovalStatus, CardEnd, Redacted};
use lockgate_store::{AnswerRecord, ApprovalRecord, CallRecord, EvidenceChange, RunTx};

use super::stored;

/// How a card ends in a denial, without the gate running again.
pub struct Denial {
    pub end: CardEnd,
    pub by: Option<Name>,
    pub outcome: Outcome,
    pub sealed_message: Option<Vec<u8>>,
    pub evidence: EvidenceChange,
}

/// The compare of the compare-and-swap: the card, if it is still pending and in time. One that is
/// overdue expires here, so that no sweeper's delay can let it be approved.
pub fn claim(
    tx: &mut RunTx<'_>,
    run: &FrozenRun,
    id: &ApprovalId,
    now_ms: u64,
) -> Result<ApprovalRecord, ApprovalStatus> {
    let card = tx.approval(id).cloned().ok_or(ApprovalStatus::Closed)?;
    if card.status != ApprovalStatus::Pending {
        return Err(card.status);
    }
    if now_ms >= card.expires_at_ms {
        let reason = Reason::new("approval_expired", "nobody approved this call in time");
        deny(tx, run, card, unattended(CardEnd::Expire, Source::Approval, reason), now_ms);
        return Err(ApprovalStatus::Expired);
    }
    Ok(card)
}

/// Denies the call of a card whose run is ending, or whose turn is interrupted.
pub fn close(
    tx: &mut RunTx<'_>,
    run: &FrozenRun,
    card: ApprovalRecord,
    reason: Reason,
    now_ms: u64,
) {
    deny(tx, run, card, unattended(CardEnd::Close, Source::Run, reason), now_ms);
}

pub fn deny(
    tx: &mut RunTx<'_>,
    run: &FrozenRun,
    card: ApprovalRecord,
    denial: Denial,
    now_ms: u64,
) -> Decision {
    let (id, call) = (card.id.clone(), card.call_id.clone());
    let Denial { end, by, mut outcome, sealed_message, evidence } = denial;
    outcome.evaluated = tx.call(&call).and_then(|pending| pending.decision.evaluated);
    mark(tx, run, card, end, by.as_ref(), now_ms);
    let seq = tx.append(
        now_ms,
        Redacted::tool_decision(run, &call, &outcome, &[], Some(&id), ENGINE_VERSION),
    );
    if let Some(pending) = tx.call(&call).cloned() {
        let decision = stored::recorded(
            &outcome,
            seq,
            Some(id.clone()),
            sealed_message.is_some(),
            pending.decision.turn.clone(),
        );
        let evidence = if run.evidence { evidence } else { EvidenceChange::Set(None) };
        let record = CallRecord { decision, sealed_message, sealed_rules: None, ..pending };
        tx.put_call(call.clone(), record, evidence);
    }
    outcome.recorded(run, &call, seq, Some(id))
}

/// The swap: the card's new status, and `approval.decided`.
pub fn mark(
    tx: &mut RunTx<'_>,
    run: &FrozenRun,
    card: ApprovalRecord,
    end: CardEnd,
    by: Option<&Name>,
    now_ms: u64,
) {
    let seq = tx.append(now_ms, Redacted::approval_decided(&card.call_id, &card.id, end, by));
    if matches!(end, CardEnd::Approve | CardEnd::Deny) {
        let asked = (card.call_id.clone(), Some(card.id.clone()));
        note_answer(tx, (&card.tenant, run), asked, end == CardEnd::Approve, (seq, now_ms));
    }
    let status = match end {
        CardEnd::Approve => ApprovalStatus::Approved,
        CardEnd::Deny => ApprovalStatus::Denied,
        CardEnd::Expire => ApprovalStatus::Expired,
        CardEnd::Close => ApprovalStatus::Closed,
    };
    tx.put_approval(ApprovalRecord {
        status,
        decided_by: by.cloned(),
        decided_at_ms: Some(now_ms),
        ..card
    });
}

pub fn already(status: ApprovalStatus) -> Error {
    Error::conflict(
        ConflictKind::CardClosed(status),
        format!("this card is already {}", status.as_str()),
    )
}

fn unattended(end: CardEnd, source: Source, reason: Reason) -> Denial {
    let outcome = Outcome::reviewed(Verdict::Deny, source, reason);
    Denial { end, by: None, outcome, sealed_message: None, evidence: EvidenceChange::Keep }
}

/// Those whom a bar on self-approval keeps from answering for the run.
pub(crate) fn own_people(run: &FrozenRun) -> impl Iterator<Item = &Name> + Clone {
    [&run.created_by].into_iter().chain(&run.invoker)
}

/// Lets suggestions find a person's answer, unless the run keeps no evidence of what was asked.
pub(crate) fn note_answer(
    tx: &mut RunTx<'_>,
    (tenant, run): (&Name, &FrozenRun),
    (call_id, approval_id): (CallId, Option<ApprovalId>),
    is_approved: bool,
    (seq, at_ms): (u64, u64),
) {
    if run.evidence {
        let (tenant, workspace) = (tenant.clone(), workspace_digest(run.workspace.as_deref()));
        tx.put_answer(AnswerRecord {
            seq,
            tenant,
            workspace,
            at_ms,
            call_id,
            approval_id,
            is_approved,
        });
    }
}

/// What answers are found by. A path can be too long for an index.
pub(crate) fn workspace_digest(workspace: Option<&str>) -> Digest {
    Digest::of(workspace.map_or("none", |path| path.trim_end_matches('/')))
}
