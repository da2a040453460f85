//! Sends a call through the gate with one bundle and no store. Tests and the search both use it.

use std::{collections::HashMap, hash::Hash, sync::Arc};

use lockgate_api::{Error, Result};
use lockgate_engine::{Engine, LoadedBundle, RunPolicies, Totals, builtin::PLATFORM};
use lockgate_gate::{
    Ask, Call, Counter, Effort, Evaluation, FrozenRun, Inputs, Observed, RunState, Scope, ToolSet,
};
use lockgate_store::CounterRecord;

/// Counters in memory, which can be copied. `R` tells one run from another.
#[derive(Clone, Default)]
pub struct Counters<R>(HashMap<(Option<R>, Counter), CounterRecord>);

/// One call, and all that the gate needs to evaluate it but the counters.
pub struct SimulatedCall<'a, R> {
    pub engine: &'a Arc<Engine>,
    pub bundle: &'a Arc<LoadedBundle>,
    pub run: &'a Arc<FrozenRun>,
    pub run_key: &'a R,
    pub tools: &'a ToolSet,
    pub call: &'a Call,
    pub now_ms: u64,
}

/// The counters as one run sees them at one time.
struct CounterView<R> {
    counters: Counters<R>,
    run_key: R,
    now_ms: u64,
}

impl<R: Clone + Eq + Hash + Send + Sync + 'static> SimulatedCall<'_, R> {
    /// `approved` is empty on a call's first pass through the gate.
    pub fn evaluate(&self, counters: &Counters<R>, approved: &[Ask]) -> Result<Evaluation> {
        let Self { run, tools, call, now_ms, .. } = *self;
        let view =
            CounterView { counters: counters.clone(), run_key: self.run_key.clone(), now_ms };
        let policies = RunPolicies {
            engine: Arc::clone(self.engine),
            run: Arc::clone(run),
            bundles: vec![Arc::clone(self.bundle)],
            totals: Arc::new(view),
            observer: None,
        };
        let (state, observed) = (&RunState::default(), &Observed::default());
        let inputs =
            Inputs { platform: &PLATFORM, run, tools, state, observed, call, now_ms, approved };
        lockgate_gate::evaluate(&inputs, &policies, Effort::Full, drop)
            .map_err(|fault| Error::Unavailable(fault.to_string().into()))
    }

    /// Adds to the counters what the call adds when it runs.
    pub fn count(&self, counters: &mut Counters<R>, evaluation: &Evaluation) {
        for addition in evaluation.additions_if_run() {
            let record = counters.0.entry(key(self.run_key, addition.counter)).or_default();
            *record = record.plus(addition.amount, addition.keep_seconds, self.now_ms);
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
