//! What a lookup in a million rows adds to a decision, and what a load and a patch cost.

use std::{
    fs::{self, File},
    io::{BufWriter, Write},
    path::Path,
    process::Stdio,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use serde_json::{Map, json, value::to_raw_value};

use crate::{
    Args, Targets,
    airline::{Airline, Call},
    load::{self, Connection, Measured},
    rules::write_bundle,
    servers::{ADMIN_TOKEN, Database, Protocol, Server, post},
    stats::{median, median_by},
};

const ROWS: u64 = 1_000_000;
/// Far more than a server can cache, so that nearly every key is new to it.
const DIFFERENT_CALLS: usize = 500_000;
const RUNS: usize = 1_000;
const PATCHES: usize = 101;
const TURN: Duration = Duration::from_secs(1);

/// Both deny the same calls, since only the keys that have rows start with `DE`.
const BUNDLES: [(&str, &[&str], &str); 2] =
    [("plain", &[], "starts_with: DE"), ("lookup", &["sanctioned"], "in_table: sanctioned")];

pub async fn measure(
    args: &Args,
    database: Database,
    scratch: &Path,
    targets: &mut Targets,
) -> Result<()> {
    let payments = payments()?;
    let mut server = Server::lockgate("tables", args, &payments, scratch, database, 0).await?;
    let file = scratch.join("sanctioned.csv");
    write_table(&file)?;
    let began = Instant::now();
    run(server.command(args).args(["data", "put", "sanctioned"]).arg(&file))?;
    let megabytes = fs::metadata(&file)?.len() / 1_000_000;
    println!("loading {ROWS} rows from {megabytes} MB of CSV: {:.1?}", began.elapsed());

    let mut runs = Vec::new();
    for (name, tables, test) in BUNDLES {
        let rule = format!(
            "{{name: sanctioned, verdict: deny, tool: pay, arguments: {{payee: {{{test}}}}}}}"
        );
        let dir = write_bundle(scratch, name, tables, &format!("default: allow\nrules: [{rule}]"))?;
        run(server.command(args).args(["bundle", "push", "--activate"]).arg(&dir))?;
        server.protocol = Arc::new(Protocol::App(Vec::new()));
        let new = format!(r#"{{"bundle":"{name}","tools":{}}}"#, payments.tools);
        server.add_runs_like(&new, RUNS).await?;
        runs.push(Arc::clone(&server.protocol));
    }
    let busy = take_turns(args, &mut server, &runs, &payments, 64).await?;
    let alone = take_turns(args, &mut server, &runs, &payments, 1).await?;
    let patch = patch_time(&server).await?;
    println!("a patch of 100 rows: {patch:.1?}\n");

    let what = "a decision with a lookup over one with none";
    targets.at_most(&format!("{what}, at 64 connections"), busy[0].rate / busy[1].rate, 1.3);
    let ratio = alone[1].median.div_duration_f64(alone[0].median);
    targets.at_most(&format!("{what}, at one"), ratio, 1.3);
    targets.at_most("that patch, in decisions", patch.div_duration_f64(alone[0].median), 20.0);
    targets.at_most("the server's peak resident memory, MB", server.peak_megabytes()?, 400.0);
    Ok(())
}

fn account(country: &str, number: u64) -> String {
    format!("{country}{number:020}")
}

/// Payments to random accounts, half of which are in the table.
fn payments() -> Result<Airline> {
    let call = |_| {
        let (country, verdict) = if rand::random() { ("DE", "deny") } else { ("FR", "allow") };
        let arguments = json!({"payee": account(country, rand::random_range(0..ROWS))});
        Ok(Call {
            tool: "pay".into(),
            arguments: to_raw_value(&arguments)?,
            verdict: verdict.into(),
        })
    };
    let schema = json!({"type": "object", "properties": {"payee": {"type": "string"}}});
    let tools = json!([{"name": "pay", "inputSchema": schema}]).to_string();
    Ok(Airline { tools, calls: (0..DIFFERENT_CALLS).map(call).collect::<Result<_>>()? })
}

fn write_table(path: &Path) -> Result<()> {
    let mut file = BufWriter::new(File::create(path)?);
    writeln!(file, "iban,name,list")?;
    for number in 0..ROWS {
        writeln!(file, "{},Trading Company {number},consolidated", account("DE", number))?;
    }
    Ok(file.flush()?)
}

fn run(command: &mut std::process::Command) -> Result<()> {
    let output = command.stdin(Stdio::null()).output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(())
}

/// Each bundle's median turn, by rate.
async fn take_turns(
    args: &Args,
    server: &mut Server,
    runs: &[Arc<Protocol>],
    payments: &Airline,
    connections: usize,
) -> Result<Vec<Measured>> {
    let mut turns = vec![Vec::new(); runs.len()];
    for _ in 0..u64::from(args.rounds) * args.seconds {
        for (protocol, turns) in runs.iter().zip(&mut turns) {
            server.protocol = Arc::clone(protocol);
            turns.push(load::drive(server, payments, connections, TURN).await?);
        }
    }
    let report = |((name, ..), turns): ((&str, _, _), Vec<Measured>)| {
        let middle @ Measured { rate, median, .. } = median_by(turns, |turn| turn.rate);
        println!("{name}, {connections} at once: {rate:.0} calls/s, median {median:.0?}");
        middle
    };
    Ok(BUNDLES.into_iter().zip(turns).map(report).collect())
}

/// The median time to set 80 random rows and delete 20.
async fn patch_time(server: &Server) -> Result<Duration> {
    let (mut connection, mut times) = (Connection::open(server.address).await?, Vec::new());
    for _ in 0..PATCHES {
        let mut set = Map::new();
        while set.len() < 100 {
            let iban = account("DE", rand::random_range(0..ROWS));
            set.insert(iban.clone(), json!({"iban": iban, "name": "Renamed", "list": "national"}));
        }
        let delete: Vec<_> = set.keys().take(20).cloned().collect();
        set.retain(|key, _| !delete.contains(key));
        let patch = json!({"set": set, "delete": delete}).to_string();
        let request = post("/v1/tables/sanctioned", ADMIN_TOKEN, &patch);
        let (request, sent) = (request.replacen("POST", "PATCH", 1), Instant::now());
        connection.exchange(&request).await?;
        times.push(sent.elapsed());
    }
    Ok(median(times))
}
