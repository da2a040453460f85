//! Lockgate and OPA side by side on the airline calls. `tests/bench/run` builds and starts it.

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
mod edit;
mod evaluate;
mod history;
mod hook;
mod idle;
mod large_rules;
mod load;
mod members;
mod permissions;
mod results;
mod rollout;
mod rules;
mod servers;
mod tables;

use std::{
    fs::File,
    io::Write,
    path::{Path, PathBuf},
    process::ExitCode,
    time::{Duration, Instant},
};

use anyhow::Result;
use clap::Parser;
use tempfile::TempDir;

use crate::{
    airline::Airline,
    load::Measured,
    servers::{Database, Server},
};

const RUNS: usize = 1_000;
const DECISIONS_IN_A_RUN: u64 = 100;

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
        None if args.hook => hook::measure(&args, &airline, scratch.path(), &mut targets)?,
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
        None => against_opa(&args, &airline, scratch.path(), &mut targets).await?,
        Some(database) => at_scale(&args, &airline, scratch.path(), database, &mut targets).await?,
    }
    Ok(if targets.missed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

async fn against_opa(
    args: &Args,
    airline: &Airline,
    scratch: &Path,
    targets: &mut Targets,
) -> Result<()> {
    if !args.only_load {
        hook::measure(args, airline, scratch, targets)?;
        evaluate::compare(args, airline, scratch, targets)?;
    }
    if args.no_load {
        return Ok(());
    }

    let mut servers = [
        Server::lockgate("Lockgate, SQLite", args, airline, scratch, Database::Sqlite, RUNS)
            .await?,
        Server::opa("OPA, decision log", args, Some(&scratch.join("opa.log"))).await?,
        Server::lockgate("Lockgate, PostgreSQL", args, airline, scratch, Database::Postgres, RUNS)
            .await?,
        Server::opa("OPA, no log", args, None).await?,
    ];
    let written_before = servers[0].bytes_written()?;
    let busy = take_turns(&mut servers, args, airline, 64).await?;
    // OPA had the last turn, so by now the indexing and the log have caught up.
    let written_each = (servers[0].bytes_written()? - written_before) / servers[0].calls as f64;
    let alone = take_turns(&mut servers, args, airline, 1).await?;
    let creating = creating::time(args, &servers[0]).await?;
    println!();
    let (ours, logging, silent) = (busy[0], busy[1], busy[3]);
    targets.at_least(
        "SQLite's rate at 64 connections over OPA's with its log",
        ours.rate / logging.rate,
        2.0,
    );
    targets.at_least("over OPA's with no log", ours.rate / silent.rate, 1.0);
    targets.at_most(
        "its p99 over the better of OPA's",
        ours.p99.div_duration_f64(logging.p99.min(silent.p99)),
        1.0,
    );
    targets.at_most("KB written for each of those decisions", written_each / 1e3, 5.0);
    let behind =
        alone[0].median.saturating_sub(alone[1].median).div_duration_f64(sync_time(scratch)?);
    targets.at_most("its median at one connection past OPA's with its log, in syncs", behind, 1.0);
    targets.at_most(
        "creating that run, in decisions",
        creating.div_duration_f64(alone[0].median),
        20.0,
    );
    targets.at_least("PostgreSQL's rate over OPA's with its log", busy[2].rate / busy[1].rate, 0.5);
    targets.at_most("the server's peak resident memory, MB", servers[0].peak_megabytes()?, 200.0);
    servers[1].check_log()
}

async fn at_scale(
    args: &Args,
    airline: &Airline,
    scratch: &Path,
    database: Database,
    targets: &mut Targets,
) -> Result<()> {
    let mut servers = Vec::new();
    for (name, runs) in [("10,000 runs", 10 * RUNS), ("1,000 runs", RUNS)] {
        let mut server = Server::lockgate(name, args, airline, scratch, database, runs).await?;
        while server.calls < runs as u64 * DECISIONS_IN_A_RUN {
            load::drive(&mut server, airline, 256, Duration::from_secs(2)).await?;
        }
        println!("{name} hold {} decisions", server.calls);
        servers.push(server);
    }
    let busy = take_turns(&mut servers, args, airline, 64).await?;
    println!();
    targets.at_most("a decision's cost at ten times the size", busy[1].rate / busy[0].rate, 1.2);
    targets.at_most("the server's peak resident memory, MB", servers[0].peak_megabytes()?, 300.0);
    Ok(())
}

/// Each server's median round, by rate.
async fn take_turns(
    servers: &mut [Server],
    args: &Args,
    airline: &Airline,
    connections: usize,
) -> Result<Vec<Measured>> {
    let mut rounds = vec![Vec::new(); servers.len()];
    for _ in 0..args.rounds {
        for (server, rounds) in servers.iter_mut().zip(&mut rounds) {
            rounds.push(
                load::drive(server, airline, connections, Duration::from_secs(args.seconds))
                    .await?,
            );
        }
    }
    println!(
        "\n{:<24}{:>12}{:>12}{:>12}   rate in each round",
        format!("{connections} at once"),
        "calls/s",
        "median µs",
        "p99 µs"
    );
    let report = |(server, mut rounds): (&Server, Vec<Measured>)| {
        let rates: Vec<_> = rounds.iter().map(|round| round.rate as u64).collect();
        rounds.sort_by(|a, b| a.rate.total_cmp(&b.rate));
        let middle = rounds[rounds.len() / 2];
        let (median, p99) = (middle.median.as_micros(), middle.p99.as_micros());
        println!("{:<24}{:>12.0}{median:>12}{p99:>12}   {rates:?}", server.name, middle.rate);
        middle
    };
    Ok(servers.iter().zip(rounds).map(report).collect())
}

fn sync_time(dir: &Path) -> Result<Duration> {
    let mut file = File::create(dir.join("sync"))?;
    let mut times = Vec::new();
    for _ in 0..501 {
        let start = Instant::now();
        file.write_all(&[1; 4096])?;
        file.sync_data()?;
        times.push(start.elapsed());
    }
    times.sort();
    Ok(times[times.len() / 2])
}
