//! The gate itself: every stage, in its fixed order.

use crate::{
    Addition, Answer, Ask, Call, CallFacts, CallProgress, FrozenRun, Observed, Outcome, Platform,
    Reading, Reason, RowRead, RuleInForce, RunState, Source, Tool, ToolKind, ToolSet, TotalRead,
    Usage, Verdict,
    permissions::{Holdings, Reach, authorize},
    review::{Consent, Reviewed, is_for_the_judge, review},
    schema::Rejection,
};

/// Validation work that takes well under a millisecond.
const QUICK_SCHEMA_WORK: u64 = 200_000;

/// Everything that a verdict depends on, apart from the policies' own answers.
#[derive(Clone, Copy)]
pub struct Inputs<'a> {
    pub platform: &'a Platform,
    pub run: &'a FrozenRun,
    pub tools: &'a ToolSet,
    pub state: &'a RunState,
    pub observed: &'a Observed,
    pub call: &'a Call,
    pub now_ms: u64,
    /// What people have approved for this call. Empty on its first pass through the gate.
    pub approved: &'a [Ask],
}

/// How long the caller can block. It never changes a verdict.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effort {
    /// Gives up, with [`Unfinished::NeedsFullEffort`], after about a millisecond.
    Quick,
    Full,
}

/// Why there is no verdict. Nothing may be recorded, and the call must not run.
#[derive(Debug, thiserror::Error)]
pub enum Unfinished {
    #[error("the call needs more than a quick evaluation")]
    NeedsFullEffort,
    #[error("{0}")]
    HostFault(String),
}

/// Runs each module of the run's frozen bundles.
pub trait Policies {
    /// The call's facts. A replay overrides this to give the recorded ones.
    fn facts(&self, inputs: &Inputs<'_>, tool: &Tool, effort: Effort) -> CallFacts {
        CallFacts::new(inputs.run, tool, inputs.call, effort)
    }

    /// Whether any policy asks about the run's earlier calls and their results.
    fn keeps_history(&self) -> bool {
        false
    }

    /// Whether any policy screens the results of the tool that a call names so.
    fn screens(&self, _tool: &str) -> bool {
        false
    }

