//! Every way in which a call reaches the gate, all with one policy.

use lockgate_service::{Caller, Config, Lockgate};
use reqwest::Method;
use serde_json::{Value, json};

use super::{
    ADMIN_TOKEN, Answer, JsonLines, Output, PolicyDir, Project, Remote, Server, TestDatabase,
    lockgate, merged, tools, typed,
};

/// The ask names no group, so that the hook can hand it over and need not wait for a card.
const RULES: &str = "
default: allow
counters:
  refunded: {tool: refund, scope: run, add: amount}
rules:
  - {name: total_limit, verdict: deny, counters: {refunded: {above: 500}}}
  - {name: large_refund, verdict: ask, tool: refund, arguments: {amount: {above: 200}}}
";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Door {
    Library,
    Check,
    Http,
    Batch,
    Executions,
    AuthZen,
    McpEndpoint,
    McpCommand,
    Hook,
}

impl Door {
    pub const ALL: [Self; 9] = [
        Self::Library,
        Self::Check,
        Self::Http,
        Self::Batch,
        Self::Executions,
        Self::AuthZen,
        Self::McpEndpoint,
        Self::McpCommand,
        Self::Hook,
    ];

    /// The part of `verdict source code` that this door tells its caller.
    pub fn tells(self, decision: &str) -> String {
        let words: Vec<_> = decision.split(' ').collect();
        match (self, words[0]) {
            (Self::McpEndpoint | Self::McpCommand | Self::Hook, "allow") => "allow".into(),
            (Self::Hook, verdict) => format!("{verdict} {}", words[2]),
            _ => decision.into(),
        }
    }
}

/// What came of one run's calls, each as `verdict source code`.
pub struct Decided {
    pub told: Vec<String>,
    /// `None` for `lockgate check`, which keeps no ledger.
    pub recorded: Option<Vec<String>>,
}

pub struct Doors {
    policy: PolicyDir,
    library: Lockgate,
    pub server: Server,
    pub remote: Remote,
    _database: TestDatabase,
}

impl Doors {
    pub async fn open() -> Self {
        let policy = PolicyDir::of_rules(RULES);
        policy.write("tools.json", &json!({"tools": tools()}).to_string());
        let mut config = Config::in_memory();
        config.cache_dir = Some(super::compile_cache());
        let library = Lockgate::open(config).await.unwrap();
        library.publish(&Caller::admin(), policy.bundle()).await.unwrap();

        let (database, remote) = (TestDatabase::new().await, Remote::start().await);
        let mut serve = Server::without_bundles(&database);
        serve.args(["--bundle", policy.arg()]);
        let server = Server::spawn(serve.env("LOCKGATE_CONNECTIONS_TO_PRIVATE_ADDRESSES", "true"));
        let shop = remote.connection(json!({"declarations": {"find_order": {"read_only": true}}}));
        assert_eq!(server.put("/v1/connections/shop", ADMIN_TOKEN, shop).await.status, 200);
        server.member("laptops", json!({"roles": ["client"]})).await;
        Self { policy, library, server, remote, _database: database }
    }

    /// Makes the calls in order, in one new run with these `options`.
    pub async fn decide(&self, door: Door, options: &Value, calls: &[Value]) -> Decided {
        let run = merged(json!({"bundle": "payments", "tools": tools()}), options.clone());
        let with_id = |(id, call): (usize, &Value)| {
            merged(call.clone(), json!({"tool_call_id": id.to_string()}))
        };
        let calls: Vec<_> = calls.iter().enumerate().map(with_id).collect();
        let brokered = merged(run.clone(), json!({"tools": null, "connections": ["shop"]}));
        let told = match door {
            Door::Library => return self.by_library(run, &calls).await,
            Door::Check => {
                return Decided { told: by_check(&self.policy, &run, &calls), recorded: None };
            }
            Door::Http => self.each(run, &calls, by_http).await,
            Door::Batch => self.each(run, &calls, by_batch).await,
            Door::AuthZen => self.each(run, &calls, by_authzen).await,
            Door::Executions => self.each(brokered, &calls, by_execution).await,
            Door::McpEndpoint => self.each(brokered, &calls, by_mcp_endpoint).await,
            Door::McpCommand => self.by_mcp_command(brokered, &calls).await,
            Door::Hook => self.by_hook(run, &calls).await,
        };
        // The hook makes its own run, so the run is found as the newest.
        let runs = self.server.get("/v1/runs", ADMIN_TOKEN).await.json;
        let path = format!("/v1/runs/{}/events", text(&runs["runs"][0]["id"]));
        let page = self.server.get(&path, ADMIN_TOKEN).await.json;
        Decided { told, recorded: Some(decisions(page["events"].as_array().unwrap())) }
    }

    async fn each(
        &self,
        run: Value,
        calls: &[Value],
        send: impl AsyncFn(&Server, &str, &str, &Value) -> String,
    ) -> Vec<String> {
        let (path, token) = self.server.run(run).await;
        let mut told = Vec::new();
        for call in calls {
            told.push(send(&self.server, &path, &token, call).await);
        }
        told
    }

