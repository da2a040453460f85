//! Commits an evaluation inside its run's transaction: its events, its call, its card, and its use of
//! the budget. Nothing is written unless all that the evaluation read is unchanged.

use std::sync::Arc;

use lockgate_api::Result;
use lockgate_engine::ENGINE_VERSION;
use lockgate_gate::{
    ApprovalId, CallId, CallProgress, Decision, Digest, Evaluation, Name, Outcome, RunState, Usage,
    Verdict, check_budget,
};
use lockgate_ledger::{ApprovalStatus, CardEnd, CastVote, Redacted, Rendered};
use lockgate_store::{
    ApprovalRecord, CallRecord, EvidenceChange, ExecutionRecord, JudgmentRecord, Need, RunTx,
};

use super::{
    inputs::Assumptions,
    retry::Fingerprints,
    waiting::{ThreadPosition, Wait},
};
use crate::{
    calls::{Plan, cards, stored},
    runs::{LiveRun, SealedEntry},
};

/// An evaluation that is ready to be committed.
pub struct Proposal {
    pub run: Arc<LiveRun>,
    pub call: CallId,
    pub fingerprints: Fingerprints,
    pub position: ThreadPosition,
    pub progress: CallProgress,
    pub first_event: FirstEvent,
    pub evaluated_at_ms: u64,
    pub evaluated_state: RunState,
    /// A salted hash of the evaluation's inputs. Absent when the run keeps no evidence.
    pub inputs_digest: Option<Digest>,
    pub evaluation: Evaluation,
    pub last_event: LastEvent,
    pub plan: Option<Plan>,
    pub sealed_message: Option<Vec<u8>>,
    pub sealed_rules: Option<Vec<u8>>,
    /// What the call adds to counters if it is handed over, and its user approves. If it is allowed,
    /// what is given back should it fail.
    pub sealed_additions: Option<Vec<u8>>,
    pub evidence: EvidenceChange,
    /// The call's entry, if the run keeps history.
    pub history: Option<SealedEntry>,
}

/// The first event that the commit writes: the call's request, or its card's approval.
pub enum FirstEvent {
    Request(Rendered),
    Approval(Approving),
}

/// The event that has the verdict.
pub enum LastEvent {
    Decision(Rendered),
    /// An ask that is not handed over. Its event has the card's expiry, which counts from the commit.
    Card {
        id: ApprovalId,
        /// Who alone may decide it.
        reserved_for: Option<Name>,
    },
}

#[derive(Clone)]
pub struct Approving {
    pub card: ApprovalId,
    /// The last vote that the card needed.
    pub vote: CastVote,
}

/// How a commit ended. Only `Done` records a decision for this evaluation.
pub enum Commit {
    Done(Decision),
    /// Something that the evaluation read has changed.
    Stale,
    AlreadyRecorded(CallRecord),
    Joined(ExecutionRecord),
    /// The run has ended. The denial is not written, so that a dead token can store nothing.
    Ended(Outcome),
    CardClosed(ApprovalStatus),
    Waits(Wait),
}

impl Proposal {
    /// The rows that the commit reads, apart from those of the evaluation's inputs.
    pub fn needs(&self) -> Vec<Need> {
        let mut needs = vec![Need::Call(self.call.clone())];
        needs.extend(self.approved_card().cloned().map(Need::Approval));
        needs.extend(self.joinable().copied().map(Need::Joinable));
        needs.extend(self.position.needs(&self.call));
        needs
    }

    /// Writes the evaluation if its assumptions hold. Also returns the call's stored judgment.
    pub fn commit(
        self,
        tx: &mut RunTx<'_>,
        assumptions: &mut Assumptions,
        now_ms: u64,
    ) -> (Commit, Option<JudgmentRecord>) {
        let begun = self.begin(tx, assumptions, now_ms);
        let judgment = self.position.stored_judgment(tx, &self.call).cloned();
        let commit = match begun {
            Ok(()) => {
                assumptions.write(tx);
                Commit::Done(self.write(tx, now_ms))
            }
            Err(refusal) => *refusal,
        };
        (commit, judgment)
    }

    /// Checks every assumption, and only then uses up the budget, or closes the card.
    fn begin(
        &self,
        tx: &mut RunTx<'_>,
        assumptions: &Assumptions,
        now_ms: u64,
    ) -> Result<(), Box<Commit>> {
        if tx.threads_version() != self.position.threads.version {
            return Err(Commit::Stale.into());
        }
        match &self.first_event {
            FirstEvent::Request(_) => {
                if tx.state().ended {
                    return Err(self.in_ended_run(tx).into());
                }
                if let Some(known) = tx.call(&self.call) {
                    return Err(Commit::AlreadyRecorded(known.clone()).into());
                }
                if let Some(earlier) =
                    self.joinable().and_then(|content| tx.joinable(content, now_ms))
                {
                    return Err(Commit::Joined(earlier.clone()).into());
                }
                self.check_reads(tx, assumptions, now_ms)?;
                if self.position.stored_judgment(tx, &self.call) != self.position.judgment.as_ref()
                {
                    return Err(Commit::Stale.into());
                }
                if let Some(wait) = self.position.wait(
                    tx,
                    &self.run.frozen,
                    &self.call,
                    self.fingerprints,
                    &self.evaluation,
                    now_ms,
                ) {
                    return Err(Commit::Waits(wait).into());
                }
                if self.evaluation.passed_budget {
                    let used = &mut tx.state().used;
                    *used = used.plus(Usage::ONE_CALL).unwrap_or(*used);
                }
            }
            FirstEvent::Approval(Approving { card, vote }) => {
                let mut card =
                    cards::claim(tx, &self.run.frozen, card, now_ms).map_err(Commit::CardClosed)?;
                self.check_reads(tx, assumptions, now_ms)?;
                card.votes.push(vote.clone());
                cards::mark(tx, &self.run.frozen, card, CardEnd::Approve, Some(&vote.by), now_ms);
            }
        }
        Ok(())
    }

