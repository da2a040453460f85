//! `lockgate policy test`.

use std::{path::PathBuf, time::Instant};

use anyhow::Result;
use lockgate_gate::{Decision, Scope};
use lockgate_service::{Report, Step, cases::Case};

use super::{
    cases::{self, Trial, printed},
    junit::{self, Outcome},
};
use crate::{Failed, terminal, write};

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
}

pub async fn run(args: &Args) -> Result<()> {
    let ((mut trial, cases), mut outcomes) = (Trial::open(&args.trial).await?, Vec::new());
    for case in &cases {
        let outcome = try_case(&mut trial, case).await?;
        let has_failed = !outcome.failure.is_empty();
        terminal::line(format_args!(
            "{}  {}",
            if has_failed { "FAIL" } else { "ok  " },
            case.name
        ))?;
        let details =
            if args.show_output && !has_failed { &outcome.output } else { &outcome.failure };
        details.iter().try_for_each(|line| terminal::line(format_args!("      {line}")))?;
        outcomes.push(outcome);
    }
    let failed = outcomes.iter().filter(|outcome| !outcome.failure.is_empty()).count();
    terminal::line(format_args!("{} passed, {failed} failed", outcomes.len() - failed))?;
    if let Some(file) = &args.junit {
        write::replace(
            file,
            junit::document(trial.offline.bundle.name.as_str(), &outcomes).as_bytes(),
        )?;
    }
    match failed {
        0 => Ok(()),
        _ => Err(Failed(format!("{failed} of {} cases failed", outcomes.len())).into()),
    }
}

/// A sequence stops at its first failure, since the later calls depend on it.
async fn try_case(trial: &mut Trial, case: &Case) -> Result<Outcome> {
    let (run, start) = (trial.start(case).await?, Instant::now());
    let (mut failure, mut output, mut has_counted) = (Vec::new(), Vec::new(), false);
    for call in &case.calls {
        let (decision, reports) = trial.decide(&run, call).await?;
        output.extend(reports.iter().flat_map(printed));
        let mut additions =
            reports.iter().flat_map(|report| &report.answer).flat_map(|answer| &answer.additions);
        has_counted |= additions.any(|addition| addition.counter.scope == Scope::Tenant);
        failure = call.differences(decision.verdict, decision.source, &decision.reason);
        if !failure.is_empty() {
            failure[0].insert_str(
                0,
                &format!("{}:{}: `{}`: ", trial.file.display(), call.line, call.tool),
            );
            failure.extend(account(&decision, &reports));
            break;
        }
    }
    if has_counted {
        trial.forget_counters().await?;
    }
    Ok(Outcome { name: case.name.clone(), time: start.elapsed(), failure, output })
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
