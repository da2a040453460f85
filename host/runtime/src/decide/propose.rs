//! Turns an evaluation into what the commit will write. All the sealing, digesting and rendering is done here,
//! so that none of it happens under the run's lock.

use std::sync::Arc;

use lockgate_api::{Error, EvaluationRecord, Result, new_id};
use lockgate_engine::ENGINE_VERSION;
use lockgate_gate::{
    ApprovalId, Ask, Call, Digest, Evaluation, Name, Policies, Verdict, permissions::Answerer,
};
use lockgate_history::Entry;
use lockgate_ledger::{Redacted, Rendered};
use lockgate_store::EvidenceChange;
use serde_json::value::RawValue;

use super::{
    case::Case,
    commit::{FirstEvent, LastEvent, Proposal},
    decider::Decider,
    pass::{Pass, PassCause},
    retry::Fingerprints,
    waiting::ThreadPosition,
};
use crate::{
    calls::{seal_additions, seal_evaluated, stored},
    identity::EXTERNAL,
    runs::{LiveRun, SealedEntry},
};

impl Decider {
    pub(super) fn propose(
        &self,
        pass: &mut Pass<'_>,
        case: &Case,
        mut evaluation: Evaluation,
        position: ThreadPosition,
        fingerprints: Fingerprints,
    ) -> Result<Box<Proposal>> {
        let (frozen, id) = (&pass.run.frozen, &case.call.id);
        let reserved_for = reserved_for(case, &evaluation.asks);
        let asks = evaluation.outcome.verdict == Verdict::RequireApproval;
        let is_handed_over = asks
            && pass.request.hand_over
            && reserved_for.is_none()
            && can_hand_over(case, &evaluation.asks);
        let card = (asks && !is_handed_over).then(|| ApprovalId::from_bytes(new_id(case.now_ms)));
        let mut handed_over = Vec::new();
        let kept_additions = if is_handed_over {
            handed_over
                .extend(evaluation.asks.iter().filter(|ask| !ask.remember.is_empty()).cloned());
            evaluation.additions_if_run()
        } else {
            let mut additions = evaluation.additions();
            additions.retain(|addition| addition.give_back && addition.amount > 0);
            additions
        };
        let sealed_additions = seal_additions(&self.keys, &frozen.id, id, &kept_additions)?;

        let evidence = &mut pass.request.evidence;
        evidence.turn = position.at.clone();
        let (mut sealed_evidence, mut inputs_digest) = (None, None);
        if frozen.evidence || card.is_some() {
            let record = evaluation_record(case, &mut evaluation, card.as_ref(), handed_over)?;
            let (sealed, digest) = seal_evaluated(evidence, &record, &self.keys, &frozen.id, id)?;
            (sealed_evidence, inputs_digest) = (Some(sealed), Some(digest));
            evaluation.answers = record.answers;
        }

        let first_event = match &pass.cause {
            PassCause::Approval(approving) => FirstEvent::Approval(approving.clone()),
            PassCause::Request { .. } => FirstEvent::Request(
                Redacted::tool_requested(&case.call, &case.tools, &evidence.salt)
                    .in_turn(&position.at)
                    .into(),
            ),
        };
        let approved_card = match &pass.cause {
            PassCause::Approval(approving) => Some(&approving.card),
            PassCause::Request { .. } => None,
        };
        if approved_card.is_some() && !asks {
            evaluation.outcome.original_verdict = Some(Verdict::RequireApproval);
        }
        let last_event = match card {
            Some(id) => LastEvent::Card { id, reserved_for },
            None => {
                LastEvent::Decision(decision_event(case, &evaluation, approved_card, inputs_digest))
            }
        };
        // It is large, and passes through several futures on its way to the commit.
        Ok(Box::new(Proposal {
            run: Arc::clone(pass.run),
            call: id.clone(),
            fingerprints,
            first_event,
            position,
            progress: case.observed.progress,
            evaluated_at_ms: case.now_ms,
            evaluated_state: case.state,
            inputs_digest,
            plan: pass.plan().cloned(),
            sealed_message: stored::seal_message(&evaluation.outcome, pass.content)?,
            sealed_rules: stored::seal_rules(&evaluation.outcome, pass.content)?,
            sealed_additions,
            evidence: EvidenceChange::Set(sealed_evidence),
            history: self.history_entry(pass.run, case, &evaluation)?,
            last_event,
            evaluation,
        }))
    }

