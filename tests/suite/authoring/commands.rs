//! `policy new`, `build`, `test` and `bench`, and `check --explain`, with no toolchain.

use std::{fs, path::Path};

use crate::support::{Output, Server, TestDatabase, assert_mentions, guest, lockgate, repository};

fn policy(dir: &Path, args: &[&str]) -> Output {
    Output::of(lockgate(&["policy"]).args(args).current_dir(dir), "")
}

fn project(language: &str) -> tempfile::TempDir {
    let dir = tempfile::tempdir().unwrap();
    assert_eq!(policy(dir.path(), &["new", ".", "--lang", language]).code, 0);
    dir
}

/// As after the application has renamed a tool, which the project in `dir` does not know.
pub fn assert_denies_a_renamed_tool(dir: &Path) {
    let tools = fs::read_to_string(dir.join("tools.json")).unwrap();
    fs::write(dir.join("renamed.json"), tools.replace("\"refund\"", "\"issue_refund\"")).unwrap();
    let mut check = lockgate(&["check", "--json", "--bundle=.", "--tools=renamed.json", "-"]);
    let calls = r#"{"tool": "find_order", "arguments": {"order": "o"}}
        {"tool": "issue_refund", "arguments": {"customer": "c", "amount": 1}}"#;
    let decisions = Output::of(check.current_dir(dir), calls).json_lines();
    let answers: Vec<_> = decisions.iter().map(|it| [&it["verdict"], &it["source"]]).collect();
    assert_eq!(answers, [["allow", "policy"], ["deny", "policy"]]);
}

#[test]
fn a_policy_that_needs_no_compiler_starts_with_passing_cases() {
    for language in ["rules", "rego", "cedar"] {
        let dir = project(language);
        assert_mentions(policy(dir.path(), &["build"]).stdout, "sha256:");
        assert_mentions(policy(dir.path(), &["test"]).stdout, " passed, 0 failed");
        assert_denies_a_renamed_tool(dir.path());
        assert_mentions(policy(dir.path(), &["new", ".", "--lang", "c"]).stderr, "is not empty");
    }
}

#[tokio::test]
async fn a_case_can_confine_its_run_in_a_test_and_in_a_push() {
    let dir = project("rego");
    fs::remove_file(dir.path().join("policy/main_test.rego")).unwrap();
    fs::write(dir.path().join("policy/main.rego"), "package main\nallow := input.context.confined")
        .unwrap();
    let cases = "confined: true
cases:
  - {tool: find_order, arguments: {order: o}, expect: allow}
  - {confined: false, tool: find_order, arguments: {order: o}, expect: deny}";
    fs::write(dir.path().join("tests.yaml"), cases).unwrap();
    assert_mentions(policy(dir.path(), &["test"]).stdout, "2 passed, 0 failed");

    let database = TestDatabase::new().await;
    let server = Server::spawn(&mut Server::without_bundles(&database));
    server.cli(&["bundle", "push", dir.path().to_str().unwrap()]).exits(0);
}

#[test]
fn a_missing_toolchain_is_named_with_its_install_command() {
    for (language, command) in [
        ("rust", "rustup"),
        ("python", "pip install componentize-py"),
        ("typescript", "npm install"),
        ("go", "install go"),
        ("c", "pip install ziglang"),
    ] {
        let output = policy(project(language).path(), &["build"]);
        assert_eq!(output.code, 1);
        assert_mentions(output.stderr, command);
    }
}

