//! What changing a policy costs: to the calls under way, in time until it is live, and in memory.

use std::{
    fs,
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use lockgate_engine::Bundle;

use crate::{
    Args, RUNS, Targets,
    airline::Airline,
    load,
    servers::{Database, Server},
};

const BACKTEST_CALLS: u64 = 100_000;
const VERSIONS: usize = 100;
/// Enough to keep the server busy, and to leave the compiler some of a core.
const CONNECTIONS_WHILE_COMPILING: usize = 4;

pub async fn measure(
    args: &Args,
    airline: &Airline,
    scratch: &Path,
    targets: &mut Targets,
) -> Result<()> {
    let length = Duration::from_secs(args.seconds);
    let mut server =
        Server::lockgate("Lockgate", args, airline, scratch, Database::Sqlite, RUNS).await?;
    while server.calls < BACKTEST_CALLS {
        load::drive(&mut server, airline, 256, length).await?;
    }
    let (rate, mut opa) = (backtest(args, &server)?, Server::opa("OPA", args, None).await?);
    let served = load::drive(&mut opa, airline, 64, length).await?.rate;
    drop(opa);
    println!(
        "a backtest of {} calls: {rate:.0} a second; OPA, with no log, serves {served:.0}",
        server.calls
    );
    targets.at_least("a backtest's rate over OPA's", rate / served, 2.0);

    let ratio = while_compiling(args, airline, &mut server).await?;
    targets.at_most("p99 while a Python module compiles, over the quiet p99", ratio, 3.0);
    drop(server);
    edits(args, airline, scratch, targets).await
}

/// Calls a second, for the whole command: starting, compiling, and fetching the evidence.
fn backtest(args: &Args, server: &Server) -> Result<f64> {
    let start = Instant::now();
    let output =
        server.command(args).args(["bundle", "backtest", "--json"]).arg(&args.bundle).output()?;
    let seconds = start.elapsed().as_secs_f64();
    let report: serde_json::Value =
        serde_json::from_slice(&output.stdout).with_context(|| format!("{output:?}"))?;
    ensure!(report["calls"] == server.calls && report["changed"] == 0, "{report}");
    Ok(server.calls as f64 / seconds)
}

async fn while_compiling(args: &Args, airline: &Airline, server: &mut Server) -> Result<f64> {
    let length = Duration::from_secs(args.seconds);
    let quiet = load::drive(server, airline, CONNECTIONS_WHILE_COMPILING, 2 * length).await?;
    let (mut push, start) = (server.command(args), Instant::now());
    push.args(["bundle", "push"]).arg(args.bundle.with_file_name("airline-python"));
    let pushing = Arc::new(std::thread::spawn(move || push.output()));
    let watched = Arc::clone(&pushing);
    let busy = load::drive_while(server, airline, CONNECTIONS_WHILE_COMPILING, move || {
        !watched.is_finished()
    })
    .await?;
    let pushed = Arc::into_inner(pushing)
        .and_then(|thread| thread.join().ok())
        .context("the push was lost")??;
    ensure!(pushed.status.success(), "{pushed:?}");
    let (seconds, [before, during]) =
        (start.elapsed().as_secs(), [quiet, busy].map(|load| load.p99.as_micros()));
    println!(
        "p99 is {before} µs at {:.0} calls/s, and {during} µs at {:.0} during the {seconds} s of the push",
        quiet.rate, busy.rate
    );
    Ok(during as f64 / before as f64)
}

/// Edits a watched rules file again and again, and leaves live runs on each version.
async fn edits(
    args: &Args,
    airline: &Airline,
    scratch: &Path,
    targets: &mut Targets,
) -> Result<()> {
    let (example, dir) = (args.bundle.with_file_name("airline-rules"), scratch.join("rules"));
    fs::create_dir(&dir)?;
    for file in ["bundle.toml", "rules.yaml", "tests.yaml", "tools.json"] {
        fs::copy(example.join(file), dir.join(file))?;
    }
    let rules = fs::read_to_string(dir.join("rules.yaml"))?;
    let mut server = Server::watching("Lockgate", args, &scratch.join("watching"), &dir).await?;
    server.add_runs(airline, 1).await?;
    let mut delays = Vec::new();
    for version in 0..VERSIONS {
        fs::write(dir.join("rules.yaml"), format!("{rules}# version {version}\n"))?;
        let start = Instant::now();
        let digest = Bundle::read_dir(&dir, &Default::default())?.reference().digest;
        let earlier = Arc::clone(&server.protocol);
        // Calls go on meanwhile. Runs that were made too early are not called.
        while server.add_runs(airline, 1).await? != Some(digest) {
            ensure!(start.elapsed().as_secs() < 60, "the edit never went live");
            server.protocol = Arc::clone(&earlier);
            load::drive(
                &mut server,
                airline,
                CONNECTIONS_WHILE_COMPILING,
                Duration::from_millis(25),
            )
            .await?;
        }
        delays.push(start.elapsed().as_secs_f64());
        server.add_runs(airline, RUNS / VERSIONS - 1).await?;
    }
    delays.sort_by(f64::total_cmp);
    println!("an edit is live after a median of {:.2} s", delays[VERSIONS / 2]);
    targets.at_most(
        "the slowest of 100 edits to a rules file, seconds until live",
        delays[VERSIONS - 1],
        1.0,
    );
    // Every version is busy, and the compiler has time to take all the snapshots that fit.
    for _ in 0..12 {
        load::drive(&mut server, airline, 64, Duration::from_secs(1)).await?;
        tokio::time::sleep(Duration::from_secs(4)).await;
    }
    targets.at_most(
        "peak MB with 1,000 live runs over 100 versions",
        server.peak_megabytes()?,
        500.0,
    );
    Ok(())
}
