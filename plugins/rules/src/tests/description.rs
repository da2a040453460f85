use lockgate_policy::{Description, Policy, description::Named};
use serde_json::{Value, json};

use super::{answer, gate};

fn describe(rules: &str) -> Description {
    let amount = json!({"properties": {"x": {"type": "number"}, "k.l": {}}, "required": ["x"]});
    let tools = json!([
        {"name": "pay", "inputSchema": amount},
        {"name": "pay_later", "inputSchema": amount},
        {"name": "mail", "declaration": {"requires": ["send_external"]}},
    ]);
    gate(rules).policy().describe(&tools.to_string())
}

fn names(named: &[Named]) -> String {
    named
        .iter()
        .map(|own| format!("{}:{}", own.name, own.location.line))
        .collect::<Vec<_>>()
        .join(" ")
}

#[test]
fn a_read_says_only_what_its_rule_needs() {
    let counters = "counters: {sum: {tool: pay, scope: run, by: who, add: x}}";
    // The tools, joined by `&` if each must have it; then the path, types, values and bounds.
    for (rule, expected) in [
        (
            "deny, tool: [pay, mail], arguments: {x: {above: 5.50}}",
            r#"mail&pay& x "number" {"above":"5.50"}"#,
        ),
        ("allow, tool: [pay, mail], arguments: {x: [a, null]}", r#"mail|pay| x "string" "a""#),
        ("deny, tool: 'pay*', arguments: {x: [5, '5']}", r#"pay|pay_later| x "number" "string""#),
        (
            "deny, tool: ['pay*', mail], arguments: {x: 5}",
            r#"mail& x "number"; mail|pay|pay_later| x "number" 5"#,
        ),
        ("deny, tool: pay, arguments: {x: {not: {above: 5}}}", r#"pay| x "number""#),
        ("deny, tool: pay, arguments: {x: {exists: false}}", "pay| x"),
        (
            "deny, tool: pay, unless: {arguments: {x: {below: 5}, y: a}}",
            r#"pay| x "number"; pay| y "string" "a""#,
        ),
        (
            "deny, arguments: {a.k.l: {any: {fields: {b.0: true}}}}",
            r#" a/k.l/*/b/0 "boolean" true;  a/k.l "array""#,
        ),
        ("deny, tool: typo, arguments: {x: 1}", ""),
        ("deny, counters: {sum: {above: 1}}, arguments: {to: a}", r#"pay| to "string" "a""#),
        ("deny, tool: '*', counters: {sum: {above: 1}}", "mail&pay_later& who"),
        (
            "deny, tool: '*', counters: {sum: {above: 1}}, arguments: {who: {exists: true}}",
            "mail|pay|pay_later| who",
        ),
    ] {
        let reads = describe(&format!("{counters}\nrules: [{{name: a, verdict: {rule}}}]")).reads;
        let spelled = reads.iter().map(|read| {
            let tools =
                read.tools.iter().map(|tool| tool.clone() + if read.in_each { "&" } else { "|" });
            let lists = [json!(read.types), json!(read.equals), json!(read.bounds)];
            let rest =
                lists.iter().flat_map(|list| list.as_array().unwrap()).map(|own| format!(" {own}"));
            format!(
                "{} {}{}",
                tools.collect::<String>(),
                read.path.join("/"),
                rest.collect::<String>()
            )
        });
        let spelled: Vec<_> = spelled.collect();
        assert_eq!(spelled[..2], ["pay& who", r#"pay& x "number""#]);
        assert_eq!(spelled[2..].join("; "), expected, "{rule}");
    }
}

#[test]
fn all_that_the_rules_name_is_described_with_its_line() {
    let description = describe(
        "\
zone: Europe/Berlin
counters: {n: {tool: payy, scope: run, per: day, zone: Asia/Tokyo}, m: {tool: pay, scope: run}}
rules:
  - {name: a, verdict: deny, tool: {not: [mial]}, attributes: {team: ops, repo: {exists: true}}}
  - {name: b, verdict: deny, tool: {starts_with: mial}, weekday: sun}
  - {name: c, verdict: deny, requires: send_external, counters: {m: {above: 3}}}
  - {name: d, verdict: ask, agent: true, used: notify, unless: {tool: 'look*'}}
  - {name: e, verdict: allow, commands: ls, paths: src/, arguments: {x: [over 5]}}",
    );
    assert_eq!(names(&description.tools), "payy:2 pay:2 mial:4 look*:7");
    assert_eq!(names(&description.zones), "Europe/Berlin:1 Asia/Tokyo:2");
    assert_eq!(names(&description.branches), "a:4 b:5 c:6 d:7 e:8 default:1");
    let inputs: Vec<_> = description.inputs.iter().map(|own| own.name.as_str()).collect();
    assert_eq!(inputs, ["attributes.team", "permissions", "facts.commands"]);
    assert_eq!(Value::from(description.constants), json!([3, "ops", "over 5"]));
    assert_eq!(
        description.reads[0].hint.as_deref(),
        Some("to compare a number, write `{above: 5}`")
    );
    let problems = names(&description.problems);
    assert!(problems.starts_with("no tool's name passes `starts_with: mial`"), "{problems}");
    assert!(problems.ends_with("such as `mail`, name it, or write `tool: '*'`:6"), "{problems}");
}

#[test]
fn the_default_is_a_branch_if_a_call_can_reach_it() {
    let rules = "\
rules:
  - {name: small, verdict: allow, tool: 'pay*', arguments: {x: {at_most: 5}}}
  - {name: large, verdict: ask, tool: 'pay*', arguments: {x: {above: 5}}}
  - {name: mail, verdict: deny, tool: mail}";
    assert_eq!(names(&describe(rules).branches), "small:2 large:3 mail:4");
    assert_eq!(describe(&rules.replace("at_most", "below")).branches.len(), 4);
    for (tool, x, branch) in [("pay", 5, 0), ("pay", 6, 1), ("mail", 0, 2), ("other", 0, 3)] {
        let mut gate = gate(rules);
        assert!(gate.policy().reached().is_empty());
        answer(&mut gate, tool, &format!(r#"{{"x": {x}}}"#));
        assert_eq!(gate.policy().reached(), [branch]);
    }
}
