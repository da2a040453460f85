//! The MCP doors, on the wire: a run's endpoint, and `lockgate mcp`.

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{
    ADMIN_TOKEN, Answer, JsonLines, Output, Remote, Server, TestDatabase, assert_mentions,
    eventually, lockgate, merged, refund,
};

const SECRET: &str = "planted-static-secret";

pub async fn serving(database: &TestDatabase, remote: &Remote) -> (Server, String, String) {
    let server = Server::with_loopback(database);
    let connection = remote.connection(json!({"auth": {"type": "static", "credential": SECRET}}));
    let put = server.put("/v1/connections/shop", ADMIN_TOKEN, connection).await;
    assert_eq!(put.status, 200, "{}", put.text);
    let own = json!([{"name": "beside", "inputSchema": {}}]);
    let (run, token) = server.run(json!({"tools": own, "connections": ["shop"]})).await;
    (server, run, token)
}

fn request(method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": 7, "method": method, "params": params})
}

pub fn call(arguments: Value) -> Value {
    request("tools/call", json!({"name": "refund", "arguments": arguments}))
}

fn initialize(revision: &str) -> Value {
    request(
        "initialize",
        json!({"protocolVersion": revision, "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}),
    )
}

pub fn post(
    server: &Server,
    path: &str,
    token: &str,
    body: impl ToString,
) -> reqwest::RequestBuilder {
    let request = server.request(Method::POST, path, token).body(body.to_string());
    request
        .header("content-type", "application/json")
        .header("accept", "application/json, text/event-stream")
}

#[track_caller]
fn error_text(answer: &Value) -> &str {
    assert_eq!(answer["result"]["isError"], true, "{answer}");
    answer["result"]["content"][0]["text"].as_str().unwrap()
}

#[tokio::test]
async fn the_endpoint_offers_only_the_frozen_brokered_tools_and_a_denial_is_a_result() {
    let (database, remote) = (TestDatabase::new().await, Remote::start().await);
    remote.script().tools.push(json!({"name": "broken", "inputSchema": {"type": 7}}));
    let (server, run, token) = serving(&database, &remote).await;
    let path = format!("{run}/mcp");
    let ask = async |body: String| Answer::to(post(&server, &path, &token, body)).await;
    for revision in ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"] {
        let server = ask(initialize(revision).to_string()).await.json["result"].take();
        assert_eq!(
            (&server["protocolVersion"], &server["capabilities"]),
            (&json!(revision), &json!({"tools": {}}))
        );
    }
    let list = ask(request("tools/list", json!({})).to_string()).await;
    let names: Vec<_> =
        list.json["result"]["tools"].as_array().unwrap().iter().map(|tool| &tool["name"]).collect();
    assert_eq!(names, ["find_order", "refund"]);
    assert!(!list.text.contains("declaration"));
    for method in ["resources/list", "resources/read", "prompts/list", "prompts/get"] {
        let refused =
            ask(request(method, json!({"uri": "file:///a", "name": "a"})).to_string()).await;
        assert_eq!(refused.json["error"]["code"], -32601);
    }

    let twice =
        call(refund("c", 1)).to_string().replace(r#""amount":1"#, r#""amount":900,"amount":1"#);
    for (body, expected) in [
        (call(refund("c", 900)).to_string(), "[policy: daily_limit]"),
        (call(json!({"amount": 1})).to_string(), "[schema: invalid_arguments]"),
        (call(json!([])).to_string(), "[schema: invalid_arguments]"),
        (request("tools/call", json!({"name": "other"})).to_string(), "[capability: unknown_tool]"),
        (request("tools/call", json!({"name": "beside"})).to_string(), "not brokered"),
        (twice, "duplicate key"),
    ] {
        assert_mentions(error_text(&ask(body).await.json), expected);
    }
    assert_eq!(ask(json!([call(refund("c", 1))]).to_string()).await.status, 400);
    assert_eq!(
        Answer::to(
            post(&server, &path, &token, call(refund("c", 1))).header("origin", "http://page.test")
        )
        .await
        .status,
        403
    );
    assert_eq!(remote.calls(), 0);

    let meta = json!({"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}});
    let stateless = request(
        "tools/call",
        json!({"name": "refund", "arguments": refund("c", 1), "_meta": meta}),
    );
    for (name, status) in [("find_order", 400), ("refund", 200)] {
        let request =
            post(&server, &path, &token, &stateless).header("mcp-protocol-version", "2026-07-28");
        assert_eq!(
            Answer::to(request.header("mcp-method", "tools/call").header("mcp-name", name))
                .await
                .status,
            status
        );
    }
    assert_eq!(remote.calls(), 1);
}

#[tokio::test]
async fn a_card_holds_a_call_with_progress_and_then_says_how_to_come_back() {
    let (database, remote) = (TestDatabase::new().await, Remote::start().await);
    let (server, run, token) = serving(&database, &remote).await;
    let told =
        Answer::to(post(&server, &format!("{run}/mcp?wait=0.1"), &token, call(refund("c", 300))))
            .await;
    let card = told.json["result"]["_meta"]["lockgate/decision"]["approval_id"].as_str().unwrap();
    assert_mentions(
        error_text(&told.json),
        &format!("`lockgate approvals approve {card}`. Then make the same call again"),
    );

    let params =
        json!({"name": "refund", "arguments": refund("c", 300), "_meta": {"progressToken": "p"}});
    let mut held = post(&server, &format!("{run}/mcp"), &token, request("tools/call", params))
        .send()
        .await
        .unwrap();
    assert_mentions(
        String::from_utf8_lossy(&held.chunk().await.unwrap().unwrap()),
        &format!("waiting for a person to decide {card}"),
    );
    server.cli(&["approvals", "approve", card]).exits(0);
    assert_mentions(held.text().await.unwrap(), "result-number-1");
    assert_eq!(remote.calls(), 1);
}

#[tokio::test]
async fn the_retry_of_a_cancelled_call_gets_its_result() {
    let (database, remote) = (TestDatabase::new().await, Remote::start().await);
    let (server, run, token) = serving(&database, &remote).await;
    let ask = |body: Value| Answer::to(post(&server, &format!("{run}/mcp"), &token, body));
    let first = tokio::spawn(ask(call(refund("slow", 1))));
    eventually("the call", async || remote.calls() == 1).await;
    ask(json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 7}}))
        .await;
    assert_mentions(error_text(&first.await.unwrap().json), "cancelled");
    remote.go_on.add_permits(2);
    assert_mentions(ask(call(refund("slow", 1))).await.text, "result-number-1");
}

#[tokio::test]
async fn someone_who_only_reads_a_run_cannot_cancel_its_calls() {
    let (database, remote) = (TestDatabase::new().await, Remote::start().await);
    let (server, run, token) = serving(&database, &remote).await;
    let ask =
        |token: &str, body: Value| Answer::to(post(&server, &format!("{run}/mcp"), token, body));
    let first = tokio::spawn(ask(&token, call(refund("slow", 1))));
    eventually("the call", async || remote.calls() == 1).await;
    let cancel =
        json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 7}});
    for role in ["auditor", "approver"] {
        let reader = server.member(role, json!({"roles": [role]})).await;
        ask(&reader, cancel.clone()).await;
        let refused = ask(&reader, call(refund("c", 1))).await.json;
        assert_mentions(error_text(&refused), "cannot make calls");
    }
    remote.go_on.add_permits(1);
    assert_mentions(first.await.unwrap().text, "result-number-1");
}

