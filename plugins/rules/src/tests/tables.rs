use lockgate_policy::{Policy, testing::Harness};
use serde_json::{Value, json};

use super::{gate, matched, message};
use crate::Rules;

fn with_tables(mut gate: Harness<Rules>) -> Harness<Rules> {
    let row = |status| json!({"status": status, "limit": "50", "bank": "b1"});
    gate.set_table("payees", [("ann", row("active")), ("bob", row("closed"))]);
    gate.set_table("listed", ["eve", "17", "0.5", "1000000", "b1"].map(|key| (key, json!(true))));
    gate
}

#[test]
fn a_value_is_in_a_table_or_not_or_in_doubt() {
    let active = "{in_table: {name: payees, row: {fields: {status: active}}}}";
    for (test, value, expected) in [
        ("{in_table: listed}", r#""eve""#, "always"),
        ("{in_table: listed}", r#""Eve""#, "never"),
        ("{in_table: listed}", "17", "always"),
        ("{in_table: listed}", "17.0", "always"),
        ("{in_table: listed}", "5e-1", "always"),
        ("{in_table: listed}", "1e6", "always"),
        ("{in_table: listed}", r#""017""#, "never"),
        ("{in_table: listed}", "null", "never"),
        ("{in_table: listed}", r#"["ann"]"#, "maybe"),
        ("{in_table: listed}", r#"{"id": "ann"}"#, "maybe"),
        ("{in_table: listed}", "true", "maybe"),
        ("{not: {in_table: listed}}", r#""ann""#, "always"),
        ("{not: {in_table: listed}}", r#""eve""#, "never"),
        ("{not: {in_table: listed}}", r#"["eve"]"#, "maybe"),
        ("{not: {in_table: listed}}", "null", "always"),
        ("{any: {in_table: listed}}", r#"["ann", "eve"]"#, "always"),
        ("{any: {in_table: listed}}", r#""ann""#, "maybe"),
        ("{all: {in_table: listed}}", r#"["ann", "eve"]"#, "never"),
        ("{fields: {id: {in_table: listed}}}", r#"{"id": "eve"}"#, "always"),
        (active, r#""ann""#, "always"),
        (active, r#""bob""#, "never"),
        (active, r#""eve""#, "never"),
        ("{in_table: {name: payees, row: {fields: {limit: {above: 5}}}}}", r#""ann""#, "maybe"),
        (
            "{in_table: {name: payees, row: {fields: {bank: {in_table: listed}}}}}",
            r#""ann""#,
            "always",
        ),
    ] {
        let arguments = json!({"x": serde_json::from_str::<Value>(value).unwrap()});
        let found = matched(&format!("arguments: {{x: {test}}}"), &arguments, with_tables);
        assert_eq!(found, expected, "{test} on {value}");
    }
}

#[test]
fn an_attribute_can_be_looked_up() {
    for (user, expected) in [("eve", "always"), ("ann", "never")] {
        let prepare = |gate| with_tables(gate).attribute("user", user);
        assert_eq!(
            matched("attributes: {user: {in_table: listed}}", &json!({}), prepare),
            expected
        );
    }
}

#[test]
fn a_table_is_read_only_for_the_calls_that_it_concerns() {
    // No table is set, so any lookup fails the call.
    let mut gate = gate(
        "default: allow
rules:
  - name: listed
    verdict: deny
    tool: pay
    arguments: {to: {in_table: listed, starts_with: DE}, amount: {above: 5}}
    unless: [{arguments: {by: {in_table: staff}}}, {arguments: {test: true}}]",
    );
    for (tool, arguments, expected) in [
        ("mail", json!({"to": "DE1", "amount": 9}), None),
        ("pay", json!({"to": "DE1", "amount": 5}), None),
        ("pay", json!({"to": "FR1", "amount": 9}), None),
        ("pay", json!({"to": "DE1", "amount": 9, "test": true}), None),
        ("pay", json!({"to": "DE1", "amount": 9}), Some("table_missing")),
    ] {
        assert_eq!(gate.call(tool, &arguments).code(), expected, "{arguments}");
    }
    let needs = gate.policy().needs();
    assert_eq!(needs.tables, ["listed", "staff"]);
    assert!(!needs.history && needs.results.is_empty());
}

#[test]
fn the_message_names_the_values_that_count_against_the_call() {
    let mut gate = with_tables(gate(
        "rules:
  - {name: listed, verdict: deny, reason: barred, arguments: {to: {any: {in_table: listed}}}}
  - {name: known, verdict: allow, arguments: {to: {all: {in_table: payees}}}}",
    ));
    assert_eq!(
        message(gate.call("pay", &json!({"to": ["ann", "eve", 17]}))),
        "barred: `eve` is in the table `listed`; `17` is in the table `listed`"
    );
    assert_eq!(
        message(gate.call("pay", &json!({"to": ["ann", "zoe"]}))),
        "no rule allows this call: `zoe` is not in the table `payees`"
    );
}
