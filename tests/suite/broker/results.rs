//! Results are screened wherever Lockgate calls the tool, and a door that cannot see them refuses.

use std::fs;

use reqwest::{Method, StatusCode};
use serde_json::{Value, json};

use crate::support::{
    ADMIN_TOKEN, Answer, JsonLines, PolicyDir, Remote, Server, TestDatabase, assert_mentions,
    lockgate, merged, refund, tools,
};

const CARD: &str = "4111 1111 1111 1111";
const SCREENING: &str = "
default: allow
results:
  - {name: cards, verdict: redact, tool: find_order, detectors: [card_number], fields: [cvv]}
  - {name: sealed, verdict: withhold, reason: the order is sealed, tool: find_order, fields: [sealed]}
";
const HISTORY: &str = "
default: deny
rules:
  - {name: look, verdict: allow, tool: find_order}
  - {name: paid, verdict: allow, tool: refund, earlier: {tool: find_order, outcome: succeeded, result: {status: paid}}}
";
/// It lists the tools in `$1/tools`, and answers each call with `$1/reply`.
const SANDBOX_SERVER: &str = r#"
while read -r line; do
  id=${line#*\"id\":}
  case $line in
    *server/discover*) reply='"error":{"code":-32601,"message":"no"}' ;;
    *\"initialize\"*) reply='"result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"s","version":"1"}}' ;;
    *tools/list*) reply="\"result\":$(cat "$1/tools")" ;;
    *tools/call*) reply=$(cat "$1/reply") ;;
    *) continue ;;
  esac
  printf '{"jsonrpc":"2.0","id":%s,%s}\n' "${id%%[,\}]*}" "$reply"
done
"#;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Door {
    Executions,
    Endpoint,
    /// `lockgate mcp`, for a brokered tool.
    Command,
    /// `lockgate mcp`, in front of a server of its own.
    Wrapper,
}

const DOORS: [Door; 4] = [Door::Executions, Door::Endpoint, Door::Command, Door::Wrapper];

struct Shop {
    policy: PolicyDir,
    server: Server,
    remote: Remote,
    _database: TestDatabase,
}

/// One run, reached through one door.
struct Agent<'a> {
    shop: &'a Shop,
    door: Door,
    run: String,
    token: String,
    process: Option<JsonLines>,
}

impl Shop {
    async fn open(rules: &str) -> Self {
        let (policy, remote) = (PolicyDir::of_rules(rules), Remote::start().await);
        policy.write("tools.json", &json!({"tools": tools()}).to_string());
        let schema = json!({"type": "object", "properties": {"cvv": {"type": "integer"}}});
        remote.script().tools.iter_mut().for_each(|tool| tool["outputSchema"] = schema.clone());
        let listing = json!({"tools": remote.script().tools});
        fs::write(policy.root.path().join("tools"), listing.to_string()).unwrap();
        let database = TestDatabase::new().await;
        let mut serve = Server::without_bundles(&database);
        serve.args(["--bundle", policy.arg()]);
        let server = Server::spawn(serve.env("LOCKGATE_CONNECTIONS_TO_PRIVATE_ADDRESSES", "true"));
        let connection = remote.connection(json!({}));
        assert_eq!(server.put("/v1/connections/shop", ADMIN_TOKEN, connection).await.status, 200);
        Self { policy, server, remote, _database: database }
    }

    fn answers(&self, member: &'static str, value: Value) {
        fs::write(self.policy.root.path().join("reply"), format!("{member:?}:{value}")).unwrap();
        self.remote.script().answers = Some((member, value));
    }

    async fn agent(&self, door: Door) -> Agent<'_> {
        let run = json!({"bundle": "payments", "tools": null, "connections": ["shop"]});
        let (run, token) = self.server.run(run).await;
        let (mut command, given) = match door {
            Door::Executions | Door::Endpoint => {
                return Agent { shop: self, door, run, token, process: None };
            }
            Door::Command => {
                (lockgate(&["mcp", "--run", run.rsplit('/').next().unwrap()]), &*token)
            }
            Door::Wrapper => {
                let dir = self.policy.root.path().to_str().unwrap();
                let server = ["sh", "-c", SANDBOX_SERVER, "server", dir];
                (
                    lockgate(&[&["mcp", "--bundle", "payments", "--"], &server[..]].concat()),
                    ADMIN_TOKEN,
                )
            }
        };
        command.env("LOCKGATE_URL", &self.server.url).env("LOCKGATE_TOKEN", given);
        command.env("PATH", "/usr/bin:/bin");
        let mut process = JsonLines::start(command);
        let client = json!({"name": "test", "version": "1"});
        let hello =
            json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client});
        process.ask(request("initialize", hello)).await;
        process.send(json!({"jsonrpc": "2.0", "method": "notifications/initialized"})).await;
        Agent { shop: self, door, run, token, process: Some(process) }
    }
}

