//! Tables, history and results.

use lockgate_policy::{
    EarlierCalls, HistoryQuery, Needs, Origin, Outcome, Policy, ResultField, ResultVerdict,
    Selector,
};
use serde_json::json;

use super::{assert_all_match, gist, load, load_files, module, projects::STAND_INS, refusal};

const CARDS: &str = r#"lockgate.redact("cards", {"detector": "card_number"})"#;

/// The rules start on line 3.
fn allowing(rules: &str) -> Vec<u8> {
    module(&format!("allow := true\n{}", rules.replace("CARDS", CARDS)))
}

fn needs(rules: &str) -> Needs {
    load(&allowing(rules)).policy().needs()
}

#[test]
fn a_key_is_text_or_a_number_and_a_row_that_is_false_is_in_its_table() {
    let mut gate = load(&allowing(
        r#"deny contains "listed" if lockgate.in_table("t", input.arguments.key)
           ask if lockgate.lookup("t", input.arguments.other).limit == 19.99"#,
    ));
    assert_eq!(gate.call("t", &json!({"key": "a"})).code(), Some("table_missing"));
    gate.set_table("t", [("a", json!(false)), ("17", json!({"limit": 19.99}))]);
    let cases = [
        (json!({"key": "a"}), "deny denied: listed"),
        (json!({"key": 17}), "deny denied: listed"),
        (json!({"key": "017"}), "allow"),
        (json!({"key": ["a"]}), "deny policy_failed: line 3: …a string or a number"),
        (json!({"other": "17"}), "ask"),
        (json!({"other": "b"}), "allow"),
    ];
    assert_all_match(
        cases.map(|(call, said)| (call.to_string(), gist(&gate.call("t", &call)), said)),
    );
}

#[test]
fn questions_of_history_and_origin_reach_the_host() {
    let mut gate = load(&allowing(
        r#"deny contains "seen" if lockgate.history({"tools": {"a"}, "outcomes": ["failed"], "arguments": {"id": input.arguments.id}}).count == 2
           deny contains "stranger" if lockgate.origin(input.arguments.to).origin != "intent"
           deny contains found.value if some found in lockgate.origins_in(input.arguments.parts)
           deny contains source.field if some source in lockgate.private_values(input.arguments.body)"#,
    ));
    let asked = HistoryQuery::tool("a").outcome(Outcome::Failed).argument("id", 7);
    gate.set_history(move |own| EarlierCalls {
        count: if *own == asked { 2 } else { 0 },
        calls: vec![],
    });
    gate.set_origin("ann", Origin::Intent, &[]);
    gate.set_origin("x\ny", Origin::Untrusted, &[]);
    gate.set_private_value(
        "1984",
        ResultField { tool: "a".into(), call: "1".into(), field: "born".into() },
    );
    let cases = [
        (json!({"id": 7}), "deny denied: seen"),
        (json!({"id": 8, "to": "ann"}), "allow"),
        (json!({"to": "eve"}), "deny denied: stranger"),
        (json!({"parts": [{"text": "x\ny"}]}), "deny denied: x\ny"),
        (json!({"body": {"year": 1984}}), "deny denied: born"),
    ];
    assert_all_match(
        cases.map(|(call, said)| (call.to_string(), gist(&gate.call("t", &call)), said)),
    );
}

#[test]
fn an_addition_is_given_back_only_if_each_to_its_counter_says_so() {
    for (second, expected) in [("true", None), ("false", Some("denied"))] {
        let mut gate = load(&module(&format!(
            r#"deny if lockgate.total("run", "k") > 0
               additions contains {{"scope": "run", "key": "k", "amount": 1, "give_back": true}}
               additions contains {{"scope": "run", "key": "k", "amount": 2, "give_back": {second}}}"#
        )));
        assert_eq!(gate.call("t", &json!({})).code(), None);
        gate.fail_latest_call();
        assert_eq!(gate.call("t", &json!({})).code(), expected, "{second}");
    }
}

#[test]
fn a_result_is_passed_with_its_redactions_or_withheld() {
    let mut gate = load(&allowing(
        r#"results contains CARDS
           default is_sealed := false
           is_sealed if input.result.value.sealed
           results contains lockgate.withhold("sealed", "no") if is_sealed == true
           results contains lockgate.withhold("trace", "no") if {
               input.result.failed
               lockgate.count_in_result({"pattern": "at .*"}) > 1
           }"#,
    ));
    let (call, cards) = (json!({}), (Selector::detector("card_number"), "cards".into()));
    gate.set_count(Selector::pattern("at .*"), 2);
    let passed = gate.screen("t", &call, &json!({"sealed": false}));
    assert_eq!((passed.verdict, passed.redactions), (ResultVerdict::Pass, vec![cards]));
    let sealed = gate.screen("t", &call, &json!({"sealed": true}));
    assert_eq!(sealed.verdict, ResultVerdict::withhold("sealed", "no"));
    assert_eq!(gate.screen_error("t", &call, &json!("oops")).verdict.code(), Some("trace"));
}