    /// A call that is past the budget, or names no tool, adds nothing to the history.
    fn history_entry(
        &self,
        run: &LiveRun,
        case: &Case,
        evaluation: &Evaluation,
    ) -> Result<Option<SealedEntry>> {
        let Call { id, tool, arguments, .. } = &*case.call;
        let is_kept = case.history.is_some() && evaluation.passed_budget;
        let Some(frozen) = is_kept.then(|| case.tools.resolve(tool)).flatten() else {
            return Ok(None);
        };
        let (verdict, declaration) = (evaluation.outcome.verdict, &frozen.declaration);
        let entry = Entry::call(id, tool, arguments.text(), verdict, declaration, case.now_ms);
        self.inputs.histories.seal(run, &entry).map(Some)
    }
}

fn decision_event(
    case: &Case,
    Evaluation { outcome, answers, asks, remembered, .. }: &Evaluation,
    card: Option<&ApprovalId>,
    inputs_digest: Option<Digest>,
) -> Rendered {
    let (run, call) = (&case.policies.run, &case.call.id);
    let event = Redacted::tool_decision(run, call, outcome, answers, card, ENGINE_VERSION);
    event.with_inputs(inputs_digest).with_asks(asks).with_rules(remembered).into()
}

/// Who alone may decide a card with these asks. `None` if the card is for the tenant's approvers.
fn reserved_for(case: &Case, asks: &[Ask]) -> Option<Name> {
    let owner = case.binding().and_then(|binding| binding.owner.as_ref());
    match (owner, asks.first()?.answerer()) {
        (Some(owner), _) => Some(owner.id.clone()),
        (_, Some(Answerer::User)) => Some(case.policies.run.agent.as_ref()?.user.id.clone()),
        (_, Some(Answerer::External(_))) => Some(Name::constant(EXTERNAL)),
        _ => None,
    }
}

/// Whether the agent's own prompt may replace a card. It may not where the run's holdings or history depend
/// on the answer, or for a quarantined tool, whose result the agent would then see.
fn can_hand_over(case: &Case, asks: &[Ask]) -> bool {
    let run = &case.policies.run;
    run.hand_over
        && run.agent.is_none()
        && case.history.is_none()
        && !case.policies.screens(&case.call.tool)
        && !case.tools.resolve(&case.call.tool).is_some_and(|tool| run.quarantines(tool))
        && asks.iter().all(Ask::can_be_handed_over)
}

/// Moves into the record those parts of `evaluation` that the commit does not need, and its answers,
/// which must be put back.
fn evaluation_record(
    case: &Case,
    evaluation: &mut Evaluation,
    card: Option<&ApprovalId>,
    handed_over: Vec<Ask>,
) -> Result<EvaluationRecord> {
    let facts = evaluation.facts.take().map(RawValue::from_string);
    Ok(EvaluationRecord {
        now_ms: case.now_ms,
        state: case.state,
        observed: case.observed.clone(),
        answers: std::mem::take(&mut evaluation.answers),
        facts: facts.transpose().map_err(Error::damaged)?,
        reading: evaluation.reading.take(),
        reach: evaluation.reach.take(),
        verdict: evaluation.outcome.verdict,
        source: evaluation.outcome.source,
        reason: evaluation.outcome.reason.clone(),
        card: card.map(|id| (id.clone(), evaluation.asks.clone())),
        handed_over,
    })
}