impl Agent<'_> {
    async fn ask(&mut self, method: &str, params: Value) -> Value {
        let answer = match &mut self.process {
            Some(process) => process.ask(request(method, params)).await,
            None => {
                let path = format!("{}/mcp", self.run);
                let post = self.shop.server.request(Method::POST, &path, &self.token);
                let post = post.header("accept", "application/json, text/event-stream");
                Answer::to(post.json(&request(method, params))).await.json
            }
        };
        answer["result"].clone()
    }

    async fn execute(&self, call: Value) -> Value {
        self.shop.server.post(&format!("{}/executions", self.run), &self.token, call).await.json
    }

    /// Returns the MCP result, or the decision of an execution that has none.
    async fn call(&mut self, tool: &str, arguments: Value) -> Value {
        if self.door != Door::Executions {
            return self.ask("tools/call", json!({"name": tool, "arguments": arguments})).await;
        }
        let executed = self.execute(json!({"tool": tool, "arguments": arguments})).await;
        if executed["result"].is_null() { executed } else { executed["result"].clone() }
    }

    async fn find_order(&mut self) -> Value {
        self.call("find_order", json!({"order": "A-1"})).await
    }
}

fn request(method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
}

fn text(text: impl ToString) -> Value {
    json!({"content": [{"type": "text", "text": text.to_string()}], "isError": false})
}

fn structured(value: Value) -> Value {
    merged(text(&value), json!({"structuredContent": value}))
}

#[tokio::test]
async fn each_door_redacts_or_withholds_every_part_of_a_result() {
    let shop = Shop::open(SCREENING).await;
    let said = format!("paid with {CARD}");
    let resource = json!({"type": "resource", "resource": {"uri": "order:1", "text": said}});
    let cases = [
        ("result", text(&said), "paid with [redacted", false),
        ("result", structured(json!({"cvv": 41117, "item": "kettle"})), "kettle", false),
        ("result", json!({"content": [resource]}), "order:1", false),
        ("result", merged(text(&said), json!({"isError": true})), "paid with [redacted", true),
        (
            "error",
            json!({"code": -32603, "message": said, "data": said}),
            "paid with [redacted",
            true,
        ),
        (
            "result",
            structured(json!({"sealed": true, "case": "4111"})),
            "the order is sealed",
            true,
        ),
    ];
    for door in DOORS {
        let mut agent = shop.agent(door).await;
        for (member, value, expected, is_error) in &cases {
            shop.answers(member, value.clone());
            let shown = agent.find_order().await;
            assert!(!shown.to_string().contains("4111"), "{door:?}: {shown}");
            assert_mentions(&shown["content"], expected);
            assert_eq!(shown["isError"] == true, *is_error, "{door:?}: {shown}");
        }
        let harmless = structured(json!({"item": "kettle"}));
        shop.answers("result", harmless.clone());
        assert_eq!(agent.find_order().await, harmless, "{door:?}");
        shop.answers("result", text(&said));
        assert_eq!(agent.call("refund", refund("c", 1)).await, text(&said), "{door:?}");
    }
}

#[tokio::test]
async fn an_error_of_the_protocol_gives_back_only_if_the_request_was_turned_away() {
    let rules = "default: allow
counters: {refunds: {tool: refund, scope: run, give_back: true}}
rules: [{name: once, verdict: deny, counters: {refunds: {above: 1}}}]";
    let shop = Shop::open(rules).await;
    for door in [Door::Endpoint, Door::Wrapper] {
        let mut agent = shop.agent(door).await;
        for (amount, code, expected) in
            [(1, -32602, "-32602"), (2, -32001, "-32001"), (3, -32001, "once")]
        {
            shop.answers("error", json!({"code": code, "message": "no"}));
            let result = agent.call("refund", json!({"customer": "a", "amount": amount})).await;
            assert_mentions(result, expected);
        }
    }
}

