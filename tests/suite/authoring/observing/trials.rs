//! Cards, the playground, backtests and shadows, with tables, history and results.

use serde_json::{Value, json};

use super::{
    ACCOUNT, CALL_RULES, CARD, RESULT_RULES, bundle, bundle_of, lines, pay, read_bill, tools,
};
use crate::support::{
    ADMIN_TOKEN, Output, PolicyDir, Server, TestDatabase, assert_mentions, eventually, lockgate,
    merged,
};

const ALLOW_ALL: &str =
    "rules:\n  - {name: rest, verdict: allow, tool: [pay, refund, read_file, find_contact]}\n";

struct Gate {
    server: Server,
    active: PolicyDir,
    _database: TestDatabase,
}

impl Gate {
    async fn start(active: PolicyDir) -> Self {
        let database = TestDatabase::new().await;
        let server = Server::spawn(&mut Server::without_bundles(&database));
        let gate = Self { server, active, _database: database };
        gate.put("sanctioned", "007");
        gate.server.cli(&["bundle", "push", gate.active.arg(), "--activate"]).exits(0);
        gate
    }

    fn put(&self, table: &str, key: &str) {
        self.active.write("rows.csv", &format!("account\n{key}\n"));
        self.server
            .cli(&["data", "put", table, &format!("{}/rows.csv", self.active.arg())])
            .exits(0);
    }

    /// Sends lines as `check` takes them to a new run, and returns its decisions.
    async fn play(&self, given: &[Value]) -> Vec<Value> {
        let server = &self.server;
        let (run, _) = server.run(json!({"bundle": "payments", "tools": tools()})).await;
        let mut decisions = Vec::new();
        for (id, line) in given.iter().enumerate() {
            let post = async |path: &str, body: Value| {
                let answer = server.post(&format!("{run}/{path}"), ADMIN_TOKEN, body).await;
                assert!(answer.status < 300, "{}", answer.text);
                answer.json
            };
            if let Some(text) = line.get("intent") {
                post("intent", json!({"id": id.to_string(), "type": "message", "text": text}))
                    .await;
                continue;
            }
            let call = json!({"tool": line["tool"], "arguments": line["arguments"]});
            let more = json!({"tool_call_id": id.to_string()});
            decisions.push(post("calls", merged(call.clone(), more)).await);
            if line["approved"] == true {
                let card = decisions.last().unwrap()["approval_id"].as_str().unwrap();
                for name in ["ada", "bo"] {
                    let member = json!({"roles": ["approver"], "groups": ["finance"]});
                    let (path, vote) =
                        (format!("/v1/approvals/{card}/decision"), json!({"decision": "approve"}));
                    assert_eq!(
                        server.post(&path, &server.member(name, member).await, vote).await.status,
                        200
                    );
                }
            }
            if let Some(result) = line.get("result") {
                let more = json!({"result": result, "failed": line["failed"] == true});
                post(&format!("calls/{id}/result"), merged(call, more)).await;
            }
        }
        decisions
    }

    /// The report of the command, which must be that of the server.
    async fn backtest(&self, candidate: &PolicyDir) -> Value {
        let own = self.server.cli(&["bundle", "backtest", candidate.arg(), "--json"]);
        assert_eq!(own.code, 0, "{}", own.stderr);
        self.server.cli(&["bundle", "push", candidate.arg()]).exits(0);
        let new = json!({"digest": candidate.bundle().reference().digest});
        let report = self.server.post("/v1/bundles/payments/backtest", ADMIN_TOKEN, new).await.json;
        assert_eq!(own.json_lines().remove(0), report);
        report
    }

    async fn shadow_report(
        &self,
        candidate: &PolicyDir,
        given: &[Value],
        expected: [u64; 4],
    ) -> String {
        let start = ["bundle", "shadow", "start", candidate.arg(), "--replace"];
        self.server.cli(&start).exits(0);
        self.play(given).await;
        eventually("the shadow's report", async || {
            let report = self.server.get("/v1/bundles/payments/shadow", ADMIN_TOKEN).await.json;
            let counts = ["compared", "results_compared", "disagreed", "not_known"];
            counts.map(|count| report[count].as_u64().unwrap()) == expected
        })
        .await;
        self.server.cli(&["bundle", "shadow", "report", "payments"]).exits(0)
    }
}

