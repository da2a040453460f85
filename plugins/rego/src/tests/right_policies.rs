//! Policies that come close to a mistake, and must load.

use lockgate_policy::File;

use super::{assert_all_match, module, refusal};

#[test]
fn what_only_looks_like_a_mistake_loads() {
    let cases = [
        "violation contains 1 if input.arguments.a\ndeny contains v if some v in violation",
        "deny contains 1 if input.arguments.a\ndenied if count(deny) > 0",
        "ask_above := 200\nallowed_tools := {\"a\"}\nblocked := [\"a\"]\nallow := true",
        "deny contains {\"msg\": \"a\", \"severity\": 1, \"mode\": 2, \"node\": 3}",
        "strict := false\ndeny if { strict; input.arguments.a }\nask if strict == true",
        "mode := \"lax\"\ndeny if mode == \"strict\"",
        "blocked := set()\ndeny if input.arguments.payee in blocked",
        "deny if { input.arguments.a[_] == 1; input.arguments.a[_] == 2 }",
        "all contains i if some i in input.arguments.a\ndeny if { some a in all; some b in all; a.n > 5; b.n < 3 }",
        "has(n) if input.arguments.a[_] == n\ndeny if { has(1); has(2) }",
        "deny if { input.arguments.n >= 5; input.arguments.n <= 5 }",
        "deny if { not input.arguments.n > 5; not input.arguments.n < 9 }",
        "deny if { some t in [\"a\", \"b\"]; not input.tool == t; input.tool == \"a\" }",
        "kind(\"a\") := 1\nkind(\"b\") := 2\ndeny if { input.tool == \"a\"; kind(input.tool) == 1 }",
        "big(n) if n > 5\ndeny if big(1)",
        "field(row) := row.optional\nrow := {\"a\": 1}\ndeny if field(row)",
        "limits := {\"a\": 1}\ndeny if input.arguments.n > object.get(limits, \"b\", 5)",
        "config := {}\ndeny if object.get(config, [\"mail\", \"off\"], false)",
        "bad if input.amount > 5\ndeny if { some i in input.arguments.items; bad with input as i }",
        "pod if input.request.kind == \"Pod\"\nallow := true",
        "deny if { some key; input[key].secret }",
        "deny if { walk(input, [_, value]); value == \"secret\" }",
        "allow if input.facts.opaque == null\ndeny if input.facts.urls[_].port != null",
        "deny if lower(input.arguments.c) in {\"usd\", \"USD\"}\nask if upper(input.arguments.c) == \"A-1\"",
        "x := {\"EUR\": 1, \"other\": 2}\ndeny if x[upper(input.arguments.c)] > 1",
        "deny if time.clock(input.context.now_ms * 1000000) > [17, 0, 0]",
        "deny if { [hour, _, _] := time.clock(time.now_ns()); hour > 17 }",
        "has(all, x) if all[x]\nhas(all, x) if x in all\ndeny if has([\"a\"], input.tool)",
        "deny if { n > 5; n = input.arguments.n }",
        "allow if input.arguments.n <= 5000\nask if input.arguments.n > 1000",
        "allow if input.arguments.n <= 200\nallow if ask\nask if input.arguments.n > 200",
        "default allow := true\nallow := false if input.tool == \"a\"\nask if input.tool == \"b\"",
        "allow if count(deny) == 0\ndeny contains 1 if input.arguments.n > 9\nask if input.arguments.n > 5",
        "allow if startswith(input.tool, \"pay\")\nask if input.tool == \"pay_out\"",
        "verdict := \"deny\" if { input.arguments.n > 1; input.arguments.force }\nelse := \"ask\" if input.arguments.n > 5",
        "v := \"deny\" if input.arguments.a\nverdict := v if input.tool == \"a\"\nelse := \"allow\" if input.tool == \"a\"",
        "verdict := \"deny\" if { input.tool == \"a\"; _ = input.arguments.b }\nelse := \"allow\" if input.tool == \"a\"",
    ];
    assert_all_match(cases.map(|rules| (rules.to_string(), refusal(&module(rules)), "it loads")));
}

#[test]
fn data_may_switch_a_rule_off() {
    let policy = r#"package main
        allow if input.tool in {"refund", "pay"}
        deny contains "frozen" if { input.tool == "refund"; input.tool in data.frozen }
        deny contains "strict" if data.mode == "strict"
        deny contains "closed" if { some payee in data.payees; payee.closed; payee.id == input.arguments.payee }
        ask if { input.tool == "pay"; not input.tool in data.trusted }"#;
    let data = r#"{"frozen": ["pay"], "trusted": ["pay"], "mode": "lax", "payees": [{"id": "a"}]}"#;
    assert_eq!(
        refusal(&File::directory(&[("data.json", data), ("main.rego", policy)])),
        "it loads"
    );
}

#[test]
fn long_chains_and_wide_fans_of_rules_are_followed_to_their_ends() {
    let chain: String = (0..60).map(|n| format!("r{n} if r{}\n", n + 1)).collect();
    let deep = refusal(&module(&format!("deny if r0\n{chain}r60 if input.args")));
    assert!(deep.starts_with("line 63: `input` has no field `args`"), "{deep}");

    let fan =
        |n| format!("f{n}(x) := f{0}(x) if x.a\nf{n}(x) := [f{0}(x), f{0}(x.b)] if x.b\n", n + 1);
    let fans: String = (0..20).map(fan).collect();
    assert_eq!(
        refusal(&module(&format!("deny if f0(input.arguments)\n{fans}f20(x) := x"))),
        "it loads"
    );
}
