//! The redactor: the only way from what the gate saw to what the ledger may hold.

use lockgate_gate::{
    Answer, ApprovalId, Ask, Budget, Call, CallId, Code, Digest, Evaluated, ExecutionStatus,
    FrozenRun, IntentType, Name, Outcome, ReservationKey, ResultVerdict, RuleInForce,
    ThreadMessageType, ToolSet, TurnRef, Usage, Verdict, permissions::Question,
};
use serde::{Deserialize, Serialize};

use crate::event::{
    Booking, BudgetChange, CardEnd, DecisionFields, Event, Inference, ModelCall, ModuleRecord,
    Receipt, RequestedTool,
};

/// An event with names, codes, digests and usage, and nothing else.
#[derive(Clone, Debug)]
pub struct Redacted(pub(crate) Event);

/// Random for each call and kept with its evidence, so that a short argument cannot be guessed
/// from its digest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Salt(Digest);

/// What pins a screened result.
pub struct ResultDigests {
    /// It hides the next two.
    pub salt: Salt,
    /// Of the result's text.
    pub result: Digest,
    /// Of what the agent is shown, if that is redacted.
    pub shown: Option<Digest>,
    /// Of its evidence, and salted already.
    pub inputs: Option<Digest>,
}

impl Salt {
    pub fn from_random(bytes: [u8; 32]) -> Self {
        Self(Digest::from_bytes(bytes))
    }

    /// SHA-256 of the salt's 32 bytes, then the text.
    pub fn digest(&self, text: &str) -> Digest {
        Digest::of_pair(self.0.as_bytes(), text.as_bytes())
    }

    /// The salted digest of a digest's text, `sha256:…`.
    pub fn hide(&self, digest: Digest) -> Digest {
        self.digest(&digest.to_string())
    }
}

impl Redacted {
    pub(crate) fn card(&self) -> Option<&ApprovalId> {
        match &self.0 {
            Event::ApprovalRequested { fields, .. } => fields.approval_id.as_ref(),
            Event::ApprovalDecided { approval_id, .. } => Some(approval_id),
            _ => None,
        }
    }

    /// `run_digest` is that of the stored record of `run`, which pins what the event leaves out.
    pub fn run_created(run: &FrozenRun, run_digest: Digest, budget: Budget, by: &Name) -> Self {
        Self(Event::RunCreated {
            by: by.clone(),
            run_digest,
            policy_digest: run.policy_digest,
            bundles: run.bundles.clone(),
            tools_digest: run.tools_digest,
            trust_tier: run.trust_tier,
            autonomous: run.autonomous,
            confined: run.confined,
            budget,
        })
    }

    pub fn run_ended(by: &Name, revoked: Option<Digest>) -> Self {
        Self(Event::RunEnded { by: by.clone(), revoked })
    }

    pub fn yolo_chosen(by: &Name, on: bool) -> Self {
        Self(Event::YoloChosen { by: by.clone(), on })
    }

    pub fn tool_requested(call: &Call, tools: &ToolSet, salt: &Salt) -> Self {
        let known = tools.get(&call.tool);
        Self(Event::ToolRequested {
            tool_call_id: call.id.clone(),
            tool: match known {
                Some(tool) => RequestedTool::Known(tool.name.clone()),
                None => RequestedTool::Unknown(salt.digest(&call.tool)),
            },
            tool_pattern: known
                .is_none()
                .then(|| tools.pattern_for(&call.tool))
                .flatten()
                .map(|pattern| pattern.name.clone()),
            arguments_digest: salt.digest(call.arguments.text()),
            site_digest: call.site_text().map(|text| salt.digest(&text)),
            turn: None,
        })
    }

    /// Records the turn in which a call was made, if the run uses turns.
    pub fn in_turn(mut self, at: &TurnRef) -> Self {
        if let Event::ToolRequested { turn, .. } = &mut self.0 {
            *turn = (!at.is_default()).then(|| at.clone());
        }
        self
    }

    pub fn intent_posted(
        id: &CallId,
        intent: IntentType,
        by: &Name,
        thread: &Name,
        call: Option<&CallId>,
        (text, salt): (&str, Salt),
    ) -> Self {
        Self(Event::IntentPosted {
            id: id.clone(),
            intent,
            by: by.clone(),
            thread: thread.clone(),
            tool_call_id: call.cloned(),
            text_digest: salt.digest(text),
        })
    }

