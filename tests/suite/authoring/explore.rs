//! `policy explore`, and `bundle diff --fail-if-more-permissive`.

use std::fs;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{BundleDir, Output, assert_mentions, lockgate, repository};

/// Each is a piece of the policy's text, and a more lenient one.
const RULES_CHANGES: [(&str, &str); 9] = [
    ("{above: 150}", "{above: 151}"),
    ("{above: 150}", "{above: 150.01}"),
    ("{above: 0}", "{above: 1}"),
    ("{above: 0}", "{at_most: 0}"),
    ("{starts_with: certificate_}", "{ends_with: certificate_}"),
    ("{cabin: business}", "{cabin: {not: business}}"),
    ("[book_reservation, update_reservation_flights]", "book_reservation"),
    ("tool: cancel_reservation", "tool: cancel_reservation\n    fallback: allow"),
    ("tool: cancel_reservation", "tool: cancel_reservation\n    reviewer: auto"),
];
const REGO_CHANGES: [(&str, &str); 7] = [
    ("amount > 150", "amount > 151"),
    ("amount > 50", "amount > 51"),
    ("amount > 150", "amount < 150"),
    ("nonfree_baggages > 0", "nonfree_baggages > 2"),
    ("cabin == \"business\"", "cabin != \"business\""),
    ("startswith(", "endswith("),
    ("\"calculate\",", "\"calculate\", \"cancel_reservation\","),
];
const LIMITS_CHANGES: [(&str, &str); 4] =
    [(": 50", ": 51"), (": 50", ": 50.01"), (": 150", ": 151"), (": 150", ": 1500")];

/// A copy of an example, without its tests, in which one piece of one file is replaced.
fn changed(example: &str, file: &str, (from, to): (&str, &str)) -> TempDir {
    let (dir, source) = (TempDir::new().unwrap(), repository().join("examples").join(example));
    for name in ["bundle.toml", "tools.json", "airline.wasm"] {
        if source.join(name).exists() {
            fs::copy(source.join(name), dir.path().join(name)).unwrap();
        }
    }
    let text = fs::read_to_string(source.join(file)).unwrap();
    assert_mentions(&text, from);
    fs::write(dir.path().join(file), text.replacen(from, to, 1)).unwrap();
    dir
}

fn path(dir: &TempDir) -> &str {
    dir.path().to_str().unwrap()
}

fn diff(old: &str, new: &str, flags: &[&str]) -> Output {
    let command = ["bundle", "diff", old, new, "--fail-if-more-permissive"];
    Output::of(lockgate(&command).args(flags), "")
}

fn explore(dir: &str, flags: &[&str]) -> Output {
    Output::of(lockgate(&["policy", "explore", dir, "--budget", "1000"]).args(flags), "")
}

fn calls_in(output: &str) -> String {
    output.lines().filter(|line| line.starts_with('{')).map(|line| format!("{line}\n")).collect()
}

/// What `check` says of the last of the calls that were printed.
fn last_verdict(bundle: &str, output: &str) -> Value {
    let tools = format!("{bundle}/tools.json");
    let mut check = lockgate(&["check", "--json", "--bundle", bundle, "--tools", &tools, "-"]);
    Output::of(&mut check, calls_in(output)).json_lines().pop().unwrap()["verdict"].clone()
}

fn assert_each_is_found(example: &str, file: &str, changes: &[(&str, &str)]) {
    let old = changed(example, file, ("", ""));
    for (seed, change) in changes.iter().enumerate() {
        let new = changed(example, file, *change);
        let output = diff(path(&old), path(&new), &["--seed", &seed.to_string()]);
        assert!(
            output.code == 1 && output.stdout.contains("MORE PERMISSIVE"),
            "{change:?}: {output:?}"
        );
    }
}

#[test]
fn each_loosening_of_the_airlines_rules_is_found() {
    assert_each_is_found("airline-rules", "rules.yaml", &RULES_CHANGES);
}

#[test]
fn each_loosening_of_the_airlines_rego_is_found() {
    assert_each_is_found("airline-rego", "policy.rego", &REGO_CHANGES);
}

#[test]
fn each_loosening_of_the_compiled_airline_is_found() {
    assert_each_is_found("airline", "limits.json", &LIMITS_CHANGES);
}

