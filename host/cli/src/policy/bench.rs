//! `lockgate policy bench`.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use lockgate_engine::Report;
use lockgate_gate::Name;

use super::cases::{self, Suite};
use crate::terminal;

#[derive(clap::Args)]
#[group(id = "bench")]
pub struct Args {
    #[command(flatten)]
    suite: cases::Args,
    /// How often to send each case.
    #[arg(long, default_value_t = 50, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
}

pub async fn run(args: &Args) -> Result<()> {
    let (mut suite, cases) = Suite::open(&args.suite, false).await?;
    let mut by_policy = BTreeMap::<(Name, &str), Vec<Report>>::new();
    for case in &cases {
        suite.warn_about_run(case).await?;
    }
    let mut failing = BTreeSet::new();
    for case in (0..args.rounds).flat_map(|_| &cases) {
        let mut run = suite.runner.start(case).map_err(|error| suite.locate(case, error))?;
        for call in &case.calls {
            let sent = run.send(call).map_err(|error| suite.locate(case, error))?;
            // The figures of a case that fails would not be those of the path that it means to take.
            if let Some(problem) = sent.problems.first().filter(|_| failing.insert(call.line)) {
                let location = format!("{}:{}", suite.file.display(), call.line);
                terminal::report("warning", format_args!("{location}: the case fails: {problem}"));
            }
            for (kind, reports) in [("calls", sent.reports), ("results", sent.result_reports)] {
                for mut report in reports {
                    report.output = String::new();
                    by_policy.entry((report.policy.clone(), kind)).or_default().push(report);
                }
            }
        }
    }
    ensure!(!by_policy.is_empty(), "{}: no case reaches a policy", suite.file.display());

    let limits = suite.runner.limits.guest;
    for ((policy, kind), mut reports) in by_policy {
        reports.sort_by_key(|report| report.time);
        let micros = |index: usize| reports[index].time.as_micros() as u64;
        let most = |of: fn(&Report) -> u64| reports.iter().map(of).max().unwrap_or(0);
        let fuel = most(|report| report.answer.as_ref().map_or(0, |answer| answer.fuel));
        terminal::line(format_args!(
            "policy `{policy}`, {} {kind}, each in a fresh instance",
            reports.len()
        ))?;
        for (what, used, limit, unit) in [
            ("median time", micros(reports.len() / 2), limits.deadline_ms * 1000, "µs"),
            ("longest time", micros(reports.len() - 1), limits.deadline_ms * 1000, "µs"),
            ("most fuel", fuel, limits.fuel, ""),
            (
                "most memory",
                most(|report| report.memory_bytes as u64) >> 10,
                limits.memory_bytes as u64 >> 10,
                "KiB",
            ),
        ] {
            let share = 100.0 * used as f64 / limit as f64;
            let row = format!("  {what:<13}{used:>11} {unit:<4}{share:>8.3}% of {limit} {unit}");
            terminal::line(row.trim_end())?;
        }
    }
    Ok(())
}
