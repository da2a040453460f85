//! What an evaluation asks of its surroundings, and when.

use rego_engine::Input;

use crate::{World, compile, show_p, value};

fn run(rules: &str) -> (String, String) {
    let input = Input::new(value(r#"{"tool": "a"}"#))
        .with_lazy(&["facts"])
        .with_lazy(&["context"])
        .with_lazy(&["context", "permissions"]);
    let mut world = World::default();
    (show_p(&compile(rules).unwrap(), input, &mut world), world.log.join(", "))
}

#[test]
fn a_lazy_part_is_fetched_once_and_only_when_reached() {
    for (rules, expected, fetched) in [
        ("p := input.tool", r#""a""#, ""),
        ("p := [input.facts.opaque, input.facts.opaque]", "[null, null]", "facts"),
        (r#"p := input[concat("", ["fa", "cts"])].opaque"#, "null", "facts"),
        ("p := input.context.tier", "2", "context"),
        ("p := input.context", r#"{"tier": 2}"#, "context, context.permissions"),
        (
            "p := [k | input[k]]",
            r#"["context", "facts", "tool"]"#,
            "context, context.permissions, facts",
        ),
        (r#"p if { input.tool != "a"; input.context.permissions.x == 1 }"#, "undefined", ""),
        ("p := x if x := input.facts.k with input.facts.k as 1", "1", ""),
        (
            "p := x if x := input.facts with input.facts.k as 1",
            r#"{"k": 1, "opaque": null}"#,
            "facts",
        ),
        ("p if input.context.permissions with input.context.permissions as 1", "true", ""),
        ("p if input.context.permissions with input.context as {}", "undefined", ""),
        ("p := x if x := input with input as 1", "1", ""),
    ] {
        assert_eq!(run(rules), (expected.into(), fetched.into()), "{rules}");
    }
}

#[test]
fn a_part_that_cannot_be_fetched_fails_however_it_is_read() {
    for rules in [
        "p if input.context.permissions.x == 1",
        "p if not input.context.permissions",
        "p if { context := input.context; context.permissions }",
        "f(all) if all.context.permissions.x\np if f(input)",
        r#"p if object.union({"tier": 0}, input.context).permissions"#,
        r#"p if object.union_n([input, {"context": {"k": 1}}]).context.permissions"#,
        r#"p if json.filter(input, ["context/permissions", "context/tier"]).context.permissions"#,
        "p if input[_].permissions",
        r#"p := object.get(input.context, "permissions", [])"#,
        r#"p := object.get(input, ["context", "permissions", "x"], [])"#,
        "q if input.context.permissions.x == 1\np if q with input as input",
        "q if input.context.permissions\np if q with input.context.tier as 1",
        "q if { c := input.context; c.permissions }\np if q with input as input with input.context.k as 1",
    ] {
        assert_eq!(run(rules).0, "line 2: there is no agent", "{rules}");
    }
}

#[test]
fn a_rule_that_needs_the_host_is_not_settled_at_load() {
    for (rules, expected, printed) in [
        ("now := time.now_ns()\np := now + 1", "8", ""),
        (
            "q if print(1, \"a\", [\"b\"], input.x)\np := [q, q]",
            "[true, true]",
            r#"1 a ["b"] <undefined>"#,
        ),
        ("q if print(1)\np := q", "true", "1"),
        ("default q := 1\nq := 2 if input.tool == \"a\"\np := q", "2", ""),
    ] {
        assert_eq!(run(rules), (expected.into(), printed.into()), "{rules}");
    }
}
