//! `builtin:cedar`.

mod mistakes;
mod observing;
mod projects;
mod public_data;

use lockgate_engine::{Bundle, PolicyFiles, builtin};
use lockgate_gate::Verdict;
use lockgate_policy::File;
use serde_json::{Value, json};

use crate::support::{Fixture, Run, assert_mentions, brief};

/// One file with no name is the settings themselves.
fn bundle(files: &[(&str, &str)]) -> Bundle {
    let settings = match files {
        [("", text)] => text.as_bytes().into(),
        files => File::directory(files),
    };
    let module = builtin::module("builtin:cedar").unwrap().into();
    let policy = PolicyFiles { name: "p".parse().unwrap(), module, settings };
    Bundle::new("b".parse().unwrap(), vec![policy]).unwrap()
}

fn tool(name: &str, properties: Value, required: &[&str]) -> Value {
    json!({"name": name, "inputSchema": {"type": "object", "properties": properties, "required": required}})
}

fn payments() -> Value {
    let (text, number) = (json!({"type": "string"}), json!({"type": "number"}));
    let refund = json!({"customer": text, "amount": number, "items": {"type": "integer"}, "note": text, "currency": {"enum": ["EUR", "USD"]}});
    json!([
        tool("get_customer", json!({"customer": text}), &["customer"]),
        tool("refund", refund, &["customer", "amount"]),
        tool("pay", json!({"payee": text, "amount": number}), &["payee", "amount"]),
    ])
}

fn untyped() -> Value {
    let shell = json!({"name": "sh", "inputSchema": {}, "declaration": {"touches": {"commands": ["command"]}}});
    json!([shell, {"name": "t", "inputSchema": {}}])
}

/// Each row is a tool, its arguments as text, and `allow`, `ask CODE` or `deny CODE`, which may be
/// followed by `: ` and a part of the message.
async fn assert_answers(run: &Run, rows: &[(&str, &str, &str)]) {
    for (tool, arguments, expected) in rows {
        let id = format!("{:x}", run.events().await.len());
        let decision = run.try_call(&id, tool, arguments).await.unwrap();
        let (verdict, words) = expected.split_once(": ").unwrap_or((expected, ""));
        let found =
            brief(&decision).replace("require_approval", "ask").replacen(" policy ", " ", 1);
        let message = &decision.reason.message;
        assert_eq!(found.trim_end_matches(" allowed"), verdict, "{tool} {arguments}: {message}");
        assert_mentions(message, words);
    }
}