#[tokio::test]
async fn with_no_bundle_and_no_server_lockgate_mcp_asks_about_every_call() {
    let (database, remote) = (TestDatabase::new().await, Remote::start().await);
    let (server, run, token) = serving(&database, &remote).await;
    let (url, token, state) = (
        format!("LOCKGATE_URL={}", server.url),
        format!("LOCKGATE_TOKEN={token}"),
        database.dir().join("state"),
    );
    let mut command = lockgate(&[
        "mcp",
        "--",
        "/usr/bin/env",
        &url,
        &token,
        env!("CARGO_BIN_EXE_lockgate"),
        "mcp",
        "--run",
    ]);
    command.arg(run.rsplit('/').next().unwrap()).env("XDG_STATE_HOME", &state);
    let mut wrapper = JsonLines::start(command);
    wrapper.ask(initialize("2025-06-18")).await;
    wrapper.send(json!({"jsonrpc": "2.0", "method": "notifications/initialized"})).await;
    let params =
        json!({"name": "refund", "arguments": refund("c", 1), "_meta": {"progressToken": 1}});
    let notice = wrapper.ask(request("tools/call", params)).await;
    let card = notice["params"]["message"].as_str().unwrap().rsplit(' ').next().unwrap();
    Output::of(lockgate(&["approvals", "approve", card]).env("XDG_STATE_HOME", &state), "")
        .exits(0);
    eventually("the result", async || {
        wrapper.receive().await.to_string().contains("result-number-1")
    })
    .await;
}