    /// Answers a call to an ended run. A stored denial is repeated, and a reused id is still a conflict.
    /// Anything else is denied.
    fn in_ended_run(&self, tx: &RunTx<'_>) -> Commit {
        let known = tx.call(&self.call).filter(|known| !known.is_erased());
        match known {
            Some(known)
                if known.decision.verdict == Verdict::Deny
                    || known.fingerprint != *self.fingerprints.call.as_bytes() =>
            {
                Commit::AlreadyRecorded(known.clone())
            }
            _ if !self.evaluated_state.ended => Commit::Stale,
            _ => Commit::Ended(Outcome {
                original_verdict: known.map(|known| known.decision.verdict),
                ..self.evaluation.outcome.clone()
            }),
        }
    }

    /// Fails if an input has changed. For the budget only stage 1's answer is compared, since the
    /// usage that it reads changes with every call in the run.
    fn check_reads(
        &self,
        tx: &mut RunTx<'_>,
        assumptions: &Assumptions,
        now_ms: u64,
    ) -> Result<(), Box<Commit>> {
        let booked = self.approved_card().is_some();
        let budget_check = |state: &RunState, at_ms| {
            check_budget(&self.run.frozen, state, self.progress, at_ms, booked)
        };
        let holds = budget_check(tx.state(), now_ms)
            == budget_check(&self.evaluated_state, self.evaluated_at_ms)
            && assumptions.hold(tx);
        if holds { Ok(()) } else { Err(Commit::Stale.into()) }
    }

    fn write(self, tx: &mut RunTx<'_>, now_ms: u64) -> Decision {
        let mut card = self.approved_card().cloned();
        let (frozen, call) = (&self.run.frozen, &self.call);
        let Evaluation { outcome, answers, asks, remembered, .. } = self.evaluation;
        if let FirstEvent::Request(requested) = self.first_event {
            tx.append(now_ms, requested);
        }
        let event = match self.last_event {
            LastEvent::Decision(event) => event,
            LastEvent::Card { id, reserved_for } => {
                let id = card.insert(id);
                let expires_at_ms = now_ms + frozen.approval_timeout_seconds * 1000;
                tx.add_approval(ApprovalRecord {
                    id: id.clone(),
                    tenant: self.run.tenant.clone(),
                    run_id: frozen.id.clone(),
                    call_id: call.clone(),
                    created_at_ms: now_ms,
                    expires_at_ms,
                    status: ApprovalStatus::Pending,
                    votes: Vec::new(),
                    decided_by: None,
                    decided_at_ms: None,
                    reserved_for,
                });
                Redacted::approval_requested(
                    frozen,
                    call,
                    &outcome,
                    &answers,
                    id,
                    expires_at_ms,
                    ENGINE_VERSION,
                )
                .with_inputs(self.inputs_digest)
                .with_asks(&asks)
                .with_rules(&remembered)
                .into()
            }
        };
        let seq = tx.append(now_ms, event);
        self.history.into_iter().for_each(|entry| entry.write(tx, seq, now_ms));
        let may_give_back = outcome.verdict == Verdict::Allow && self.sealed_additions.is_some();
        let mut record = CallRecord {
            fingerprint: *self.fingerprints.call.as_bytes(),
            created_at_ms: tx.call(call).map_or(now_ms, |earlier| earlier.created_at_ms),
            decision: stored::recorded(
                &outcome,
                seq,
                card.clone(),
                self.sealed_message.is_some(),
                self.position.at,
            ),
            sealed_message: self.sealed_message,
            sealed_rules: self.sealed_rules,
            sealed_additions: self.sealed_additions,
            sealed_screening: None,
        };
        record.decision.added_at_ms = may_give_back.then_some(self.evaluated_at_ms);
        tx.put_call(call.clone(), record, self.evidence);
        match (&self.plan, outcome.verdict) {
            (Some(plan), Verdict::Allow) => plan.start(tx, call, now_ms),
            (Some(plan), Verdict::RequireApproval) => plan.prepare(tx, call),
            _ => {}
        }
        outcome.recorded(frozen, call, seq, card)
    }

    fn joinable(&self) -> Option<&[u8; 32]> {
        self.plan.as_ref().filter(|plan| plan.joins).map(|plan| &plan.content)
    }

    fn approved_card(&self) -> Option<&ApprovalId> {
        match &self.first_event {
            FirstEvent::Request(_) => None,
            FirstEvent::Approval(approving) => Some(&approving.card),
        }
    }
}