    fn evaluate(
        &self,
        inputs: &Inputs<'_>,
        tool: &Tool,
        facts: &CallFacts,
        effort: Effort,
    ) -> Result<Vec<Answer>, Unfinished>;
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Evaluation {
    pub outcome: Outcome,
    /// Whether the call passed stage 1. If so, it counts against the budget whatever the verdict.
    pub passed_budget: bool,
    pub answers: Vec<Answer>,
    /// What a card must show. Empty unless the verdict is `require_approval`.
    pub asks: Vec<Ask>,
    /// The rules that answered an ask.
    pub remembered: Vec<RuleInForce>,
    /// The call's facts as JSON, if they had a part in it.
    pub facts: Option<String>,
    /// What the trust tier read from the facts, if it needed them.
    pub reading: Option<Reading>,
    /// What the permissions stage read from the facts, if it ran.
    pub reach: Option<Reach>,
    /// The run's holdings from now on, if it has an agent and the call is allowed.
    pub holdings: Option<Holdings>,
    /// The judge has yet to rule, and the outcome is as if it had asked.
    pub awaits_judge: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stage {
    Budget,
    FrozenSet,
    Schema,
    TrustTier,
    Policy,
    Review,
}

impl Stage {
    pub const ALL: [Self; 6] =
        [Self::Budget, Self::FrozenSet, Self::Schema, Self::TrustTier, Self::Policy, Self::Review];

    pub fn name(self) -> &'static str {
        ["budget", "frozen_set", "schema", "trust_tier", "policy", "review"][self as usize]
    }
}

/// Evaluates one call. The first denial ends it. `ended` hears of each stage's end, so that a caller
/// with a clock can time them.
pub fn evaluate(
    inputs: &Inputs<'_>,
    policies: &impl Policies,
    effort: Effort,
    ended: impl FnMut(Stage),
) -> Result<Evaluation, Unfinished> {
    let mut evaluation = run_stages(inputs, policies, effort, ended)?;
    if let Some(tool) = inputs.tools.resolve(&inputs.call.tool) {
        let outcome = &mut evaluation.outcome;
        outcome.evaluated.take_if(|_| tool.declaration.kind == ToolKind::Custom);
        if outcome.verdict == Verdict::Allow {
            outcome.quarantined = inputs.run.needs_reader(tool, outcome.trusted)
                || must_see_result(policies, inputs.call, tool);
            outcome.wants_result = policies.keeps_history();
        }
    }
    Ok(evaluation)
}

/// Whether a result must be kept from the agent until Lockgate has seen it. A private value that the
/// agent saw, and the run's history did not, could be sent anywhere.
pub fn must_see_result(policies: &impl Policies, call: &Call, tool: &Tool) -> bool {
    policies.screens(&call.tool)
        || (policies.keeps_history() && !tool.declaration.private_fields.is_empty())
}

fn run_stages(
    inputs: &Inputs<'_>,
    policies: &impl Policies,
    effort: Effort,
    mut ended: impl FnMut(Stage),
) -> Result<Evaluation, Unfinished> {
    let Inputs { run, tools, state, observed, call, now_ms, approved, .. } = *inputs;
    let denied = |outcome, passed_budget| Ok(Evaluation::bare(outcome, passed_budget));

    let budget = check_budget(run, state, observed.progress, now_ms, !approved.is_empty());
    ended(Stage::Budget);
    if let Err(outcome) = budget {
        return denied(outcome, false);
    }

    let tool =
        tools.require(&call.tool).map_err(|reason| Outcome::deny(Source::Capability, reason));
    let tool = tool.and_then(|tool| observed.verify_server(run, tool).map(|()| tool));
    ended(Stage::FrozenSet);
    let tool = match tool {
        Ok(tool) => tool,
        Err(outcome) => return denied(outcome, true),
    };

    let objection = schema_objection(run, tool, call, effort)?;
    ended(Stage::Schema);
    if let Some(reason) = objection {
        return denied(Outcome::deny(Source::Schema, reason), true);
    }

    let facts = policies.facts(inputs, tool, effort);
    let reading = run.trust_tier.reading(&facts)?;
    let objection = reading.as_ref().and_then(|reading| reading.objection(tool));
    let agent = run.agent.as_ref().filter(|_| objection.is_none());
    let reach = agent.map(|agent| facts.reach(tool, &agent.bounds)).transpose()?;
    let permitted =
        agent.zip(reach.as_ref()).map(|(agent, reach)| authorize(agent, inputs, tool, reach));
    let permitted = match objection {
        Some(reason) => Err(Outcome::deny(Source::TrustTier, reason)),
        None => permitted.transpose().map_err(|reason| Outcome::deny(Source::Permission, reason)),
    };
    let permitted = permitted.and_then(|permitted| {
        let trusted = permitted.as_ref().map(|own| own.answer_is_trusted);
        if observed.lacks_reader && run.needs_reader(tool, trusted) {
            let why = "its result is quarantined, and this caller cannot keep that from the agent";
            return Err(Outcome::deny(Source::TrustTier, Reason::new("no_reader", why)));
        }
        if observed.lacks_reader && must_see_result(policies, call, tool) {
            let why = "a policy must see its result first, and this caller cannot keep that from the agent";
            return Err(Outcome::deny(Source::TrustTier, Reason::new("result_not_screened", why)));
        }
        Ok(permitted)
    });
    ended(Stage::TrustTier);
    let permitted = match permitted {
        Ok(permitted) => permitted,
        Err(outcome) => {
            let facts = facts.used()?;
            return denied(outcome, true).map(|denial| Evaluation {
                facts,
                reading,
                reach,
                ..denial
            });
        }
    };

    let answers = policies.evaluate(inputs, tool, &facts, effort)?;
    ended(Stage::Policy);
    let native = permitted.as_ref().map_or(&[][..], |permitted| &permitted.asks);
    let ruling = observed.progress.ruling;
    // The owner of a personal connection approves each call, so no remembered rule applies.
    let is_reserved = run.binding_of(tool).is_some_and(|binding| binding.owner.is_some());
    let consent = Consent { approved, remembered: (!is_reserved).then_some(&observed.remembered) };
    let Reviewed { mut outcome, asks, remembered } =
        review(native, &answers, run.autonomous, consent, (&call.tool, ruling));
    let permitted = permitted.filter(|_| outcome.verdict == Verdict::Allow);
    outcome.trusted = permitted.as_ref().map(|permitted| permitted.answer_is_trusted);
    ended(Stage::Review);
    let holdings = permitted.map(|permitted| permitted.holdings);
    Ok(Evaluation {
        outcome,
        passed_budget: true,
        // The judge needs the conversation, which is not kept. So an ask that first appears after
        // an approval goes to a person.
        awaits_judge: ruling.is_none() && approved.is_empty() && is_for_the_judge(&answers),
        answers,
        asks,
        remembered,
        facts: facts.used()?,
        reading,
        reach,
        holdings,
    })
}

/// Stage 1 alone: the run is live and has budget left. A commit repeats this check on the stored
/// state, and goes ahead only if the result is the same.
///
/// A call that waited on a card is already `booked`, and is not counted a second time.
pub fn check_budget(
    run: &FrozenRun,
    state: &RunState,
    progress: CallProgress,
    now_ms: u64,
    booked: bool,
) -> Result<(), Outcome> {
    refuse_if_stopped(state, progress.is_interrupted)?;
    // A call books no tokens or cost, but a run that has none left may not go on acting. What a
    // call's own judgment used does not count against it.
    let spare = u64::from(!progress.passed_budget);
    let room = Usage { calls: u64::from(!booked), tokens: spare, cost: spare };
    state
        .budget
        .fits(state.used, room, now_ms.saturating_sub(run.created_at_ms))
        .map_err(|reason| Outcome::deny(Source::Budget, reason))
}

/// Whether a call that was allowed earlier may still start.
pub fn refuse_if_late(
    run: &FrozenRun,
    state: &RunState,
    is_interrupted: bool,
    now_ms: u64,
) -> Result<(), Outcome> {
    refuse_if_stopped(state, is_interrupted)?;
    let elapsed_ms = now_ms.saturating_sub(run.created_at_ms);
    let in_time = state.budget.fits(state.used, Usage::default(), elapsed_ms);
    in_time.map_err(|reason| Outcome::deny(Source::Budget, reason))
}

fn refuse_if_stopped(state: &RunState, is_interrupted: bool) -> Result<(), Outcome> {
    let reason = match (state.ended, is_interrupted) {
        (true, _) => Reason::new("run_ended", "the run has ended"),
        (_, true) => Reason::new("interrupted", "this turn was interrupted"),
        _ => return Ok(()),
    };
    Err(Outcome::deny(Source::Run, reason))
}

fn schema_objection(
    run: &FrozenRun,
    tool: &Tool,
    call: &Call,
    effort: Effort,
) -> Result<Option<Reason>, Unfinished> {
    if effort == Effort::Quick && !tool.schema.is_at_hand() {
        return Err(Unfinished::NeedsFullEffort);
    }
    let schema = match tool.schema.compiled() {
        Ok(schema) => schema,
        Err(unusable) => {
            let message = format!("`{}` cannot be called: {unusable}", tool.name);
            return Ok(Some(Reason::new("unusable_schema", message)));
        }
    };
    if !call.arguments.value().is_object() {
        let message = r#"at "" (the arguments): expected an object"#;
        return Ok(Some(Reason::new("invalid_arguments", message)));
    }
    let limit = run.limits.schema.work;
    let work = if effort == Effort::Quick { limit.min(QUICK_SCHEMA_WORK) } else { limit };
    match schema.validate(call.arguments.value(), work) {
        Ok(()) => Ok(None),
        Err(Rejection::TooCostly | Rejection::Unexplained) if work < limit => {
            Err(Unfinished::NeedsFullEffort)
        }
        Err(Rejection::TooCostly) => {
            let message =
                format!("checking these arguments is past the work limit of {limit} steps");
            Ok(Some(Reason::new("validation_too_costly", message)))
        }
        Err(rejection) => Ok(Some(Reason::new("invalid_arguments", rejection.to_string()))),
    }
}

impl Evaluation {
    /// What policies answered and read when they screened a result. It allows no call, and so adds nothing.
    pub fn of_result(answers: Vec<Answer>, facts: &CallFacts) -> Result<Self, Unfinished> {
        let outcome = Outcome::deny(Source::Policy, Reason::new("screened", ""));
        Ok(Self { answers, facts: facts.used()?, ..Self::bare(outcome, false) })
    }

