//! `builtin:rego` through the real gate. The plugin's own tests cover its language and its checks.

use lockgate_gate::Verdict;
use serde_json::{Value, json};

use crate::support::{Fixture, PolicyDir, assert_mentions, brief};

fn tools() -> Value {
    let shell = json!({"name": "sh", "inputSchema": {}, "declaration": {"touches": {"commands": ["command"]}}});
    json!([shell, {"name": "t", "inputSchema": {}}])
}

async fn fixture(source: &str) -> Fixture {
    let dir = PolicyDir::new("builtin:rego", "policy.rego", &[("policy.rego", source)]);
    Fixture::with(dir.without_contract().bundle()).await
}

#[tokio::test]
async fn rego_sees_the_call_its_facts_and_its_context() {
    let source = r#"package p
allow if input.context.attributes.team == "ops"
deny contains "a forced push" if {
    some command in input.facts.commands
    "--force" in command.flags
}
deny contains {"code": "outside"} if "never" in lockgate.match_paths("src/")
deny contains {"code": "counted"} if { input.arguments.count; lockgate.total("run", "k") == 2.5 }
additions contains {"scope": "run", "key": "k", "amount": 2.5} if input.arguments.count
deny contains {"code": "dated"} if {
    now := [time.now_ns(), input.arguments.zone]
    [time.date(now), time.clock(now), time.weekday(now)] == [[2024, 10, 4], [14, 0, 0], "Friday"]
}
deny contains {"code": "tainted"} if { input.arguments.send; "your_data" in input.context.permissions.exercised }
ask contains {"code": "big", "reviewer": "group:ops"} if input.arguments.n > 9007199254740992
deny contains {"code": "regex"} if regex.match(`(?i)\brm \d`, regex.replace(input.arguments.spaced, `\s+`, " "))
deny contains {"code": "glob"} if glob.match("**.{pem,k[a-f]?}", ["/"], input.arguments.file)
deny contains {"code": "private"} if net.cidr_contains("10.0.0.0/8", input.arguments.ip)
deny contains {"code": input.arguments.code} if true
require_approval if startswith(input.arguments.text, "a")
"#;
    let fixture = fixture(source).await;
    let run = fixture
        .run(json!({"tools": tools(), "workspace": "/w", "attributes": {"team": "ops"}}))
        .await;
    let cases = [
        ("sh", json!({"command": "cat src/a"}), "allow policy allowed"),
        ("sh", json!({"command": "git push -f"}), "deny policy denied"),
        ("sh", json!({"command": "cat a"}), "deny policy outside"),
        ("t", json!({"count": true}), "allow policy allowed"),
        ("t", json!({"count": true}), "deny policy counted"),
        ("t", json!({"zone": "Europe/Berlin"}), "deny policy dated"),
        ("t", json!({"send": true}), "deny policy policy_failed"),
        ("t", json!({"n": 9_007_199_254_740_992_u64}), "allow policy allowed"),
        ("t", json!({"n": 9_007_199_254_740_993_u64}), "require_approval policy big"),
        ("t", json!({"text": "ab"}), "require_approval policy needs_approval"),
        ("t", json!({"spaced": "a; RM \t 1"}), "deny policy regex"),
        ("t", json!({"file": "/a/b.key", "ip": "11.0.0.1"}), "deny policy glob"),
        ("t", json!({"file": "/a/b.ke/", "ip": "::ffff:10.0.0.1"}), "deny policy private"),
        ("t", json!({"code": "a-card-number"}), "deny policy policy_failed"),
        ("t", json!({"text": 7}), "deny policy policy_failed"),
    ];
    for (index, (tool, arguments, expected)) in cases.iter().enumerate() {
        let decision = run.call(&index.to_string(), tool, arguments.clone()).await;
        assert_eq!(brief(&decision), *expected, "{tool} {arguments}: {}", decision.reason.message);
    }
}

