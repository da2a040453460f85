//! What a loop's permissions add to a decision, and what a build adds to an earlier one's.

use std::{path::Path, time::Duration};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::{
    Args, RUNS, Targets,
    airline::Airline,
    load::{self, Connection},
    servers::{ADMIN_TOKEN, Server, post},
    stats::median,
};

/// Many short turns, because the difference is less than the machine's drift over a long one.
const TURNS: usize = 41;
const TURN: Duration = Duration::from_secs(1);

pub async fn measure(
    args: &Args,
    airline: &Airline,
    scratch: &Path,
    targets: &mut Targets,
) -> Result<()> {
    let start = async |name: &'static str, args: &Args| {
        Server::watching(name, args, &scratch.join(name), &args.bundle).await
    };
    let mut servers = vec![start("a bare run", args).await?, start("a loop's run", args).await?];
    servers[0].add_runs(airline, RUNS).await?;
    let publish = post("/v1/definitions", ADMIN_TOKEN, &definitions(airline)?.to_string());
    Connection::open(servers[1].address).await?.exchange(&publish).await?;
    servers[1].add_runs_like(r#"{"bundle":"airline","loop":"desk"}"#, RUNS).await?;
    if let Some(lockgate) = args.earlier.clone() {
        let mut earlier = start("the earlier build", &Args { lockgate, ..args.clone() }).await?;
        earlier.add_runs(airline, RUNS).await?;
        servers.push(earlier);
    }

    let mut rates = vec![Vec::new(); servers.len()];
    for _ in 0..TURNS {
        for (server, rates) in servers.iter_mut().zip(&mut rates) {
            rates.push(load::drive(server, airline, 64, TURN).await?.rate);
        }
    }
    for (server, rates) in servers.iter().zip(&rates) {
        println!("{}: {:.0} calls/s", server.name, median(rates.clone()));
    }
    for (slower, base) in [(1, 0), (0, 2), (1, 2)] {
        let Some(base_rates) = rates.get(base) else { continue };
        let ratios = base_rates.iter().zip(&rates[slower]).map(|(base, slower)| base / slower);
        targets.at_most(
            &format!("{} is slower than {}, in percent", servers[slower].name, servers[base].name),
            100.0 * (median(ratios) - 1.0),
            5.0,
        );
    }
    Ok(())
}

/// A loop whose one agent holds what each tool requires, so that the verdicts stay the policy's.
fn definitions(airline: &Airline) -> Result<Value> {
    let permissions = json!(["read_records", "write_records"]);
    let mut tools: Value = serde_json::from_str(&airline.tools)?;
    let mut names = Vec::new();
    for tool in tools.as_array_mut().context("the tools are no list")? {
        tool["declaration"] = json!({"requires": permissions});
        names.push(tool["name"].clone());
    }
    Ok(json!({
        "loop": {"name": "desk", "capabilities": permissions},
        "agents": {"clerk": {"role": "librarian", "tools": names}},
        "tools": tools,
    }))
}
