//! Commits an evaluation: its events, its call, its card, and its effects on budget and counters.

use std::sync::Arc;

use lockgate_engine::ENGINE_VERSION;
use lockgate_gate::{
    Addition, ApprovalId, CallId, CallProgress, Decision, Digest, Evaluation, FrozenRun, Name,
    Outcome, Reason, RunState, Source, TurnRef, Usage, Verdict, check_budget,
};
use lockgate_ledger::{CardEnd, Redacted};
use lockgate_store::{
    ApprovalRecord, ApprovalStatus, CallRecord, CastVote, CounterKey, CounterRecord,
    EvidenceChange, ExecutionRecord, HoldingsRecord, JudgmentRecord, Needs, RecordedDecision,
    RunTx,
};

use crate::{
    Error, Result,
    agents::HoldingsChange,
    broker::transitions::Plan,
    cards,
    evidence::ContentKey,
    judge::waiting::{Content, Standpoint, Wait},
    runs::LiveRun,
    watched::Seen,
};

/// An evaluation, and all that it assumed.
pub struct Proposal {
    pub run: Arc<LiveRun>,
    pub call: CallId,
    pub content: Content,
    pub standpoint: Standpoint,
    pub progress: CallProgress,
    pub opening: Opening,
    pub judged_at_ms: u64,
    pub judged_state: RunState,
    /// Of what it read, if evidence of that is kept.
    pub inputs_digest: Option<Digest>,
    pub reads: Vec<(CounterKey, u64)>,
    pub objects: Seen,
    /// Present in a run that has an agent.
    pub holdings: Option<HoldingsChange>,
    pub evaluation: Evaluation,
    pub additions: Vec<(CounterKey, Addition)>,
    /// The card to open, if the verdict is `require_approval` and the ask is not handed over.
    pub card: Option<ApprovalId>,
    /// Who alone may decide that card.
    pub reserved_for: Option<Name>,
    pub plan: Option<Plan>,
    pub sealed_message: Option<Vec<u8>>,
    pub sealed_rules: Option<Vec<u8>>,
    /// What the call adds to counters if it is handed over, and its user approves.
    pub sealed_additions: Option<Vec<u8>>,
    pub evidence: EvidenceChange,
}

/// What sent the call through the gate.
pub enum Opening {
    Request(Redacted),
    Approval(Approving),
}

#[derive(Clone)]
pub struct Approving {
    pub card: ApprovalId,
    /// The last vote that it needed.
    pub vote: CastVote,
}

pub enum Commit {
    Done(Decision),
    /// Something that the evaluation read has changed.
    Stale,
    Known(CallRecord),
    Joined(ExecutionRecord),
    /// The run has ended. The denial is not written, so that a dead token can store nothing.
    Ended(Outcome),
    CardTaken(ApprovalStatus),
    Waits(Wait),
}

/// All that a commit looked at, as it now stands.
pub struct Latest {
    pub counters: Vec<(CounterKey, CounterRecord)>,
    pub objects: Seen,
    pub holdings: Option<HoldingsRecord>,
    pub judgment: Option<JudgmentRecord>,
}

impl Proposal {
    pub fn needs(&self) -> Needs {
        Needs {
            call: Some(self.call.clone()),
            approval: self.approved_card().cloned(),
            counters: self.counter_keys(),
            objects: self.objects.keys(),
            holdings: self.holdings.is_some(),
            joinable: self.joinable().copied(),
            ..self.standpoint.needs(&self.call)
        }
    }

    pub fn commit(self, tx: &mut RunTx<'_>, now_ms: u64) -> (Commit, Latest) {
        let (keys, objects) = (self.counter_keys(), Seen::within(tx, self.objects.keys()));
        let call = self.call.clone();
        let commit = match self.open(tx, &objects, now_ms) {
            Ok(()) => Commit::Done(self.write(tx, now_ms)),
            Err(refusal) => *refusal,
        };
        let counters = keys.into_iter().map(|key| (key, tx.counter(&key))).collect();
        (
            commit,
            Latest {
                counters,
                objects,
                holdings: tx.holdings().cloned(),
                judgment: tx.judgment(&call).cloned(),
            },
        )
    }

