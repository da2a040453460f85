//! A bundle's tools.json is the contract that its policies are held against.

use std::fs;

use lockgate_engine::{Package, Source as BundleSource};
use serde_json::{Value, json};

use crate::support::{
    ADMIN_TOKEN, Fixture, PAYMENTS_TOOLS, PolicyDir, Server, TestDatabase, assert_mentions,
    eventually, typed,
};

const MISSPELT: &str = "default: allow
rules:
  - name: stop
    verdict: deny
    tool: refnud
  - {name: large, verdict: deny, tool: refund, arguments: {ammount: {above: 500}}}
";
const RIGHT: &str = "default: allow
rules:
  - {name: large, verdict: deny, tool: refund, arguments: {amount: {above: 500}}}
  - {name: mail, verdict: ask, tool: send_email}
";

fn payments_tools() -> Value {
    PAYMENTS_TOOLS.parse::<Value>().unwrap()["tools"].take()
}

fn hold_the_cases_of(module: &str) {
    let cases = include_str!("../../cases/policies.jsonl")
        .lines()
        .map(|line| line.parse::<Value>().unwrap());
    let cases: Vec<_> = cases.filter(|case| case["module"] == module).collect();
    assert!(!cases.is_empty());
    for case in cases {
        let files = case["files"].as_object().unwrap().iter();
        let files: Vec<_> =
            files.map(|(name, text)| (name.as_str(), text.as_str().unwrap())).collect();
        let dir = PolicyDir::new(module, case["settings"].as_str().unwrap(), &files);
        let output = dir.check(case["calls"].as_array().unwrap());
        if let Some(word) = case["or_refused_naming"].as_str().filter(|_| output.code == 2) {
            assert_mentions(&output.stderr, word);
            assert_mentions(&output.stderr, &format!("payments/{}:", files[0].0));
            continue;
        }
        let decisions = output.json_lines();
        let verdicts: Value =
            decisions.iter().map(|decision| decision["verdict"].clone()).collect();
        assert_eq!(verdicts, case["expect"], "{}: {output:?}", case["why"]);
        let is_meant = |decision: &Value| {
            decision["source"] == "policy" && decision["reason"]["code"] != "policy_failed"
        };
        assert!(decisions.iter().all(is_meant), "{}: {output:?}", case["why"]);
    }
}

#[test]
fn rules_mean_what_their_authors_meant() {
    hold_the_cases_of("builtin:rules");
}

#[test]
fn rego_means_what_its_authors_meant() {
    hold_the_cases_of("builtin:rego");
}

#[test]
fn cedar_means_what_its_authors_meant() {
    hold_the_cases_of("builtin:cedar");
}

#[tokio::test]
async fn every_way_in_refuses_a_mistake_with_its_file_line_and_a_suggestion() {
    let dir = PolicyDir::of_rules(MISSPELT);
    dir.write("tests.yaml", "cases: {tool: get_customer, arguments: {customer: a}, expect: allow}");
    let database = TestDatabase::new().await;
    let server = Server::start(&database);
    for output in [
        dir.check(&[]),
        dir.run(&["check", "--bundle", "payments", "-"], ""),
        dir.run(&["policy", "build", "payments"], ""),
        dir.run(&["policy", "test", "payments"], ""),
        dir.run(&["bundle", "pack", "payments"], ""),
        server.cli(&["bundle", "push", dir.arg()]),
    ] {
        let said = output.exits(2);
        assert_mentions(
            &said,
            "payments/rules.yaml:5: there is no tool `refnud`; did you mean `refund`?\n",
        );
        assert_mentions(
            &said,
            "payments/rules.yaml:6: `refund` has no argument `ammount`; did you mean `amount`?",
        );
    }
    assert!(!dir.root.path().join("payments.tar").exists());
    assert_mentions(server.push(&dir.bundle().into()).await.text, "there is no tool `refnud`");

    dir.write("rules.yaml", RIGHT);
    dir.write("tools.json", "{\n\"tools\": [,]}");
    assert_mentions(dir.check(&[]).exits(2), "payments/tools.json:2: ");
}

