//! Runs the `_test.rego` files of a bundle's policies.

use std::time::Instant;

use anyhow::Result;
use lockgate_engine::{Bundle, Engine, TestRun, Urgency};
use lockgate_gate::{GuestLimits, Name};

use super::{
    TestResult,
    coverage::{Branches, Coverage},
};

/// `bundle` is one that [`read_rego_tests`](crate::bundles::read_rego_tests) made.
pub fn run(
    engine: &Engine,
    bundle: &Bundle,
    limits: &GuestLimits,
    coverage: &mut Coverage,
) -> Result<Vec<TestResult>> {
    let loaded = engine.load(bundle, limits, Urgency::Now)?;
    let branches = Branches::from(engine.describe(&loaded, "[]")?);
    let (start, runs) = (Instant::now(), engine.run_tests(&loaded)?);
    let mut outcomes = Vec::new();
    for (policy, run) in runs {
        let run = run.filter(|run| !run.results.is_empty());
        let Some(run) = run else {
            anyhow::bail!(
                "policy `{policy}` has a `_test.rego` file, but no rule in it is named `test_…`"
            );
        };
        coverage.add(&branches, &policy, &run.reached);
        outcomes.extend(outcomes_of(run, &policy, bundle));
    }
    // They run together, so each is given an equal share.
    let time = start.elapsed() / outcomes.len().max(1) as u32;
    Ok(outcomes.into_iter().map(|outcome| TestResult { time, ..outcome }).collect())
}

/// What the tests printed is shown once: with the first that failed, or else with the last.
fn outcomes_of(
    TestRun { results, output, .. }: TestRun,
    policy: &Name,
    bundle: &Bundle,
) -> Vec<TestResult> {
    let printer =
        results.iter().position(|test| test.failure.is_some()).unwrap_or(results.len() - 1);
    let outcome = |(index, test): (usize, lockgate_policy::TestResult)| {
        let output = output.lines().filter(|_| index == printer).map(|line| format!("| {line}"));
        let output: Vec<_> = output.collect();
        let failure = test
            .failure
            .map(|why| format!("{}: {why}", bundle.show_location(policy, &test.location)));
        let failure =
            failure.iter().flat_map(|why| why.lines().map(String::from).chain(output.clone()));
        TestResult { name: test.name, time: Default::default(), failure: failure.collect(), output }
    };
    results.into_iter().enumerate().map(outcome).collect()
}
