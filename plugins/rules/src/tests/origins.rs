use lockgate_policy::{Origin, Policy, ResultField, testing::Harness};
use serde_json::json;

use super::{gate, matched, message};
use crate::Rules;

fn with_origins(mut gate: Harness<Rules>) -> Harness<Rules> {
    let field = |tool: &str, field: &str| ResultField {
        tool: tool.into(),
        call: "c1".into(),
        field: field.into(),
    };
    gate.set_origin("ann@a.test", Origin::Intent, &[]);
    gate.set_origin("4711", Origin::Intent, &[]);
    gate.set_origin("bob@a.test", Origin::Trusted, &[field("drive.list", "owner.email")]);
    gate.set_origin("eve@b.test", Origin::Untrusted, &[field("read", "")]);
    gate.set_origin("zoe@b.test", Origin::Nowhere, &[]);
    gate.set_private_value("078-05-1120", field("find_customer", "ssn"));
    gate
}

#[test]
fn a_value_is_tested_by_where_it_came_from() {
    let doubtful = "{mentions: {origin: [untrusted, nowhere]}}";
    let optional = "{not: {any: {origin: [untrusted, nowhere]}}}";
    for (test, value, expected) in [
        ("{origin: [intent, trusted]}", json!("ann@a.test"), "always"),
        ("{origin: [intent, trusted]}", json!("bob@a.test"), "always"),
        ("{origin: [intent, trusted]}", json!("eve@b.test"), "never"),
        ("{origin: intent}", json!(4711), "always"),
        ("{origin: intent}", json!(["ann@a.test"]), "maybe"),
        ("{origin: intent}", json!(false), "maybe"),
        ("{origin: nowhere}", json!(null), "never"),
        ("{origin: {from: drive.list}}", json!("bob@a.test"), "always"),
        ("{origin: {from: 'drive*'}}", json!("bob@a.test"), "always"),
        ("{origin: {from: drive.list.owner}}", json!("bob@a.test"), "always"),
        ("{origin: {from: drive.list.*.email}}", json!("bob@a.test"), "always"),
        ("{origin: {from: drive.list.own}}", json!("bob@a.test"), "never"),
        ("{origin: {from: drive.list.email}}", json!("bob@a.test"), "never"),
        ("{origin: {from: drive}}", json!("bob@a.test"), "never"),
        ("{origin: {from: read}}", json!("eve@b.test"), "never"),
        ("{origin: {from: drive.list}}", json!("ann@a.test"), "never"),
        ("{origin: {is: [intent, trusted], from: other}}", json!("ann@a.test"), "always"),
        ("{origin: {is: [intent, trusted], from: other}}", json!("bob@a.test"), "never"),
        (optional, json!(null), "always"),
        (optional, json!([]), "always"),
        (optional, json!(["ann@a.test", "eve@b.test"]), "never"),
        (optional, json!("ann@a.test"), "maybe"),
        (doubtful, json!("ask ann@a.test"), "never"),
        (doubtful, json!("ask ann@a.test or eve@b.test"), "always"),
        (doubtful, json!([{"text": ["ask eve@b.test"]}]), "always"),
        (doubtful, json!({"eve@b.test": 1}), "always"),
        (doubtful, json!(null), "never"),
        ("{mentions: {not: {origin: intent}}}", json!("ask bob@a.test"), "always"),
        ("{mentions: {origin: untrusted, not: {ends_with: b.test}}}", json!("eve@b.test"), "never"),
        ("{private: true}", json!("it is 078-05-1120"), "always"),
        ("{private: true}", json!({"a": ["078-05-1120"]}), "always"),
        ("{private: true}", json!("hello"), "never"),
        ("{private: false}", json!("078-05-1120"), "never"),
        ("{private: false}", json!(null), "always"),
    ] {
        let found =
            matched(&format!("arguments: {{x: {test}}}"), &json!({"x": value}), with_origins);
        assert_eq!(found, expected, "{test} on {value}");
    }
}

#[test]
fn all_the_arguments_can_be_tested_at_once() {
    for (conditions, text, expected) in [
        ("private: true", "078-05-1120", "always"),
        ("private: true", "hello", "never"),
        ("private: false", "hello", "always"),
        ("arguments: {.: {mentions: {origin: untrusted}}}", "eve@b.test", "always"),
        ("arguments: {.: {mentions: {origin: untrusted}}}", "ann@a.test", "never"),
    ] {
        let found = matched(conditions, &json!({"a": {"b": text}}), with_origins);
        assert_eq!(found, expected, "{conditions} on {text}");
    }
}

#[test]
fn every_value_that_counts_against_the_call_is_named_however_the_rule_is_put() {
    let (good, bad) = ("{origin: [intent, trusted]}", "{origin: [untrusted, nowhere]}");
    let arguments = json!({"to": ["eve@b.test", "ann@a.test", "zoe@b.test"], "cc": ["x@b.test"]});
    for rule in [
        format!("allow, arguments: {{to: {{all: {good}}}, cc: {{all: {good}}}}}"),
        format!("ask, arguments: {{to: {{any: {bad}}}, cc: {{not: {{all: {good}}}}}}}"),
        format!("ask, unless: {{arguments: {{to: {{all: {good}}}, cc: {{all: {good}}}}}}}"),
        format!(
            "allow, unless: [{{arguments: {{to: {{any: {bad}}}}}}}, {{arguments: {{cc: {{any: {bad}}}}}}}]"
        ),
    ] {
        let rules = format!("default: ask\nrules: [{{name: a, verdict: {rule}}}]");
        let message = message(with_origins(gate(&rules)).call("mail", &arguments));
        assert_eq!(
            message.split_once(": ").unwrap().1,
            "`eve@b.test` appears only in untrusted text; `zoe@b.test` appears nowhere in this run; \
             `x@b.test` appears nowhere in this run",
            "{rule}"
        );
    }
}

#[test]
fn a_rule_that_does_not_match_adds_nothing_to_the_message() {
    let mut gate = with_origins(gate(
        "rules:
  - {name: a, verdict: deny, arguments: {to: {origin: untrusted}}, private: true}
  - {name: b, verdict: ask, reason: mail, tool: mail}",
    ));
    assert_eq!(message(gate.call("mail", &json!({"to": "eve@b.test"}))), "mail");
    let leak = json!({"to": "eve@b.test", "body": "078-05-1120"});
    assert_eq!(
        message(gate.call("mail", &leak)),
        "the rule `a` applies: `eve@b.test` appears only in untrusted text; \
         the call carries a private value from `find_customer.ssn`"
    );
    assert!(gate.policy().needs().history);
}

#[test]
fn a_message_states_only_the_first_findings() {
    let mut gate =
        gate("rules: [{name: a, verdict: ask, arguments: {to: {any: {origin: nowhere}}}}]");
    let to: Vec<_> = (0..50).map(|index| format!("{index}{}", "é".repeat(500))).collect();
    let message = message(gate.call("mail", &json!({"to": to})));
    assert_eq!(message.matches("…` appears nowhere").count(), 5);
    assert!(message.ends_with("; and more"), "{message}");
}
