//! Rules on commands and paths are tested through the real gate, in the suite.

mod counters;
mod description;
mod earlier;
mod index;
mod model;
mod observing_mistakes;
mod origins;
mod refusals;
mod results;
mod tables;
mod time;
mod values;

use lockgate_policy::{Configure, Permissions, Verdict, testing::Harness};
use serde_json::{Value, json};

use crate::Rules;

fn gate(rules: &str) -> Harness<Rules> {
    Harness::new(
        Rules::configure(rules.as_bytes()).unwrap_or_else(|error| panic!("{rules}\n{error}")),
    )
}

/// The verdict's code, or `allow`.
fn answer(gate: &mut Harness<Rules>, tool: &str, arguments: &str) -> &'static str {
    gate.call(tool, &serde_json::from_str(arguments).unwrap()).code().unwrap_or("allow")
}

fn answers(rules: &str, arguments: &str) -> &'static str {
    answer(&mut gate(rules).attribute("team", "ops").attribute("level", "3"), "t", arguments)
}

/// Whether conditions hold for a call `always`, `never`, or `maybe`: enough to deny, and not to allow.
fn matched(
    conditions: &str,
    arguments: &Value,
    prepare: impl Fn(Harness<Rules>) -> Harness<Rules>,
) -> &'static str {
    let code = |default, verdict| {
        let rules =
            format!("default: {default}\nrules: [{{name: hit, verdict: {verdict}, {conditions}}}]");
        prepare(gate(&rules)).call("t", arguments).code()
    };
    match (code("allow", "deny"), code("deny", "allow")) {
        (Some("hit"), None) => "always",
        (Some("hit"), Some("no_rule")) => "maybe",
        (None, Some("no_rule")) => "never",
        codes => panic!("{conditions} on {arguments}: {codes:?}"),
    }
}

fn message(verdict: Verdict) -> String {
    match verdict {
        Verdict::Allow => String::new(),
        Verdict::Deny(reason) => reason.message,
        Verdict::RequireApproval(approval) => approval.reason.message,
    }
}

/// Empty if the rules load.
fn refusal(rules: &str) -> String {
    Rules::configure(rules.as_bytes()).err().map(|error| error.to_string()).unwrap_or_default()
}

#[test]
fn a_denial_wins_wherever_it_stands_and_otherwise_the_first_match() {
    let rules = "
rules:
  - {name: first, verdict: ask, arguments: {x: 1}}
  - {name: ops, verdict: allow, attributes: {team: ops}, unless: {arguments: {x: 4}}}
  - {name: late, verdict: ask, arguments: {x: 2}}
  - {name: last, verdict: deny, tool: 't*', arguments: {x: 3}}";
    for (x, expected) in [(1, "first"), (2, "allow"), (3, "last"), (4, "no_rule")] {
        assert_eq!(answers(rules, &format!(r#"{{"x": {x}}}"#)), expected);
    }
}

#[test]
fn a_run_with_no_agent_leaves_permissions_in_doubt() {
    let reading = Permissions { exercised: vec!["outside_content".into()], ..Default::default() };
    // With no agent, with one that has done nothing, and with one that has read outside content.
    for (default, rule, expected) in [
        ("allow", "verdict: deny, exercised: outside_content", ["hit", "allow", "hit"]),
        ("allow", "verdict: ask, exercised: outside_content", ["hit", "allow", "hit"]),
        ("allow", "verdict: deny, unless: {exercised: outside_content}", ["hit", "hit", "allow"]),
        ("deny", "verdict: allow, exercised: outside_content", ["no_rule", "no_rule", "allow"]),
        (
            "deny",
            "verdict: allow, unless: {exercised: outside_content}",
            ["no_rule", "allow", "no_rule"],
        ),
        (
            "allow",
            "verdict: deny, agent: true, exercised: outside_content",
            ["allow", "allow", "hit"],
        ),
        ("allow", "verdict: deny, tool: other, exercised: outside_content", ["allow"; 3]),
        ("deny", "verdict: allow, agent: false", ["allow", "no_rule", "no_rule"]),
    ] {
        let mut gate = gate(&format!("default: {default}\nrules: [{{name: hit, {rule}}}]"));
        for (permissions, expected) in
            [None, Some(Permissions::default()), Some(reading.clone())].into_iter().zip(expected)
        {
            let has_agent = permissions.is_some();
            permissions.into_iter().for_each(|own| gate.set_permissions(own));
            let verdict = gate.call("t", &json!({}));
            assert_eq!(verdict.code().unwrap_or("allow"), expected, "{rule}");
            let says_so = format!("{verdict:?}").contains("the run has no agent");
            assert_eq!(says_so, !has_agent && verdict != Verdict::Allow, "{rule}: {verdict:?}");
        }
    }
}

#[test]
fn the_schema_for_editors_has_the_keys_that_are_read() {
    use crate::{
        KEYS, commands, conditions, counters, earlier, origin, paths, results, rule, table, value,
    };
    let schema: Value = serde_json::from_str(include_str!("../../rules.schema.json")).unwrap();
    let rule_keys = [&rule::ANSWER_KEYS[..], &conditions::KEYS].concat();
    let result_keys =
        [&results::ANSWER_KEYS[..], &results::SELECTOR_KEYS, &conditions::RESULT_KEYS].concat();
    for (pointer, keys) in [
        ("", &KEYS[..]),
        ("/definitions/rule", &rule_keys),
        ("/definitions/answer", &rule::ANSWER_KEYS),
        ("/definitions/conditions", &conditions::KEYS),
        ("/definitions/checks", &value::KEYS),
        ("/definitions/command", &commands::KEYS),
        ("/definitions/path", &paths::KEYS),
        ("/definitions/counter", &counters::KEYS),
        ("/definitions/earlier", &earlier::KEYS),
        ("/definitions/table_test", &table::KEYS),
        ("/definitions/origin_test", &origin::KEYS),
        ("/definitions/result_rule", &result_keys),
        ("/definitions/result_conditions", &conditions::RESULT_KEYS),
    ] {
        let listed = schema.pointer(pointer).unwrap()["properties"].as_object().unwrap();
        let mut keys = keys.to_vec();
        keys.sort_unstable();
        let mut listed: Vec<_> = listed.keys().collect();
        listed.sort_unstable();
        assert_eq!(listed, keys, "{pointer}");
    }
    assert_eq!(schema["definitions"]["effect"]["enum"], json!(commands::EFFECTS));
    assert_eq!(schema["definitions"]["origin"]["enum"], json!(origin::ORIGINS));
    assert_eq!(schema["definitions"]["outcome"]["enum"], json!(earlier::OUTCOMES));
    assert_eq!(schema["definitions"]["detector"]["enum"], json!(results::DETECTORS));
    let periods = &schema["definitions"]["counter"]["properties"]["per"]["enum"];
    assert_eq!(*periods, json!(counters::PERIODS));
}
