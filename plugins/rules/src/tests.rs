//! Rules on commands and paths are tested through the real gate, in the suite.

use lockgate_policy::testing::Harness;
use serde_json::json;

use super::*;

fn answers(rules: &str, arguments: &str) -> String {
    let mut gate =
        Harness::new(Rules::configure(rules.as_bytes()).unwrap()).attribute("team", "ops");
    gate.call("t", &serde_json::from_str(arguments).unwrap()).code().unwrap_or("allow").into()
}

#[test]
fn a_doubtful_value_satisfies_a_denial_and_never_an_allow() {
    let (always, maybe, never) = ((true, true), (false, true), (false, false));
    for (test, value, expected) in [
        ("5", "5", always),
        ("5", "6", never),
        ("5", r#""5""#, maybe),
        ("'5'", r#""5""#, always),
        ("[a, b]", r#""b""#, always),
        ("[a, b]", r#"["b"]"#, maybe),
        ("true", "false", never),
        ("{at_most: 50}", "50", always),
        ("{at_most: 50}", "50.5", never),
        ("{at_most: 50}", r#""7""#, maybe),
        ("{at_most: 50}", "null", never),
        ("{above: 1, below: 3}", "2", always),
        ("{above: 1, below: 3}", "3", never),
        ("{at_least: 9007199254740993}", "9007199254740992", never),
        ("{matches: '^a+$'}", r#""aa""#, always),
        ("{matches: '^a+$'}", r#""aa\nb""#, never),
        ("{starts_with: a, ends_with: c, contains: b}", r#""abc""#, always),
        ("{exists: false}", "null", always),
        ("{any: {above: 2}}", "[1, 3]", always),
        ("{any: {above: 2}}", "[]", never),
        ("{all: {above: 2}}", "[1, 3]", never),
        ("{all: {above: 2}}", "3", maybe),
        ("{all: {fields: {a.0: x}}}", r#"[{"a": ["x"]}]"#, always),
        ("{fields: {a.b: x}}", r#"{"a": [{"b": "x"}]}"#, maybe),
        ("{not: {above: 2}}", "1", always),
        ("{not: {above: 2}}", r#""1""#, maybe),
    ] {
        let with = |verdict, default| {
            let rule = format!("{{name: hit, verdict: {verdict}, arguments: {{x: {test}}}}}");
            answers(
                &format!("default: {default}\nrules: [{rule}]"),
                &format!(r#"{{"x": {value}}}"#),
            )
        };
        let found = (with("allow", "deny") == "allow", with("deny", "allow") == "hit");
        assert_eq!(found, expected, "{test} on {value}");
    }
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
fn a_counter_includes_this_call_and_starts_again_each_period() {
    let rules = "
default: allow
counters: {spent: {tool: pay, scope: tenant, by: who, per: day, add: amount}}
rules: [{name: cap, verdict: deny, counters: {spent: {above: 10}}}]";
    let mut gate = Harness::new(Rules::configure(rules.as_bytes()).unwrap());
    for (day, tool, who, amount, code) in [
        (0, "pay", "a", 6.0, None),
        (0, "pay", "a", 4.5, Some("cap")),
        (0, "pay", "a", -3.0, Some("policy_failed")),
        (0, "pay", "b", 10.0, None),
        (0, "look", "a", 99.0, None),
        (0, "pay", "a", 4.0, None),
        (1, "pay", "a", 10.0, None),
    ] {
        gate.set_now_ms(day * 86_400_000);
        assert_eq!(gate.call(tool, &json!({"who": who, "amount": amount})).code(), code);
    }
}

#[test]
fn a_mistake_is_named_with_its_line() {
    let rule = |rest: &str| format!("rules:\n  - name: a\n    verdict: deny\n    {rest}");
    for (text, expected) in [
        (rule("comands: [rm]"), "line 4: unknown key `comands`; did you mean `commands`?"),
        (
            rule("arguments: {x: {atmost: 1}}"),
            "line 4: unknown key `atmost`; did you mean `at_most`?",
        ),
        (rule("effects: [netwrok]"), "line 4: unknown effect `netwrok`; did you mean `network`?"),
        (rule("arguments: {x: {above: '1'}}"), "line 4: expected a number"),
        (rule("arguments: {x: {matches: '('}}"), "line 4: not a regular expression"),
        (rule("verdict: allow"), "line 4: `verdict` is given twice"),
        (rule("tool: refund, pay"), "line 4: for several tools"),
        (rule("commands: git tag, git stash"), "line 4: for several commands"),
        (rule("arguments: {force: yes}"), "line 4: `yes` is ambiguous"),
        (rule("tool:"), "line 4: expected text"),
        (rule("tool: []"), "line 4: the list is empty"),
        (rule("tool: t\n    fallback: allow"), "line 5: `fallback` is only for"),
        (rule("tool: t\n    remember: true"), "line 5: `remember` is only for"),
        (rule("opaque: any"), "line 4: `opaque: any` needs `confined: true`"),
        (rule("counters: {n: 1}"), "line 4: unknown counter `n`"),
        (rule("hosts: [https://example.com]"), "line 4: expected a host"),
        (rule("commands: ['git *']"), "line 4: a name is the words"),
        (rule("tool: t\n---\nrules: []"), "line 6: a file holds one document"),
        (rule("tool: t\0\n"), "line 4: a NUL"),
        (rule("tool: &a [*a]"), "line 4: an alias refers to itself"),
        (rule(""), "line 2: the rule has no conditions"),
        ("rules: [\n".into(), "line 2: "),
        (String::new(), "line 1: the file is empty"),
    ] {
        let error = Rules::configure(text.as_bytes()).err().unwrap().to_string();
        assert!(error.starts_with(expected), "{text}\n{error}");
    }
}

#[test]
fn the_schema_for_editors_has_the_keys_that_are_read() {
    let schema: Value = serde_json::from_str(include_str!("../rules.schema.json")).unwrap();
    let rule_keys = [&rule::ANSWER_KEYS[..], &conditions::KEYS].concat();
    for (pointer, keys) in [
        ("", &KEYS[..]),
        ("/definitions/rule", &rule_keys),
        ("/definitions/answer", &rule::ANSWER_KEYS),
        ("/definitions/conditions", &conditions::KEYS),
        ("/definitions/checks", &value::KEYS),
        ("/definitions/command", &commands::KEYS),
        ("/definitions/path", &paths::KEYS),
        ("/definitions/counter", &counters::KEYS),
    ] {
        let listed = schema.pointer(pointer).unwrap()["properties"].as_object().unwrap();
        let mut keys = keys.to_vec();
        keys.sort_unstable();
        let mut listed: Vec<_> = listed.keys().collect();
        listed.sort_unstable();
        assert_eq!(listed, keys, "{pointer}");
    }
    assert_eq!(schema["definitions"]["effect"]["enum"], json!(commands::EFFECTS));
}
