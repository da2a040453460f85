//! Changes to a card inside its run's transaction: expiring, closing, denying and approving it.

use lockgate_api::{ConflictKind, Error, Result};
use lockgate_engine::ENGINE_VERSION;
use lockgate_gate::{ApprovalId, Decision, FrozenRun, Name, Outcome, Reason, Source, Verdict};
use lockgate_ledger::{ApprovalStatus, CardEnd, Redacted};
use lockgate_store::{ApprovalRecord, CallRecord, EvidenceChange, RunTx};

use super::{answers::note_answer, stored};

/// How a card ends in a denial, without the gate running again.
pub struct Denial {
    pub end: CardEnd,
    pub by: Option<Name>,
    pub outcome: Outcome,
    pub sealed_message: Option<Vec<u8>>,
    pub evidence: EvidenceChange,
}

/// Returns the card if it is still pending, and otherwise its status. An overdue card expires here, so
/// that a late sweep cannot let it be approved.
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
        deny(tx, run, card, automatic_denial(CardEnd::Expire, Source::Approval, reason), now_ms);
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
    deny(tx, run, card, automatic_denial(CardEnd::Close, Source::Run, reason), now_ms);
}

/// Ends the card, and records its call's denial.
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

/// Gives the card its final status, and appends `approval.decided`.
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

/// The error for a vote on a card that is no longer pending.
pub fn already(status: ApprovalStatus) -> Error {
    Error::conflict(
        ConflictKind::CardClosed(status),
        format!("this card is already {}", status.as_str()),
    )
}

fn automatic_denial(end: CardEnd, source: Source, reason: Reason) -> Denial {
    let outcome = Outcome::reviewed(Verdict::Deny, source, reason);
    Denial { end, by: None, outcome, sealed_message: None, evidence: EvidenceChange::Keep }
}

#[cfg(test)]
mod tests {
    use lockgate_store::Need;

    use super::*;
    use crate::test_run::{commit, name};

    #[tokio::test]
    async fn a_card_can_be_claimed_only_while_it_is_pending_and_in_time() {
        use ApprovalStatus::*;
        for (status, now_ms, after) in [
            (Pending, 99, Pending),
            (Pending, 100, Expired),
            (Approved, 99, Approved),
            (Denied, 100, Denied),
        ] {
            let id = ApprovalId::from_bytes([2; 16]);
            let found = commit(vec![Need::Approval(id.clone())], move |tx, run| {
                tx.add_approval(ApprovalRecord {
                    id: id.clone(),
                    tenant: name("acme"),
                    run_id: run.id.clone(),
                    call_id: "c".parse().unwrap(),
                    created_at_ms: 0,
                    expires_at_ms: 100,
                    status,
                    votes: Vec::new(),
                    decided_by: None,
                    decided_at_ms: None,
                    reserved_for: None,
                });
                (claim(tx, run, &id, now_ms).err(), tx.approval(&id).unwrap().status)
            });
            assert_eq!(
                found.await,
                ((after != Pending).then_some(after), after),
                "{status:?} at {now_ms}"
            );
        }
    }
}
