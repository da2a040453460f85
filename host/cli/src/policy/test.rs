//! `lockgate policy test`.

use std::{path::PathBuf, time::Instant};

use anyhow::Result;
use lockgate_api::Step;
use lockgate_authoring::testing::cases::{Call, Case};
use lockgate_engine::Report;
use lockgate_files::write;
use lockgate_gate::{Decision, Scope, Source, Verdict};

use super::{
    cases::{self, Trial, printed},
    coverage::{self, Branches, Coverage},
    junit::{self, Outcome},
    rego_tests,
};
use crate::{Failed, terminal};

#[derive(clap::Args)]
#[group(id = "test")]
pub struct Args {
    #[command(flatten)]
    trial: cases::Args,
    /// Also write the results as JUnit XML.
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Show what the policies printed in the cases that pass, too.
    #[arg(long)]
    show_output: bool,
    #[command(flatten)]
    coverage: coverage::Args,
}

struct Tester {
    trial: Trial,
    branches: Branches,
    coverage: Coverage,
}

pub async fn run(args: &Args) -> Result<()> {
    let rego_tests = rego_tests::read(&args.trial.dir, &args.trial.settings()?)?;
    let (trial, cases) = Trial::open(&args.trial, rego_tests.is_some()).await?;
    let (engine, loaded) = trial.offline.inspect().await?;
    let described = args.coverage.is_wanted().then(|| engine.describe(&loaded, trial.tools()));
    let described = described.transpose()?.unwrap_or_default();
    let mut tester = Tester { trial, branches: described.into(), coverage: Coverage::default() };

    let mut outcomes = Vec::new();
    for case in &cases {
        let outcome = tester.try_case(case).await?;
        print(args, &outcome)?;
        outcomes.push(outcome);
    }
    let Tester { trial: Trial { offline, .. }, branches, mut coverage } = tester;
    if let Some(bundle) = rego_tests {
        for outcome in
            rego_tests::run(&engine, &bundle, &offline.gate.limits().guest, &mut coverage)?
        {
            print(args, &outcome)?;
            outcomes.push(outcome);
        }
    }

    let failed = outcomes.iter().filter(|outcome| !outcome.failure.is_empty()).count();
    terminal::line(format_args!("{} passed, {failed} failed", outcomes.len() - failed))?;
    if let Some(file) = &args.junit {
        write::replace(file, junit::document(offline.bundle.name.as_str(), &outcomes)?.as_bytes())?;
    }
    let covered = coverage.print(&args.coverage, &branches, &offline.files);
    match failed {
        0 => covered,
        _ => Err(Failed(format!("{failed} of {} cases failed", outcomes.len())).into()),
    }
}

fn print(args: &Args, outcome: &Outcome) -> Result<()> {
    let has_failed = !outcome.failure.is_empty();
    terminal::line(format_args!("{}  {}", if has_failed { "FAIL" } else { "ok  " }, outcome.name))?;
    let details = if args.show_output && !has_failed { &outcome.output } else { &outcome.failure };
    details.iter().try_for_each(|line| terminal::line(format_args!("      {line}")))
}

impl Tester {
    /// A sequence stops at its first failure, since the later calls depend on it.
    async fn try_case(&mut self, case: &Case) -> Result<Outcome> {
        let (run, start) = (self.trial.start(case).await?, Instant::now());
        let (mut failure, mut output, mut has_counted) = (Vec::new(), Vec::new(), false);
        for call in &case.calls {
            let (mut decision, reports) = self.trial.decide(&run, call).await?;
            output.extend(reports.iter().flat_map(printed));
            for report in &reports {
                self.coverage.add(&self.branches, &report.policy, &report.reached);
            }
            let answers = || reports.iter().flat_map(|report| &report.answer);
            let mut additions = answers().flat_map(|answer| &answer.additions);
            has_counted |= additions.any(|addition| addition.counter.scope == Scope::Tenant);

            let place = format!("{}:{}: `{}`: ", self.trial.file.display(), call.line, call.tool);
            failure =
                call.differences(decision.verdict, decision.source, &decision.reason, answers());
            if !call.expects_from(decision.source, &decision.reason) {
                self.note_native_denial(call, &decision, &place, &mut failure);
            }
            if failure.is_empty() && call.approve {
                decision = self.trial.approve(decision).await?;
                let is_allowed = decision.verdict == Verdict::Allow;
                failure.extend(
                    (!is_allowed).then(|| "it was approved, and is still not allowed".into()),
                );
            }
            if !failure.is_empty() {
                failure[0].insert_str(0, &place);
                failure.extend(account(&decision, &reports));
                break;
            }
        }
        if has_counted {
            self.trial.forget_counters().await?;
        }
        Ok(Outcome { name: case.name.clone(), time: start.elapsed(), failure, output })
    }

    /// A slip in a case is denied too, and would pass for the denial that the case expects.
    fn note_native_denial(
        &self,
        call: &Call,
        decision: &Decision,
        place: &str,
        failure: &mut Vec<String>,
    ) {
        match decision.source {
            Source::Capability if decision.reason.code.as_str() == "unknown_tool" => {
                let likely = self
                    .trial
                    .likely_tool(&call.tool)
                    .map(|name| format!("did you mean `{name}`? "));
                failure.insert(0, format!(
                    "there is no such tool; {}To test that, expect `{{verdict: deny, code: unknown_tool}}`",
                    likely.unwrap_or_default()
                ));
            }
            Source::Schema if failure.is_empty() => terminal::report(
                "warning",
                format_args!(
                    "{place}its schema denies this call before any policy sees it ({}); if that is \
                     meant, expect `source: schema`",
                    decision.reason.message
                ),
            ),
            _ => {}
        }
    }
}

fn account(decision: &Decision, reports: &[Report]) -> Vec<String> {
    let Decision { verdict, source, reason, .. } = decision;
    let mut lines =
        vec![format!("decision: {verdict} [{source}: {}] {}", reason.code, reason.message)];
    for report in reports {
        lines.extend(report.answer.iter().map(|answer| Step::of_policy(answer).to_string()));
        lines.extend(printed(report).map(|line| format!("  {line}")));
    }
    lines
}
