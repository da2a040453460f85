//! The gate with no store behind it, for a bundle that decides nothing yet: its test cases, a
//! backtest, and shadow mode.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use lockgate_engine::{Engine, LoadedBundle, RunPolicies, TESTS_FILE, Tests, Totals, builtin};
use lockgate_gate::{
    Addition, Answer, Arguments, Call, CallFacts, Counter, Effort, Evaluation, FrozenRun, Inputs,
    Limits, Observed, Outcome, Policies, RunId, RunState, Scope, Tool, ToolSet, Unfinished,
    Verdict,
};
use lockgate_store::CounterRecord;
use quick_cache::sync::Cache;

use crate::{Error, EvaluationRecord, Result, Standing, cases};

const COUNTERS_KEPT: usize = 200_000;
const CASES_PATIENCE: Duration = Duration::from_secs(60);

/// One bundle, and the counters that it would have.
pub struct DryRun {
    engine: Arc<Engine>,
    bundle: Arc<LoadedBundle>,
    tallies: Arc<Tallies>,
}

/// A call's first pass through the real gate, and what came of the call.
pub(crate) struct Past<'a> {
    pub now_ms: u64,
    pub state: RunState,
    pub observed: &'a Observed,
    pub answers: &'a [Answer],
    /// The answers whose additions were booked, if it was allowed.
    pub booked: &'a [Answer],
    pub was_approved: bool,
}

/// For each counter, what this bundle has added, and what was really added by the same calls.
struct Tallies(Cache<(Option<RunId>, Counter), [CounterRecord; 2]>);

struct View {
    tallies: Arc<Tallies>,
    run: RunId,
    now_ms: u64,
    really_read: Vec<(Counter, u64)>,
}

/// A run's policies, with one bundle replaced and the others' recorded answers.
struct Replaced<'a> {
    own: RunPolicies,
    recorded: &'a [Answer],
}

impl DryRun {
    pub fn new(engine: Arc<Engine>, bundle: Arc<LoadedBundle>) -> Self {
        Self { engine, bundle, tallies: Arc::new(Tallies(Cache::new(COUNTERS_KEPT))) }
    }

    pub fn bundle(&self) -> &lockgate_gate::BundleRef {
        self.bundle.reference()
    }

    /// Judges a call that has no record. Nobody approves.
    pub fn judge(
        &self,
        run: &Arc<FrozenRun>,
        tools: &ToolSet,
        call: &Call,
        now_ms: u64,
    ) -> Result<Evaluation> {
        self.judge_new(run, tools, call, now_ms, false)
    }

    /// With `was_approved`, an ask adds to its counters as an allowed call does.
    fn judge_new(
        &self,
        run: &Arc<FrozenRun>,
        tools: &ToolSet,
        call: &Call,
        now_ms: u64,
        was_approved: bool,
    ) -> Result<Evaluation> {
        let past = Past {
            now_ms,
            state: RunState::default(),
            observed: &Observed::default(),
            answers: &[],
            booked: &[],
            was_approved,
        };
        self.judge_as(run, tools, call, &past)
    }

    /// Judges a recorded call as if its run had held this bundle in place of the one of the same
    /// name. Returns the recorded answer too, or nothing if the evidence has none.
    pub fn judge_again(
        &self,
        run: &Arc<FrozenRun>,
        tools: &ToolSet,
        call: &Call,
        passes: &[EvaluationRecord],
    ) -> Result<Option<(Standing, Evaluation)>> {
        let Some((first, last)) = passes.first().zip(passes.last()) else { return Ok(None) };
        let is_allowed = last.verdict == Verdict::Allow;
        let past = Past {
            now_ms: first.now_ms,
            state: first.state,
            observed: &first.observed,
            answers: &first.answers,
            booked: if is_allowed { &last.answers } else { &[] },
            was_approved: passes.len() > 1,
        };
        let recorded =
            Standing::new(first.verdict, first.source, &first.reason.code, &first.answers);
        Ok(Some((recorded, self.judge_as(run, tools, call, &past)?)))
    }