#[test]
fn an_error_or_an_undefined_item_withholds() {
    let message = r#"lockgate.withhold("a", sprintf("%v", [input.result.value.missing]))"#;
    for rules in [
        format!("results contains {message}"),
        format!("results contains item if item := {message}"),
        format!("results contains item if some item in [CARDS, {message}]"),
        r#"hide(field) := lockgate.redact("a", {"field": field})
           results contains hide(input.arguments.missing)"#
            .into(),
        r#"results contains lockgate.redact("a", input.result.value)"#.into(),
        r#"results contains lockgate.redact(input.result.value.text, {"field": "a"})"#.into(),
        "results contains CARDS\nresults contains sort([input.arguments.text])".into(),
        "results contains CARDS if to_number(input.result.value.text) > 1".into(),
    ] {
        for import in ["", "import data.lockgate"] {
            let policy =
                format!("package p\n{import}\nallow := true\n{rules}").replace("CARDS", CARDS);
            let secret = json!({"text": "secret_word"});
            let screening = load_files(&[("p.rego", &policy)]).screen("t", &secret, &secret);
            assert_eq!(screening.verdict.code(), Some("policy_failed"), "{policy}");
        }
    }
}

#[test]
fn a_result_that_cannot_be_read_is_withheld_from_a_policy_that_walks_the_input() {
    let mut gate = load(&allowing("results contains CARDS if walk(input, [_, 7])"));
    let deep = (0..300).fold(json!(7), |inner, _| json!([inner]));
    assert_eq!(gate.screen("t", &json!({}), &json!([7])).redactions.len(), 1);
    assert_eq!(gate.screen("t", &json!({}), &deep).verdict.code(), Some("policy_failed"));
}