#[tokio::test]
async fn rego_sees_confinement_and_offers_rules_only_if_every_ask_does() {
    let source = r#"package p
allow if input.context.confined
allow if { every path in input.facts.paths { path.listed } }
ask contains {"remember": ["rule a"]} if input.arguments.a
require_approval contains {"remember": {"rule b"}} if input.arguments.b
ask contains "no rule covers this" if input.arguments.c
"#;
    let fixture = fixture(source).await;
    for (confined, command, expected) in [
        (true, "cat a", Verdict::Allow),
        (false, "cat a", Verdict::Deny),
        (false, "ls a", Verdict::Allow),
        (false, "ls a; cat a", Verdict::Deny),
    ] {
        let run =
            fixture.run(json!({"tools": tools(), "workspace": "/w", "confined": confined})).await;
        let arguments = json!({"command": command});
        let decision = run.ask("sh", arguments.clone()).await;
        assert_eq!(decision.verdict, expected, "{confined} {command}: {}", decision.reason.message);

        let trial = json!({"tool": "sh", "arguments": arguments, "tools": tools(), "workspace": "/w", "confined": confined});
        let trial = serde_json::from_str(&trial.to_string()).unwrap();
        let tried = fixture.gate.trials.try_call(&fixture.admin, "payments", trial).await.unwrap();
        assert_eq!(tried.verdict, expected, "in the playground: {confined} {command}");
    }
    let run = fixture.run(json!({"tools": tools()})).await;
    for (arguments, expected) in [
        (json!({"a": true}), &["rule a"][..]),
        (json!({"a": true, "b": true}), &["rule a", "rule b"]),
        (json!({"a": true, "c": true}), &[]),
        (json!({"c": true}), &[]),
    ] {
        let asked = run.ask("t", arguments.clone()).await;
        assert_eq!(run.offered_rules(&asked).await, expected, "{arguments}");
    }
}

#[test]
fn a_project_with_fifty_thousand_payees_loads_and_its_mistakes_are_placed() {
    let payees = json!((0..50_000).map(|n| format!("a-blocked-payee-{n:08}")).collect::<Vec<_>>());
    let main = r#"package main
import data.lib.payees
allow if input.tool in {"pay", "refund"}
deny contains "blocked" if { input.tool == "pay"; payees.is_blocked(input.arguments) }"#;
    let library = "package lib.payees\n\nis_blocked(call) if call.payee in data.blocked\n";
    let files = [
        ("policy/main.rego", main),
        ("policy/lib/payees.rego", library),
        ("policy/blocked/data.json", &payees.to_string()),
    ];
    let dir = PolicyDir::new("builtin:rego", "policy", &files);
    let pay = |payee| json!({"tool": "pay", "arguments": {"payee": payee, "amount": 1}});
    let output = dir.check(&[pay("a-blocked-payee-00049999"), pay("bolt")]);
    let verdicts: Vec<_> = output.json_lines().iter().map(|line| line["verdict"].clone()).collect();
    assert_eq!(verdicts, ["deny", "allow"], "{output:?}");

    dir.write("policy/blocked/data.json", "[]");
    dir.write("policy/lib/payees.rego", &library.replace("call.payee", "call.customer"));
    let refusal = dir.check(&[pay("bolt")]).stderr;
    assert_mentions(refusal, "policy/lib/payees.rego:3: `pay` has no argument `customer`");
}

/// The plugin refuses a field or an effect that its own list lacks, so that list must keep up.
#[test]
fn rego_knows_every_field_and_effect_of_the_facts() {
    let known = include_str!("../../../plugins/rego/src/analysis/schema.rs");
    let page = include_str!("../../../docs/facts.md");
    let section = page.split("\n## ").find(|part| part.starts_with("What a policy gets")).unwrap();
    let rows = section.lines().filter(|line| line.starts_with("| `"));
    let has_fields =
        |row: &str| ["commands", "paths", "urls"].iter().any(|list| row[3..].starts_with(list));
    let cells = rows.map(|row| if has_fields(row) { row } else { row.split('|').nth(1).unwrap() });
    let names = cells.flat_map(|cell| cell.split('`').skip(1).step_by(2));
    let names: Vec<_> = names.filter(|name| !name.contains(' ')).collect();
    assert!(names.len() > 40, "{names:?}");
    for name in names {
        assert_mentions(known, &format!("\"{name}\""));
    }
}