    pub fn thread_messaged(
        id: &CallId,
        message: ThreadMessageType,
        origin: u64,
        thread: &Name,
        (text, salt): (&str, Salt),
    ) -> Self {
        Self(Event::ThreadMessaged {
            id: id.clone(),
            message,
            origin,
            thread: thread.clone(),
            text_digest: salt.digest(text),
        })
    }

    pub fn turn_started(thread: &Name, trigger: u64, attempt: u32) -> Self {
        Self(Event::TurnStarted { thread: thread.clone(), trigger, attempt })
    }

    pub fn thread_interrupted(thread: &Name, by: &Name) -> Self {
        Self(Event::ThreadInterrupted { thread: thread.clone(), by: by.clone() })
    }

    pub fn thread_paused(thread: &Name, call: &CallId, cap: &Code) -> Self {
        Self(Event::ThreadPaused {
            thread: thread.clone(),
            tool_call_id: call.clone(),
            code: cap.clone(),
        })
    }

    pub fn thread_resumed(thread: &Name) -> Self {
        Self(Event::ThreadResumed { thread: thread.clone() })
    }

    pub fn judge_ruled(receipt: Receipt) -> Self {
        Self(Event::JudgeRuled(receipt))
    }

    pub fn reader_read(call: &CallId, inference: Inference) -> Self {
        Self(Event::ReaderRead { tool_call_id: call.clone(), inference })
    }

    pub fn run_erased(by: &Name) -> Self {
        Self(Event::RunErased { by: by.clone() })
    }

    /// `card` is the one that the call last waited on, if any. An ask with no card of its own was
    /// handed over to the agent's prompt.
    pub fn tool_decision(
        run: &FrozenRun,
        call: &CallId,
        outcome: &Outcome,
        answers: &[Answer],
        card: Option<&ApprovalId>,
        engine: &'static str,
    ) -> Self {
        let fields = decision_fields(run, call, outcome, answers, card, engine);
        Self(match outcome.verdict {
            Verdict::RequireApproval => Event::ApprovalHandedOver(fields),
            Verdict::Allow | Verdict::Deny => Event::ToolDecision(fields),
        })
    }

    pub fn approval_requested(
        run: &FrozenRun,
        call: &CallId,
        outcome: &Outcome,
        answers: &[Answer],
        card: &ApprovalId,
        expires_at_ms: u64,
        engine: &'static str,
    ) -> Self {
        let fields = decision_fields(run, call, outcome, answers, Some(card), engine);
        Self(Event::ApprovalRequested { fields, expires_at_ms })
    }

    /// Pins the evidence of what an evaluation read, by its salted digest.
    pub fn with_inputs(mut self, digest: Option<Digest>) -> Self {
        if let Event::ToolDecision(fields)
        | Event::ApprovalHandedOver(fields)
        | Event::ApprovalRequested { fields, .. } = &mut self.0
        {
            fields.inputs_digest = digest;
        }
        self
    }

    /// Names the rules that answered an ask.
    pub fn with_rules(mut self, rules: &[RuleInForce]) -> Self {
        if let Event::ToolDecision(fields)
        | Event::ApprovalHandedOver(fields)
        | Event::ApprovalRequested { fields, .. } = &mut self.0
        {
            fields.remembered = rules.iter().map(|rule| rule.id.clone()).collect();
        }
        self
    }

    /// Says whom a card of the permissions stage is for, and which permissions it would grant.
    pub fn with_asks(mut self, asks: &[Ask]) -> Self {
        if let Event::ApprovalRequested { fields, .. } = &mut self.0 {
            fields.answered_by = asks.first().and_then(Ask::answerer).cloned();
            fields.asks_for = asks
                .iter()
                .filter_map(|ask| match &ask.native.as_ref()?.question {
                    Question::Grant(grant) => Some(grant.permission),
                    _ => None,
                })
                .collect();
            fields.asks_for.dedup();
        }
        self
    }

    /// What the agent's own user said to an ask that was handed over.
    pub fn approval_answered(call: &CallId, is_approved: bool) -> Self {
        let decision = if is_approved { CardEnd::Approve } else { CardEnd::Deny };
        Self(Event::ApprovalAnswered { tool_call_id: call.clone(), decision })
    }

    /// An approval that is not the last that its card needs.
    pub fn approval_voted(call: &CallId, card: &ApprovalId, by: &Name, groups: &[Name]) -> Self {
        Self(Event::ApprovalVoted {
            tool_call_id: call.clone(),
            approval_id: card.clone(),
            by: by.clone(),
            groups: groups.into(),
        })
    }

