//! `lockgate policy bench`.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use lockgate_engine::Report;
use lockgate_gate::Name;

use super::cases::{self, Trial};
use crate::terminal;

#[derive(clap::Args)]
#[group(id = "bench")]
pub struct Args {
    #[command(flatten)]
    trial: cases::Args,
    /// How often to send each case.
    #[arg(long, default_value_t = 50, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
}

pub async fn run(args: &Args) -> Result<()> {
    let (mut trial, cases) = Trial::open(&args.trial, false).await?;
    let mut by_policy = BTreeMap::<Name, Vec<Report>>::new();
    for case in (0..args.rounds).flat_map(|_| &cases) {
        let run = trial.start(case).await?;
        for call in &case.calls {
            let (decision, reports) = trial.decide(&run, call).await?;
            if call.approve {
                trial.approve(decision).await?;
            }
            for mut report in reports {
                report.output = String::new();
                by_policy.entry(report.policy.clone()).or_default().push(report);
            }
        }
    }
    ensure!(!by_policy.is_empty(), "{}: no case reaches a policy", trial.file.display());

    let limits = trial.offline.gate.limits().guest;
    for (policy, mut reports) in by_policy {
        reports.sort_by_key(|report| report.time);
        let micros = |index: usize| reports[index].time.as_micros() as u64;
        let most = |of: fn(&Report) -> u64| reports.iter().map(of).max().unwrap_or(0);
        let fuel = most(|report| report.answer.as_ref().map_or(0, |answer| answer.fuel));
        terminal::line(format_args!(
            "policy `{policy}`, {} calls, each in a fresh instance",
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
