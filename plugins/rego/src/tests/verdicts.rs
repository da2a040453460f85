use lockgate_policy::{
    Fallback, Match, Permissions, Reviewer, Verdict, ZoneOffset, testing::Harness,
};
use serde_json::{Value, json};

use super::{assert_all_match, gist, load, module};
use crate::Rego;

fn assert_answers(gate: &mut Harness<Rego>, cases: &[(Value, &'static str)]) {
    let answer = |(arguments, expected): &(Value, _)| {
        (arguments.to_string(), gist(&gate.call("t", arguments)), *expected)
    };
    assert_all_match(cases.iter().map(answer));
}

#[test]
fn an_ask_only_narrows() {
    for ask in [
        "ask if input.arguments.n > 1000",
        "verdict := \"ask\" if input.arguments.n > 1000\nelse := \"allow\"",
    ] {
        assert_answers(
            &mut load(&module(&format!("allow if input.arguments.n <= 5000\n{ask}"))),
            &[
                (json!({"n": 1000}), "allow"),
                (json!({"n": 5000}), "ask needs_approval"),
                (json!({"n": 5000.01}), "deny denied: …If approval was meant, make `allow` hold"),
            ],
        );
    }
}

#[test]
fn the_older_syntax_runs_and_an_undefined_or_odd_verdict_denies() {
    let source = "\u{feff}package p\r\nverdict = input.arguments.say\r\ndeny[message] {\r\n\tmessage := input.arguments.no\r\n}";
    assert_answers(
        &mut load(source.as_bytes()),
        &[
            (json!({"say": "allow"}), "allow"),
            (json!({"say": "allow", "no": "why"}), "deny denied: why"),
            (json!({"say": {"verdict": "ask", "message": "sure?"}}), "ask needs_approval: sure?"),
            (json!({}), "deny denied"),
            (
                json!({"say": "Allow"}),
                "deny policy_failed: line 2: expected `verdict` to be…found \"Allow\"",
            ),
            (json!({"say": true}), "deny policy_failed"),
        ],
    );
}

#[test]
fn a_code_is_written_out_and_an_error_denies() {
    let rules = r#"deny contains {"code": input.arguments.code, "msg": "known"}
        ask if startswith(input.arguments.text, "a")"#;
    assert_answers(
        &mut load(&module(rules)),
        &[
            (json!({"code": "known"}), "deny known: known"),
            (json!({"code": "a-card-number"}), "deny policy_failed: …must be written out"),
            (json!({"text": "ab"}), "ask needs_approval"),
            (json!({"text": 7}), "deny policy_failed: line 3: …startswith"),
        ],
    );
}

#[test]
fn the_asks_of_one_call_combine_to_the_strictest() {
    let mut gate = load(&module(
        "ask contains one if some one in input.arguments.asks\nreviewer := \"group:ops\"",
    ));
    let mut approval = |asks: Value| match gate.call("t", &json!({"asks": asks})) {
        Verdict::RequireApproval(ask) => {
            Ok((ask.reviewer, ask.approvers, ask.fallback, ask.remember))
        }
        other => Err(gist(&other)),
    };
    let ops = || Reviewer::Group("ops".into());
    let lenient = json!({"fallback": "allow", "remember": ["a"]});
    assert_eq!(approval(json!([lenient])), Ok((ops(), 1, Fallback::Allow, vec!["a".into()])));
    assert_eq!(
        approval(json!([lenient, {"approvers": 3}])),
        Ok((ops(), 3, Fallback::Deny, vec![]))
    );
    assert_eq!(approval(json!([lenient, {"remember": ["b"]}])).unwrap().3, ["a", "b"]);
    for (asks, expected) in [
        (json!(["a", {"reviewer": "auto"}]), "different reviewers"),
        (json!([{"remember": "a"}]), "expected `remember` to be a list of strings"),
        (json!([{"remember": [1]}]), "expected `remember` to be a list of strings"),
        (json!([{"approvers": 1.5}]), "expected `approvers` to be a number of people"),
    ] {
        assert!(approval(asks).unwrap_err().contains(expected), "{expected}");
    }
}

#[test]
fn money_compares_and_adds_exactly() {
    let limit = "deny if input.arguments.n * 100 >= 1999";
    assert_answers(
        &mut load(&module(limit)),
        &[(json!({"n": 19.99}), "deny"), (json!({"n": 19.98}), "allow")],
    );

    let rules = r#"additions contains {"scope": "run", "key": "spent", "amount": input.arguments.n}
        deny if lockgate.total("run", "spent") + input.arguments.n > 100"#;
    assert_answers(
        &mut load(&module(rules)),
        &[
            (json!({"n": 33.10}), "allow"),
            (json!({"n": 33.10}), "allow"),
            (json!({"n": 33.10}), "allow"),
            (json!({"n": 0.71}), "deny denied"),
            (json!({"n": 0.7}), "allow"),
            (
                json!({"n": -5}),
                "deny policy_failed: line 2: expected an addition's `amount` to be a number of 0 or more, and found -5",
            ),
        ],
    );
}

#[test]
fn the_time_is_the_calls_in_any_zone() {
    let rules =
        r#"deny contains sprintf("%v", [time.clock([time.now_ns(), input.arguments.zone])])"#;
    let berlin = |zone: &str, _| {
        (zone == "Europe/Berlin").then(|| ZoneOffset { seconds: 7200, abbreviation: "CEST".into() })
    };
    let mut gate = load(&module(rules)).zones(berlin);
    gate.set_now_ms(1_782_894_600_000);
    assert_answers(
        &mut gate,
        &[
            (json!({"zone": "Europe/Berlin"}), "deny denied: [10, 30, 0]"),
            (json!({"zone": "Mars/Olympus"}), "deny policy_failed: …Mars/Olympus"),
        ],
    );
}

#[test]
fn facts_and_context_are_there_however_they_are_reached() {
    let rules = r#"deny contains "seen" if input[input.arguments.part][input.arguments.key]
        deny contains "walked" if { input.arguments.walk; walk(input, [_, "git push"]) }
        deny contains "outside" if { input.arguments.paths; "never" in lockgate.match_paths("src/") }"#;
    let mut gate = load(&module(rules)).confined();
    gate.set_facts(json!({"commands": [{"name": "git push"}], "paths": [{}]}));
    gate.set_matches("src/", &[Match::Never]);
    assert_answers(
        &mut gate,
        &[
            (json!({"part": "facts", "key": "commands"}), "deny denied: seen"),
            (json!({"part": "context", "key": "confined"}), "deny denied: seen"),
            (json!({"part": "context", "key": "autonomous"}), "allow"),
            (json!({"walk": true}), "deny denied: walked"),
            (json!({"paths": true}), "deny denied: outside"),
        ],
    );
}

#[test]
fn permissions_are_never_silently_empty() {
    let exercised = "\"outside_content\" in input.context.permissions.exercised";
    let no_agent =
        "deny policy_failed: line …the run has no agent; test `input.context.has_agent` first";
    let cases = [
        (format!("deny if {exercised}"), no_agent),
        ("deny if object.get(input.context, \"permissions\", {}).exercised[_]".into(), no_agent),
        (
            format!(
                "deny if {{ input.tool == \"u\"; input.context.has_agent }}\ndeny if {exercised}"
            ),
            no_agent,
        ),
        (format!("deny if {{ input.context.has_agent; {exercised} }}"), "allow"),
        (format!("deny if {exercised}\nask if not input.context.has_agent"), no_agent),
    ];
    for (rules, expected) in cases {
        let mut gate = load(&module(&rules));
        assert_answers(&mut gate, &[(json!({}), expected)]);
        gate.set_permissions(Permissions {
            exercised: vec!["outside_content".into()],
            ..Permissions::default()
        });
        assert_answers(&mut gate, &[(json!({}), "deny denied")]);
    }
}