/// The calls and the results compared, those changed and those more permissive.
fn counts(report: &Value) -> [u64; 4] {
    ["calls", "results", "changed", "more_permissive"].map(|count| report[count].as_u64().unwrap())
}

fn changed(from: &str, to: &str, tables: &[&str]) -> PolicyDir {
    let rules = format!("{CALL_RULES}{RESULT_RULES}");
    assert!(rules.contains(from));
    bundle_of(&rules.replace(from, to), tables)
}

/// It asks about history in another way than the active bundle, so no recorded answer serves.
fn denying_mentions() -> PolicyDir {
    let rule = "  - {name: new, verdict: deny, tool: pay, arguments: {to: {mentions: {origin: untrusted}}}}\n";
    changed("  - {name: limit,", &format!("{rule}  - {{name: limit,"), &["sanctioned"])
}

#[tokio::test]
async fn a_card_shows_where_its_values_came_from() {
    let gate = Gate::start(bundle()).await;
    let decisions = gate.play(&[read_bill(), pay(ACCOUNT)]).await;
    let card = decisions[1]["approval_id"].as_str().unwrap();
    let origins =
        &gate.server.get(&format!("/v1/approvals/{card}"), ADMIN_TOKEN).await.json["origins"];
    assert_eq!(
        json!([origins[0]["value"], origins[0]["sources"][0]["tool"]]),
        json!([ACCOUNT, "read_file"])
    );
    for command in [&["approvals", "show", card][..], &["approvals", "list"]] {
        let expected = format!("\"{ACCOUNT}\" appears only in the text of bill.txt");
        assert_mentions(gate.server.cli(command).exits(0), &expected);
    }
}

#[tokio::test]
async fn a_new_run_takes_a_file_of_declarations() {
    let gate = Gate::start(bundle()).await;
    let [tools, declared] =
        ["tools.json", "declarations.yaml"].map(|file| format!("{}/{file}", gate.active.arg()));
    let create =
        ["runs", "create", "--bundle", "payments", "--tools", &tools, "--declarations", &declared];
    let run = gate.server.cli(&create).json_lines().remove(0);
    let path = format!("/v1/runs/{}/tools", run["id"].as_str().unwrap());
    let frozen = gate.server.get(&path, ADMIN_TOKEN).await.json;
    assert_eq!(frozen["tools"][0]["declaration"]["trusted_fields"], json!(["account"]));
}

#[tokio::test]
async fn the_playground_reads_live_tables_for_those_who_may() {
    let gate = Gate::start(bundle()).await;
    let attempt = async |token: &str, trial| {
        let trial = merged(trial, json!({"tools": tools()}));
        gate.server.post("/v1/bundles/payments/try", token, trial).await
    };
    let told = merged(pay("ann"), json!({"intent": "Pay ann"}));
    assert_eq!(attempt(ADMIN_TOKEN, told.clone()).await.json["verdict"], "allow");
    gate.put("sanctioned", "ann");
    assert_eq!(attempt(ADMIN_TOKEN, told.clone()).await.json["reason"]["code"], "sanctioned");

    let more = json!({"earlier": [read_bill(), pay("ann")], "result": CARD});
    let tried = attempt(ADMIN_TOKEN, merged(pay(ACCOUNT), more)).await.json;
    assert_eq!(
        json!([
            tried["verdict"],
            tried["earlier"],
            tried["origins"][0]["origin"],
            tried["result"]["shown"]
        ]),
        json!(["require_approval", ["allow", "deny"], "untrusted", "[redacted: cards]"])
    );

    let publisher = gate.server.member("pat", json!({"roles": ["publisher"]})).await;
    assert_eq!(attempt(&publisher, read_bill()).await.status, 200);
    let refused = attempt(&publisher, told).await;
    assert_eq!(refused.status, 403);
    assert_mentions(refused.text, "read tables' rows");
}

