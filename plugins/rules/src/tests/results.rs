use lockgate_policy::{Needs, Policy, ResultVerdict, Selector, testing::Screening};
use serde_json::json;

use super::gate;

const RULES: &str = "\
default: allow
results:
  - {name: cards, verdict: redact, tool: 'get_*', detectors: card_number, fields: [cvv]}
  - {name: notes, verdict: redact, tool: get_case, patterns: '\\d{4}', inside: [a, b], unless: {arguments: {own: true}}}
  - {name: sealed, verdict: withhold, reason: it is sealed, tool: get_case, failed: false, result: {sealed: true}}
  - {name: keys, verdict: withhold, tool: read, detectors: credential}";

fn codes(screening: Screening) -> String {
    let mut codes: Vec<_> = screening.redactions.iter().map(|(_, code)| code.as_str()).collect();
    codes.dedup();
    screening.verdict.code().map_or(codes.join(" "), |code| format!("withheld: {code}"))
}

#[test]
fn a_rule_that_withholds_wins_and_otherwise_each_redacts() {
    for (tool, arguments, result, expected, reached) in [
        ("get_order", json!({}), json!({}), "cards", &[0][..]),
        ("get_case", json!({}), json!({"sealed": false}), "cards notes", &[0, 1]),
        ("get_case", json!({"own": true}), json!({}), "cards", &[0]),
        ("get_case", json!({"own": "true"}), json!({}), "cards notes", &[0, 1]),
        ("get_case", json!({}), json!({"sealed": true}), "withheld: sealed", &[2]),
        ("get_case", json!({}), json!({"sealed": "true"}), "withheld: sealed", &[2]),
        ("get_case", json!({}), json!([{"sealed": true}]), "withheld: sealed", &[2]),
        ("get_case", json!({}), json!("some text"), "withheld: sealed", &[2]),
        ("read", json!({}), json!("some text"), "", &[]),
    ] {
        let mut gate = gate(RULES);
        assert_eq!(codes(gate.screen(tool, &arguments, &result)), expected, "{tool} {result}");
        assert_eq!(gate.policy().reached(), reached, "{tool} {result}");
    }
    let mut gate = gate(RULES);
    assert_eq!(codes(gate.screen_error("get_case", &json!({}), &json!("gone"))), "cards notes");
    gate.set_count(Selector::detector("credential"), 1);
    assert_eq!(codes(gate.screen("read", &json!({}), &json!("a key"))), "withheld: keys");
}

#[test]
fn the_default_is_the_branch_after_those_for_results() {
    let mut gate = gate(RULES);
    gate.call("get_case", &json!({}));
    let branches = gate.policy().describe("[]").branches;
    let names: Vec<_> = branches.iter().map(|branch| branch.name.as_str()).collect();
    assert_eq!(names, ["cards", "notes", "sealed", "keys", "default"]);
    assert_eq!(gate.policy().reached(), [4]);
}

#[test]
fn the_reason_for_withholding_never_quotes_the_result() {
    let mut gate = gate(
        "default: allow
results: [{name: a, verdict: withhold, reason: not for you, result: {owner: {in_table: guarded}}}]",
    );
    gate.set_table("guarded", [("ann", json!(true))]);
    let screening = gate.screen("read", &json!({}), &json!({"owner": "ann"}));
    assert_eq!(screening.verdict, ResultVerdict::withhold("a", "not for you"));
}

#[test]
fn screening_counts_nothing() {
    let mut gate = gate(&format!("counters: {{n: {{scope: run, add: amount}}}}\n{RULES}"));
    assert_eq!(codes(gate.screen("get_order", &json!({"amount": 1}), &json!({}))), "cards");
}

#[test]
fn the_needs_are_what_the_rules_use() {
    let digits = Selector::pattern(r"\d{4}");
    let selectors = vec![
        Selector::field("cvv"),
        Selector::detector("card_number"),
        digits.clone().within("a"),
        digits.within("b"),
        Selector::detector("credential"),
    ];
    let results = ["get_*", "get_case", "read"].map(String::from).to_vec();
    assert_eq!(gate(RULES).policy().needs(), Needs { results, selectors, ..Needs::default() });
    let plain =
        "rules: [{name: a, verdict: allow, tool: t, arguments: {origin: x, private: true}}]";
    assert_eq!(gate(plain).policy().needs(), Needs::default());
    for tool in ["", "tool: {not: read}, "] {
        let rules =
            format!("default: allow\nresults: [{{name: a, verdict: redact, {tool}fields: x}}]");
        assert_eq!(gate(&rules).policy().needs().results, ["*"]);
    }
}
