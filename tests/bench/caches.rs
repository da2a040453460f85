//! Many tenants on one module, and many large sets of tools: what a cache could make a cliff of.

use std::{fs, path::Path, sync::Arc, time::Duration};

use anyhow::{Context, Result, ensure};
use lockgate_api::RunCreated;
use serde_json::{Value, json, value::to_raw_value};

use crate::{
    Args, Targets,
    airline::{Airline, Call},
    cost,
    load::{self, Connection},
    servers::{ADMIN_TOKEN, Protocol, Server, post},
    stats::median,
    turns::take_turns,
};

const RUNS_OF_TENANTS: usize = 200;
const RUNS_OF_TOOL_SETS: usize = 96;
const TOOLS_IN_A_SET: usize = 2_000;
/// Calls go to runs at random, so after this many for each tool of each set, nearly all have had one.
const WARMING_CALLS: usize = 4;
const CONNECTIONS: usize = 64;

/// Each tenant pushes the example's module, with settings of its own.
pub async fn tenants(
    args: &Args,
    airline: &Airline,
    example: &str,
    scratch: &Path,
    targets: &mut Targets,
) -> Result<()> {
    let dir = scratch.join("bundle");
    fs::create_dir(&dir)?;
    for entry in fs::read_dir(args.bundle.with_file_name(example)).context(example.to_owned())? {
        let entry = entry?;
        if entry.file_type()?.is_file() {
            fs::copy(entry.path(), dir.join(entry.file_name()))?;
        }
    }
    let manifest = fs::read_to_string(dir.join("bundle.toml"))?;
    let settings = manifest.split("settings = \"").nth(1).and_then(|rest| rest.split('"').next());
    let settings = dir.join(settings.context("the example has no settings")?);
    let text = fs::read_to_string(&settings)?;

    let mut servers = Vec::new();
    // The first server compiles the module, which counts in its peak. The second finds it on disk.
    for (name, count) in [("50 tenants", 50), ("5 tenants", 5)] {
        let (data, compiled) = (scratch.join(name), scratch.join("compiled"));
        let mut server = Server::with_cache_dir(name, args, &data, &compiled).await?;
        let mut runs = Vec::new();
        for number in 0..count {
            let tenant = format!("t{number}");
            fs::write(&settings, format!("{text}{}", "\n".repeat(number)))?;
            let (mut create, mut push) = (server.command(args), server.command(args));
            create.args(["tenants", "create", &tenant]);
            push.args(["bundle", "push", "--activate", "--tenant", &tenant]).arg(&dir);
            for mut command in [create, push] {
                let output = command.output()?;
                ensure!(output.status.success(), "{output:?}");
            }
            if number == 0 {
                println!("{name}: a peak of {:.0} MB after one push", server.peak_megabytes()?);
            }
            let count = RUNS_OF_TENANTS / count;
            runs.extend(create_runs(&server, &tenant, &airline.tools, count).await?);
        }
        server.protocol = Arc::new(Protocol::App(runs));
        load::drive(&mut server, airline, CONNECTIONS, Duration::from_secs(args.seconds)).await?;
        servers.push(server);
    }
    let busy = take_turns(&mut servers, args, airline, CONNECTIONS).await?;
    println!();
    targets.at_least("the rate of 50 tenants over that of 5", busy[0].rate / busy[1].rate, 0.7);
    targets.at_most("peak resident MB with 50 tenants", servers[0].peak_megabytes()?, 600.0);
    Ok(())
}

