//! Runs whose calls and results move their counters and their history, as on a real gate.

use std::{collections::HashMap, sync::Arc};

use lockgate_api::Result;
use lockgate_engine::{Engine, LoadedBundle, Tables};
use lockgate_gate::{Answer, Ask, Evaluation, RunId, Verdict};
use lockgate_history::{Entry, History};
use lockgate_results::{Returned, Screened};
use serde_json::value::RawValue;

use super::{Counters, SimulatedCall, Simulator};

/// The runs of one bundle. They share its tenant-wide counters, which start at zero.
pub struct SimulatedRuns {
    engine: Arc<Engine>,
    bundle: Arc<LoadedBundle>,
    /// It may be replaced between calls, as a tenant's tables may.
    pub tables: Arc<dyn Tables>,
    counters: Counters<RunId>,
    histories: HashMap<RunId, Arc<History>>,
}

/// What a tool is said to have returned.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ToolOutput {
    pub text: String,
    pub failed: bool,
}

/// What came of a result.
pub struct Screening {
    pub returned: Arc<Returned>,
    /// One for each policy that screens the tool.
    pub answers: Vec<Answer>,
    pub screened: Screened,
}

impl ToolOutput {
    /// A JSON string stands for its text. A call that only failed has an empty result, and one with
    /// neither has none.
    pub fn of_json(result: Option<&RawValue>, failed: bool) -> Option<Self> {
        let text = match result.map(RawValue::get) {
            Some(json) => serde_json::from_str(json).unwrap_or_else(|_| json.to_owned()),
            None if failed => String::new(),
            None => return None,
        };
        Some(Self { text, failed })
    }
}

impl SimulatedRuns {
    pub fn new(engine: Arc<Engine>, bundle: Arc<LoadedBundle>, tables: Arc<dyn Tables>) -> Self {
        Self { engine, bundle, tables, counters: Counters::default(), histories: HashMap::new() }
    }

    pub fn bundle(&self) -> &LoadedBundle {
        &self.bundle
    }

    /// Adds the user's own words to a run's history.
    pub fn tell(&mut self, run: &RunId, text: &str) {
        self.push(run, || Entry::Intent { text: text.into() });
    }

    /// Evaluates a call, adds it to its run's history, and counts it if it is allowed. `approved` is
    /// empty on its first pass through the gate.
    pub fn decide(&mut self, call: SimulatedCall<'_>, approved: &[Ask]) -> Result<Evaluation> {
        let evaluation = self.simulator(&call.run.id).evaluate(call, approved)?;
        self.record(call, &evaluation, evaluation.outcome.verdict);
        Ok(evaluation)
    }

    /// Decides a call, and approves its card if `is_approved`. Returns its first evaluation, and the
    /// one that allowed it, if any did.
    pub fn decide_and_approve(
        &mut self,
        call: SimulatedCall<'_>,
        is_approved: bool,
    ) -> Result<(Evaluation, Option<Evaluation>)> {
        let first = self.decide(call, &[])?;
        let last = match first.outcome.verdict {
            Verdict::RequireApproval if is_approved => self.decide(call, &first.asks)?,
            _ => first.clone(),
        };
        Ok((first, Some(last).filter(|last| last.outcome.verdict == Verdict::Allow)))
    }

    pub(crate) fn record(
        &mut self,
        SimulatedCall { run, tools, call, now_ms }: SimulatedCall<'_>,
        evaluation: &Evaluation,
        verdict: Verdict,
    ) {
        if verdict == Verdict::Allow {
            self.counters.add(&run.id, evaluation, now_ms);
        }
        if let Some(tool) = tools.resolve(&call.tool).filter(|_| evaluation.passed_budget) {
            let (arguments, declared) = (call.arguments.text(), &tool.declaration);
            let entry = || Entry::call(&call.id, &call.tool, arguments, verdict, declared, now_ms);
            self.push(&run.id, entry);
        }
    }

    /// Screens the result of a call that `allowed` let run. The result is taken on trust, so a
    /// failure gives back what the policies asked to have given back.
    pub fn report(
        &mut self,
        call: SimulatedCall<'_>,
        allowed: &Evaluation,
        output: &ToolOutput,
    ) -> Result<Screening> {
        let (run, limit) = (&call.run.id, call.run.limits.argument_bytes);
        let returned = Arc::new(Returned::within(output.text.clone(), output.failed, limit));
        let (answers, screened) = self.simulator(run).screen(call, &returned)?;
        if output.failed {
            self.counters.give_back(run, allowed);
        }
        let shown = screened.shown.as_deref().filter(|_| !returned.is_too_large());
        self.push(run, || Entry::result(&call.call.id, shown, returned.failed(), true));
        Ok(Screening { returned, answers, screened })
    }

    fn simulator<'a>(&'a self, run: &'a RunId) -> Simulator<'a, RunId> {
        let Self { engine, bundle, tables, counters, .. } = self;
        let history = self.histories.get(run).cloned().unwrap_or_default();
        Simulator { engine, bundle, tables, history, counters, run_key: run }
    }

    fn push(&mut self, run: &RunId, entry: impl FnOnce() -> Entry) {
        if self.bundle.keeps_history() {
            Arc::make_mut(self.histories.entry(run.clone()).or_default()).push(entry());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_string_is_text_and_any_other_value_is_its_json() {
        for (json, failed, expected) in [
            (Some(r#""a\nb""#), false, Some("a\nb")),
            (Some(r#"{"n": 1.10}"#), false, Some(r#"{"n": 1.10}"#)),
            (Some("null"), false, Some("null")),
            (None, true, Some("")),
            (None, false, None),
        ] {
            let raw = json.map(|json| RawValue::from_string(json.into()).unwrap());
            let output = ToolOutput::of_json(raw.as_deref(), failed);
            assert_eq!(output.as_ref().map(|output| &*output.text), expected);
        }
    }
}
