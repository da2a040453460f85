//! Runs the `_test.rego` files of a bundle's policies.

use std::{path::Path, time::Instant};

use anyhow::Result;
use lockgate_engine::{Bundle, Engine, TestRun, Urgency, builtin};
use lockgate_gate::{GuestLimits, Name};

use super::{
    coverage::{Branches, Coverage},
    junit::Outcome,
};
use crate::{files, registry::Registries, settings::Settings, terminal};

/// The bundle's policies that have such files, with those among their settings.
pub fn read(dir: &Path, settings: &Settings) -> Result<Option<Bundle>> {
    if files::builtin_name(dir).is_some() {
        return Ok(None);
    }
    let registries = Registries::new(settings);
    let fetch = |text: &str| registries.module(text);
    let mut source = files::open_bundle(dir, &settings.limits.guest)?.fetching_with(&fetch);
    let can_run = |bundle: &Bundle| {
        let can_run =
            bundle.manifest().policies.iter().all(|own| builtin::outdated(own.module).is_none());
        if !can_run {
            terminal::report(
                "warning",
                "the `_test.rego` files are not run: this earlier module cannot run them",
            );
        }
        can_run
    };
    Ok(source.rego_test_bundle()?.filter(can_run))
}

pub fn run(
    engine: &Engine,
    bundle: &Bundle,
    limits: &GuestLimits,
    coverage: &mut Coverage,
) -> Result<Vec<Outcome>> {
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
    Ok(outcomes.into_iter().map(|outcome| Outcome { time, ..outcome }).collect())
}

/// What the tests printed is shown once: with the first that failed, or else with the last.
fn outcomes_of(
    TestRun { results, output, .. }: TestRun,
    policy: &Name,
    bundle: &Bundle,
) -> Vec<Outcome> {
    let printer =
        results.iter().position(|test| test.failure.is_some()).unwrap_or(results.len() - 1);
    let outcome = |(index, test): (usize, lockgate_policy::TestResult)| {
        let output = output.lines().filter(|_| index == printer).map(|line| format!("| {line}"));
        let output: Vec<_> = output.collect();
        let failure =
            test.failure.map(|why| format!("{}: {why}", bundle.show_location(policy, &test.place)));
        let failure =
            failure.iter().flat_map(|why| why.lines().map(String::from).chain(output.clone()));
        Outcome { name: test.name, time: Default::default(), failure: failure.collect(), output }
    };
    results.into_iter().enumerate().map(outcome).collect()
}