    pub(crate) fn judge_as(
        &self,
        run: &Arc<FrozenRun>,
        tools: &ToolSet,
        call: &Call,
        past: &Past<'_>,
    ) -> Result<Evaluation> {
        let reads = past.answers.iter().flat_map(|answer| &answer.reads);
        let view = View {
            tallies: Arc::clone(&self.tallies),
            run: run.id.clone(),
            now_ms: past.now_ms,
            really_read: reads.map(|read| (read.counter, read.total)).collect(),
        };
        let own = RunPolicies {
            engine: Arc::clone(&self.engine),
            run: Arc::clone(run),
            bundles: vec![Arc::clone(&self.bundle)],
            totals: Arc::new(view),
            observer: None,
        };
        let inputs = Inputs {
            platform: &lockgate_engine::builtin::PLATFORM,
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
            &Replaced { own, recorded: past.answers },
            Effort::Full,
            drop,
        )
        .map_err(|fault| Error::Unavailable(fault.to_string()))?;
        let verdict = evaluation.outcome.verdict;
        if verdict == Verdict::Allow || (verdict == Verdict::RequireApproval && past.was_approved) {
            self.tallies.add(0, &run.id, &evaluation.answers, past.now_ms);
        }
        self.tallies.add(1, &run.id, past.booked, past.now_ms);
        Ok(evaluation)
    }

    /// The tool set that a bundle's tests name.
    pub fn tools_of(tests: &Tests, limits: &Limits) -> Result<ToolSet> {
        tool_set(tests, limits).map_err(|problem| Error::invalid(&tests.tools_name, problem))
    }

    /// Fails at the first case that does. Each starts with its counters at zero.
    pub(crate) fn pass_cases(
        &self,
        tests: &Tests,
        limits: Limits,
        secrets: &[String],
    ) -> Result<()> {
        let at = |problem: String| {
            Error::Invalid(format!(
                "{TESTS_FILE}:{}",
                problem.strip_prefix("line ").unwrap_or(&problem)
            ))
        };
        let cases = cases::read(&tests.cases).map_err(at)?;
        let tools = Self::tools_of(tests, &limits)?;
        let start = Instant::now();
        for case in cases {
            self.tallies.0.clear();
            let mut run = FrozenRun::bare(
                RunId::from_bytes([0; 16]),
                self.bundle.reference().clone(),
                tools.digest(),
                limits,
            );
            (run.trust_tier, run.autonomous) =
                (case.run.tier.unwrap_or_default(), case.run.autonomous == Some(true));
            (run.workspace, run.home, run.attributes) =
                (case.run.workspace, case.run.home, case.run.attributes);
            (run.confined, run.secrets) = (case.run.confined, secrets.into());
            let (run, mut now_ms) = (Arc::new(run), cases::DEFAULT_NOW_MS);
            for wanted in &case.calls {
                let failed = |problem: String| {
                    at(format!("{}: the case `{}` fails: {problem}", wanted.line, case.name))
                };
                if start.elapsed() > CASES_PATIENCE {
                    return Err(failed(format!(
                        "the cases are past the limit of {} seconds",
                        CASES_PATIENCE.as_secs()
                    )));
                }
                let arguments = Arguments::parse(Some(&wanted.arguments), &limits)
                    .map_err(|error| failed(error.to_string()))?;
                let call = Call {
                    id: "case".parse().map_err(Error::damaged)?,
                    tool: wanted.tool.clone(),
                    arguments,
                    site: None,
                };
                now_ms = wanted.now_ms.unwrap_or(now_ms);
                let Evaluation {
                    outcome: Outcome { verdict, source, reason, .. }, answers, ..
                } = self.judge_new(&run, &tools, &call, now_ms, wanted.approve)?;
                let differences = wanted.differences(verdict, source, &reason, &answers);
                if !differences.is_empty() {
                    return Err(failed(differences.join("; ")));
                }
            }
        }
        Ok(())
    }
}

fn tool_set(tests: &Tests, limits: &Limits) -> Result<ToolSet, String> {
    let array = match tests.tools.as_deref() {
        None => builtin::tools(&tests.tools_name).map_err(|error| error.to_string())?.to_owned(),
        Some(text) => ToolSet::array_in(text).map_err(|error| error.to_string())?.get().to_owned(),
    };
    ToolSet::parse(&array, limits).map_err(|error| error.to_string())
}

impl Tallies {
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

/// A total that was really read has calls in it that are not judged again here, so it is only
/// moved by how much more or less this bundle has added. The same bundle then reads the same.
impl Totals for View {
    fn total(&self, counter: &Counter) -> u64 {
        let sides = self.tallies.0.get(&Tallies::key(&self.run, *counter)).unwrap_or_default();
        let [own, real] = sides.map(|side| side.total_at(self.now_ms));
        match self.really_read.iter().find(|(read, _)| read == counter) {
            Some((_, total)) => total.saturating_add(own).saturating_sub(real),
            None => own,
        }
    }
}

impl Policies for Replaced<'_> {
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
        let place = self.recorded.iter().position(is_replaced).unwrap_or(self.recorded.len());
        let mut answers: Vec<_> =
            self.recorded.iter().filter(|answer| !is_replaced(answer)).cloned().collect();
        answers.splice(place..place, own);
        Ok(answers)
    }
}