#[tokio::test]
async fn a_backtest_reads_recorded_rows_and_then_present_ones() {
    let gate = Gate::start(bundle()).await;
    gate.play(&[json!({"intent": "Pay ann and 007"}), pay("ann"), pay("007")]).await;
    gate.put("sanctioned", "ann");
    assert_eq!(counts(&gate.backtest(&gate.active).await), [2, 0, 0, 0]);

    let candidate = changed("in_table: sanctioned", "in_table: other", &["other"]);
    let report = gate.backtest(&candidate).await;
    assert_eq!((counts(&report), &report["not_known"]["table"]), ([0; 4], &json!(2)));
    let backtest = |flags: &[&str]| {
        gate.server.cli(&[&["bundle", "backtest", candidate.arg()], flags].concat())
    };
    assert_mentions(
        backtest(&["--fail-if-more-permissive"]).exits(1),
        "2  NOT KNOWN: need a table that is missing or too old (other)",
    );
    let started = gate.server.cli(&["bundle", "shadow", "start", candidate.arg()]);
    assert_mentions(started.exits(0), "the candidate's table `other` is missing");
    let file = format!("other={}/sanctioned.csv", candidate.arg());
    let given = backtest(&["--data", &file, "--data-key", "other=account", "--json"]);
    assert_eq!(counts(&given.json_lines()[0]), [2, 0, 0, 0]);
    gate.put("other", "ann");
    assert_eq!(counts(&gate.backtest(&candidate).await), [2, 0, 2, 1]);
}

#[tokio::test]
async fn a_backtest_rebuilds_history_in_order_and_screens_results_again() {
    let gate = Gate::start(bundle()).await;
    let told = json!({"intent": format!("Yes, {ACCOUNT}")});
    gate.play(&[pay(ACCOUNT), read_bill(), pay(ACCOUNT), told, pay(ACCOUNT)]).await;
    let report = gate.backtest(&denying_mentions()).await;
    assert_eq!(counts(&report), [4, 1, 1, 0]);
    assert_eq!(report["groups"][0]["examples"][0]["tool_call_id"], "2");

    for (from, to, expected) in [
        ("name: cards", "name: renamed", [4, 1, 0, 0]),
        ("[card_number]", "[card_number, iban]", [4, 1, 1, 0]),
        ("[card_number]", "[iban]", [4, 1, 1, 1]),
        ("[read_file, pay], detectors", "pay, detectors", [4, 1, 1, 1]),
    ] {
        assert_eq!(
            counts(&gate.backtest(&changed(from, to, &["sanctioned"])).await),
            expected,
            "{to}"
        );
    }
}

#[tokio::test]
async fn a_backtest_counts_the_result_of_an_approved_call() {
    let gate = Gate::start(bundle()).await;
    let approved = merged(pay("ann"), json!({"approved": true, "result": ACCOUNT}));
    gate.play(&[approved, pay(ACCOUNT)]).await;
    assert_eq!(counts(&gate.backtest(&denying_mentions()).await), [2, 1, 1, 0]);
}

#[tokio::test]
async fn a_wrapped_servers_tools_take_a_file_of_declarations() {
    const SERVER: &str = r#"while read -r line; do
  id=$(printf %s "$line" | sed -n 's/.*"id":\([0-9]*\).*/\1/p')
  case $line in
    *'"initialize"'*) reply='"result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"s","version":"1"}}' ;;
    *tools/list*) reply='"result":{"tools":[{"name":"find_contact","inputSchema":{"type":"object"}}]}' ;;
    *) reply='"error":{"code":-32601,"message":"no"}' ;;
  esac
  [ -z "$id" ] || printf '{"jsonrpc":"2.0","id":%s,%s}\n' "$id" "$reply"
