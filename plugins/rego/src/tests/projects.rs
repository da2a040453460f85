//! Directories of modules, data and tests.

use lockgate_policy::{File, Policy};
use serde_json::json;

use super::{assert_all_match, gist, load, load_files, refusal};

pub const STAND_INS: &str =
    include_str!("../../../../sdk/policy/templates/rego/policy/lockgate.rego");

type Files = &'static [(&'static str, &'static str)];

#[test]
fn data_is_placed_under_its_directory() {
    let mut gate = load_files(&[
        ("data.json", "\u{feff}{\"limits\": {\"pay\": 5}}"),
        ("lib/payees.rego", "package lib.payees\nis_blocked(payee) if payee in data.lists.blocked"),
        ("limits/data.yaml", "refund: 19.99\r\n"),
        ("lists/blocked/data.json", "[\"acme\"]"),
        (
            "main.rego",
            r#"package main
               import data.lib.payees
               deny contains "blocked" if payees.is_blocked(input.arguments.payee)
               deny contains "limit" if input.arguments.n > data.limits[input.tool]"#,
        ),
    ]);
    let cases = [
        ("pay", json!({"payee": "acme"}), "deny denied: blocked"),
        ("pay", json!({"payee": "bolt", "n": 5}), "allow"),
        ("pay", json!({"n": 6}), "deny denied: limit"),
        ("refund", json!({"n": 19.99}), "allow"),
        ("refund", json!({"n": 20}), "deny denied: limit"),
    ];
    assert_all_match(cases.map(|(tool, arguments, expected)| {
        (arguments.to_string(), gist(&gate.call(tool, &arguments)), expected)
    }));
}

#[test]
fn a_directory_that_is_unclear_is_refused() {
    const MAIN: (&str, &str) = ("main.rego", "package main\nallow := true");
    const A: (&str, &str) = ("a.rego", "package a\ndeny contains 1 if input.arguments.a");
    const B: (&str, &str) = ("b.rego", "package x.b\nallow := true");
    const ROUTER: (&str, &str) =
        ("main.rego", "package main\ndeny contains m if some m in data.rules[_].deny");
    let cases: [(Files, _); 14] = [
        (&[], "there is no .rego file"),
        (&[MAIN, ("data.json", "{\n\"a\": }")], "data.json:2: "),
        (&[MAIN, ("data.json", "[1]")], "data.json:1: expected the top data file to be an object"),
        (
            &[MAIN, ("a/data.json", "{\"b\": 1}"), ("data.yaml", "a: {b: 1}")],
            "data.yaml:1: `data.a.b` is also in another",
        ),
        (&[MAIN, ("data.json", "{\"main\": {\"allow\": false}}")], "main.rego:2: "),
        (&[A, B], "several packages have a decision rule: a, x.b; …`package = \"a\"`"),
        (&[A, B, (".package", "x.b")], "it loads"),
        (&[A, B, (".package", "x.c")], "bundle.toml names the package `x.c`…did you mean `x.b`?"),
        (&[A, MAIN], "a.rego:2: nothing reads `deny` in the package `a`…some item in data.a.deny"),
        (&[B, MAIN], "b.rego:2: nothing reads `allow`"),
        (&[A, ("a_test.rego", "package a_test\nallow if input.other")], "it loads"),
        (
            &[ROUTER, ("a.rego", "package rules.a\ndeny contains 1\nsize := input.request")],
            "it loads",
        ),
        (
            &[
                ROUTER,
                ("a.rego", "package rules.a\ndeny contains 1"),
                ("b.rego", "package rules.b\ndenny contains 1"),
            ],
            "b.rego:2: …`deny`?",
        ),
        (
            &[ROUTER, ("a.rego", "package rules.a\ndeny contains input.args")],
            "a.rego:2: `input` has no field `args`",
        ),
    ];
    assert_all_match(cases.map(|(files, expected)| {
        (format!("{files:?}"), refusal(&File::directory(files)), expected)
    }));
}

