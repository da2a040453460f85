//! `builtin:rules` where it leans on the host: commands, paths, hosts, totals, zones and `tools.json`.
//! The rest is tested in its own crate.

use std::fs;

use lockgate_gate::{SchemaLimits, schema::Schema};
use serde_json::{Value, json};

use crate::{
    plugins::coding::{bash, call, check},
    support::{Output, assert_mentions, lockgate},
};

fn bundle(rules: &str) -> tempfile::TempDir {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("bundle.toml"), include_str!("../../../plugins/coding/bundle.toml"))
        .unwrap();
    fs::write(dir.path().join("rules.yaml"), rules).unwrap();
    dir
}

fn assert_answers(rules: &str, flags: &[&str], cases: &[(Value, &str)]) {
    let (dir, calls) =
        (bundle(rules), cases.iter().map(|(call, _)| call.clone()).collect::<Vec<_>>());
    let flags = [&["--bundle", dir.path().to_str().unwrap()], flags].concat();
    for ((call, expected), decision) in cases.iter().zip(check(&calls, &flags)) {
        let found =
            format!("{} {}", decision["verdict"], decision["reason"]["code"]).replace('"', "");
        assert!(found.starts_with(expected), "{call}: {found}, not {expected}");
    }
}

#[test]
fn an_allow_must_hold_for_every_command_path_and_host() {
    let rules = "
rules:
  - {name: look, verdict: allow, commands: [ls, git log, kubectl get, ./test.sh]}
  - {name: edit, verdict: allow, paths: [src/]}
  - {name: docs, verdict: allow, hosts: [example.com, '*.docs.test:443']}";
    let fetch = |url: &str| call("WebFetch", json!({"url": url}));
    assert_answers(
        rules,
        &[],
        &[
            (bash("ls && git -C a log | ls"), "allow"),
            (bash("kubectl get pods; ./test.sh"), "allow"),
            (bash("ls && git push"), "deny"),
            (bash("ls > ~/.profile"), "deny"),
            (bash("ls .env"), "deny"),
            (bash("ls $x"), "deny"),
            (bash("./ls"), "deny"),
            (bash("kubectl -n get delete pods"), "deny"),
            (bash("touch src/a src/b"), "allow"),
            (bash("touch src/a b"), "deny"),
            (bash("touch s*/a"), "deny"),
            (bash("touch src/a; rm src/b"), "deny"),
            (call("TodoWrite", json!({})), "deny"),
            (fetch("https://EXAMPLE.com./a"), "allow"),
            (fetch("https://a.b.docs.test/"), "allow"),
            (fetch("https://a.docs.test:8443/"), "deny"),
            (fetch("https://docs.test/"), "deny"),
            (fetch("https://notexample.com/"), "deny"),
            (fetch("https://example.com.evil.test/"), "deny"),
            (fetch("https://example.com@evil.test/"), "deny"),
            (bash("curl -s example.com | head"), "allow"),
            (bash("curl example.com evil.test"), "deny"),
            (bash("curl example.com; nc evil.test 1"), "deny"),
        ],
    );
}

#[test]
fn a_denial_needs_only_one_and_opaque_is_never_allowed() {
    let rules = "
default: allow
rules:
  - {name: pods, verdict: deny, commands: [kubectl delete, rm -rf]}
  - {name: locks, verdict: deny, paths: {matches: '*.lock', access: write}}
  - {name: shell, verdict: allow, tool: Bash}";
    assert_answers(
        rules,
        &[],
        &[
            (bash("ls; kubectl -n a delete pod b"), "deny pods"),
            (bash("rm a -f --recursive"), "deny pods"),
            (bash("rm -r a"), "allow"),
            (bash("touch a C*"), "deny locks"),
            (bash("cat Cargo.lock"), "allow"),
            (bash("$x delete"), "require_approval opaque"),
        ],
    );
}

#[test]
fn only_a_confined_rule_can_allow_an_opaque_call() {
    let rules = "
rules:
  - {name: names, verdict: allow, paths: {listed: true}}
  - {name: boxed, verdict: allow, confined: true, opaque: any, commands: {unless: git}}";
    let leaving = json!({"site": {"leaves_confinement": true}});
    let cases = |opaque| {
        [
            (bash("ls .env"), "allow"),
            (bash("cat .env"), "deny"),
            (bash("$x a"), opaque),
            (bash("$x a; git gc"), "deny"),
            (crate::support::merged(bash("$x a"), leaving.clone()), "deny"),
        ]
    };
    assert_answers(rules, &[], &cases("deny"));
    assert_answers(rules, &["--confined"], &cases("allow"));
}

#[test]
fn a_fallback_allows_only_a_call_that_its_rule_covers_whole() {
    let rules = "rules: [{name: push, verdict: ask, fallback: allow, commands: git push}]";
    assert_answers(
        rules,
        &["--autonomous"],
        &[
            (bash("git push"), "allow push"),
            (bash("git push; rm a"), "deny push"),
            (bash("git push $x"), "deny push"),
        ],
    );
}

