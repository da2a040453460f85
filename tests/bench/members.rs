//! What a member's token costs a decision, against the run's own token.

use std::{path::Path, sync::Arc, time::Duration};

use anyhow::{Context, Result, bail};
use serde_json::Value;

use crate::{
    Args, RUNS, Targets,
    airline::Airline,
    load::{Connection, drive},
    servers::{ADMIN_TOKEN, Database, Protocol, Server, post},
    stats::median,
};

const CONNECTIONS: usize = 64;

pub async fn measure(
    args: &Args,
    airline: &Airline,
    scratch: &Path,
    targets: &mut Targets,
) -> Result<()> {
    for (name, database) in [("SQLite", Database::Sqlite), ("PostgreSQL", Database::Postgres)] {
        let mut server = Server::lockgate(name, args, airline, scratch, database, RUNS).await?;
        let Protocol::App(runs) = &*server.protocol else { bail!("{name} has no runs") };
        let token = new_token(&server).await?;
        let as_member = runs.iter().map(|(id, _)| (id.clone(), token.clone())).collect();
        let protocols = [Arc::clone(&server.protocol), Arc::new(Protocol::App(as_member))];

        let (length, mut ratios) = (Duration::from_secs(args.seconds) / 2, Vec::new());
        for _ in 0..args.rounds {
            let mut rates = [0.0; 2];
            for (protocol, rate) in protocols.iter().zip(&mut rates) {
                server.protocol = Arc::clone(protocol);
                *rate = drive(&mut server, airline, CONNECTIONS, length).await?.rate;
            }
            let [own, member] = rates;
            println!("{name}: {own:.0} calls/s with runs' tokens, {member:.0} with a member's");
            ratios.push(member / own);
        }
        let what = format!("the rate with a member's token over that with runs' tokens, {name}");
        targets.at_least(&what, median(ratios), 0.85);
    }
    Ok(())
}

/// The token of a new member, who may make the calls of any run.
async fn new_token(server: &Server) -> Result<String> {
    let mut connection = Connection::open(server.address).await?;
    let member = post("/v1/members/platform", ADMIN_TOKEN, r#"{"roles":["owner"]}"#);
    connection.exchange(&member.replacen("POST", "PUT", 1)).await?;
    let create = post("/v1/tokens", ADMIN_TOKEN, r#"{"member":"platform"}"#);
    let created: Value = serde_json::from_str(connection.exchange(&create).await?)?;
    Ok(created["token"].as_str().context("no token")?.into())
}