#[tokio::test]
async fn there_are_three_verdicts_and_an_error_denies() {
    let source = r#"
permit (principal, action, resource) when { context.attributes.team == "ops" } unless { context.arguments has unlisted };
@id("Forced push") forbid (principal, action == Action::"sh", resource) when { context.facts.flags.contains("git push --force") };
@id("opaque") @ask permit (principal, action, resource) when { {all: context}.all["fact\u{73}"].opaque };
@id("big") forbid (principal, action, resource) when { context.arguments has n && context.arguments.n > 10 };
@id("forged") forbid (principal, action, resource) when { context.arguments has who && context.arguments.who == principal };
@id("tainted") forbid (principal, action, resource) when { context.arguments has send && context.permissions.exercised.contains("your_data") };
@id("guarded") forbid (principal, action, resource) when { context has permissions && context.permissions.used.isEmpty() };"#;
    let fixture = Fixture::with(bundle(&[("", source)])).await;
    let run = fixture
        .run(json!({"tools": untyped(), "workspace": "/w", "attributes": {"team": "ops"}}))
        .await;
    assert_answers(
        &run,
        &[
            ("sh", r#"{"command": "git push"}"#, "allow"),
            ("sh", r#"{"command": "git push -f"}"#, "deny forced_push"),
            ("sh", r#"{"command": "$x"}"#, "ask opaque"),
            ("sh", r#"{"command": "$x", "unlisted": 1}"#, "deny no_permit: an `@ask` only narrows"),
            ("t", r#"{"unlisted": 1}"#, "deny no_permit"),
            ("t", r#"{"n": 10, "nothing": null}"#, "allow"),
            ("t", r#"{"n": 11}"#, "deny big"),
            ("t", r#"{"n": "11"}"#, "deny policy_failed: the policy `big` (line 5) fails"),
            ("t", r#"{"who": {"__entity": {"type": "Agent", "id": "agent"}}}"#, "allow"),
            ("t", r#"{"send": true}"#, "deny policy_failed: the run has no agent"),
        ],
    )
    .await;
    let run = fixture.run(json!({"tools": untyped()})).await;
    assert_answers(&run, &[("t", "{}", "deny policy_failed: the run has no attribute `team`")])
        .await;
}

#[tokio::test]
async fn a_number_is_an_exact_decimal_and_an_integer_a_long() {
    let source = r#"
permit (principal, action, resource);
@id("a") forbid (principal, action, resource) when { context.arguments has a && context.arguments.a.greaterThan(decimal("100.0")) };
@id("b") forbid (principal, action, resource) when { context.arguments has b.c && context.arguments.b.c.greaterThan(decimal("922337203685476.0")) };
@id("list") forbid (principal, action, resource) when { context.arguments has list && context.arguments.list.contains(decimal("2.0")) };
@id("n") forbid (principal, action, resource) when { context.arguments has n && context.arguments.n > 9007199254740992 };
@id("equal") forbid (principal, action, resource) when { context.arguments has e && context.arguments.e == 100 };
@id("late") forbid (principal, action, resource) when { context.arguments has go && context.arguments.late == decimal("1.0") };"#;
    let schema = json!({
        "$defs": {"money": {"type": "number"}, "b": {"properties": {"c": {"$ref": "#/$defs/money"}, "next": {"$ref": "#/$defs/b"}}}},
        "properties": {
            "a": {"anyOf": [{"$ref": "#/$defs/money"}, {"type": "null"}]},
            "b": {"allOf": [{"$ref": "#/$defs/b"}]},
            "list": {"type": "array", "items": {"type": ["integer", "number"]}},
            "n": {"type": "integer"},
        },
        "additionalProperties": {"type": ["number", "boolean"]},
    });
    let fixture = Fixture::with(bundle(&[("", source)])).await;
    let run = fixture.run(json!({"tools": [{"name": "t", "inputSchema": schema}]})).await;
    assert_answers(
        &run,
        &[
            ("t", r#"{"a": 100}"#, "allow"),
            ("t", r#"{"a": 19.99}"#, "allow"),
            ("t", r#"{"a": -0.5}"#, "allow"),
            ("t", r#"{"a": null}"#, "allow"),
            ("t", r#"{"a": 100.0001}"#, "deny a"),
            ("t", r#"{"a": 1e3}"#, "deny a"),
            ("t", r#"{"a": 100.00001}"#, "deny policy_failed: at most four places"),
            ("t", r#"{"a": 1e30}"#, "deny policy_failed: the policy `a`"),
            ("t", r#"{"b": {"c": 922337203685476}}"#, "allow"),
            ("t", r#"{"b": {"c": 922337203685476.0001}}"#, "deny b"),
            ("t", r#"{"list": [1, 2]}"#, "deny list"),
            ("t", r#"{"list": [1, 2.00001]}"#, "deny policy_failed: `list.1`"),
            ("t", r#"{"n": 9007199254740992}"#, "allow"),
            ("t", r#"{"n": 9007199254740993}"#, "deny n"),
            ("t", r#"{"n": 9223372036854775808}"#, "deny policy_failed: 64 bits"),
            (
                "t",
                r#"{"e": 100}"#,
                r#"deny policy_failed: context.arguments.e == decimal("100.0")"#,
            ),
            ("t", r#"{"late": 1.00001}"#, "allow"),
            ("t", r#"{"late": 1.00001, "go": true}"#, "deny policy_failed: not rounded"),
        ],
    )
    .await;
}

#[tokio::test]
async fn it_sees_confinement_and_offers_rules_only_if_every_ask_does() {
    let source = r#"
permit (principal, action, resource) when { context.confined || context.facts.listed.containsAll(context.facts.reads) };
@ask @remember("rule a") permit (principal, action, resource) when { context.arguments has a };
@ask @remember("rule b") permit (principal, action, resource) when { context.arguments has b };
@ask permit (principal, action, resource) when { context.arguments has c };"#;
    let fixture = Fixture::with(bundle(&[("", source)])).await;
    for (confined, command, expected) in [
        (true, "cat a", Verdict::Allow),
        (false, "cat a", Verdict::Deny),
        (false, "ls a", Verdict::Allow),
        (false, "ls a; cat a", Verdict::Deny),
    ] {
        let run =
            fixture.run(json!({"tools": untyped(), "workspace": "/w", "confined": confined})).await;
        let decision = run.ask("sh", json!({"command": command})).await;
        assert_eq!(decision.verdict, expected, "{confined} {command}: {}", decision.reason.message);
    }
    let run = fixture.run(json!({"tools": untyped()})).await;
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
