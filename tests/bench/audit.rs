//! What the Merkle log costs the call path, and what checking a million events takes.

use std::{
    path::Path,
    process::Stdio,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use serde_json::Value;

use crate::{
    Args, RUNS, Targets,
    airline::Airline,
    load,
    servers::{Database, Server},
    usage,
};

/// Each has two events.
const CALLS: u64 = 500_000;
const TURNS: usize = 6;
/// The log's default delay, so that each turn holds one of its commits.
const TURN: Duration = Duration::from_secs(5);

pub async fn measure(
    args: &Args,
    airline: &Airline,
    scratch: &Path,
    targets: &mut Targets,
) -> Result<()> {
    let mut server =
        Server::lockgate("Lockgate", args, airline, scratch, Database::Sqlite, RUNS).await?;
    let mut unlogged =
        Server::unlogged("Lockgate, log idle", args, &scratch.join("unlogged")).await?;
    unlogged.add_runs(airline, RUNS).await?;
    let mut rates = [0.0; 2];
    for _ in 0..TURNS {
        for (server, rate) in [&mut server, &mut unlogged].into_iter().zip(&mut rates) {
            // What is left over from this turn is logged during it, and not during the other's.
            let (calls, start) = (server.calls, Instant::now());
            load::drive(server, airline, 64, TURN).await?;
            if server.name == "Lockgate" {
                ensure!(
                    server.command(args).args(["audit", "checkpoint"]).output()?.status.success()
                );
            }
            *rate += (server.calls - calls) as f64 / start.elapsed().as_secs_f64() / TURNS as f64;
        }
    }
    drop(unlogged);
    println!("{:.0} calls/s with the log, and {:.0} with it idle", rates[0], rates[1]);
    targets.at_most(
        "the log's cost to the call path, in percent",
        100.0 * (rates[1] / rates[0] - 1.0),
        10.0,
    );

    while server.calls < CALLS {
        load::drive(&mut server, airline, 256, TURN).await?;
    }
    let (archive, start) = (scratch.join("tenant.jsonl"), Instant::now());
    ensure!(
        server
            .command(args)
            .args(["audit", "export", "--all", "--output"])
            .arg(&archive)
            .status()?
            .success()
    );
    println!("exported in {} s", start.elapsed().as_secs());
    let key = String::from_utf8(server.command(args).args(["audit", "key"]).output()?.stdout)?;
    let check = |command: &str| {
        let (mut lockgate, start) = (server.command(args), Instant::now());
        lockgate.args(["audit", command, "--json", "--key", key.trim()]).arg(&archive);
        let (mut child, mut peak) =
            (lockgate.stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?, 0.0);
        while child.try_wait()?.is_none() {
            peak = usage::peak_megabytes(child.id()).unwrap_or(peak);
            std::thread::sleep(Duration::from_millis(20));
        }
        let (seconds, output) = (start.elapsed().as_secs_f64(), child.wait_with_output()?);
        ensure!(output.status.success(), "{output:?}");
        anyhow::Ok((serde_json::from_slice::<Value>(&output.stdout)?, seconds, peak))
    };
    let (verified, seconds, peak) = check("verify")?;
    println!("verified {} events in {seconds:.0} s", verified["archive"]["events"]);
    targets.at_most("peak MB to verify them", peak, 100.0);
    let (replayed, seconds, _) = check("replay")?;
    ensure!(replayed["replay"]["matched"] == server.calls, "{replayed}");
    let served =
        load::drive(&mut Server::opa("OPA", args, None).await?, airline, 64, TURN).await?.rate;
    let rate = server.calls as f64 / seconds;
    println!("replayed {rate:.0} decisions a second; OPA, with no log, serves {served:.0}");
    targets.at_least("a replay's rate over OPA's", rate / served, 1.0);
    Ok(())
}