#[test]
fn a_test_that_no_value_of_an_enum_passes_is_refused() {
    let dir = PolicyDir::of_rules(
        "rules:
  - {name: a, verdict: deny, tool: pay, arguments: {currency: {starts_with: usd}}}
  - {name: b, verdict: ask, tool: pay, arguments: {currency: {starts_with: US}}}
  - {name: c, verdict: allow, tool: pay, arguments: {currency: {not: usd}}}
",
    );
    let schema = json!({"properties": {"currency": {"enum": ["EUR", "USD"]}}});
    dir.write("tools.json", &json!([{"name": "pay", "inputSchema": schema}]).to_string());
    assert_eq!(
        dir.check(&[]).exits(2),
        "error: payments/rules.yaml:2: no value of `currency` passes `starts_with: usd`; it is one of: EUR, USD
       payments/rules.yaml:4: `currency` of `pay` is never \"usd\"; did you mean `USD`?\n"
    );
}

#[tokio::test]
async fn a_watcher_holds_each_change_against_the_contract_and_notices_a_new_file() {
    let main = "package main\ndeny contains \"large\" if input.arguments.amount > 500\n";
    let dir = PolicyDir::new("builtin:rego", "policy", &[("policy/main.rego", main)]);
    let database = TestDatabase::new().await;
    let server = Server::spawn(Server::without_bundles(&database).args(["--bundle", dir.arg()]));
    let good = server.active("payments").await;

    dir.write(
        "policy/more/mail.rego",
        "package main\n\ndeny contains \"no\" if input.tool == \"send_mail\"\n",
    );
    server.logged("policy/more/mail.rego:3: there is no tool `send_mail`").await;
    assert_eq!(server.active("payments").await, good);

    dir.write("tools.json", &PAYMENTS_TOOLS.replace("send_email", "send_mail"));
    let digest = dir.bundle().reference().digest.to_string();
    eventually("the new file is live", async || server.active("payments").await == digest).await;
    let archive = server.request(reqwest::Method::GET, "/v1/bundles/payments/archive", ADMIN_TOKEN);
    let archive = archive.send().await.unwrap().bytes().await.unwrap();
    let pulled =
        BundleSource::archive("pulled", &archive, &Default::default()).unwrap().bundle().unwrap();
    assert_eq!(
        (pulled.reference(), pulled.contract()),
        (dir.bundle().reference(), dir.bundle().contract())
    );
}

#[tokio::test]
async fn with_no_contract_each_run_is_warned() {
    let dir = PolicyDir::of_rules(MISSPELT).without_contract();
    let said = dir.check(&[]).exits(0);
    assert_mentions(said, "warning: payments/rules.yaml:5: there is no tool `refnud`");

    let mut fixture = Fixture::with(dir.bundle()).await;
    fixture.restart().await;
    let created = fixture.run(json!({"tools": payments_tools()})).await.created;
    let first = json!({
        "bundle": "payments",
        "policy": "limits",
        "line": 5,
        "message": "there is no tool `refnud`; did you mean `refund`?",
    });
    assert_eq!((json!(created.warnings[0]), created.warnings.len()), (first, 2));
    assert!(created.unknown_tools.is_empty());
}

#[tokio::test]
async fn a_run_is_told_where_it_differs_from_the_contract() {
    let fixture = Fixture::with(PolicyDir::of_rules(RIGHT).bundle()).await;
    let told = async |tools: String| {
        let tools = tools.parse::<Value>().unwrap()["tools"].take();
        let created = fixture.run(json!({"tools": tools})).await.created;
        let warnings = created.warnings.into_iter().map(|warning| warning.message);
        warnings
            .chain(created.unknown_tools.iter().map(|found| found.tool.to_string()))
            .collect::<Vec<_>>()
    };
    assert_eq!(told(PAYMENTS_TOOLS.into()).await, [""; 0]);
    assert_eq!(told(PAYMENTS_TOOLS.replace("send_email", "send_mail")).await, ["send_mail"]);
    let renamed = told(PAYMENTS_TOOLS.replace("\"amount\"", "\"amount_cents\"")).await;
    assert_eq!(renamed, ["`refund` has no argument `amount`; did you mean `amount_cents`?"]);
}

