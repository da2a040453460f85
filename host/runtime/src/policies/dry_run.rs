//! Evaluates calls that were already decided against another bundle, for backtests and shadow mode.

use std::sync::Arc;

use lockgate_api::{Error, Result};
use lockgate_engine::{Engine, LoadedBundle, RunPolicies, builtin::PLATFORM};
use lockgate_gate::{
    Answer, BundleRef, Call, CallFacts, CallId, Effort, Evaluation, FrozenRun, Inputs, Observed,
    Policies, RunId, RunState, Tool, ToolSet, Unfinished, Verdict,
};
use lockgate_results::Returned;

use super::dry_run_reads::{CounterTotals, Lacking, Reads, Sources};

/// One bundle, and the counters that it would have.
pub struct DryRun {
    engine: Arc<Engine>,
    bundle: Arc<LoadedBundle>,
    totals: Arc<CounterTotals>,
}

/// What the real gate saw when it evaluated a call, or screened its result.
pub struct PastCall<'a> {
    pub run: &'a Arc<FrozenRun>,
    pub tools: &'a ToolSet,
    pub call: &'a Call,
    pub now_ms: u64,
    pub state: RunState,
    pub observed: &'a Observed,
    pub answers: &'a [Answer],
    /// What answers a read that the real policies did not make.
    pub sources: &'a Sources,
}

/// A run's policies, with one bundle replaced and the others' recorded answers.
struct WithCandidate<'a> {
    bundle: &'a BundleRef,
    own: RunPolicies,
    reads: Arc<Reads>,
    recorded: &'a [Answer],
}

impl DryRun {
    pub fn new(engine: Arc<Engine>, bundle: Arc<LoadedBundle>) -> Self {
        Self { engine, bundle, totals: Arc::default() }
    }

    pub fn bundle(&self) -> &LoadedBundle {
        &self.bundle
    }

    /// Evaluates a call as if its run had held this bundle instead of the one of the same name.
    /// `booked` are the answers whose additions reached the real counters.
    pub fn evaluate(
        &self,
        past: &PastCall<'_>,
        booked: &[Answer],
        was_approved: bool,
    ) -> Result<Result<Evaluation, Lacking>> {
        let policies = self.policies(past);
        let evaluation = lockgate_gate::evaluate(&past.inputs(), &policies, Effort::Full, drop);
        let evaluation = evaluation.map_err(unavailable)?;
        if let Some(lacking) = policies.reads.lacking(&evaluation.answers) {
            return Ok(Err(lacking));
        }
        let verdict = evaluation.outcome.verdict;
        let runs =
            verdict == Verdict::Allow || (verdict == Verdict::RequireApproval && was_approved);
        let own = if runs { &evaluation.answers[..] } else { &[] };
        self.totals.add(&past.run.id, &past.call.id, [own, booked], past.now_ms);
        Ok(Ok(evaluation))
    }

    /// The answers to a result, with this bundle's in place of those of the same name.
    pub fn screen(
        &self,
        past: &PastCall<'_>,
        result: &Arc<Returned>,
    ) -> Result<Result<Vec<Answer>, Lacking>> {
        let (policies, inputs) = (self.policies(past), past.inputs());
        let tool = past.tools.resolve(&past.call.tool).ok_or(Error::NotFound("tool"))?;
        let facts = policies.facts(&inputs, tool, Effort::Full);
        let own = policies.own.screen(&inputs, tool, &facts, result, Effort::Full);
        let own = own.map_err(unavailable)?;
        Ok(policies.reads.lacking(&own).map_or_else(|| Ok(policies.among_recorded(own)), Err))
    }

    /// Notes that a call provably failed.
    pub fn give_back(&self, run: &RunId, call: &CallId) {
        self.totals.give_back(run, call);
    }

    fn policies<'a>(&'a self, past: &PastCall<'a>) -> WithCandidate<'a> {
        let reads = Reads::new(&self.totals, &past.run.id, past.answers, past.sources, past.now_ms);
        let own = RunPolicies {
            engine: Arc::clone(&self.engine),
            run: Arc::clone(past.run),
            bundles: vec![Arc::clone(&self.bundle)],
            totals: reads.clone(),
            tables: reads.clone(),
            history: reads.clone(),
            observer: None,
        };
        WithCandidate { bundle: self.bundle.reference(), own, reads, recorded: past.answers }
    }
}

impl PastCall<'_> {
    fn inputs(&self) -> Inputs<'_> {
        let Self { run, tools, call, now_ms, ref state, observed, .. } = *self;
        Inputs { platform: &PLATFORM, run, tools, state, observed, call, now_ms, approved: &[] }
    }
}

impl WithCandidate<'_> {
    fn among_recorded(&self, own: Vec<Answer>) -> Vec<Answer> {
        let is_replaced = |answer: &Answer| answer.bundle == self.bundle.name;
        let position = self.recorded.iter().position(is_replaced).unwrap_or(self.recorded.len());
        let mut answers: Vec<_> =
            self.recorded.iter().filter(|answer| !is_replaced(answer)).cloned().collect();
        answers.splice(position..position, own);
        answers
    }
}

impl Policies for WithCandidate<'_> {
    fn keeps_history(&self) -> bool {
        self.own.keeps_history()
    }

    fn screens(&self, tool: &str) -> bool {
        self.own.screens(tool)
    }

    fn evaluate(
        &self,
        inputs: &Inputs<'_>,
        tool: &Tool,
        facts: &CallFacts,
        effort: Effort,
    ) -> Result<Vec<Answer>, Unfinished> {
        Ok(self.among_recorded(self.own.evaluate(inputs, tool, facts, effort)?))
    }
}

fn unavailable(fault: Unfinished) -> Error {
    Error::Unavailable(fault.to_string().into())
}
