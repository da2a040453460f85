//! What the console's lists cost at 10,000 runs, against a durable decision on the same server.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use anyhow::Result;

use crate::{
    Args, RUNS, Targets,
    airline::Airline,
    load::{self, Connection},
    servers::{ADMIN_TOKEN, Database, Server, post},
    stats::median,
};

const TURNS: usize = 51;
const CALLS: u64 = 50_000;
/// About a tenth of a second, under which a person notices no wait.
const DECISIONS_MAX: f64 = 60.0;

const LISTS: [(&str, &str); 7] = [
    ("the newest runs", "runs"),
    ("the oldest runs", "runs?before=60"),
    ("a search that finds nothing", "runs?search=no-such-word"),
    ("a status that no run has", "runs?status=ended"),
    ("the inbox", "inbox"),
    ("a policy's history", "bundles/airline"),
    ("a month's overview", "overview?span=month"),
];

pub async fn measure(
    args: &Args,
    airline: &Airline,
    scratch: &Path,
    targets: &mut Targets,
) -> Result<()> {
    for (name, database) in [("SQLite", Database::Sqlite), ("PostgreSQL", Database::Postgres)] {
        let mut server =
            Server::lockgate(name, args, airline, scratch, database, 10 * RUNS).await?;
        while server.calls < CALLS {
            load::drive(&mut server, airline, 256, Duration::from_secs(2)).await?;
        }
        let decision =
            load::drive(&mut server, airline, 1, Duration::from_secs(args.seconds)).await?.median;
        let mut connection = Connection::open(server.address).await?;
        let get =
            |path: &str| post(&format!("/v1/{path}"), ADMIN_TOKEN, "").replacen("POST", "GET", 1);
        let inbox: lockgate_api::Inbox =
            serde_json::from_str(connection.exchange(&get("inbox")).await?)?;
        println!(
            "\n{name}: {} calls, {} pending cards, a decision in {decision:.1?}",
            server.calls, inbox.pending
        );
        for (what, path) in LISTS {
            let mut times = Vec::new();
            for _ in 0..TURNS {
                let sent = Instant::now();
                connection.exchange(&get(path)).await?;
                times.push(sent.elapsed());
            }
            let median = median(times);
            targets.at_most(
                &format!("{what}, {median:.1?}, in decisions"),
                median.div_duration_f64(decision),
                DECISIONS_MAX,
            );
        }
    }
    Ok(())
}