    async fn by_library(&self, run: Value, calls: &[Value]) -> Decided {
        let (gate, admin) = (&self.library, Caller::admin());
        let run = gate.create_run(&admin, typed(run)).await.unwrap();
        let agent = gate.authenticate(&run.token).await.unwrap();
        let mut told = Vec::new();
        for call in calls {
            let decision = gate.decide(&agent, &run.id, typed(call.clone())).await.unwrap();
            told.push(super::brief(&decision));
        }
        let entries = gate.events(&admin, &run.id, 0, 1000).await.unwrap();
        let events: Vec<_> = entries.iter().map(|entry| entry.to_json().parse().unwrap()).collect();
        Decided { told, recorded: Some(decisions(&events)) }
    }

    async fn by_mcp_command(&self, run: Value, calls: &[Value]) -> Vec<String> {
        let (path, token) = self.server.run(run).await;
        let id = path.rsplit('/').next().unwrap();
        let mut command = lockgate(&["mcp", "--wait", "0", "--run", id]);
        command.env("LOCKGATE_URL", &self.server.url).env("LOCKGATE_TOKEN", token);
        let mut gateway = JsonLines::start(command);
        let client = json!({"name": "test", "version": "1"});
        let hello =
            json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client});
        gateway
            .ask(json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": hello}))
            .await;
        gateway.send(json!({"jsonrpc": "2.0", "method": "notifications/initialized"})).await;
        let mut told = Vec::new();
        for call in calls {
            told.push(mcp_answer(&gateway.ask(mcp_request(call)).await));
        }
        told
    }

    async fn by_hook(&self, run: Value, calls: &[Value]) -> Vec<String> {
        let (server, project) = (&self.server, Project::new());
        let profile = merged(run, json!({"open_workspace": true}));
        assert_eq!(server.put("/v1/profiles/hook", ADMIN_TOKEN, profile).await.status, 200);
        let wanted = json!({"member": "laptops", "profile": "hook"});
        let token = server.post("/v1/tokens", ADMIN_TOKEN, wanted).await.string("token");
        let answer = |call: &Value| {
            let mut hook = project.lockgate(&["hook", "claude-code", "--deadline", "120"]);
            hook.env("LOCKGATE_URL", &server.url).env("LOCKGATE_TOKEN", &token);
            let event = project.event(text(&call["tool"]), call["arguments"].clone(), json!({}));
            let output = Output::of(&mut hook, event);
            let verdict = output.permission().replace("ask", "require_approval");
            let code = output.stdout.rsplit_once('[').and_then(|(_, end)| end.split_once(']'));
            code.map_or(verdict.clone(), |(code, _)| format!("{verdict} {code}"))
        };
        calls.iter().map(answer).collect()
    }
}

fn by_check(policy: &PolicyDir, run: &Value, calls: &[Value]) -> Vec<String> {
    let mut check = lockgate(&["check", "--json", "--bundle", policy.arg(), "-"]);
    check.args(["--tier", run["trust_tier"].as_str().unwrap_or("standard")]);
    check.args((run["autonomous"] == true).then_some("--autonomous"));
    let lines: String = calls.iter().map(|call| format!("{call}\n")).collect();
    Output::of(&mut check, lines).json_lines().iter().map(brief).collect()
}

async fn by_http(server: &Server, run: &str, token: &str, call: &Value) -> String {
    brief(&server.post(&format!("{run}/calls"), token, call).await.json)
}

async fn by_batch(server: &Server, run: &str, token: &str, call: &Value) -> String {
    let answer = server.post(&format!("{run}/batches"), token, json!({"calls": [call]})).await;
    brief(&answer.json["outcomes"][0]["decision"])
}

async fn by_execution(server: &Server, run: &str, token: &str, call: &Value) -> String {
    brief(&server.post(&format!("{run}/executions"), token, call).await.json)
}

async fn by_authzen(server: &Server, _: &str, token: &str, call: &Value) -> String {
    let request = json!({
        "subject": {"type": "user", "id": "ada"},
        "action": {"name": "tools/call", "properties": {"arguments": call["arguments"]}},
        "resource": {"type": "tool", "id": call["tool"]},
    });
    let answer = server.post("/access/v1/evaluation", token, request).await.json;
    assert_eq!(answer["decision"], answer["context"]["verdict"] == "allow", "{answer}");
    brief(&answer["context"])
}

async fn by_mcp_endpoint(server: &Server, run: &str, token: &str, call: &Value) -> String {
    let request = server.request(Method::POST, &format!("{run}/mcp?wait=0"), token);
    let request = request.header("accept", "application/json, text/event-stream");
    mcp_answer(&Answer::to(request.json(&mcp_request(call))).await.json)
}

fn mcp_request(call: &Value) -> Value {
    let params = json!({"name": call["tool"], "arguments": call["arguments"]});
    json!({"jsonrpc": "2.0", "id": call["tool_call_id"], "method": "tools/call", "params": params})
}

/// An allowed call gets the tool's own result, and any other gets the decision.
fn mcp_answer(answer: &Value) -> String {
    let result = &answer["result"];
    if result["isError"] == true {
        return brief(&result["_meta"]["lockgate/decision"]);
    }
    super::assert_mentions(answer, "result-number-");
    "allow".into()
}

fn brief(decision: &Value) -> String {
    [&decision["verdict"], &decision["source"], &decision["reason"]["code"]].map(text).join(" ")
}

fn decisions(events: &[Value]) -> Vec<String> {
    let decided = events.iter().filter(|event| event.get("verdict").is_some());
    decided
        .map(|event| ["verdict", "source", "code"].map(|key| text(&event[key])).join(" "))
        .collect()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}
