//! Runs `test_` rules, as `opa test` does.

use std::collections::BTreeMap;

use super::{Environment, Evaluated, Evaluator, Input, rule::Draft};
use crate::{
    Error, Location, Program, Value,
    ir::{Definition, Group, Site, Step, Test},
};

/// One definition of a test rule, or one case of a parameterised one.
#[derive(Clone, Debug)]
pub struct TestResult {
    /// Such as `data.policy_test.test_refund` or `data.policy_test.test_limit["too much"]`.
    /// A name's second definition ends in `#01`.
    pub name: String,
    /// Where the test's head is.
    pub location: Location,
    pub outcome: Outcome,
    /// As [`Evaluator::reached`], for all the cases of the definition.
    pub reached: Vec<Location>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    Passed,
    Skipped,
    /// With the expression that did not hold.
    Failed(Location),
    Error(Error),
}

/// How far a test's body has come.
#[derive(Default)]
pub struct Trace {
    last: Option<Site>,
    case: Option<Vec<Value>>,
    /// The last expression that each case came to.
    cases: BTreeMap<Vec<Value>, Option<Site>>,
}

impl Program {
    /// Runs each definition of a `test_` rule with no input, and lists each `todo_test_` as skipped.
    pub fn run_tests(&self, environment: &mut dyn Environment) -> Vec<TestResult> {
        let mut results = Vec::new();
        for group in &self.groups {
            for (index, definition) in group.definitions.iter().enumerate() {
                let (outcomes, reached) = match definition.test {
                    None => continue,
                    Some(Test::Skip) => (vec![(Vec::new(), Outcome::Skipped)], Vec::new()),
                    Some(Test::Run) => {
                        let mut evaluator = Evaluator::new(self, Input::default(), environment);
                        (evaluator.test(group, definition), evaluator.reached())
                    }
                };
                let number = if index == 0 { String::new() } else { format!("#{index:02}") };
                results.extend(outcomes.into_iter().map(|(keys, outcome)| TestResult {
                    name:
                        keys.iter().fold(group.name.clone() + &number, |name, key| {
                            format!("{name}[{key}]")
                        }),
                    location: self.locations[definition.site],
                    outcome,
                    reached: reached.clone(),
                }));
            }
        }
        results.sort_by_key(|result| result.location);
        results
    }
}

impl Evaluator<'_> {
    /// The outcome of each case, by its keys. A test that has no cases has one with no keys.
    fn test(&mut self, group: &Group, definition: &Definition) -> Vec<(Vec<Value>, Outcome)> {
        self.trace = Some(Box::default());
        let mut draft = Draft::Undefined;
        let result = self.define(group, definition, &mut draft);
        let Trace { last, case, mut cases } = *self.trace.take().unwrap_or_default();
        if let Err(error) = result {
            return vec![(case.unwrap_or_default(), Outcome::Error(*error))];
        }
        if cases.is_empty() {
            cases.insert(Vec::new(), last);
        }
        let value = draft.finish();
        let outcome = |keys: &[Value], last: Option<Site>| {
            let failed = |site: Site| Outcome::Failed(self.program.locations[site]);
            match value.as_ref().and_then(|value| keys.iter().try_fold(value, Value::get)) {
                Some(Value::Bool(true)) => Outcome::Passed,
                Some(_) => failed(definition.site),
                None => failed(last.unwrap_or(definition.site)),
            }
        };
        cases.into_iter().map(|(keys, last)| (keys.clone(), outcome(&keys, last))).collect()
    }

    /// Takes note of a `Progress` or a `Case`.
    #[inline(never)]
    pub(super) fn record(&mut self, step: &Step) -> Evaluated<()> {
        let Some(mut trace) = self.trace.take() else { return Ok(()) };
        match step {
            Step::Progress(site) => {
                trace.last = Some(*site);
                // A loop may go back to an earlier line on its way to the next case.
                if let Some(last) = trace.case.as_ref().and_then(|case| trace.cases.get_mut(case)) {
                    *last = trace.last.max(*last);
                }
            }
            Step::Case(keys) => {
                let start = self.stack.len();
                let is_defined = self.push_all(keys)?;
                trace.case = Some(self.stack.split_off(start)).filter(|_| is_defined);
                if let Some(case) = &trace.case {
                    trace.cases.entry(case.clone()).or_default();
                }
            }
            _ => {}
        }
        self.trace = Some(trace);
        Ok(())
    }
}