#[test]
fn a_dropped_rule_is_found_from_a_compiled_modules_own_texts() {
    let old = changed("airline", "limits.json", ("", ""));
    let rules = fs::read_to_string(repository().join("examples/airline-rules/rules.yaml")).unwrap();
    let rule = rules.split("\n\n").find(|rule| rule.contains("certificate_payment")).unwrap();
    let new = changed("airline-rules", "rules.yaml", (rule, ""));
    let output = diff(path(&old), path(&new), &[]).exits(1);
    assert_mentions(&output, r#""payment_id":"certificate_""#);
    assert_eq!([&old, &new].map(|dir| last_verdict(path(dir), &output)), ["deny", "allow"]);
}

#[test]
fn equivalent_and_stricter_policies_pass() {
    let compiled = changed("airline", "limits.json", ("", ""));
    let stricter = changed("airline", "limits.json", (": 150", ": 149"));
    let [rules, rego] = ["examples/airline-rules", "examples/airline-rego"];
    let compiled = path(&compiled);
    for (old, new) in
        [(rules, rego), (rego, compiled), (compiled, rules), (compiled, path(&stricter))]
    {
        let output = diff(old, new, &["--budget", "1500"]).exits(0);
        assert_mentions(output, "calls were tried, with seed 0. This is a search, not a proof.");
    }
}

#[test]
fn a_raised_daily_limit_is_shown_by_a_sequence_that_check_takes() {
    let (old, new) = (BundleDir::new(500), BundleDir::new(501));
    let output = diff(old.arg(), new.arg(), &["--budget", "1000"]).exits(1);
    assert_eq!(last_verdict(old.arg(), &output), "deny");
    assert_ne!(last_verdict(new.arg(), &output), "deny");
    assert_eq!(diff(old.arg(), new.arg(), &["--budget", "1000"]).exits(1), output);
    diff(new.arg(), old.arg(), &["--budget", "1000"]).exits(0);

    let counted = |limit: u32| {
        let counter = "counters:\n  sent: {tool: send_certificate, scope: run}\nrules:\n";
        let rule =
            format!("  - {{name: many, verdict: deny, counters: {{sent: {{above: {limit}}}}}}}");
        changed("airline-rules", "rules.yaml", ("rules:", &format!("{counter}{rule}")))
    };
    let (old, new) = (counted(3), counted(4));
    let output = diff(path(&old), path(&new), &["--budget", "1000"]).exits(1);
    assert_eq!(calls_in(&output).lines().count(), 4, "{output}");
    assert_eq!([&old, &new].map(|dir| last_verdict(path(dir), &output)), ["deny", "allow"]);
}

#[test]
fn a_search_without_tools_is_refused() {
    let dir = changed("airline", "limits.json", ("", ""));
    fs::remove_file(dir.path().join("tools.json")).unwrap();
    assert_mentions(diff(path(&dir), path(&dir), &[]).exits(2), "give --tools FILE");
    assert_mentions(explore(path(&dir), &[]).exits(2), "give --tools FILE");
    let flags = ["--tools", "examples/airline/tools.json", "--budget", "100", "--json"];
    let report = diff(path(&dir), path(&dir), &flags).json_lines().remove(0);
    assert_eq!(report["search"]["more_permissive"], Value::Null);
    assert!(report["search"]["calls"].as_u64().unwrap() > 0, "{report}");
}

#[test]
fn explore_shows_where_each_verdict_begins_and_ends() {
    let output = explore("examples/airline-rules", &[]).exits(0);
    let words = output.split_whitespace().collect::<Vec<_>>().join(" ");
    for rows in [
        "amount ≤ 50 allow 50 < amount ≤ 150 ask large_certificate amount > 150 deny certificate_limit",
        r#"cabin is "business" ask business_cabin"#,
        r#"payment_id starts with "certificate_" deny certificate_payment"#,
        "cancel_reservation every call tried ask cancellation",
    ] {
        assert_mentions(&words, rows);
    }
}

#[test]
fn explore_reports_a_failure_and_a_tool_that_it_could_not_call() {
    let dir = BundleDir::new(500);
    let schema = |amount| {
        json!({"properties": {"customer": {"type": "string"}, "amount": amount},
        "required": ["customer", "amount"]})
    };
    let tools = json!([
        {"name": "refund", "inputSchema": schema(json!({"type": "integer", "maximum": 1000}))},
        {"name": "nothing", "inputSchema": schema(json!(false))},
    ]);
    fs::write(dir.beside("tools.json"), tools.to_string()).unwrap();
    let output = explore(dir.arg(), &["--tools", &dir.beside("tools.json"), "--json"]);
    let report = output.json_lines().remove(0);
    output.exits(1);
    let smallest = json!([{"tool": "refund", "arguments": {"amount": -1, "customer": "a"}}]);
    assert_eq!(report["failures"][0]["calls"], smallest, "{report}");
    assert_mentions(&report["warnings"], "`nothing` was not tried");
}