    /// Checks every assumption, and only then writes the event that opens the pass.
    fn open(&self, tx: &mut RunTx<'_>, objects: &Seen, now_ms: u64) -> Result<(), Box<Commit>> {
        if tx.threads_version() != self.standpoint.threads.version {
            return Err(Commit::Stale.into());
        }
        match &self.opening {
            Opening::Request(requested) => {
                if tx.state().ended {
                    return Err(self.after_the_end(tx).into());
                }
                if let Some(known) = tx.call(&self.call) {
                    return Err(Commit::Known(known.clone()).into());
                }
                if let Some(earlier) =
                    self.joinable().and_then(|content| tx.joinable(content, now_ms))
                {
                    return Err(Commit::Joined(earlier.clone()).into());
                }
                self.check_reads(tx, objects, now_ms)?;
                if tx.judgment(&self.call) != self.standpoint.judgment.as_ref() {
                    return Err(Commit::Stale.into());
                }
                if let Some(wait) = self.standpoint.wait(
                    tx,
                    &self.run.frozen,
                    &self.call,
                    self.content,
                    &self.evaluation,
                    now_ms,
                ) {
                    return Err(Commit::Waits(wait).into());
                }
                tx.append(now_ms, requested.clone());
                if self.evaluation.passed_budget {
                    let used = &mut tx.state().used;
                    *used = used.plus(Usage::ONE_CALL).unwrap_or(*used);
                }
            }
            Opening::Approval(Approving { card, vote }) => {
                let mut card =
                    cards::claim(tx, &self.run.frozen, card, now_ms).map_err(Commit::CardTaken)?;
                self.check_reads(tx, objects, now_ms)?;
                card.votes.push(vote.clone());
                cards::mark(tx, &self.run.frozen, card, CardEnd::Approve, Some(&vote.by), now_ms);
            }
        }
        Ok(())
    }

    /// A denial and a conflict stay what they were. Whatever could let a call run does not.
    fn after_the_end(&self, tx: &RunTx<'_>) -> Commit {
        let known = tx.call(&self.call).filter(|known| !known.is_erased());
        match known {
            Some(known)
                if known.decision.verdict == Verdict::Deny
                    || known.fingerprint != *self.content.call.as_bytes() =>
            {
                Commit::Known(known.clone())
            }
            _ if !self.judged_state.ended => Commit::Stale,
            _ => Commit::Ended(Outcome {
                original_verdict: known.map(|known| known.decision.verdict),
                ..self.evaluation.outcome.clone()
            }),
        }
    }

    /// Stage 1's answer must be the same now, not its inputs: they change with every call in the run.
    fn check_reads(
        &self,
        tx: &mut RunTx<'_>,
        objects: &Seen,
        now_ms: u64,
    ) -> Result<(), Box<Commit>> {
        let booked = self.approved_card().is_some();
        let admission = |state: &RunState, at_ms| {
            check_budget(&self.run.frozen, state, self.progress, at_ms, booked)
        };
        let holds = admission(tx.state(), now_ms)
            == admission(&self.judged_state, self.judged_at_ms)
            && *objects == self.objects
            && self.holdings.as_ref().is_none_or(|change| change.is_current(tx))
            && self
                .reads
                .iter()
                .all(|(key, total)| tx.counter(key).total_at(self.judged_at_ms) == *total);
        if holds { Ok(()) } else { Err(Commit::Stale.into()) }
    }

    fn write(mut self, tx: &mut RunTx<'_>, now_ms: u64) -> Decision {
        let card = self.card.as_ref().or(self.approved_card()).cloned();
        let (frozen, call) = (&self.run.frozen, &self.call);
        let Evaluation { mut outcome, answers, asks, remembered, .. } = self.evaluation;
        self.holdings.iter_mut().for_each(|change| change.write(tx));
        if card.is_some() && outcome.verdict != Verdict::RequireApproval {
            outcome.original_verdict = Some(Verdict::RequireApproval);
        }
        for (key, addition) in &self.additions {
            let counter =
                tx.counter(key).plus(addition.amount, addition.keep_seconds, self.judged_at_ms);
            tx.put_counter(&self.run.tenant, *key, counter);
        }

        let event = match &self.card {
            None => Redacted::tool_decision(
                frozen,
                call,
                &outcome,
                &answers,
                card.as_ref(),
                ENGINE_VERSION,
            ),
            Some(id) => {
                let expires_at_ms = now_ms + frozen.approval_timeout_seconds * 1000;
                tx.put_approval(ApprovalRecord {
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
                    reserved_for: self.reserved_for,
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
            }
        };
        let event = event.with_inputs(self.inputs_digest).with_asks(&asks).with_rules(&remembered);
        let seq = tx.append(now_ms, event);
        let record = CallRecord {
            fingerprint: *self.content.call.as_bytes(),
            created_at_ms: tx.call(call).map_or(now_ms, |earlier| earlier.created_at_ms),
            decision: recorded(
                &outcome,
                seq,
                card.clone(),
                self.sealed_message.is_some(),
                self.standpoint.at,
            ),
            sealed_message: self.sealed_message,
            sealed_rules: self.sealed_rules,
            sealed_additions: self.sealed_additions,
        };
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
        match &self.opening {
            Opening::Request(_) => None,
            Opening::Approval(approving) => Some(&approving.card),
        }
    }

    fn counter_keys(&self) -> Vec<CounterKey> {
        self.reads
            .iter()
            .map(|(key, _)| *key)
            .chain(self.additions.iter().map(|(key, _)| *key))
            .collect()
    }
}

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
        turn,
        user_approved: None,
    }
}

/// The decision that a stored call stands at.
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
        turn: _,
        user_approved: _,
    } = known.decision;
    let message = match known.sealed_message {
        Some(sealed) => content.unseal(&sealed)?,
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
        remember,
    };
    Ok(outcome.recorded(run, call, seq, approval_id))
}
