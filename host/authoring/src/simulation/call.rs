//! Evaluates one call, or screens its result, against counters in memory.

use std::{collections::HashMap, hash::Hash, sync::Arc};

use lockgate_api::{Error, Result};
use lockgate_engine::{Engine, LoadedBundle, RunPolicies, Tables, Totals, builtin::PLATFORM};
use lockgate_gate::{
    Addition, Answer, Ask, Call, Counter, Effort, Evaluation, FrozenRun, Inputs, Observed,
    Policies, RunState, Scope, ToolSet, Unfinished, must_see_result,
};
use lockgate_history::History;
use lockgate_results::{Returned, Screened};
use lockgate_store::CounterRecord;

/// One call in one run, at one time.
#[derive(Clone, Copy)]
pub struct SimulatedCall<'a> {
    pub run: &'a Arc<FrozenRun>,
    pub tools: &'a ToolSet,
    pub call: &'a Call,
    pub now_ms: u64,
}

/// Counters in memory, which can be copied. `R` tells one run from another.
#[derive(Clone)]
pub struct Counters<R>(Arc<HashMap<(Option<R>, Counter), CounterRecord>>);

/// A bundle, and all that its policies can read in one run.
pub struct Simulator<'a, R> {
    pub engine: &'a Arc<Engine>,
    pub bundle: &'a Arc<LoadedBundle>,
    pub tables: &'a Arc<dyn Tables>,
    pub history: Arc<History>,
    pub counters: &'a Counters<R>,
    pub run_key: &'a R,
}

/// The counters as one run sees them at one time.
struct CounterView<R> {
    counters: Counters<R>,
    run_key: R,
    now_ms: u64,
}

impl<R: Clone + Eq + Hash + Send + Sync + 'static> Simulator<'_, R> {
    /// `approved` is empty on a call's first pass through the gate.
    pub fn evaluate(&self, call: SimulatedCall<'_>, approved: &[Ask]) -> Result<Evaluation> {
        self.with_inputs(call, approved, |inputs, policies| {
            lockgate_gate::evaluate(inputs, policies, Effort::Full, drop)
        })
    }

    /// The answers of the policies that screen this tool's results, and what comes of them.
    pub fn screen(
        &self,
        call: SimulatedCall<'_>,
        result: &Arc<Returned>,
    ) -> Result<(Vec<Answer>, Screened)> {
        let tool = call.tools.resolve(&call.call.tool).ok_or(Error::NotFound("tool"))?;
        self.with_inputs(call, &[], |inputs, policies| {
            let facts = policies.facts(inputs, tool, Effort::Full);
            let answers = match result.is_too_large() {
                true => Vec::new(),
                false => policies.screen(inputs, tool, &facts, result, Effort::Full)?,
            };
            let must_be_seen = must_see_result(policies, call.call, tool);
            let screened = Screened::or_unread(result, &answers, must_be_seen);
            Ok((answers, screened))
        })
    }

    fn with_inputs<T>(
        &self,
        SimulatedCall { run, tools, call, now_ms }: SimulatedCall<'_>,
        approved: &[Ask],
        ask: impl FnOnce(&Inputs<'_>, &RunPolicies) -> Result<T, Unfinished>,
    ) -> Result<T> {
        let (counters, run_key) = (self.counters.clone(), self.run_key.clone());
        let policies = RunPolicies {
            engine: Arc::clone(self.engine),
            run: Arc::clone(run),
            bundles: vec![Arc::clone(self.bundle)],
            totals: Arc::new(CounterView { counters, run_key, now_ms }),
            tables: Arc::clone(self.tables),
            history: self.history.clone(),
            observer: None,
        };
        let (state, observed) = (&RunState::default(), &Observed::default());
        let inputs =
            Inputs { platform: &PLATFORM, run, tools, state, observed, call, now_ms, approved };
        ask(&inputs, &policies).map_err(|fault| Error::Unavailable(fault.to_string().into()))
    }
}

impl<R> Default for Counters<R> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<R: Clone + Eq + Hash> Counters<R> {
    /// Adds what a call adds when it runs.
    pub fn add(&mut self, run_key: &R, evaluation: &Evaluation, now_ms: u64) {
        for Addition { counter, amount, keep_seconds, .. } in evaluation.additions_if_run() {
            let record = Arc::make_mut(&mut self.0).entry(key(run_key, counter)).or_default();
            *record = record.plus(amount, keep_seconds, now_ms);
        }
    }

    /// Takes off again what a call that has failed should not count.
    pub fn give_back(&mut self, run_key: &R, evaluation: &Evaluation) {
        for addition in evaluation.additions_if_run().iter().filter(|own| own.give_back) {
            let key = key(run_key, addition.counter);
            if let Some(record) = Arc::make_mut(&mut self.0).get_mut(&key) {
                record.total = record.total.saturating_sub(addition.amount);
            }
        }
    }
}

impl<R: Clone + Eq + Hash + Send + Sync> Totals for CounterView<R> {
    fn total(&self, counter: &Counter) -> u64 {
        let record = self.counters.0.get(&key(&self.run_key, *counter));
        record.copied().unwrap_or_default().total_at(self.now_ms)
    }
}

fn key<R: Clone>(run_key: &R, counter: Counter) -> (Option<R>, Counter) {
    ((counter.scope == Scope::Run).then(|| run_key.clone()), counter)
}
