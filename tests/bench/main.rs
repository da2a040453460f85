//! The benchmark's flags, and the part that each one runs. `tests/bench/run` builds and starts it.

mod airline;
mod audit;
mod broker;
mod caches;
mod coding;
mod console;
mod cost;
mod counters;
mod creating;
mod delay;
mod disk;
mod edit;
mod evaluate;
mod history;
mod hook;
mod idle;
mod large_rules;
mod load;
mod members;
mod opa;
mod permissions;
mod results;
mod rollout;
mod rules;
mod scale;
mod servers;
mod stats;
mod tables;
mod turns;
mod usage;

use std::{path::PathBuf, process::ExitCode};

use anyhow::Result;
use clap::Parser;
use tempfile::TempDir;

use crate::{airline::Airline, disk::sync_time, servers::Database};

const RUNS: usize = 1_000;

#[derive(Clone, Parser)]
pub struct Args {
    /// Holds calls.jsonl, tools.json, reference.rego and expected.txt, and is beside mcp-tools.
    airline: PathBuf,
    /// How long each load lasts.
    #[arg(long, default_value_t = 5)]
    seconds: u64,
    /// Servers take turns this many times, and the median is reported.
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    rounds: u8,
    /// Leave out the servers under load.
    #[arg(long)]
    no_load: bool,
    /// Leave out the hook and the single evaluations.
    #[arg(long, conflicts_with = "no_load")]
    only_load: bool,
    /// Instead, measure only the hook.
    #[arg(long, group = "part")]
    hook: bool,
    /// Instead, measure only one evaluation in Rego and in Python.
    #[arg(long, group = "part")]
    interpreters: bool,
    /// Instead, measure the time from an edit of a Python policy to its test's result.
    #[arg(long, group = "part")]
    edit: bool,
    /// Instead, measure hot loading and backtests.
    #[arg(long, group = "part")]
    rollout: bool,
    /// Instead, measure the Merkle log, verification and replay.
    #[arg(long, group = "part")]
    audit: bool,
    /// Instead, measure what brokering adds to a call.
    #[arg(long, group = "part")]
    broker: bool,
    /// Instead, measure what an idle server writes. Each round takes a minute.
    #[arg(long, group = "part")]
    idle: bool,
    /// Instead, measure the CPU that 4,096 idle waiters take.
    #[arg(long, group = "part")]
    waiters: bool,
    /// Instead, measure what a loop's permissions add to a decision.
    #[arg(long, group = "part")]
    permissions: bool,
    /// Another build of Lockgate, to compare this one with.
    #[arg(long, value_name = "BINARY")]
    earlier: Option<PathBuf>,
    /// Instead, measure the console's lists at 10,000 runs.
    #[arg(long, group = "part")]
    console: bool,
    /// Instead, measure a question of origin in a run of 10,000 calls.
    #[arg(long, group = "part")]
    history: bool,
    /// Instead, measure a lookup in a table of a million rows, its load and a patch.
    #[arg(long, value_name = "DATABASE", group = "part")]
    tables: Option<Database>,
    /// Instead, measure decisions with a member's token.
    #[arg(long, group = "part")]
    members: bool,
    /// Instead, measure one counter that all calls share, from a near replica and a far one too.
    #[arg(long, group = "part")]
    counters: bool,
    /// Instead, compare 50 tenants on one example's module with 5.
    #[arg(long, value_name = "EXAMPLE", group = "part", num_args = 0..=1, default_missing_value = "airline-python")]
    tenants: Option<String>,
    /// Instead, compare 12 sets of 2,000 tools with 4.
    #[arg(long, group = "part")]
    tool_sets: bool,
    /// Instead, measure a real coding agent's calls under builtin:coding.
    #[arg(long, group = "part")]
    coding: bool,
    /// Instead, compare 10,000 rules with 100, and a list of 50,000 with one of 50.
    #[arg(long, group = "part")]
    large_rules: bool,
    /// Instead, measure the screening of a result of 100 KB.
    #[arg(long, group = "part")]
    results: bool,
    /// Instead, compare a store of 100,000 decisions with one of a million. It takes some minutes.
    #[arg(long, value_name = "DATABASE", group = "part")]
    scale: Option<Database>,
    #[arg(long, hide = true, env = "LOCKGATE_TEST_POSTGRES")]
    postgres: String,
    #[arg(long, hide = true)]
    lockgate: PathBuf,
    #[arg(long, hide = true)]
    opa: PathBuf,
    #[arg(long, hide = true)]
    bundle: PathBuf,
    /// On a real disk: a sync to a temporary file system would cost nothing.
    #[arg(long, hide = true)]
    scratch: PathBuf,
}