/// Each set is the airline's tools, filled up with copies of GitHub's under other names.
pub async fn tool_sets(
    args: &Args,
    airline: &Airline,
    scratch: &Path,
    targets: &mut Targets,
) -> Result<()> {
    let own: Vec<Value> = serde_json::from_str(&airline.tools)?;
    let file = args.airline.join("../mcp-tools/github.json");
    let github: Value =
        serde_json::from_str(&fs::read_to_string(&file).context(file.display().to_string())?)?;
    let copies = github["tools"].as_array().context("no tools")?.iter().cycle().enumerate();
    let mut others: Vec<Value> = Vec::new();
    for (number, tool) in copies.take(TOOLS_IN_A_SET - own.len()) {
        let mut tool = tool.clone();
        tool["name"] = json!(format!("other_{number}"));
        others.push(tool);
    }
    let calls = with_calls_to(&others, airline)?;

    let mut servers = Vec::new();
    for (name, count) in [("12 sets", 12), ("4 sets", 4)] {
        let mut server = Server::watching(name, args, &scratch.join(name), &args.bundle).await?;
        let mut runs = Vec::new();
        for number in 0..count {
            for tool in &mut others {
                tool["inputSchema"]["title"] = json!(format!("set {number}"));
            }
            let tools = serde_json::to_string(&own.iter().chain(&others).collect::<Vec<_>>())?;
            runs.extend(create_runs(&server, "default", &tools, RUNS_OF_TOOL_SETS / count).await?);
        }
        server.protocol = Arc::new(Protocol::App(runs));
        while server.calls < (WARMING_CALLS * count * calls.calls.len()) as u64 {
            load::drive(&mut server, &calls, CONNECTIONS, Duration::from_secs(1)).await?;
        }
        cost::warm(&mut server, &calls).await?;
        servers.push(server);
    }
    let mut ratios = Vec::new();
    for _ in 0..args.rounds {
        let mut costs = Vec::new();
        for server in &mut servers {
            let cost = cost::per_call(server, &calls, Duration::from_secs(args.seconds)).await?;
            println!("{}: {cost:.0} µs of CPU a call", server.name);
            costs.push(cost);
        }
        ratios.push(costs[0] / costs[1]);
    }
    println!("12 sets: a peak of {:.0} MB\n", servers[0].peak_megabytes()?);
    let what = "a call's CPU with 12 sets of 2,000 tools, over that with 4";
    targets.at_most(what, median(ratios), 1.5);
    Ok(())
}

/// The airline's calls, and one to each of `tools` whose schema can be made to deny it.
fn with_calls_to(tools: &[Value], airline: &Airline) -> Result<Airline> {
    let copy = |call: &Call| Call {
        tool: call.tool.clone(),
        arguments: call.arguments.clone(),
        verdict: call.verdict.clone(),
    };
    let mut calls: Vec<_> = airline.calls.iter().map(copy).collect();
    for tool in tools {
        let Some(arguments) = refused_by(&tool["inputSchema"]) else { continue };
        calls.push(Call {
            tool: tool["name"].as_str().context("a tool has no name")?.into(),
            arguments: to_raw_value(&arguments)?,
            verdict: "deny".into(),
        });
    }
    Ok(Airline { tools: airline.tools.clone(), calls: calls.into() })
}

/// Arguments that lack a required one, or have one of the wrong type.
fn refused_by(schema: &Value) -> Option<Value> {
    if schema["required"][0].is_string() {
        return Some(json!({}));
    }
    let mut properties = schema["properties"].as_object()?.iter();
    let (name, _) = properties.find(|(_, property)| property["type"].is_string())?;
    Some(json!({name: null}))
}

/// Each run's id and token.
async fn create_runs(
    server: &Server,
    tenant: &str,
    tools: &str,
    count: usize,
) -> Result<Vec<(String, String)>> {
    let body = format!(r#"{{"bundle":"airline","tools":{tools}}}"#);
    let header = format!("\r\nlockgate-tenant: {tenant}\r\n");
    let create = post("/v1/runs", ADMIN_TOKEN, &body).replacen("\r\n", &header, 1);
    let (mut connection, mut runs) = (Connection::open(server.address).await?, Vec::new());
    for _ in 0..count {
        let run: RunCreated = serde_json::from_str(connection.exchange(&create).await?)?;
        runs.push((run.id.to_string(), run.token));
    }
    Ok(runs)
}
