//! One policy about tables, history and results, in Rego and in Cedar, against the same cases.

use crate::support::{PolicyDir, assert_mentions};

const REGO: &str = include_str!("../../cases/observing/policy.rego");
const CEDAR: &str = include_str!("../../cases/observing/policy.cedar");
const REQUEST: &str = include_str!("../../cases/observing/request.yaml");

/// With `change` made wherever the policy's files have its first text.
fn dir(language: &str, change: (&str, &str)) -> PolicyDir {
    let contract = [
        ("tools.json", include_str!("../../cases/observing/tools.json")),
        ("tests.yaml", include_str!("../../cases/observing/tests.yaml")),
    ];
    let dir = PolicyDir::new(&format!("builtin:{language}"), "policy", &contract);
    let manifest = std::fs::read_to_string(dir.path.join("bundle.toml")).unwrap();
    dir.write("bundle.toml", &format!("tables = [\"payees\", \"sanctioned\"]\n{manifest}"));
    let files = match language {
        "rego" => vec![("policy/policy.rego", REGO)],
        _ => vec![("policy/policy.cedar", CEDAR), ("policy/request.yaml", REQUEST)],
    };
    assert!(files.iter().any(|(_, text)| text.contains(change.0)), "{change:?}");
    files.iter().for_each(|(name, text)| dir.write(name, &text.replace(change.0, change.1)));
    dir
}

#[test]
fn both_languages_pass_the_same_cases() {
    for language in ["rego", "cedar"] {
        let output = dir(language, ("", "")).run(&["policy", "test", "payments"], "");
        assert_eq!(output.code, 0, "{language}: {}{}", output.stdout, output.stderr);
        assert_mentions(&output.stdout, "7 passed");
    }
}

#[test]
fn what_only_the_bundle_can_show_to_be_misspelt_refuses_it() {
    for (language, change, expected) in [
        ("rego", ("lookup(\"payees", "lookup(\"payes"), "\"payes\", which bundle.toml does not"),
        ("rego", ("PIN \\d+", "PIN (\\d+"), "selector that cannot be used"),
        ("rego", ("[\"find_order\"],", "[\"find_ordr\"],"), "no tool `find_ordr`"),
        ("rego", ("{\"order_id\":", "{\"orderid\":"), "no argument `orderid`"),
        ("rego", ("== \"get_case\"", "== \"get_cas\""), "no tool `get_cas`"),
        ("rego", ("\"sanctioned\", address", "\"sanctioned\", input.arguments.to"), "`to`"),
        ("cedar", ("table: payees", "table: payes"), "\"payes\", which bundle.toml does not"),
        ("cedar", ("PIN \\d+", "PIN (\\d+"), "selector that cannot be used"),
        ("cedar", ("tool: find_order", "tool: find_ordr"), "no tool `find_ordr`"),
        ("cedar", ("same: order_id", "same: {orderid: order_id}"), "no argument `orderid`"),
        ("cedar", ("from: find_order", "from: find_ordr"), "no tool `find_ordr`"),
        ("cedar", ("within: body", "within: [body, bdy]"), "`bdy`, which is not in `mail`"),
    ] {
        let output = dir(language, change).run(&["policy", "test", "payments"], "");
        assert_ne!(output.code, 0, "{language} {change:?}");
        assert_mentions(&output.stderr, expected);
    }
}