#[test]
fn a_failure_shows_what_differed_each_verdict_the_output_and_the_stack() {
    let dir = project("rules");
    let traps = guest::guest_with(
        "(func $inner unreachable)",
        "",
        "(call $print (i32.const 512) (i32.const 4)) (call $inner) (i32.const 0)",
    );
    fs::write(dir.path().join("traps.wasm"), traps).unwrap();
    let description = fs::read_to_string(dir.path().join("bundle.toml")).unwrap();
    let more = "[[policy]]\nname = \"traps\"\nmodule = \"traps.wasm\"\n";
    fs::write(dir.path().join("bundle.toml"), description + more).unwrap();
    let cases = "cases:
  - {name: \"<a> & \\e\", tool: find_order, arguments: {order: o}, expect: {verdict: allow, source: policy}}
  - {name: fine, tool: nothing, expect: {verdict: deny, source: capability}}";
    fs::write(dir.path().join("tests.yaml"), cases).unwrap();

    let output = policy(dir.path(), &["test", "--junit", "out.xml"]);
    assert_eq!(output.code, 1);
    for expected in [
        "tests.yaml:2: `find_order`: expected verdict allow, found deny",
        "expected source policy, found policy_error",
        "policy `main`: allow",
        "policy `traps`: error [trap]",
        "| nope",
        "at inner",
        "1 passed, 1 failed",
    ] {
        assert_mentions(&output.stdout, expected);
    }
    let xml = fs::read_to_string(dir.path().join("out.xml")).unwrap();
    assert_mentions(&xml, r#"tests="2" skipped="0" failures="1""#);
    assert_mentions(&xml, r#"name="&lt;a&gt; &amp; \u001b""#);
}

#[test]
fn a_table_that_would_check_nothing_is_refused_with_its_line() {
    let dir = project("rules");
    for (cases, expected) in [
        ("cases: []", "tests.yaml:1: the list is empty"),
        ("cases:\n  - tool: refund", "tests.yaml:2: `expect` is missing"),
        (
            "cases:\n  - tool: t\n    expect: {verdict: deny, cod: a}",
            "tests.yaml:3: unknown key `cod`; did you mean `code`?",
        ),
        (
            "cases:\n  - expect: allow\n    calls: [{tool: t, expect: deny}]",
            "tests.yaml:2: with `calls`",
        ),
        ("cases:\n  - {tool: t, arguments: {a: 1, a: 2}, expect: deny}", "`a` is given twice"),
    ] {
        fs::write(dir.path().join("tests.yaml"), cases).unwrap();
        let output = policy(dir.path(), &["test"]);
        assert_eq!(output.code, 2);
        assert_mentions(output.stderr, expected);
    }
}

#[test]
fn bench_shows_each_module_against_the_limits() {
    let output = policy(project("rules").path(), &["bench", "--rounds=2"]);
    for expected in ["policy `main`, 16 calls", "% of 2000000 µs", "% of 500000000"] {
        assert_mentions(&output.stdout, expected);
    }
}

#[test]
fn explain_shows_each_stage_and_policy() {
    let dir = project("rules");
    let mut check =
        lockgate(&["check", "--explain", "--json", "--bundle=.", "--tools=tools.json", "-"]);
    let calls = r#"{"tool": "refund", "arguments": {"customer": "c", "amount": 300}}
        {"tool": "refund"}"#;
    let answers = |decision: &serde_json::Value| {
        let steps = decision["explanation"].as_array().unwrap().iter();
        steps.map(|step| step["answer"].as_str().unwrap()).collect::<Vec<_>>().join(", ")
    };
    let decisions = Output::of(check.current_dir(dir.path()), calls).json_lines();
    assert_eq!(
        answers(&decisions[0]),
        "passed, passed, passed, passed, require_approval, require_approval"
    );
    assert_eq!(
        answers(&decisions[1]),
        "passed, passed, deny, not reached, not reached, not reached"
    );
}

#[test]
fn a_copy_of_a_bundle_is_refused_once_its_source_has_changed() {
    let dir = tempfile::tempdir().unwrap();
    fs::create_dir(dir.path().join("src")).unwrap();
    // The module comes first, so that it is the oldest.
    let names = "airline.wasm bundle.toml Cargo.toml limits.json src/lib.rs tests.yaml tools.json";
    for name in names.split(' ') {
        fs::copy(repository().join("examples/airline").join(name), dir.path().join(name)).unwrap();
    }
    policy(dir.path(), &["test"]).exits(0);

    let source = fs::read_to_string(dir.path().join("src/lib.rs")).unwrap();
    fs::write(dir.path().join("src/lib.rs"), source.replace("<=", "<")).unwrap();
    for command in [
        "policy test",
        "policy bench",
        "check --bundle . --tools tools.json -",
        "bundle pack .",
        "bundle diff . .",
    ] {
        let args: Vec<_> = command.split(' ').collect();
        let output = Output::of(lockgate(&args).current_dir(dir.path()), "");
        assert_ne!(output.code, 0, "{command}");
        assert_mentions(&output.stderr, "src/lib.rs has changed");
        assert_mentions(&output.stderr, "`lockgate policy build .`");
    }
}

#[test]
fn the_examples_pass_their_cases() {
    for example in ["airline", "airline-rules", "airline-rego", "airline-cedar", "payments"] {
        let output =
            Output::of(&mut lockgate(&["policy", "test", &format!("examples/{example}")]), "");
        assert_eq!(output.code, 0, "{output:?}");
    }
}

#[test]
fn the_authoring_page_shows_the_templates_as_they_are() {
    let page = include_str!("../../../docs/authoring.md");
    for source in [
        "rust/src/lib.rs",
        "python/policy.py",
        "typescript/policy.ts",
        "go/policy.go",
        "c/policy.c",
        "rules/rules.yaml",
        "rego/policy/main.rego",
        "cedar/policy.cedar",
    ] {
        let template = repository().join("sdk/policy/templates").join(source);
        assert!(page.contains(&fs::read_to_string(template).unwrap()), "{source}");
    }
}

#[test]
fn the_payments_guide_shows_the_example_as_it_is() {
    let page = include_str!("../../../docs/payments.md");
    let blocks = |fence| page.split(fence).skip(1).map(|rest| rest.split_once("```").unwrap().0);
    let mut check =
        lockgate(&["check", "--bundle=examples/payments", "examples/payments/calls.jsonl"]);
    for table in ["sanctioned", "payees"] {
        check.arg(format!("--data={table}=examples/payments/{table}.csv"));
    }
    let output = Output::of(&mut check, "").exits(0);
    for line in blocks("```text\n").flat_map(str::lines) {
        assert_mentions(&output, line);
    }
    for rules in blocks("```yaml\n") {
        assert_mentions(include_str!("../../../examples/payments/rules.yaml"), rules);
    }
}
