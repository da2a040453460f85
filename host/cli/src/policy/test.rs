//! `lockgate policy test`.

use std::{
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::Result;
use lockgate_api::Step;
use lockgate_authoring::{
    bundles,
    testing::{
        CallOutcome, Runner, TestResult,
        cases::Case,
        coverage::{Branches, Coverage},
        junit, rego,
    },
};
use lockgate_engine::{Bundle, Report, builtin};
use lockgate_files::write;
use lockgate_gate::Outcome;

use super::{
    cases::{self, Suite, printed},
    coverage,
};
use crate::{Failed, check::screening, terminal};

#[derive(clap::Args)]
#[group(id = "test")]
pub struct Args {
    #[command(flatten)]
    suite: cases::Args,
    /// Also write the results as JUnit XML.
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Show what the policies printed in the cases that pass, too.
    #[arg(long)]
    show_output: bool,
    #[command(flatten)]
    coverage: coverage::Args,
}

pub async fn run(args: &Args) -> Result<()> {
    let rego_tests = read_rego_tests(&args.suite)?;
    let (mut suite, cases) = Suite::open(&args.suite, rego_tests.is_some()).await?;
    let Runner { engine, bundle, .. } = &suite.runner;
    let described = args.coverage.is_wanted().then(|| engine.describe(bundle, &suite.tools));
    let branches = Branches::from(described.transpose()?.unwrap_or_default());

    let (mut results, mut coverage) = (Vec::new(), Coverage::default());
    for case in &cases {
        suite.warn_about_run(case).await?;
        let (start, calls) = (Instant::now(), suite.runner.run_case(case, None));
        let calls = calls.map_err(|error| suite.locate(case, error))?;
        for report in calls.iter().flat_map(reports_of) {
            coverage.add(&branches, &report.policy, &report.reached);
        }
        for call in &calls {
            if let Some(warning) = &call.warning {
                terminal::report("warning", location(&suite.file, call) + warning);
            }
        }
        let result = result_of(&suite.file, case, &calls, start.elapsed());
        print(args, &result)?;
        results.push(result);
    }
    let Suite { offline, runner, .. } = suite;
    if let Some(bundle) = rego_tests {
        for result in rego::run(&runner.engine, &bundle, &runner.limits.guest, &mut coverage)? {
            print(args, &result)?;
            results.push(result);
        }
    }

    let failed = results.iter().filter(|result| !result.failure.is_empty()).count();
    terminal::line(format_args!("{} passed, {failed} failed", results.len() - failed))?;
    if let Some(file) = &args.junit {
        let document = junit::document(offline.bundle.name.as_str(), &results, terminal::visible)?;
        write::replace(file, document.as_bytes())?;
    }
    let covered = args.coverage.print(&coverage.by_policy(&branches), &offline.files);
    match failed {
        0 => covered,
        _ => Err(Failed(format!("{failed} of {} cases failed", results.len())).into()),
    }
}

fn read_rego_tests(args: &cases::Args) -> Result<Option<Bundle>> {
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
    Ok(bundles::read_rego_tests(&args.dir, &args.settings()?.registries())?.filter(can_run))
}

fn print(args: &Args, result: &TestResult) -> Result<()> {
    let has_failed = !result.failure.is_empty();
    terminal::line(format_args!("{}  {}", if has_failed { "FAIL" } else { "ok  " }, result.name))?;
    let details = if args.show_output && !has_failed { &result.output } else { &result.failure };
    details.iter().try_for_each(|line| terminal::line(format_args!("      {line}")))
}

fn result_of(file: &Path, case: &Case, calls: &[CallOutcome], time: Duration) -> TestResult {
    let output = calls.iter().flat_map(reports_of).flat_map(printed).collect();
    let failed = calls.iter().find(|call| !call.problems.is_empty());
    let failure = failed.map(|call| failure_lines(file, call)).unwrap_or_default();
    TestResult { name: case.name.clone(), time, failure, output }
}

/// What is wrong, then the decision, and then what each policy answered and printed.
fn failure_lines(file: &Path, call: &CallOutcome) -> Vec<String> {
    let Outcome { verdict, source, reason, .. } = &call.decision;
    let mut lines = call.problems.clone();
    lines[0].insert_str(0, &location(file, call));
    lines.push(format!("decision: {verdict} [{source}: {}] {}", reason.code, reason.message));
    lines.extend(call.reports.iter().flat_map(answer_lines));
    if let Some(screened) = &call.result {
        lines.extend(screening::lines(&screened.into(), true));
        lines.extend(call.result_reports.iter().flat_map(answer_lines));
    }
    lines
}

fn answer_lines(report: &Report) -> impl Iterator<Item = String> {
    let answer = report.answer.iter().map(|answer| Step::of_policy(answer).to_string());
    answer.chain(printed(report).map(|line| format!("  {line}")))
}

fn reports_of<'a>(call: &'a CallOutcome) -> impl Iterator<Item = &'a Report> {
    call.reports.iter().chain(&call.result_reports)
}

fn location(file: &Path, CallOutcome { call, .. }: &CallOutcome) -> String {
    format!("{}:{}: `{}`: ", file.display(), call.line, call.tool)
}