done"#;
    let gate = Gate::start(bundle()).await;
    let file = format!("{}/declarations.yaml", gate.active.arg());
    let wrap = ["mcp", "--bundle", "payments", "--declarations", &file, "--", "sh", "-c", SERVER];
    let log = gate.server.cli(&wrap).stderr;
    let run = log.split_whitespace().find(|word| word.starts_with("run_")).expect(&log);
    let frozen = gate.server.get(&format!("/v1/runs/{run}/tools"), ADMIN_TOKEN).await.json;
    assert_eq!(frozen["tools"][0]["declaration"]["trusted_fields"], json!(["account"]));

    gate.active.write("declarations.yaml", "pay: {read_only: true}");
    assert_mentions(gate.server.cli(&wrap).exits(2), "declarations.yaml:1: there is no tool `pay`");

    // A client, in another directory, gets the declarations that were pushed.
    let mut declared = tools();
    declared[3]["declaration"] = json!({"private_fields": ["passport"]});
    gate.active.write("tools.json", &declared.to_string());
    gate.server.cli(&["bundle", "push", gate.active.arg(), "--activate"]).exits(0);
    let token = gate.server.member("desk", json!({"roles": ["client"]})).await;
    let as_client = |args: &[&str]| {
        let mut command = lockgate(args);
        Output::of(command.env("LOCKGATE_URL", &gate.server.url).env("LOCKGATE_TOKEN", &token), "")
    };
    let log = as_client(&["mcp", "--bundle", "payments", "--", "sh", "-c", SERVER]).stderr;
    let wrapped = log.split_whitespace().find(|word| word.starts_with("run_")).expect(&log);
    let created = as_client(&["runs", "create", "--bundle", "payments"]).json_lines().remove(0);
    let created = created["id"].as_str().unwrap();
    for run in [wrapped, created] {
        let frozen = gate.server.get(&format!("/v1/runs/{run}/tools"), ADMIN_TOKEN).await.json;
        assert_eq!(frozen["tools"][0]["declaration"]["private_fields"], json!(["passport"]));
    }
    assert_mentions(as_client(&["runs", "tell", created, "hello"]).exits(1), "`requester` role");
    let by_path = as_client(&["mcp", "--bundle", gate.active.arg(), "--", "sh", "-c", SERVER]);
    assert_mentions(by_path.exits(2), "LOCKGATE_URL is set");
    let undeclared = json!({"bundle": "payments", "tools": tools()});
    let warned = gate.server.post("/v1/runs", &token, undeclared).await.text;
    assert_mentions(warned, "declares `passport` as private in the result of `find_contact`");
}