#[tokio::test]
async fn killing_the_server_between_start_and_result_leaves_the_call_ambiguous() {
    let (database, remote) = (TestDatabase::new().await, Remote::start().await);
    let (server, run, token) = serving(&database, &remote).await;
    let path = format!("{run}/mcp");
    let lost = tokio::spawn(post(&server, &path, &token, call(refund("slow", 1))).send());
    eventually("the call", async || remote.calls() == 1).await;
    drop(server);
    assert!(lost.await.unwrap().is_err());
    remote.go_on.add_permits(9);

    let server = Server::with_loopback(&database);
    let retry = Answer::to(post(&server, &path, &token, call(refund("slow", 1)))).await.json;
    assert_mentions(error_text(&retry), "ambiguous");
    let id = &retry["result"]["_meta"]["lockgate/decision"]["tool_call_id"];
    let by_id = json!({"tool_call_id": id, "tool": "refund", "arguments": refund("slow", 1)});
    assert_eq!(
        server.post(&format!("{run}/executions"), &token, by_id).await.json["execution"],
        "ambiguous"
    );
    let events = server.get(&format!("{run}/events"), &token).await.json["events"].take();
    assert_eq!(
        (&events[4]["outcome"], &events[5], remote.calls()),
        (&json!("ambiguous"), &Value::Null, 1)
    );
}

#[tokio::test]
async fn a_credential_that_a_server_echoes_reaches_no_answer_event_or_log() {
    let (database, remote) = (TestDatabase::new().await, Remote::start().await);
    remote.script().tools[0]["description"] = format!("signed in with {SECRET}").into();
    let (mut server, run, token) = serving(&database, &remote).await;
    let mut seen = String::new();
    for customer in ["echo", "echo-error", "echo-status"] {
        seen +=
            &Answer::to(post(&server, &format!("{run}/mcp"), &token, call(refund(customer, 1))))
                .await
                .text;
        seen += &server
            .post(
                &format!("{run}/executions"),
                &token,
                json!({"tool": "refund", "arguments": refund(customer, 2)}),
            )
            .await
            .text;
    }
    assert_eq!(seen.matches("Bearer [redacted]").count(), 4, "{seen}");
    remote.script().token = Some("another".into());
    seen += &server.post("/v1/connections/shop/tools/refresh", ADMIN_TOKEN, "").await.text;
    let export = format!("/v1/audit/export?run={}", run.rsplit('/').next().unwrap());
    for path in [
        &format!("{run}/events"),
        &format!("{run}/tools"),
        &export,
        "/v1/connections",
        "/v1/connections/shop/tools",
        "/v1/audit/log",
    ] {
        let answer = server.get(path, ADMIN_TOKEN).await;
        assert_eq!(answer.status, 200);
        seen += &answer.text;
    }
    server.terminate().await;
    // The second is its middle, in the base64 of the whole header.
    for spelling in [SECRET, "ZC1zdGF0aWMtc2Vj"] {
        assert!(
            !(seen.contains(spelling)
                || server.log().contains(spelling)
                || database.holds(spelling).await),
            "{seen}"
        );
    }
}

#[tokio::test]
async fn lockgate_mcp_wraps_a_stdio_server_which_gets_none_of_its_variables() {
    let (database, remote) = (TestDatabase::new().await, Remote::start().await);
    let (server, run, token) = serving(&database, &remote).await;
    let (id, binary) = (run.rsplit('/').next().unwrap(), env!("CARGO_BIN_EXE_lockgate"));
    let wrap = |env: Value| {
        // The one stdio server that is sure to be here: a second wrapper, of the first run.
        let inner = json!({"command": binary, "args": ["mcp", "--run", id], "env": env});
        let file = database.dir().join("mcp.json");
        std::fs::write(
            &file,
            json!({"bundle": "refunds", "mcpServers": {"inner": inner}}).to_string(),
        )
        .unwrap();
        let mut command = lockgate(&["mcp", "--wait", "0", "--servers"]);
        command.arg(file).env("LOCKGATE_URL", &server.url).env("LOCKGATE_TOKEN", ADMIN_TOKEN);
        command
    };
    assert_mentions(Output::of(&mut wrap(json!({})), "").exits(1), "--run needs LOCKGATE_URL");

    let mut wrapper =
        JsonLines::start(wrap(json!({"LOCKGATE_URL": server.url, "LOCKGATE_TOKEN": token})));
    wrapper.ask(initialize("2025-11-25")).await;
    wrapper.send(json!({"jsonrpc": "2.0", "method": "notifications/initialized"})).await;
    assert_eq!(wrapper.ask("{not json").await["error"]["code"], -32700);
    assert_eq!(wrapper.ask(merged(call(json!({})), json!({"params": 7}))).await["id"], 7);
    let twice =
        call(refund("c", 1)).to_string().replace(r#""amount":1"#, r#""amount":900,"amount":1"#);
    assert_mentions(error_text(&wrapper.ask(twice).await), "duplicate key");
    assert_mentions(wrapper.ask(call(refund("c", 1))).await, "result-number-1");
    assert_mentions(error_text(&wrapper.ask(call(refund("c", 300))).await), "waits for a person");
    assert!(wrapper.finish().await);
    let closed = server.get("/v1/approvals?status=closed", ADMIN_TOKEN).await;
    assert_eq!((closed.json["approvals"].as_array().unwrap().len(), remote.calls()), (1, 1));
}