#[test]
fn needs_are_those_of_the_rules_that_are_used() {
    for (rules, tools) in [
        ("results contains CARDS", &["*"][..]),
        (r#"results contains CARDS if input.tool in {"a", "b"}"#, &["a", "b"]),
        (r#"results contains CARDS if startswith(input.tool, "crm_")"#, &["crm_*"]),
        (r#"results contains CARDS if input.tool != "a""#, &["*"]),
        (r#"results contains CARDS if not input.tool == "a""#, &["*"]),
        (
            "results contains CARDS if input.tool == \"a\"\nresults contains CARDS if input.result.failed",
            &["*"],
        ),
        ("own contains CARDS if input.tool == \"a\"\nresults contains x if some x in own", &["a"]),
    ] {
        let found = needs(rules);
        assert_eq!(found.results, tools, "{rules}");
        assert_eq!(found.selectors, [Selector::detector("card_number")], "{rules}");
        assert!(!found.history);
    }
    let tables = r#"listed(table) if lockgate.in_table(table, input.arguments.a)
        deny if { some table in ["a", "b"]; listed(table) }
        unused if lockgate.origin(lockgate.lookup("c", 1)).origin == "intent""#;
    assert_eq!(needs(tables), Needs { tables: vec!["a".into(), "b".into()], ..Needs::default() });
    assert!(needs("deny if lockgate.private_values(input.arguments)[_]").history);
}

#[test]
fn a_policy_that_has_these_names_for_other_things_means_what_it_did() {
    for rules in [
        "results contains x if some x in input.arguments.list\ndeny if count(results) > 0",
        "results := {\"redact\": input.result.body}\nwithhold if input.tool == \"t\"",
        "redact contains {\"field\": \"a\"} if input.arguments.a",
    ] {
        assert_eq!(needs(rules), Needs::default(), "{rules}");
    }
    let own = "package lockgate\nhistory := [1]\nredact(a, b) := a + b\n\
               deny if { origin = input.arguments.n; redact(origin, history[0]) == 3 }";
    let mut gate = load_files(&[("lockgate.rego", own)]);
    assert_eq!(gate.policy().needs(), Needs::default());
    assert_eq!([1, 2].map(|n| gate.call("t", &json!({"n": n})).code()), [None, Some("denied")]);
}

#[test]
fn a_misspelt_or_misplaced_use_is_refused() {
    let cases = [
        (r#"deny if lockgate.lokup("t", 1)"#, "line 3: …did you mean `lockgate.lookup`?"),
        ("deny if lockgate.in_table(1, 1)", "line 3: expected a table's name"),
        (
            r#"deny if lockgate.history({"tool": ["a"]}).count > 0"#,
            "line 3: …did you mean `tools`?",
        ),
        (r#"deny if lockgate.history({"tools": "a"}).count > 0"#, "line 3: …`tools` to be a list"),
        (r#"deny if lockgate.history({"limit": 1001}).count > 0"#, "line 3: …from 0 to 1,000"),
        (
            r#"deny if lockgate.history({"outcomes": {"faild"}, "tools": [input.tool]}).count > 0"#,
            "line 3: …did you mean `failed`?",
        ),
        ("deny if lockgate.history({}).cout > 0", "line 3: …did you mean `count`?"),
        ("deny if not lockgate.history({})", "line 3: this is always true…its `count`"),
        ("deny if not lockgate.history({}).count", "line 3: this is always true"),
        ("deny if count(lockgate.history({})) == 0", "line 3: …an object, not a list"),
        ("deny if { some c in lockgate.history({}); c.tool }", "line 3: …an object, not a list"),
        (
            r#"deny if lockgate.history({}).calls[_].outcome == "ok""#,
            "line 3: this is never \"ok\"",
        ),
        (r#"deny if lockgate.origin(input.tool) == "nowhere""#, "line 3: this is an object"),
        (r#"deny if lockgate.origin(input.tool).origin in {"nowere"}"#, "line 3: …`nowhere`?"),
        (
            r#"deny if count({x.origin | some x in lockgate.origins_in(input.tool)} & {"untrustd"}) > 0"#,
            "line 3: …did you mean `untrusted`?",
        ),
        ("deny if not lockgate.private_values(input.arguments)", "line 3: …write `count(…) > 0`"),
        (
            r#"additions contains {"scope": "run", "key": "k", "amount": 1, "giveback": true}"#,
            "line 3: …`give_back`?",
        ),
        (r#"results contains lockgate.redact("a", {"detector": "ibn"})"#, "line 3: …`iban`?"),
        (r#"results contains lockgate.redact("a", {"feild": input.tool})"#, "line 3: …`field`?"),
        (
            r#"results contains lockgate.redact("a", {"detector": d}) if some d in ["iban", "card"]"#,
            "line 3: there is no detector `card`",
        ),
        (r#"results contains lockgate.withhold("A b", "c")"#, "line 3: expected `code`"),
        ("results contains CARDS if input.result.sealed", "line 3: …`input.result.value.sealed`"),
        ("results contains CARDS\nresults contains \"cvv\"", "line 4: expected an item"),
        ("results := {CARDS}", "line 3: expected `results` to be a set"),
        ("reslts contains CARDS", "line 3: the rule `reslts` screens no result"),
        ("results contains CARDS\nresult contains CARDS", "line 4: the rule `result` screens no"),
        ("withhold if input.result.value.sealed", "line 3: the rule `withhold` screens no result"),
        (r#"redact contains {"detector": "iban"}"#, "line 3: the rule `redact` screens no result"),
        ("deny if input.result.failed", "line 3: a call is decided before it has a result"),
        ("deny contains CARDS", "line 3: …`lockgate.redact` is not there"),
        ("deny if lockgate.history({}).calls[0]", "it loads"),
        (r#"deny if lockgate.history({}).calls[_].result.any.thing == 1"#, "it loads"),
        (
            "results contains CARDS\nhides if { some r in results; r.verdict == \"redact\" }",
            "it loads",
        ),
    ];
    assert_all_match(cases.map(|(rules, said)| (rules.into(), refusal(&allowing(rules)), said)));

    let library = format!("package lib\nresults contains {CARDS}");
    let files = [("lib.rego", library.as_str()), ("main.rego", "package main\nallow := true")];
    let refused = refusal(&lockgate_policy::File::directory(&files));
    assert!(refused.contains("some item in data.lib.results"), "{refused}");
}

#[test]
fn a_test_mocks_each_function_or_finds_nothing() {
    let policy = include_str!("../../../../tests/cases/observing/policy.rego");
    let tests = include_str!("../../../../tests/cases/observing/policy_test.rego");
    let files =
        [("lockgate.rego", STAND_INS), ("policy.rego", policy), ("policy_test.rego", tests)];
    let failures: Vec<_> =
        load_files(&files).run_tests().into_iter().map(|test| test.failure).collect();
    assert_eq!(failures, vec![None; 7]);
}