#[tokio::test]
async fn the_result_route_takes_any_json_as_it_was_written() {
    let gate = Gate::start(bundle()).await;
    let (run, _) = gate.server.run(json!({"bundle": "payments", "tools": tools()})).await;
    let object = r#"{"z": 1.10,  "a": "\u0041"}"#;
    for (id, (result, text)) in
        [(object, object), ("null", "null"), (r#""\u0041""#, "A")].into_iter().enumerate()
    {
        let call = format!(r#""tool": "read_file", "arguments": {{"path": "{id}"}}"#);
        let post = async |path: &str, body| {
            gate.server.post(&format!("{run}/{path}"), ADMIN_TOKEN, body).await
        };
        post("calls", format!(r#"{{{call}, "tool_call_id": "{id}"}}"#)).await;
        let path = format!("calls/{id}/result");
        let shown = post(&path, format!(r#"{{{call}, "result": {result}}}"#));
        assert_eq!(shown.await.json["text"], text);
    }
}

#[tokio::test]
async fn an_activation_names_each_missing_table() {
    let gate = Gate::start(bundle()).await;
    let candidate = changed("in_table: sanctioned", "in_table: a", &["a", "b"]);
    let pushed = gate.server.cli(&["bundle", "push", candidate.arg(), "--activate"]);
    assert_mentions(pushed.exits(1), "the tables `a`, `b`, which are missing");
}

#[tokio::test]
async fn a_backtest_since_a_time_still_knows_what_came_before() {
    let gate = Gate::start(bundle()).await;
    let (run, _) = gate.server.run(json!({"bundle": "payments", "tools": tools()})).await;
    let post = async |path: &str, body| {
        gate.server.post(&format!("{run}/{path}"), ADMIN_TOKEN, body).await
    };
    let read = json!({"tool_call_id": "a", "tool": "read_file", "arguments": {"path": "bill.txt"}});
    post("calls", read).await;
    assert_eq!(post("calls/a/result", read_bill()).await.status, 200);
    let now_ms = || lockgate_runtime::Clock::default().now_ms();
    let from_ms = now_ms() + 1;
    eventually("the next millisecond", async || now_ms() >= from_ms).await;
    post("calls", merged(pay(ACCOUNT), json!({"tool_call_id": "b"}))).await;

    let candidate = denying_mentions();
    gate.server.cli(&["bundle", "push", candidate.arg()]).exits(0);
    let new = json!({"digest": candidate.bundle().reference().digest, "from_ms": from_ms});
    let report = gate.server.post("/v1/bundles/payments/backtest", ADMIN_TOKEN, new).await.json;
    assert_eq!(counts(&report), [1, 0, 1, 0]);
}

#[tokio::test]
async fn a_backtest_gives_back_what_the_candidate_would() {
    let gate = Gate::start(bundle()).await;
    let refund = json!({"tool": "refund", "arguments": {"amount": 80}});
    gate.play(&[merged(refund.clone(), json!({"result": "no", "failed": true})), refund]).await;
    assert_eq!(counts(&gate.backtest(&gate.active).await), [2, 0, 0, 0]);
    let candidate = changed(", give_back: true", "", &["sanctioned"]);
    assert_eq!(counts(&gate.backtest(&candidate).await), [2, 0, 1, 0]);
}

#[tokio::test]
async fn what_a_run_did_not_keep_is_not_known_in_a_backtest_or_a_shadow() {
    let gate = Gate::start(bundle_of(ALLOW_ALL, &[])).await;
    let read = json!({"tool": "read_file", "arguments": {"path": "bill.txt"}});
    let given = [json!({"intent": "Pay ann"}), read, pay("ann"), pay(ACCOUNT)];
    let text = gate.shadow_report(&bundle(), &given, [1, 0, 0, 5]).await;
    assert_mentions(text, "5 more are NOT KNOWN");
    let report = gate.backtest(&bundle()).await;
    assert_eq!(counts(&report), [2, 0, 0, 0]);
    assert_eq!(report["not_known"], json!({"table": 0, "history": 1, "result": 3}));
}

#[tokio::test]
async fn a_shadow_reads_the_live_runs_history_and_tables_and_screens_its_results() {
    let gate = Gate::start(bundle()).await;
    let given = [pay(ACCOUNT), read_bill(), pay(ACCOUNT)];
    let text = gate.shadow_report(&denying_mentions(), &given, [3, 1, 1, 0]).await;
    assert_mentions(text, "-> deny [policy: new]  stricter");
    let candidate = changed("[card_number]", "[iban]", &["sanctioned"]);
    let text = gate.shadow_report(&candidate, &given, [3, 1, 1, 0]).await;
    assert_mentions(text, "result of read_file: redact [cards] -> redact [cards]  MORE PERMISSIVE");
    gate.put("other", ACCOUNT);
    let candidate = changed("in_table: sanctioned", "in_table: other", &["other"]);
    gate.shadow_report(&candidate, &given, [3, 1, 2, 0]).await;
}

#[test]
fn a_backtest_of_a_file_gives_each_bundle_its_own_history() {
    let (old, new) = (bundle(), changed("[card_number]", "[iban]", &["sanctioned"]));
    let data = ["--data", "sanctioned=payments/sanctioned.csv", "--data-key", "sanctioned=account"];
    let backtest = |candidate: &PolicyDir, flags: &[&str]| {
        let command = [
            "bundle",
            "backtest",
            candidate.arg(),
            "--against",
            old.arg(),
            "--calls",
            "-",
            "--json",
        ];
        old.run(&[&command, flags].concat(), &lines(&[read_bill(), pay(ACCOUNT)]))
            .json_lines()
            .remove(0)
    };
    assert_eq!(counts(&backtest(&new, &data)), [2, 1, 1, 1]);
    assert_eq!(counts(&backtest(&denying_mentions(), &data)), [2, 1, 1, 0]);
    assert_eq!(backtest(&new, &[])["not_known"]["table"], 1);
}
