//! What brokering adds to a call, against a durable decision of the same call.

use std::{
    net::SocketAddr,
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use axum::{Json, Router, http::StatusCode, routing};
use lockgate_api::RunCreated;
use serde_json::{Value, json};

use crate::{
    Args, Targets,
    airline::Airline,
    load::Connection,
    servers::{ADMIN_TOKEN, Server, post},
    stats::median,
};

const TURNS_IN_A_ROUND: usize = 1_000;

pub async fn measure(
    args: &Args,
    airline: &Airline,
    scratch: &Path,
    targets: &mut Targets,
) -> Result<()> {
    let upstream = start_upstream(serde_json::from_str(&airline.tools.to_string())?)?;
    let server = Server::brokering("Lockgate", args, &scratch.join("broker")).await?;
    let mut to_gate = Connection::open(server.address).await?;
    let connection = json!({"url": format!("http://{upstream}/"), "prefix": ""}).to_string();
    to_gate
        .exchange(
            &post("/v1/connections/desk", ADMIN_TOKEN, &connection).replacen("POST", "PUT", 1),
        )
        .await?;
    let mut create = async |run: String| -> Result<RunCreated> {
        Ok(serde_json::from_str(to_gate.exchange(&post("/v1/runs", ADMIN_TOKEN, &run)).await?)?)
    };
    let plain = create(format!(r#"{{"bundle":"airline","tools":{}}}"#, airline.tools)).await?;
    let bound = create(r#"{"bundle":"airline","connections":["desk"]}"#.into()).await?;

    let mut connections = [Connection::open(upstream).await?, to_gate];
    let mut times = [const { Vec::<Duration>::new() }; 4];
    let allowed = airline.calls.iter().filter(|call| call.verdict == "allow").cycle();
    // In turn, so that each meets the same machine.
    for (number, call) in allowed.take(TURNS_IN_A_ROUND * usize::from(args.rounds)).enumerate() {
        let members: Value = serde_json::from_str(&format!("{{{}}}", call.members()))?;
        let params = json!({"name": call.tool, "arguments": members["arguments"]});
        let message =
            json!({"jsonrpc": "2.0", "id": number, "method": "tools/call", "params": params})
                .to_string();
        let named = format!(r#"{{"tool_call_id":"{number}",{}}}"#, call.members());
        let at = |run: &RunCreated, route, body| {
            post(&format!("/v1/runs/{}/{route}", run.id), &run.token, body)
        };
        let accept = "\r\naccept: application/json, text/event-stream\r\n";
        let requests = [
            (0, post("/", "", &message), "done"),
            (1, at(&plain, "calls", &named), "allow"),
            (1, at(&bound, "mcp", &message).replacen("\r\n", accept, 1), "done"),
            (1, at(&bound, "executions", &named), "done"),
        ];
        for ((to, request, expected), times) in requests.into_iter().zip(&mut times) {
            let sent = Instant::now();
            let answer = connections[to].exchange(&request).await?;
            times.push(sent.elapsed());
            ensure!(answer.contains(&format!("\"{expected}\"")), "{answer}");
        }
    }
    let (mut by_mcp, mut by_the_plain_route) = (Vec::new(), Vec::new());
    for round in 0..usize::from(args.rounds) {
        let [direct, decision, over_mcp, plainly] = times.each_ref().map(|times| {
            let own = times.iter().skip(round * TURNS_IN_A_ROUND).take(TURNS_IN_A_ROUND);
            median(own.map(|time| time.as_secs_f64() * 1e6))
        });
        println!(
            "median µs: direct {direct:.0}, a decision {decision:.0}, brokered over MCP {over_mcp:.0}, by the plain route {plainly:.0}"
        );
        by_mcp.push((over_mcp - direct) / decision);
        by_the_plain_route.push((plainly - direct) / decision);
    }
    targets.at_most("decisions that the MCP endpoint adds to a call", median(by_mcp), 2.0);
    targets.at_most("decisions that the plain route adds", median(by_the_plain_route), 2.0);
    Ok(())
}

/// An MCP server whose tools do nothing, on a thread of its own.
fn start_upstream(tools: Value) -> Result<SocketAddr> {
    let answer = async move |Json(request): Json<Value>| {
        let (member, value) = match request["method"].as_str() {
            _ if request["id"].is_null() => return Err(StatusCode::ACCEPTED),
            Some("initialize") => (
                "result",
                json!({"protocolVersion": "2025-11-25", "capabilities": {}, "serverInfo": {"name": "desk", "version": "1"}}),
            ),
            Some("tools/list") => ("result", json!({"tools": tools})),
            Some("tools/call") => {
                ("result", json!({"content": [{"type": "text", "text": "done"}]}))
            }
            _ => ("error", json!({"code": -32601, "message": "no such method"})),
        };
        Ok(Json(json!({"jsonrpc": "2.0", "id": request["id"], member: value})))
    };
    let listener = std::net::TcpListener::bind("127.0.0.1:0")?;
    listener.set_nonblocking(true)?;
    let (address, runtime) = (
        listener.local_addr()?,
        tokio::runtime::Builder::new_current_thread().enable_all().build()?,
    );
    let serve = async {
        axum::serve(
            tokio::net::TcpListener::from_std(listener)?,
            Router::new().route("/", routing::post(answer)),
        )
        .await
    };
    std::thread::spawn(move || runtime.block_on(serve));
    Ok(address)
}
