//! Evaluates calls against one bundle without the store, for test cases, backtests and shadow mode.

use std::sync::Arc;

use lockgate_api::{Error, EvaluationRecord, Result, Standing};
use lockgate_engine::{Engine, LoadedBundle, RunPolicies, Totals, builtin::PLATFORM};
use lockgate_gate::{
    Addition, Answer, BundleRef, Call, CallFacts, Counter, Effort, Evaluation, FrozenRun, Inputs,
    Observed, Policies, RunId, RunState, Scope, Tool, ToolSet, Unfinished, Verdict,
};
use lockgate_store::CounterRecord;
use quick_cache::sync::Cache;

const COUNTERS_KEPT: usize = 200_000;
/// The positions in each pair of [`CounterTotals`].
const OWN: usize = 0;
const REAL: usize = 1;

/// One bundle, and the counters that it would have.
pub struct DryRun {
    engine: Arc<Engine>,
    bundle: Arc<LoadedBundle>,
    totals: Arc<CounterTotals>,
}

/// What the real gate saw when it first evaluated a call, and how the call ended.
pub(super) struct PastCall<'a> {
    pub now_ms: u64,
    pub state: RunState,
    pub observed: &'a Observed,
    pub answers: &'a [Answer],
    /// The answers whose additions reached the real counters. Empty unless the call was allowed.
    pub booked: &'a [Answer],
    pub was_approved: bool,
}

/// For each counter, what this bundle has added, and what was really added by the same calls.
struct CounterTotals(Cache<(Option<RunId>, Counter), [CounterRecord; 2]>);

struct AdjustedTotals {
    totals: Arc<CounterTotals>,
    run: RunId,
    now_ms: u64,
    really_read: Vec<(Counter, u64)>,
}

/// A run's policies, with one bundle replaced and the others' recorded answers.
struct WithCandidate<'a> {
    own: RunPolicies,
    recorded: &'a [Answer],
}

impl DryRun {
    pub fn new(engine: Arc<Engine>, bundle: Arc<LoadedBundle>) -> Self {
        Self { engine, bundle, totals: Arc::new(CounterTotals(Cache::new(COUNTERS_KEPT))) }
    }

    pub fn bundle(&self) -> &BundleRef {
        self.bundle.reference()
    }

    /// Evaluates a new call, assuming that nobody approves it.
    pub fn evaluate(
        &self,
        run: &Arc<FrozenRun>,
        tools: &ToolSet,
        call: &Call,
        now_ms: u64,
    ) -> Result<Evaluation> {
        let past = PastCall {
            now_ms,
            state: RunState::default(),
            observed: &Observed::default(),
            answers: &[],
            booked: &[],
            was_approved: false,
        };
        self.evaluate_as(run, tools, call, &past)
    }

    /// Evaluates a recorded call as if its run had held this bundle instead of the one of the same
    /// name. Returns the recorded answer too, or nothing if the evidence has none.
    pub fn evaluate_again(
        &self,
        run: &Arc<FrozenRun>,
        tools: &ToolSet,
        call: &Call,
        passes: &[EvaluationRecord],
    ) -> Result<Option<(Standing, Evaluation)>> {
        let Some((first, last)) = passes.first().zip(passes.last()) else { return Ok(None) };
        let is_allowed = last.verdict == Verdict::Allow;
        let past = PastCall {
            now_ms: first.now_ms,
            state: first.state,
            observed: &first.observed,
            answers: &first.answers,
            booked: if is_allowed { &last.answers } else { &[] },
            was_approved: passes.len() > 1,
        };
        let recorded =
            Standing::new(first.verdict, first.source, &first.reason.code, &first.answers);
        Ok(Some((recorded, self.evaluate_as(run, tools, call, &past)?)))
    }

    pub(super) fn evaluate_as(
        &self,
        run: &Arc<FrozenRun>,
        tools: &ToolSet,
        call: &Call,
        past: &PastCall<'_>,
    ) -> Result<Evaluation> {
        let reads = past.answers.iter().flat_map(|answer| &answer.reads);
        let totals = AdjustedTotals {
            totals: Arc::clone(&self.totals),
            run: run.id.clone(),
            now_ms: past.now_ms,
            really_read: reads.map(|read| (read.counter, read.total)).collect(),
        };
        let own = RunPolicies {
            engine: Arc::clone(&self.engine),
            run: Arc::clone(run),
            bundles: vec![Arc::clone(&self.bundle)],
            totals: Arc::new(totals),
            observer: None,
        };
        let inputs = Inputs {
            platform: &PLATFORM,
            run,
            tools,
            state: &past.state,
            observed: past.observed,
            call,
            now_ms: past.now_ms,
            approved: &[],
        };
        let evaluation = lockgate_gate::evaluate(
            &inputs,
            &WithCandidate { own, recorded: past.answers },
            Effort::Full,
            drop,
        )
        .map_err(|fault| Error::Unavailable(fault.to_string().into()))?;
        let verdict = evaluation.outcome.verdict;
        if verdict == Verdict::Allow || (verdict == Verdict::RequireApproval && past.was_approved) {
            self.totals.add(OWN, &run.id, &evaluation.answers, past.now_ms);
        }
        self.totals.add(REAL, &run.id, past.booked, past.now_ms);
        Ok(evaluation)
    }
}

impl CounterTotals {
    fn key(run: &RunId, counter: Counter) -> (Option<RunId>, Counter) {
        ((counter.scope == Scope::Run).then(|| run.clone()), counter)
    }

    fn add(&self, side: usize, run: &RunId, answers: &[Answer], now_ms: u64) {
        for Addition { counter, amount, keep_seconds } in
            answers.iter().flat_map(|answer| &answer.additions)
        {
            let key = Self::key(run, *counter);
            let mut sides = self.0.get(&key).unwrap_or_default();
            sides[side] = sides[side].plus(*amount, *keep_seconds, now_ms);
            self.0.insert(key, sides);
        }
    }
}

/// A recorded total includes calls that are not evaluated here, so it is only adjusted by how much
/// more or less this bundle has added. An unchanged bundle then reads the recorded total.
impl Totals for AdjustedTotals {
    fn total(&self, counter: &Counter) -> u64 {
        let sides = self.totals.0.get(&CounterTotals::key(&self.run, *counter)).unwrap_or_default();
        let [own, real] = sides.map(|side| side.total_at(self.now_ms));
        match self.really_read.iter().find(|(read, _)| read == counter) {
            Some((_, total)) => total.saturating_add(own).saturating_sub(real),
            None => own,
        }
    }
}

impl Policies for WithCandidate<'_> {
    fn evaluate(
        &self,
        inputs: &Inputs<'_>,
        tool: &Tool,
        facts: &CallFacts,
        effort: Effort,
    ) -> Result<Vec<Answer>, Unfinished> {
        let own = self.own.evaluate(inputs, tool, facts, effort)?;
        let is_replaced =
            |answer: &Answer| own.first().is_some_and(|first| first.bundle == answer.bundle);
        let position = self.recorded.iter().position(is_replaced).unwrap_or(self.recorded.len());
        let mut answers: Vec<_> =
            self.recorded.iter().filter(|answer| !is_replaced(answer)).cloned().collect();
        answers.splice(position..position, own);
        Ok(answers)
    }
}