#[test]
fn fifty_thousand_payees_fit_as_data_or_as_a_literal() {
    let payees = json!((0..50_000).map(|n| format!("payee-{n}")).collect::<Vec<_>>()).to_string();
    let literal = format!("package p\nblocked := {{{}}}\n", &payees[1..payees.len() - 1]);
    let rule = "deny if input.arguments.payee in blocked";
    let gates = [
        load((literal + rule).as_bytes()),
        load_files(&[
            ("blocked/data.json", &payees),
            ("p.rego", &format!("package p\nimport data.blocked\n{rule}")),
        ]),
    ];
    for mut gate in gates {
        assert_eq!(gate.call("pay", &json!({"payee": "payee-49999"})).code(), Some("denied"));
        assert_eq!(gate.call("pay", &json!({"payee": "payee-50000"})).code(), None);
        assert!(serde_json::to_string(&gate.policy().describe("[]")).unwrap().len() < 10_000);
    }
}

#[test]
fn the_stand_ins_for_opa_give_way_to_the_real_functions() {
    for (import, total) in [
        ("import data.lockgate", "lockgate.total"),
        ("", "lockgate.total"),
        ("import data.lockgate.total", "total"),
    ] {
        let policy = format!(
            r#"package main
               {import}
               deny if {total}("run", "calls") >= 1
               additions contains {{"scope": "run", "key": "calls", "amount": 1}}"#
        );
        let mut gate = load_files(&[("lockgate.rego", STAND_INS), ("main.rego", &policy)]);
        assert_eq!(
            [(); 2].map(|()| gate.call("t", &json!({})).code()),
            [None, Some("denied")],
            "{policy}"
        );
    }
}

#[test]
fn tests_run_as_in_opa_and_count_towards_coverage() {
    let policy = r#"package main
import data.lockgate
deny if {
    input.tool == "refund"
    lockgate.total("run", "spent") > 5
}
additions contains {"scope": "run", "key": "spent", "amount": 1}"#;
    let tests = r#"package main_test
import data.lockgate
import data.main
test_mocked if { main.deny with input.tool as "refund" with lockgate.total as 6 }
test_a_counter_starts_at_zero if { not main.deny with input.tool as "refund" }
test_wrong if {
    main.deny with input.tool as "pay"
}
todo_test_later if false"#;
    let files = [("lockgate.rego", STAND_INS), ("main.rego", policy), ("main_test.rego", tests)];
    let mut gate = load_files(&files);
    let branches = gate.policy().describe("[]").branches;
    assert_eq!(branches, load_files(&files[..2]).policy().describe("[]").branches);
    let reached = |gate: &super::Harness<crate::Rego>| -> Vec<_> {
        gate.policy()
            .reached()
            .into_iter()
            .map(|index| branches[index as usize].location.line)
            .collect()
    };
    gate.call("pay", &json!({}));
    assert_eq!(reached(&gate), [7]);

    let results = gate.run_tests().into_iter().map(|test| (test.location.line, test.failure));
    let failure = Some("line 7: this does not hold".into());
    assert_eq!(results.collect::<Vec<_>>(), [(4, None), (5, None), (6, failure)]);
    assert_eq!(reached(&gate), [3, 4, 5, 7]);
}

#[test]
fn a_failure_gives_only_as_much_of_its_location_as_differs_from_the_tests() {
    let policy = "package main\ndeny if 1 / input.arguments.n > 1";
    let cases = [
        ("test_a if main.deny", "this does not hold"),
        ("test_a if {\nmain.deny\n}", "line 4: this does not hold"),
        ("test_a if main.deny with input.arguments.n as 0", "main.rego:2: "),
    ];
    super::assert_all_match(cases.map(|(test, expected)| {
        let tests = format!("package main_test\nimport data.main\n{test}");
        let mut gate = load_files(&[("main.rego", policy), ("main_test.rego", &tests)]);
        (test.into(), gate.run_tests().remove(0).failure.unwrap_or_default(), expected)
    }));
}

#[test]
fn the_template_passes_its_tests_and_denies_a_tool_that_it_does_not_name() {
    let mut gate = load_files(&[
        ("lockgate.rego", STAND_INS),
        ("main.rego", include_str!("../../../../sdk/policy/templates/rego/policy/main.rego")),
        (
            "main_test.rego",
            include_str!("../../../../sdk/policy/templates/rego/policy/main_test.rego"),
        ),
    ]);
    let failures: Vec<_> = gate.run_tests().into_iter().map(|test| test.failure).collect();
    assert_eq!(failures, [None, None, None]);
    assert_eq!(gate.call("issue_refund", &json!({"amount": 1})).code(), Some("denied"));
}