#[derive(Default)]
struct Targets {
    missed: usize,
}

impl Targets {
    fn at_most(&mut self, what: &str, found: f64, target: f64) {
        self.report(what, found, "at most", target, found <= target);
    }

    fn at_least(&mut self, what: &str, found: f64, target: f64) {
        self.report(what, found, "at least", target, found >= target);
    }

    fn report(&mut self, what: &str, found: f64, bound: &str, target: f64, met: bool) {
        println!("{:<7}{what}: {found:.2} ({bound} {target})", if met { "met" } else { "MISSED" });
        self.missed += usize::from(!met);
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<ExitCode> {
    let args = Args::parse();
    let airline = Airline::read(&args.airline)?;
    let scratch = TempDir::new_in(&args.scratch)?;
    let mut targets = Targets::default();
    println!("one synced 4 KiB append: {:.0} µs\n", sync_time(scratch.path())?.as_secs_f64() * 1e6);

    match args.scale {
        None if args.rollout => {
            rollout::measure(&args, &airline, scratch.path(), &mut targets).await?
        }
        None if args.broker => {
            broker::measure(&args, &airline, scratch.path(), &mut targets).await?
        }
        None if args.idle => {
            idle::measure_writes(&args, &airline, scratch.path(), &mut targets).await?
        }
        None if args.waiters => {
            idle::measure_waiters(&args, &airline, scratch.path(), &mut targets).await?
        }
        None if args.permissions => {
            permissions::measure(&args, &airline, scratch.path(), &mut targets).await?
        }
        None if args.console => {
            console::measure(&args, &airline, scratch.path(), &mut targets).await?
        }
        None if args.members => {
            members::measure(&args, &airline, scratch.path(), &mut targets).await?
        }
        None if args.hook => hook::measure(&args, &airline, scratch.path(), &mut targets).await?,
        None if args.interpreters => {
            evaluate::compare(&args, &airline, scratch.path(), &mut targets)?
        }
        None if args.edit => edit::measure(&args, scratch.path(), &mut targets)?,
        None if args.history => history::measure(&args, scratch.path(), &mut targets).await?,
        None if let Some(database) = args.tables => {
            tables::measure(&args, database, scratch.path(), &mut targets).await?
        }
        None if args.counters => counters::measure(&args, scratch.path(), &mut targets).await?,
        None if let Some(example) = &args.tenants => {
            caches::tenants(&args, &airline, example, scratch.path(), &mut targets).await?
        }
        None if args.tool_sets => {
            caches::tool_sets(&args, &airline, scratch.path(), &mut targets).await?
        }
        None if args.coding => {
            coding::measure(&args, &airline, scratch.path(), &mut targets).await?
        }
        None if args.large_rules => {
            large_rules::measure(&args, scratch.path(), &mut targets).await?
        }
        None if args.results => results::measure(&args, scratch.path(), &mut targets).await?,
        None if args.audit => audit::measure(&args, &airline, scratch.path(), &mut targets).await?,
        None => opa::compare(&args, &airline, scratch.path(), &mut targets).await?,
        Some(database) => {
            scale::measure(&args, &airline, scratch.path(), database, &mut targets).await?
        }
    }
    Ok(if targets.missed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
