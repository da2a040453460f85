//! One counter that every call shares: against a counter for each customer, and from a replica that is
//! further from the database.

use std::{
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use serde_json::{json, value::to_raw_value};
use sqlx::{Connection as _, Executor, PgConnection};

use crate::{
    Args, Targets,
    airline::{Airline, Call},
    delay::delayed,
    load::{self, Connection},
    rules::write_bundle,
    servers::{Database, Protocol, Server},
    stats::median,
};

const RUNS: usize = 500;
const CUSTOMERS: u64 = 10_000;
const CONNECTIONS: usize = 64;
const LIMIT: u64 = 1_000_000_000;
/// In each direction.
const DELAY: Duration = Duration::from_millis(1);

pub async fn measure(args: &Args, scratch: &Path, targets: &mut Targets) -> Result<()> {
    let schema = json!({"type": "object", "properties": {
        "customer": {"type": "string"}, "amount": {"type": "integer"},
    }});
    let payments = Airline {
        tools: json!([{"name": "pay", "inputSchema": schema}]).to_string(),
        calls: (0..CUSTOMERS).map(|customer| pay(customer, 1, "allow")).collect::<Result<_>>()?,
    };
    for (name, by) in [("shared", ""), ("spread", ", by: customer")] {
        let rules = format!(
            "default: allow\ncounters: {{paid: {{tool: pay, scope: tenant, add: amount{by}}}}}\n\
             rules: [{{name: limit, verdict: deny, counters: {{paid: {{above: {LIMIT}}}}}}}]"
        );
        write_bundle(scratch, name, &[], &rules)?;
    }
    for database in [Database::Sqlite, Database::Postgres] {
        let ratio = against_spread(args, scratch, database, &payments).await?;
        targets.at_least(
            &format!("one counter's rate over spread ones', {database:?}"),
            ratio,
            0.6,
        );
    }
    let ratio = far_against_near(args, scratch, &payments).await?;
    targets.at_least("a far replica's rate on that counter over a near one's", ratio, 0.33);
    Ok(())
}

async fn against_spread(
    args: &Args,
    scratch: &Path,
    database: Database,
    payments: &Airline,
) -> Result<f64> {
    let mut server = Server::lockgate("counters", args, payments, scratch, database, 0).await?;
    let shared = add_runs(args, &mut server, scratch, "shared", payments).await?;
    let spread = add_runs(args, &mut server, scratch, "spread", payments).await?;
    let (mut ratios, mut total) = (Vec::new(), 0);
    let length = Duration::from_secs(args.seconds);
    for _ in 0..args.rounds {
        server.protocol = Arc::clone(&spread);
        let apart = load::drive(&mut server, payments, CONNECTIONS, length).await?.rate;
        server.protocol = Arc::clone(&shared);
        let before = server.calls;
        let together = load::drive(&mut server, payments, CONNECTIONS, length).await?.rate;
        total += server.calls - before;
        println!("{database:?}: {together:.0} calls/s on one counter, {apart:.0} on spread ones");
        ratios.push(together / apart);
    }
    check_total(&server, total).await?;
    Ok(median(ratios))
}

/// Both replicas are under load at once. Any answer but an allow, such as a 503, fails the benchmark.
async fn far_against_near(args: &Args, scratch: &Path, payments: &Airline) -> Result<f64> {
    let (host, port) = args.postgres.rsplit_once(':').context("the database has no port")?;
    let url = |port: u16| format!("{host}:{port}/replicas?sslmode=disable");
    let (near_url, far_url) = (url(port.parse()?), url(delayed(port.parse()?, DELAY)?));
    let mut admin = PgConnection::connect(&format!("{}/postgres", args.postgres)).await?;
    admin.execute("CREATE DATABASE replicas").await?;
    let added = round_trip(&far_url).await?.saturating_sub(round_trip(&near_url).await?);
    println!("the far replica's round trip is longer by {added:.1?}");
    ensure!(added >= DELAY, "the proxy adds too little");

    let mut near = Server::replica("near", args, scratch, &near_url).await?;
    let runs = add_runs(args, &mut near, scratch, "shared", payments).await?;
    let mut far = Server::replica("far", args, scratch, &far_url).await?;
    // Each has runs of its own, so that the counter is all that they share.
    far.add_runs_like(&new_run("shared", payments), RUNS / 5).await?;
    near.protocol = runs;
    let mut ratios = Vec::new();
    let length = Duration::from_secs(args.seconds);
    for _ in 0..args.rounds {
        let (here, there) = tokio::try_join!(
            load::drive(&mut near, payments, CONNECTIONS, length),
            load::drive(&mut far, payments, CONNECTIONS, length)
        )?;
        println!(
            "near: {:.0} calls/s, p99 {:.0?}; far: {:.0} calls/s, p99 {:.0?}",
            here.rate, here.p99, there.rate, there.p99
        );
        ratios.push(there.rate / here.rate);
    }
    check_total(&far, near.calls + far.calls).await?;
    Ok(median(ratios))
}

fn pay(customer: u64, amount: u64, verdict: &str) -> Result<Call> {
    let arguments = to_raw_value(&json!({"customer": format!("c{customer}"), "amount": amount}))?;
    Ok(Call { tool: "pay".into(), arguments, verdict: verdict.into() })
}

fn new_run(bundle: &str, payments: &Airline) -> String {
    format!(r#"{{"bundle":"{bundle}","tools":{}}}"#, payments.tools)
}

/// Pushes the bundle, and returns new runs of it.
async fn add_runs(
    args: &Args,
    server: &mut Server,
    scratch: &Path,
    bundle: &str,
    payments: &Airline,
) -> Result<Arc<Protocol>> {
    let mut push = server.command(args);
    let pushed = push.args(["bundle", "push", "--activate"]).arg(scratch.join(bundle)).output()?;
    ensure!(pushed.status.success(), "{}", String::from_utf8_lossy(&pushed.stderr));
    server.protocol = Arc::new(Protocol::App(Vec::new()));
    server.add_runs_like(&new_run(bundle, payments), RUNS).await?;
    Ok(Arc::clone(&server.protocol))
}

/// Fails unless exactly the rest of the limit can still be paid.
async fn check_total(server: &Server, total: u64) -> Result<()> {
    let mut connection = Connection::open(server.address).await?;
    let calls = [pay(0, LIMIT - total + 1, "deny")?, pay(0, LIMIT - total, "allow")?];
    for (number, call) in (server.calls..).zip(calls) {
        let answer = connection.exchange(&server.protocol.request(number, &call)).await?;
        ensure!(server.protocol.gives(answer, &call.verdict), "the total is not {total}: {answer}");
    }
    Ok(())
}

async fn round_trip(url: &str) -> Result<Duration> {
    let (mut connection, mut times) = (PgConnection::connect(url).await?, Vec::new());
    for _ in 0..101 {
        let sent = Instant::now();
        connection.ping().await?;
        times.push(sent.elapsed().as_secs_f64());
    }
    Ok(Duration::from_secs_f64(median(times)))
}