    /// An outcome for which no policy was asked, and nothing was read.
    pub fn bare(outcome: Outcome, passed_budget: bool) -> Self {
        Self {
            outcome,
            passed_budget,
            answers: Vec::new(),
            asks: Vec::new(),
            remembered: Vec::new(),
            facts: None,
            reading: None,
            reach: None,
            holdings: None,
            awaits_judge: false,
        }
    }

    /// Every total that a module read. The evaluation holds only while they are unchanged.
    pub fn reads(&self) -> impl Iterator<Item = &TotalRead> {
        self.answers.iter().flat_map(|answer| &answer.reads)
    }

    /// Every row that a module looked up. The evaluation holds only while they are unchanged.
    pub fn row_reads(&self) -> impl Iterator<Item = &RowRead> {
        self.answers.iter().flat_map(|answer| &answer.row_reads)
    }

    /// Whether a module asked about the run's history. The evaluation then holds only until that grows.
    pub fn reads_history(&self) -> bool {
        self.answers.iter().any(|answer| !answer.history_reads.is_empty())
    }

    /// What to add to counters: nothing, unless the call is allowed.
    pub fn additions(&self) -> Vec<Addition> {
        if self.outcome.verdict == Verdict::Allow { self.additions_if_run() } else { Vec::new() }
    }

    /// Two versions of a bundle in one run share their counters, and then the larger addition stands
    /// for both.
    pub fn additions_if_run(&self) -> Vec<Addition> {
        let mut merged: Vec<Addition> = Vec::new();
        for addition in self.answers.iter().flat_map(|answer| &answer.additions) {
            match merged.iter_mut().find(|earlier| earlier.counter == addition.counter) {
                Some(earlier) => {
                    earlier.amount = earlier.amount.max(addition.amount);
                    earlier.keep_at_least(addition.keep_seconds);
                    earlier.give_back &= addition.give_back;
                }
                None => merged.push(*addition),
            }
        }
        merged
    }
}