#[tokio::test]
async fn an_input_that_a_run_lacks_is_never_silently_empty() {
    let dir = PolicyDir::of_rules(
        "default: allow
rules:
  - {name: leak, verdict: deny, tool: send_email, exercised: outside_content}
  - {name: trainee, verdict: deny, tool: pay, attributes: {team: trainees}}
",
    );
    let fixture = Fixture::with(dir.bundle()).await;
    let run =
        fixture.run(json!({"tools": payments_tools(), "attributes": {"taem": "trainees"}})).await;
    let warnings: Vec<_> = run
        .created
        .warnings
        .iter()
        .map(|warning| lockgate_authoring::show_warning(warning, None))
        .collect();
    assert_mentions(
        &warnings[0],
        "line 3: this reads the run's permissions or marks, but the run has no agent",
    );
    assert_mentions(&warnings[1], "line 4: the run has no attribute `team`; did you mean `taem`?");
    let decision = run.ask("send_email", json!({"to": "a", "body": "b"})).await;
    assert_eq!(json!(decision.verdict), "deny");
    assert_mentions(decision.reason.message, "no agent");
}

#[tokio::test]
async fn a_stored_bundle_is_not_checked_again() {
    let misspelt = PolicyDir::of_rules(MISSPELT).bundle();
    let fixture = Fixture::with(misspelt.clone().with_contract(None)).await;
    let (gate, admin) = (&fixture.gate, &fixture.admin);
    gate.runtime.bundles.publish(admin, PolicyDir::of_rules(RIGHT).bundle()).await.unwrap();
    let (name, digest) = (misspelt.reference().name, misspelt.reference().digest);
    assert_mentions(gate.runtime.bundles.push(admin, misspelt).await.unwrap_err(), "refnud");
    gate.runtime.bundles.activate(admin, &name, typed(json!({"digest": digest}))).await.unwrap();
    assert_eq!(
        gate.runtime.bundles.bundle_reference(admin, "payments").await.unwrap().digest,
        digest
    );
}

#[test]
fn a_directorys_digest_covers_the_policy_and_nothing_else() {
    let files =
        [("policy/main.rego", "package main\nallow := true\n"), ("policy/lib/data.json", "{}")];
    let dir = PolicyDir::new("builtin:rego", "policy", &files);
    let digest = || dir.bundle().reference().digest;
    let first = digest();
    for name in ["main_test.rego", "README.md", ".main.rego", ".git/a.rego", "main.rego~"] {
        dir.write(&format!("policy/{name}"), "anything");
    }
    dir.write("tools.json", "[]");
    assert_eq!(digest(), first);
    let packed = Package::from(dir.bundle()).pack().unwrap();
    let unpacked =
        BundleSource::archive("a.tar", &packed, &Default::default()).unwrap().bundle().unwrap();
    assert_eq!(unpacked.reference().digest, first);

    fs::rename(dir.path.join("policy/lib"), dir.path.join("policy/other")).unwrap();
    let moved = digest();
    dir.write(
        "bundle.toml",
        &(fs::read_to_string(dir.path.join("bundle.toml")).unwrap() + "package = \"main\"\n"),
    );
    assert!(first != moved && moved != digest());
}

#[test]
fn a_directory_that_cannot_be_settings_says_why() {
    for (module, file, expected) in [
        (
            "builtin:rules",
            "policy/rules.yaml",
            "it is a directory, and `builtin:rules` takes one file",
        ),
        ("builtin:rego", "policy/a.cedar", "it is a directory with no `.rego` file in it"),
        (
            "builtin:cedar",
            "policy/a.Ceder",
            "`a.Ceder` would be left out; should it end in `.cedar`?",
        ),
        ("builtin:cedar", "policy/a.rego", "it is a directory with no `.cedar` file in it"),
    ] {
        let said = PolicyDir::new(module, "policy", &[(file, "")]).check(&[]).exits(2);
        assert_mentions(said, &format!("payments/bundle.toml:6: cannot read `policy`: {expected}"));
    }
}
