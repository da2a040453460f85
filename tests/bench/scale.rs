//! What a decision costs once the store is ten times the size.

use std::{path::Path, time::Duration};

use anyhow::Result;

use crate::{
    Args, RUNS, Targets,
    airline::Airline,
    load,
    servers::{Database, Server},
    turns::take_turns,
};

const DECISIONS_IN_A_RUN: u64 = 100;

pub async fn measure(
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