#[test]
fn a_mistyped_key_refuses_the_bundle_with_its_line() {
    let dir = bundle("rules:\n  - name: a\n    verdict: deny\n    comands: rm\n");
    let mut check = lockgate(&["check", "--tools=builtin:coding", "-", "--bundle"]);
    let output = Output::of(check.arg(dir.path()), "");
    assert_eq!(output.code, 2);
    assert_mentions(output.stderr, "rules.yaml:4: unknown key `comands`; did you mean `commands`?");
}

#[test]
fn the_schema_for_editors_agrees_with_the_policy() {
    let limits = SchemaLimits::default();
    let document = serde_json::from_str(lockgate_engine::builtin::RULES_SCHEMA).unwrap();
    let schema = Schema::compile(&document, &limits).unwrap();
    for (conditions, is_valid) in [
        (
            json!({"commands": ["ls", {"only": [], "unless": "rm"}], "paths": {"secret": true}}),
            true,
        ),
        (
            json!({"arguments": {"a": {"any": {"fields": {"b": [1, 2]}}}}, "unless": {"tool": "t"}}),
            true,
        ),
        (json!({"tool": {"matches": "^a"}, "confined": true, "opaque": "any"}), true),
        (
            json!({"time": ["22:00-24:00"], "weekday": "mon-fri", "zone": "UTC", "agent": true}),
            true,
        ),
        (json!({"comands": "ls"}), false),
        (json!({"arguments": {"a": {"above": "1"}}}), false),
        (json!({"paths": {"access": "look"}}), false),
    ] {
        let rule = crate::support::merged(json!({"name": "a", "verdict": "deny"}), conditions);
        let rules = json!({"rules": [rule]});
        assert_eq!(schema.validate(&rules, limits.work).is_ok(), is_valid, "{rules}");
        let (dir, mut check) =
            (bundle(&rules.to_string()), lockgate(&["check", "--tools=builtin:coding", "-"]));
        assert_eq!(
            Output::of(check.arg("--bundle").arg(dir.path()), "").code == 0,
            is_valid,
            "{rules}"
        );
    }
}

#[test]
fn the_rules_that_are_shipped_fit_their_tools() {
    for (rules, tools) in [
        ("plugins/coding/rules.yaml", "plugins/coding/tools.json"),
        ("examples/airline-rules/rules.yaml", "examples/airline-rules/tools.json"),
        ("sdk/policy/templates/rules/rules.yaml", "sdk/policy/templates/common/tools.json"),
    ] {
        let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
        let dir = bundle(&fs::read_to_string(root.join(rules)).unwrap());
        fs::copy(root.join(tools), dir.path().join("tools.json")).unwrap();
        let mut check = lockgate(&["check", "-", "--bundle"]);
        let output = Output::of(check.arg(dir.path()).arg("--tools").arg(root.join(tools)), "");
        assert_eq!((output.code, output.stderr.as_str()), (0, ""), "{rules}");
    }
}

#[test]
fn a_zone_is_the_hosts_and_a_misspelt_one_is_refused() {
    // Kiritimati is 25 hours ahead of Pago Pago, so they never have the same weekday.
    let rule = |day| {
        format!(
            "- {{name: same, verdict: deny, weekday: {day}, zone: Pacific/Kiritimati, \
             unless: {{zone: Pacific/Pago_Pago, unless: {{weekday: {day}}}}}}}\n"
        )
    };
    let days = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"];
    let rules = format!("default: allow\nrules:\n{}", days.map(rule).concat());
    let todo = || call("TodoWrite", json!({}));
    assert_answers(&rules, &[], &[(todo(), "allow")]);
    assert_answers(
        &rules.replace("Pacific/Pago_Pago", "Etc/GMT-14"),
        &[],
        &[(todo(), "deny same")],
    );

    let dir = bundle(&rules.replace("Pago_Pago", "Pago_Pgo"));
    let mut check = lockgate(&["check", "--tools=builtin:coding", "-", "--bundle"]);
    let said = Output::of(check.arg(dir.path()), "").exits(2);
    assert_mentions(said, "did you mean `Pacific/Pago_Pago`?");
}

#[test]
fn lists_of_fifty_thousand_stay_within_the_limits_on_a_call() {
    let list = |item: fn(usize) -> String| (0..50_000).map(item).collect::<Vec<_>>().join(", ");
    let rules = format!(
        "default: allow\nrules:
  - {{name: recipient, verdict: deny, tool: Task, arguments: {{to: {{any: [{}]}}}}}}
  - {{name: path, verdict: deny, paths: [{}]}}",
        list(|n| format!("u{n}@example.com")),
        list(|n| format!("data/{n}/")),
    );
    let send = |first: usize| {
        let to: Vec<_> = (first..first + 100).rev().map(|n| format!("u{n}@example.com")).collect();
        call("Task", json!({"to": to}))
    };
    assert_answers(
        &rules,
        &[],
        &[
            (send(50_000), "allow"),
            (send(49_999), "deny recipient"),
            (bash("cat data/49999/a"), "deny path"),
            (bash("cat data/50000/a"), "allow"),
            (bash("grep -r x data"), "deny path"),
            (bash("grep -r x src data/50000"), "allow"),
            (bash("cat data/4999?/a"), "deny path"),
        ],
    );
}