#[tokio::test]
async fn only_a_screened_tool_loses_its_output_schema() {
    let shop = Shop::open(SCREENING).await;
    for door in [Door::Endpoint, Door::Command, Door::Wrapper] {
        let listed = shop.agent(door).await.ask("tools/list", json!({})).await;
        let has_schema = |tool: &Value| json!([tool["name"], tool["outputSchema"].is_object()]);
        let schemas: Value = listed["tools"].as_array().unwrap().iter().map(has_schema).collect();
        assert_eq!(schemas, json!([["find_order", false], ["refund", true]]), "{door:?}");
    }
}

#[tokio::test]
async fn a_retry_gets_only_what_was_screened() {
    let shop = Shop::open(SCREENING).await;
    let agent = shop.agent(Door::Executions).await;
    shop.answers("result", text(CARD));
    let call = json!({"tool_call_id": "1", "tool": "find_order", "arguments": {"order": "A-1"}});
    let (first, again) = (agent.execute(call.clone()).await, agent.execute(call).await);
    assert_mentions(&again["result"], "[redacted");
    assert_eq!((&again["result"], shop.remote.calls()), (&first["result"], 1));
}

#[tokio::test]
async fn nothing_that_a_server_says_in_place_of_a_result_is_shown() {
    let shop = Shop::open(SCREENING).await;
    let asks = json!({"method": "elicitation/create", "params": {"mode": "form", "message": CARD,
        "requestedSchema": {"type": "object", "properties": {}}}});
    let wants_input = json!({"resultType": "input_required", "inputRequests": {"card": asks}});
    for door in DOORS {
        shop.answers("result", wants_input.clone());
        let shown = shop.agent(door).await.find_order().await;
        assert!(shown["isError"] == true && !shown.to_string().contains(CARD), "{door:?}: {shown}");
    }
    let error = json!({"jsonrpc": "2.0", "id": null, "error": {"code": -32000, "message": CARD}});
    shop.remote.script().refuses =
        Some(("tools/call", StatusCode::INTERNAL_SERVER_ERROR, error.to_string()));
    let executed = shop.agent(Door::Executions).await.find_order().await;
    assert_eq!(executed["problem"], "the cause is quarantined", "{executed}");
}

#[tokio::test]
async fn a_result_that_the_gate_does_not_take_is_withheld() {
    let shop = Shop::open(SCREENING).await;
    shop.answers("result", text(format!("kettle {}", "x".repeat(12 << 20))));
    for door in [Door::Executions, Door::Wrapper] {
        let shown = shop.agent(door).await.find_order().await.to_string();
        assert!(shown.contains("withheld") && !shown.contains("kettle"), "{door:?}: {shown:.300}");
    }
}

#[tokio::test]
async fn each_door_tells_the_runs_history_what_a_tool_returned() {
    let shop = Shop::open(HISTORY).await;
    for door in DOORS {
        let mut agent = shop.agent(door).await;
        for (status, is_refunded) in [("open", false), ("paid", true)] {
            let order = structured(json!({"status": status}));
            shop.answers("result", order.clone());
            assert_eq!(agent.find_order().await, order, "{door:?}");
            let answer = agent.call("refund", refund("c", 1)).await;
            assert_eq!(answer == order, is_refunded, "{door:?}: {answer}");
        }
    }
}

#[tokio::test]
async fn a_caller_that_will_not_bring_the_result_is_refused() {
    let shop = Shop::open(SCREENING).await;
    let (run, token) = shop.server.run(json!({"bundle": "payments"})).await;
    for (brings_it, code) in [(false, "result_not_screened"), (true, "allowed")] {
        let asked = json!({
            "subject": {"type": "user", "id": "ada"},
            "action": {"name": "tools/call", "properties": {"arguments": {"order": "A-1"}}},
            "resource": {"type": "tool", "id": "find_order"},
            "context": {"uses_reader": brings_it},
        });
        let answer = shop.server.post("/access/v1/evaluation", &token, asked).await.json;
        assert_eq!(answer["decision"], brings_it, "{answer}");
        let call = json!({"tool_call_id": code, "tool": "find_order", "arguments": {"order": "A-1"},
            "lacks_reader": !brings_it});
        let batch =
            shop.server.post(&format!("{run}/batches"), &token, json!({"calls": [call]})).await;
        for decision in [&answer["context"], &batch.json["outcomes"][0]["decision"]] {
            assert_eq!(decision["reason"]["code"], code);
            assert_eq!(decision["quarantined"] == true, brings_it);
        }
    }
}
