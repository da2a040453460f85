//! What Lockgate is told to hold against the tools.

use lockgate_policy::{Description, Policy, description::Read};
use serde_json::json;

use super::{load, load_files, module};

fn describe(rules: &str) -> Description {
    load(&module(rules)).policy().describe("[]")
}

/// Such as `a&b: amount [Number] [Above("5")]`, where `&` is for `in_each` and `|` for not.
fn summary(read: &Read) -> String {
    let equals: Vec<_> = read.equals.iter().map(ToString::to_string).collect();
    let tools = read.tools.join(if read.in_each { "&" } else { "|" });
    let text = format!(
        "{tools}: {} {:?} [{}] {:?}",
        read.path.join("."),
        read.types,
        equals.join(" "),
        read.bounds
    );
    text.replace(" []", "")
}

fn assert_lists(list: impl Fn(Description) -> Vec<String>, cases: &[(&str, &[&str])]) {
    let wrong = cases.iter().filter_map(|(rules, expected)| {
        let mut found = list(describe(rules));
        found.sort();
        found.dedup();
        (found != *expected)
            .then(|| format!("{rules}\n  expected {expected:?}\n  found    {found:?}\n"))
    });
    let wrong: String = wrong.collect();
    assert!(wrong.is_empty(), "{wrong}");
}

#[test]
fn every_tool_that_is_compared_with_is_named() {
    assert_lists(
        |description| description.tools.into_iter().map(|tool| tool.name).collect(),
        &[
            (
                "deny if input.tool == \"a\"\ndeny if \"b\" != input.tool\ndeny if input.tool = \"c\"",
                &["a", "b", "c"],
            ),
            ("deny if not input.tool in {\"a\", \"b\"}", &["a", "b"]),
            ("x := {\"a\"}\ny := x | {\"b\"}\nallow if y[input.tool]", &["a", "b"]),
            ("x := [\"a\"]\nallow if { some t in x; t == input.tool }", &["a"]),
            (
                "x contains \"a\"\nx contains \"b\" if input.context.confined\nallow if input.tool in x",
                &["a", "b"],
            ),
            (
                "rows := [{\"t\": \"a\"}]\nx := {r.t | some r in rows}\nallow if input.tool in x",
                &["a"],
            ),
            (
                "x := {\"a\": 1, \"other\": 2}\ndeny if input.arguments.n > object.get(x, input.tool, x.other)",
                &["a"],
            ),
            ("x := {\"a\": input.arguments.n}\ndeny if x[input.tool] > 5", &["a"]),
            ("x.a := 1\nx.b := 2\ndeny if input.arguments.n > x[input.tool]", &["a", "b"]),
            (
                "most(\"a\") := 1\nmost(\"b\") := 2\ndeny if input.arguments.n > most(input.tool)",
                &["a", "b"],
            ),
            ("is(name) if input.tool == name\ndeny if is(\"a\")", &["a"]),
            (
                "import input.tool\nallow if startswith(tool, \"get_\")\nallow if glob.match(\"a_*\", [], tool)",
                &["a_*", "get_*"],
            ),
            (
                "rows := [{\"k\": \"tool\", \"n\": \"a\"}, {\"k\": \"team\", \"n\": \"b\"}]\nallow if { some r in rows; r.k == \"tool\"; r.n == input.tool }",
                &[],
            ),
            ("deny if regex.match(`^(a|b)$`, input.tool)", &["a", "b"]),
            ("allow if input.tool != \"\"\nunused if input.tool == \"a\"", &[]),
        ],
    );
}