    pub fn approval_decided(
        call: &CallId,
        card: &ApprovalId,
        decision: CardEnd,
        by: Option<&Name>,
    ) -> Self {
        Self(Event::ApprovalDecided {
            tool_call_id: call.clone(),
            approval_id: card.clone(),
            decision,
            by: by.cloned(),
        })
    }

    pub fn tool_started(call: &CallId, connection: Option<&Name>) -> Self {
        Self(Event::ToolStarted { tool_call_id: call.clone(), connection: connection.cloned() })
    }

    pub fn tool_withheld(call: &CallId, denial: &Outcome) -> Self {
        Self(Event::ToolWithheld {
            tool_call_id: call.clone(),
            source: denial.source,
            code: denial.reason.code.clone(),
        })
    }

    /// `result` is the digest of the result's text, and the salt to hide it with.
    pub fn tool_brokered(
        call: &CallId,
        outcome: ExecutionStatus,
        latency_ms: u64,
        result: Option<(Digest, Salt)>,
    ) -> Self {
        let result_digest = result.map(|(digest, salt)| salt.hide(digest));
        Self(Event::ToolBrokered { tool_call_id: call.clone(), outcome, latency_ms, result_digest })
    }

    pub fn tool_screened(
        call: &CallId,
        (verdict, codes): (ResultVerdict, &[Code]),
        answers: &[Answer],
        ResultDigests { salt, result, shown, inputs }: ResultDigests,
        engine: &'static str,
    ) -> Self {
        Self(Event::ToolScreened {
            tool_call_id: call.clone(),
            verdict,
            codes: codes.into(),
            failed: false,
            unvouched: false,
            result_digest: salt.hide(result),
            shown_digest: shown.map(|shown| salt.hide(shown)),
            inputs_digest: inputs,
            modules: answers.iter().map(module_record).collect(),
            engine,
        })
    }

    /// Says whether a screened result is an error, and whether anyone but the agent vouches for it.
    pub fn reported(mut self, is_error: bool, is_vouched: bool) -> Self {
        if let Event::ToolScreened { failed, unvouched, .. } = &mut self.0 {
            (*failed, *unvouched) = (is_error, !is_vouched);
        }
        self
    }

    /// `by` is the member who reported the failure, unless the broker saw it.
    pub fn counters_given_back(call: &CallId, outcome: ExecutionStatus, by: Option<&Name>) -> Self {
        Self(Event::CountersGivenBack { tool_call_id: call.clone(), outcome, by: by.cloned() })
    }

    pub fn model_called(call: ModelCall) -> Self {
        Self(Event::ModelCalled(call))
    }

    pub fn git_requested(connection: &Name) -> Self {
        Self(Event::GitRequested { connection: connection.clone() })
    }

    pub fn budget_raised(from: Budget, to: Budget, by: &Name) -> Self {
        Self(Event::BudgetRaised { by: by.clone(), from, to })
    }

    pub fn reservation(change: BudgetChange, key: &ReservationKey, usage: Usage) -> Self {
        let booking = Booking { key: key.clone(), usage };
        Self(match change {
            BudgetChange::Reserved => Event::BudgetReserved(booking),
            BudgetChange::Settled => Event::BudgetSettled(booking),
            BudgetChange::Released => Event::BudgetReleased(booking),
            BudgetChange::Expired => Event::BudgetExpired(booking),
        })
    }
}

fn decision_fields(
    run: &FrozenRun,
    call: &CallId,
    outcome: &Outcome,
    answers: &[Answer],
    card: Option<&ApprovalId>,
    engine: &'static str,
) -> DecisionFields {
    DecisionFields {
        tool_call_id: call.clone(),
        verdict: outcome.verdict,
        source: outcome.source,
        code: outcome.reason.code.clone(),
        original_verdict: outcome.original_verdict,
        approval_id: card.cloned(),
        trusted: outcome.trusted,
        evaluated_permission: outcome.evaluated.map(Evaluated::permission),
        evaluation: outcome.evaluated.and_then(Evaluated::evaluation),
        quarantined: outcome.quarantined,
        asks_for: Vec::new(),
        answered_by: None,
        remembered: Vec::new(),
        policy_digest: run.policy_digest,
        inputs_digest: None,
        modules: answers.iter().map(module_record).collect(),
        engine,
    }
}

fn module_record(answer: &Answer) -> ModuleRecord {
    let (verdict, reason) = answer.verdict.parts();
    ModuleRecord {
        bundle: answer.bundle.clone(),
        policy: answer.policy.clone(),
        digest: answer.module,
        verdict,
        code: reason.map(|reason| reason.code.clone()),
        fuel: answer.fuel,
    }
}
