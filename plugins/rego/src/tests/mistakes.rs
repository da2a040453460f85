//! What is refused whatever the tools are.

use super::{assert_all_match, module, refusal};

fn assert_refused(cases: &[(&str, &'static str)]) {
    assert_all_match(
        cases
            .iter()
            .map(|(rules, expected)| (rules.to_string(), refusal(&module(rules)), *expected)),
    );
}

#[test]
fn source_that_cannot_run_is_refused_with_its_line() {
    assert_refused(&[
        ("\nallow if http.send({})", "line 3: …http.send"),
        ("allow if { false; rand[\"intn\"](\"a\", 2) }", "line 2: …rand.intn"),
        ("allow if nothing(1)", "line 2: …nothing"),
        ("\n\nallow if { == }", "line 4: "),
        ("allow if x > 1", "line 2: "),
        ("alow := true", "line 2: the policy has none of the rules…did you mean `allow`"),
    ]);
    assert_eq!(
        refusal(b"package p\n# \xff\nallow := true"),
        "line 2: not UTF-8 text; save it as UTF-8"
    );
}

#[test]
fn an_input_field_that_does_not_exist_is_refused_however_it_is_reached() {
    assert_refused(&[
        (
            "deny if input.args.amount > 5",
            "line 2: `input` has no field `args`; did you mean `arguments`?",
        ),
        ("deny if input.amount > 5", "line 2: …`input.arguments.amount`"),
        ("deny if input.autonomous", "line 2: …did you mean `input.context.autonomous`?"),
        ("deny if input[\"tol\"] == \"a\"", "line 2: …did you mean `tool`?"),
        (
            "deny if input.context.atributes.team",
            "line 2: `input.context` has no field `atributes`",
        ),
        ("deny if input.facts.command[_]", "line 2: …did you mean `commands`?"),
        (
            "deny if {\nsome c in input.facts.commands\nc.flag[_]\n}",
            "line 4: `input.facts.commands[_]` has no field `flag`",
        ),
        ("deny if input.facts.commands[0].variables[_].nam", "line 2: …did you mean `name`?"),
        ("deny if input.facts.urls.host", "line 2: `input.facts.urls` is a list"),
        ("deny if input.tool.name == \"a\"", "line 2: `input.tool` is a single value"),
        ("import input.args\ndeny if args.amount > 5", "line 2: `input` has no field `args`"),
        ("import input.context as run\ndeny if run.confine", "line 3: …did you mean `confined`?"),
        ("run := input.context\ndeny if run.trust == \"a\"", "line 3: …did you mean `trust_tier`?"),
        ("deny if { call := input; call.argument.a }", "line 2: …did you mean `arguments`?"),
        ("deny if object.get(input, \"fact\", {}).opaque", "line 2: …did you mean `facts`?"),
        ("deny if object.get(input, [\"context\", \"confine\"], false)", "line 2: …`confined`"),
        ("secret(path) if path.secrets\ndeny if secret(input.facts.paths[_])", "line 2: …`secret`"),
        ("allow if every url in input.facts.urls { url.hots == \"a\" }", "line 2: …`host`"),
        ("deny if count([p | some p in input.facts.paths; p.acess]) > 0", "line 2: …`access`"),
        ("deny if not input.context.permissions.exercized", "line 2: …`exercised`"),
        ("deny contains $\"no {input.toool}\"", "line 2: …`tool`"),
    ]);
}

#[test]
fn data_that_does_not_exist_is_refused() {
    assert_refused(&[
        ("deny if input.tool in data.blocked", "line 2: `data.blocked` is always undefined"),
        ("deny if input.tool in data.p.blocked", "line 2: `data.p.blocked` is always undefined"),
        (
            "import data.lib.payees\ndeny if payees.blocked",
            "line 2: `data.lib` is always undefined",
        ),
        (
            "limits := {\"refund\": 5}\ndeny if input.arguments.n > limits.refnud",
            "line 3: …did you mean `refund`?",
        ),
        (
            "rows := [{\"limit\": 5}]\ndeny if input.arguments.n > rows[_].limt",
            "line 3: …did you mean `limit`?",
        ),
    ]);
}

#[test]
fn a_rule_that_looks_as_if_it_decides_must_be_read() {
    let refused = |name: &str| {
        refusal(&module(&format!("allow := true\n{name} contains 1 if input.arguments.a")))
    };
    assert_all_match(
        [
            ("denny", "line 3: nothing reads the rule `denny`, so it decides nothing; did you mean `deny`?"),
            ("Deny", "line 3: …`deny`?"),
            ("dney", "line 3: …`deny`?"),
            ("denied", "line 3: …`deny`?"),
            ("violation", "line 3: …`deny`?"),
            ("deny_large", "line 3: …`deny`?"),
            ("asks", "line 3: …`ask`?"),
            ("needs_approval", "line 3: …`ask`?"),
            ("requires_approval", "line 3: …`require_approval`?"),
            ("addition", "line 3: …`additions`?"),
            ("reviewers", "line 3: …`reviewer`?"),
            ("task", "it loads"),
            ("warn", "it loads"),
        ]
        .map(|(name, expected)| (name.to_string(), refused(name), expected)),
    );
    assert_refused(&[(
        "allow := true\ndeny(call) if call.a",
        "line 3: nothing calls the function `deny`",
    )]);
}

#[test]
fn an_answer_that_cannot_be_read_is_refused() {
    assert_refused(&[
        (
            "ask contains {\"reviewr\": \"group:a\"}",
            "line 2: nothing reads the key `reviewr`; did you mean `reviewer`?",
        ),
        (
            "ask contains a if a := {\"approver\": 2, \"message\": input.tool}",
            "line 2: …`approvers`?",
        ),
        ("deny contains {\"mesage\": input.tool}", "line 2: …`message`?"),
        (
            "deny contains {\"code\": \"Too Big\"}",
            "line 2: expected `code` to be…found \"Too Big\"",
        ),
        (
            "ask contains {\"reviewer\": \"finance\"}",
            "line 2: expected `reviewer` to be…group:NAME",
        ),
        ("ask := {\"approvers\": 0, \"code\": \"a\"}", "line 2: expected `approvers`"),
        ("ask := true\nfallback := \"alow\"", "line 3: expected `fallback`"),
        (
            "verdict := \"allow\" if input.arguments.a\nelse := \"denied\"",
            "line 3: expected `verdict`",
        ),
        ("verdict := {\"decision\": \"allow\"}", "line 2: expected the key `verdict`"),
        ("allow := \"true\"", "line 2: expected `allow` to be true or false"),
    ]);
}

#[test]
fn a_counter_that_nothing_adds_to_is_refused() {
    let refused = |read: &str, addition: &str| {
        refusal(&module(&format!(
            "deny if lockgate.total({read}) > 5\nadditions contains {{{addition}}}"
        )))
    };
    let spent = r#""run", "spent""#;
    let by_customer = r#""run", sprintf("spent/%s", [input.arguments.customer])"#;
    assert_all_match(
        [
            (
                spent,
                r#""scope": "run", "key": "spend", "amount": 1"#,
                "line 2: nothing adds to the run counter \"spent\"…`spend`?",
            ),
            (
                spent,
                r#""scope": "tenant", "key": "spent", "amount": 1"#,
                "line 2: …in the scope \"tenant\"",
            ),
            (
                spent,
                r#""scope": "run", "key": "spent", "amont": 1"#,
                "line 3: …did you mean `amount`?",
            ),
            (
                spent,
                r#""scope": "run", "key": "spent", "value": 1"#,
                "line 3: …`amount` is missing",
            ),
            (
                spent,
                r#""scope": "run", "key": "spent", "amount": 1, "keep_days": 2"#,
                "line 3: …`keep_seconds`?",
            ),
            (
                spent,
                r#""scope": "day", "key": "spent", "amount": 1"#,
                "line 3: expected a counter's scope",
            ),
            (spent, r#""scope": "run", "key": input.tool, "amount": 1"#, "it loads"),
            (
                by_customer,
                r#""scope": "run", "key": concat(":", ["spent", input.tool]), "amount": 1"#,
                "line 2: nothing adds",
            ),
            (
                by_customer,
                r#""scope": "run", "key": $"spent/{input.arguments.customer}", "amount": 1"#,
                "it loads",
            ),
        ]
        .map(|(read, addition, expected)| {
            (addition.to_string(), refused(read, addition), expected)
        }),
    );
    assert_refused(&[
        (
            "deny if lockgate.total(\"run\", input.tool) > 5",
            "line 2: …add to it with the rule `additions`",
        ),
        (
            "import data.lockgate\nspent(k) := lockgate.total(\"run\", k)\ndeny if spent(\"a\") > 5",
            "line 3: …counter \"a\"",
        ),
    ]);
}

#[test]
fn a_body_that_can_never_hold_is_refused() {
    assert_refused(&[
        (
            "deny if {\ninput.tool == \"a\"\ninput.tool == \"b\"\n}",
            "line 4: this can never hold: `input.tool` cannot be both \"a\" and \"b\"",
        ),
        (
            "pays if input.tool in {\"a\", \"b\"}\ndeny if { pays; input.tool == \"c\" }",
            "line 3: this can never hold",
        ),
        (
            "is(name) if input.tool == name\ndeny if { is(\"a\"); is(\"b\") }",
            "line 3: this can never hold",
        ),
        (
            "deny if { startswith(input.tool, \"get_\"); input.tool == \"pay\" }",
            "line 2: this can never hold",
        ),
        (
            "deny if { input.arguments.n > 500; input.arguments.n < 200 }",
            "line 2: …both above 500 and below 200",
        ),
        (
            "most := 5\nn := input.arguments.n\ndeny if { n > most; most >= n }",
            "line 4: this can never hold",
        ),
        (
            "deny if { some i in input.arguments.items; i.n == 1; i.n == 2 }",
            "line 2: this can never hold",
        ),
        ("deny if time.weekday(time.now_ns()) in {\"Saturday\", \"Sun\"}", "line 2: …`Sunday`?"),
        ("deny if input.tool in (\"refund\")", "line 2: nothing is `in` a string"),
        (
            "deny if time.clock(time.now_ns())[0] > \"17\"",
            "line 2: this is a number and is compared with a string",
        ),
        ("deny if 1 > 2", "line 2: this can never hold: it compares the constants 1 and 2"),
        ("big if input.arguments.n > 5\nallow if big == false", "line 3: …use `not`"),
        (
            "deny contains 1 if input.arguments.a\nallow if not deny",
            "line 3: …write `count(deny) == 0`",
        ),
        ("allow if not input.facts.opaque", "line 2: …compare it with null"),
        (
            "deny if input.context.trust_tier == \"readonly\"",
            "line 2: …never \"readonly\"; did you mean `read_only`?",
        ),
        (
            "deny if \"outside\" in input.context.permissions.exercised",
            "line 2: …`outside_content`?",
        ),
        ("deny if input.facts.effects[_] in {\"write\", \"netwrok\"}", "line 2: …`network`?"),
        ("deny if { some p in input.facts.paths; p.listed == false }", "line 2: …use `not`"),
        ("deny if \"allways\" in lockgate.match_paths(\"a\")", "line 2: …`always`?"),
        (
            "deny if input.context.attributes.level > 3",
            "line 2: …is a string and is compared with a number",
        ),
        (
            "deny if input.context.autonomous == \"true\"",
            "line 2: …is a boolean and is compared with a string",
        ),
        (
            "deny if input.arguments.n * 100 > \"500\"",
            "line 2: this is a number and is compared with a string",
        ),
        (
            "default risk := \"low\"\nrisk := \"high\" if input.arguments.a\ndeny if risk == \"hihg\"",
            "line 4: …`high`?",
        ),
        (
            "verdict := \"ask\" if input.arguments.n > 200\nelse := \"deny\" if input.arguments.n > 500\nelse := \"allow\"",
            "line 3: this `else` is never reached: the branch at line 2",
        ),
    ]);
}

#[test]
fn an_ask_that_can_never_take_effect_is_refused() {
    let never = "line 3: this ask can never take effect…To have them approved…to refuse them";
    assert_refused(&[
        ("allow if input.arguments.n <= 200\nask if input.arguments.n > 200", never),
        ("allow := input.arguments.n <= 200\nask := input.arguments.n > 200", never),
        (
            "allow if input.tool in {\"a\", \"b\"}\nask contains \"why\" if input.tool == \"c\"",
            never,
        ),
        ("default allow := false\nrequire_approval if input.tool == \"c\"", never),
        (
            "allow if not big\nask if big\nbig if { input.tool == \"a\"; input.arguments.n > 5 }",
            never,
        ),
        ("allow if count(ask) == 0\nask contains 1 if input.arguments.a", never),
        (
            "allow if input.tool == \"a\"\nverdict := \"ask\" if input.tool == \"b\"\nelse := \"allow\"",
            never,
        ),
        ("verdict := \"allow\" if input.tool == \"a\"\nask if input.tool == \"b\"", never),
    ]);
}

#[test]
fn a_value_in_the_wrong_unit_case_or_form_is_refused() {
    assert_refused(&[
        ("deny if input.arguments.n in 5", "line 2: nothing is `in` a number"),
        ("x := \"RU\"\ndeny if input.arguments.c in x", "line 3: nothing is `in` a string"),
        ("x := [\"RU\"]\ndeny if x[upper(input.arguments.c)]", "line 3: …use `in`"),
        ("deny if time.clock(input.context.now_ms)[0] > 17", "line 2: …write `time.now_ns()`"),
        ("deny if time.date([input.context.now_ms, \"UTC\"])[0] > 1", "line 2: …nanoseconds"),
        ("deny if time.clock(time.now_ns()) > 17", "line 2: this is a list…`[0]`"),
        ("deny if 2025 <= time.date(time.now_ns())", "line 2: …`[0]`"),
        ("deny if lower(input.arguments.c) == \"USD\"", "line 2: `lower` never gives \"USD\""),
        ("c := upper(input.arguments.c)\ndeny if \"usd\" != c", "line 3: …write \"USD\""),
        ("deny if upper(input.arguments.c) in {\"EUR\", \"usd\"}", "line 2: …write \"USD\""),
    ]);
}