#[test]
fn a_pattern_that_no_tool_matches_is_a_problem() {
    let tools = json!([{"name": "Refund"}, {"name": "send_email"}]).to_string();
    for (test, expected) in [
        (r#"lower(input.tool) == "refund""#, None),
        (
            r#"lower(input.tool) in {"refund", "send_mail"}"#,
            Some("`send_mail`; did you mean `send_email`?"),
        ),
        (r#"endswith(input.tool, "_email")"#, None),
        (r#"contains(input.tool, "refund")"#, Some("`refund`; did you mean `Refund`?")),
        (r#"regex.match("(?i)^ref", input.tool)"#, None),
        (r#"glob.match("*_mail", [], input.tool)"#, Some("`*_mail`")),
    ] {
        let problems = load(&module(&format!("deny if {test}"))).policy().describe(&tools).problems;
        assert_eq!(problems.len(), usize::from(expected.is_some()), "{test}");
        assert!(
            expected.is_none_or(|expected| problems[0].name.contains(expected)),
            "{problems:?}"
        );
    }
}

#[test]
fn every_argument_that_is_read_is_described_for_its_tools() {
    assert_lists(
        |description| description.reads.iter().map(summary).collect(),
        &[
            (
                "deny if { input.arguments.n > 5; input.tool == \"a\" }",
                &["a: n [Number] [Above(\"5\")]"],
            ),
            (
                "deny if { is_number(input.arguments.n); input.arguments.n > \"500\" }",
                &[": n [String]"],
            ),
            ("deny if input.arguments.n > \"500\"", &[": n [String]"]),
            (
                "args := input.arguments\ndeny if args.to.name == \"x\"",
                &[": to.name [String] [\"x\"]"],
            ),
            ("deny if { input.tool in {\"a\", \"b\"}; input.arguments.n }", &["a&b: n"]),
            ("x := {\"a\", \"b\"}\ndeny if { input.tool in x; input.arguments.n }", &["a|b: n"]),
            ("is_a if input.tool == \"a\"\ndeny if { is_a; input.arguments.n }", &["a: n"]),
            (
                "x if input.arguments.n\ndeny if { input.tool == \"a\"; x }\ndeny if { input.tool == \"b\"; x }",
                &["a: n", "b: n"],
            ),
            (
                "x if input.arguments.n\ndeny if { input.tool == \"a\"; not x }\ndeny if { input.tool == \"b\"; not x }",
                &["a|b: n"],
            ),
            (
                "n := input.arguments.n if input.tool == \"a\"\nn := input.arguments.m if input.tool == \"b\"\ndeny if n > 5",
                &["a: n", "a: n [Number] [Above(\"5\")]", "b: m", "b: m [Number] [Above(\"5\")]"],
            ),
            (
                "big(item) if item.n >= 5\ndeny if big(input.arguments.items[_])",
                &[": items [Array, Object]", ": items.*", ": items.*.n [Number] [AtLeast(\"5\")]"],
            ),
            (
                "deny if \"x\" in input.arguments.to",
                &[": to [Array, Object]", ": to.* [String] [\"x\"]"],
            ),
            ("deny if object.get(input.arguments, [\"a\", \"b\"], 0) > \"5\"", &[": a.b [String]"]),
            ("deny if endswith(lower(input.arguments.to), \"x\")", &[": to [String]"]),
            ("deny if { some key, value in input.arguments; value == key }", &[]),
        ],
    );
}

#[test]
fn nothing_is_demanded_that_a_right_policy_could_trip_over() {
    assert_lists(
        |description| description.reads.iter().map(summary).collect(),
        &[
            ("deny if object.get(input.arguments, \"a\", \"none\") == \"none\"", &[": a"]),
            ("deny if input.arguments.a == null\ndeny if input.arguments.a == \"\"", &[": a"]),
            (
                "x contains \"a\" if input.context.confined\ndeny if input.arguments.to in x",
                &[": to [String]"],
            ),
            (
                "list(x) := x if is_array(x)\nelse := [x]\ndeny if list(input.arguments.to)[_] == \"a\"",
                &[": to"],
            ),
            (
                "n := input.arguments.n\nn := input.arguments.m\ndeny if { input.tool == \"a\"; n }",
                &[": m", ": n"],
            ),
            (
                "n := object.get(input.arguments, \"n\", object.get(input.arguments, \"m\", 0))\ndeny if { input.tool == \"a\"; n }",
                &[": m", ": n"],
            ),
            ("deny if input.arguments.n <= 0", &[": n [Number]"]),
            (
                "deny if { is_string(input.arguments.n); lower(input.arguments.n) == \"a\" }",
                &[": n"],
            ),
            (
                "yes(x) if x == true\nyes(x) if x == \"yes\"\ndeny if yes(input.arguments.a)",
                &[": a"],
            ),
            (
                "f(\"a\") := input.arguments.a\nf(\"b\") := input.arguments.b\ndeny if f(\"a\")",
                &[": a"],
            ),
        ],
    );
}

#[test]
fn inputs_that_a_run_may_lack_are_listed_unless_the_policy_tests_for_them() {
    assert_lists(
        |description| {
            description
                .inputs
                .iter()
                .map(|input| format!("{} {:?}", input.name, input.tools))
                .collect()
        },
        &[
            ("deny if input.context.attributes.team == \"a\"", &["attributes.team []"]),
            ("deny if not input.context.attributes.team", &[]),
            ("deny if object.get(input.context.attributes, \"team\", \"\") == \"a\"", &[]),
            ("deny if input.context.permissions.used[_]", &["permissions []"]),
            ("deny if { input.context.has_agent; input.context.permissions.used[_] }", &[]),
            (
                "deny if { input.tool == \"a\"; input.facts.urls[_].host == \"x\" }",
                &["facts.urls [\"a\"]"],
            ),
            ("deny if \"never\" in lockgate.match_paths(\"a\")", &["facts.paths []"]),
        ],
    );
}

#[test]
fn a_name_is_placed_where_it_is_written() {
    let policy = "package main\nzone := \"Europe/Berln\"\n\nallow if input.tool in data.tools\n\
                  deny if time.clock([time.now_ns(), zone])[0] > data.last_hour\nask if input.arguments.n > 19.99";
    let gate =
        load_files(&[("data.yaml", "last_hour: 17\ntools:\n  - refnud\n"), ("main.rego", policy)]);
    let description = gate.policy().describe("[]");
    assert_eq!(
        json!(description.tools),
        json!([{"name": "refnud", "file": "data.yaml", "line": 3}])
    );
    assert_eq!(
        json!(description.zones),
        json!([{"name": "Europe/Berln", "file": "main.rego", "line": 2}])
    );
    assert!([json!(17), json!(19.99)].iter().all(|number| description.constants.contains(number)));
}

#[test]
fn an_argument_whose_absence_would_switch_a_rule_off_must_be_required() {
    let (note, tip) = (r#""note", """#, r#""tip", 0"#);
    let both = [r#""amount", 0"#, tip];
    let cases: &[(&str, &[&str])] = &[
        (r#"deny contains {"message": sprintf("%v", [A.note])} if A.amount > 500"#, &[note]),
        (r#"ask contains m if { A.amount > 5; n := A.note; m := sprintf("%v", [n]) }"#, &[note]),
        (r#"deny contains sprintf("%v", [A.to.name]) if A.n > 5"#, &[r#"["to", "name"], """#]),
        ("deny if A.amount + A.tip > 600", &both),
        ("whole := 1 + A.amount + A.tip\ndeny if whole > 600", &both),
        (r#"additions contains {"scope": "run", "key": "k", "amount": A.amount + A.tip}"#, &both),
        ("deny if { A.amount > 5; A.amount + A.tip > 600 }", &[tip]),
        (r#"deny if object.get(A, "amount", 0) + A.tip > 600"#, &[tip]),
        ("deny if A.amount + A.tip > 600\ndeny if not A.amount", &[tip]),
        ("allow if A.amount + A.tip < 600", &[]),
        ("deny if A.amount * 2 > 600", &[]),
        ("deny if A.items[_].price * A.items[_].n > 600", &[]),
        ("small if A.amount + A.tip < 600\ndeny if not small", &[]),
        ("deny := A.force", &[]),
        (r#"deny contains sprintf("%v", [n]) if { n > 5; n = A.n }"#, &[]),
        (r#"deny contains sprintf("%v", [A.amount]) if A.amount > 500"#, &[]),
        (r#"deny contains sprintf("%v", [n]) if { n := lower(A.note); n == "a" }"#, &[]),
        (r#"deny contains sprintf("%v", [A.to.name]) if A.to.country == "RU""#, &[]),
        (r#"deny contains sprintf("%v", [A.note]) if "note" in object.keys(A)"#, &[]),
        (r#"deny contains object.get(A, "note", "") if A.amount > 500"#, &[]),
        (r#"deny contains $"{A.note}" if A.amount > 500"#, &[]),
        ("why := \"a\" if count(A.note) > 5\ndeny contains why", &[]),
        ("why(x) := \"a\" if json.is_valid(x)\ndeny contains why(A.note)", &[]),
    ];
    for (rules, expected) in cases {
        let reads = describe(&format!("import input.arguments as A\n{rules}\nallow := true")).reads;
        let required = reads.into_iter().filter(|read| read.must_be_required);
        let mut hints: Vec<_> = required.filter_map(|read| read.hint).collect();
        hints.sort();
        let hint = |rest| format!("write `object.get(input.arguments, {rest})`");
        assert_eq!(hints, expected.iter().map(hint).collect::<Vec<_>>(), "{rules}");
    }
}

#[test]
fn a_constant_list_or_table_says_what_an_argument_must_be() {
    let long = "x := {sprintf(\"%v\", [n]) | some n in numbers.range(0, 200)}\n\
                deny if input.arguments.c in x";
    assert_lists(
        |description| description.reads.iter().map(summary).collect(),
        &[
            ("x := [\"RU\"]\ndeny if x[input.arguments.c]", &[": c [Number]"]),
            (
                "x := {\"a\": [1], \"b\": {\"c\": 1}}\ndeny if input.arguments.c in x",
                &[": c [Array, Object]"],
            ),
            (
                "x := {\"a\", \"b\"}\ndeny if input.arguments.c in x",
                &[": c [String] [\"a\" \"b\"]"],
            ),
            (
                "deny if {\"EUR\": 5, \"USd\": 6}[input.arguments.c] > 5",
                &[": c [String] [\"EUR\" \"USd\"]"],
            ),
            ("x.a := 1\nx.b := 2\ndeny if x[input.arguments.c] > 1", &[": c [String]"]),
            (long, &[": c [String]"]),
        ],
    );
}
