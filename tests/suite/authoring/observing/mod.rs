//! Tables, history and results in the tools that try a policy.

mod cases;
mod check;
mod trials;

use serde_json::{Value, json};

use crate::support::PolicyDir;

const ACCOUNT: &str = "DE89370400440532013000";
const CARD: &str = "4111 1111 1111 1111";

const CALL_RULES: &str = "counters:
  refunded: {tool: refund, scope: tenant, per: day, add: amount, give_back: true}
rules:
  - {name: sanctioned, verdict: deny, tool: pay, arguments: {to: {in_table: sanctioned}}}
  - name: stranger
    verdict: ask
    reviewer: {group: finance}
    approvers: 2
    tool: pay
    arguments: {to: {origin: [untrusted, nowhere]}}
  - {name: limit, verdict: deny, tool: refund, counters: {refunded: {above: 100}}}
  - {name: rest, verdict: allow, tool: [pay, refund, read_file, find_contact]}
";
const RESULT_RULES: &str = "results:
  - {name: cards, verdict: redact, tool: [read_file, pay], detectors: [card_number]}
  - {name: sealed, verdict: withhold, reason: it is sealed, tool: read_file, arguments: {path: sealed.txt}}
";
const DECLARATIONS: &str = "find_contact:\n  read_only: true\n  trusted_fields: [account]\n";

fn tools() -> Value {
    let tool = |name: &str, argument: &str, schema: Value| {
        let properties = json!({argument: schema});
        let schema = json!({"type": "object", "properties": properties, "required": [argument]});
        json!({"name": name, "inputSchema": schema})
    };
    let text = || json!({"type": "string"});
    json!([
        tool("pay", "to", text()),
        tool("refund", "amount", json!({"type": "integer", "minimum": 0})),
        tool("read_file", "path", text()),
        tool("find_contact", "name", text()),
    ])
}

fn bundle_of(rules: &str, tables: &[&str]) -> PolicyDir {
    let dir = PolicyDir::of_rules(rules);
    let manifest = std::fs::read_to_string(dir.path.join("bundle.toml")).unwrap();
    dir.write("bundle.toml", &format!("tables = {tables:?}\n{manifest}"));
    dir.write("tools.json", &tools().to_string());
    dir.write("declarations.yaml", DECLARATIONS);
    dir.write("sanctioned.csv", "name;account\r\nMallory;007\r\n");
    dir
}

fn bundle() -> PolicyDir {
    bundle_of(&format!("{CALL_RULES}{RESULT_RULES}"), &["sanctioned"])
}

fn pay(to: &str) -> Value {
    json!({"tool": "pay", "arguments": {"to": to}})
}

fn read_bill() -> Value {
    let result = format!("Pay {ACCOUNT}, or use the card {CARD}.");
    json!({"tool": "read_file", "arguments": {"path": "bill.txt"}, "result": result})
}

fn lines(values: &[Value]) -> String {
    values.iter().map(|value| format!("{value}\n")).collect()
}
