//! Screening tools' results, and giving back what a failed call added to counters.

mod give_back;
mod screening;

use lockgate_api::{Error, ResultForAgent};
use lockgate_runtime::identity::Caller;
use serde_json::{Value, json};

use crate::support::{Archive, Fixture, PolicyDir, Run, merged, refund, typed};

const CARD: &str = "4111 1111 1111 1111";
const SCREENING: &str = "
results:
  - {name: cards, verdict: redact, tool: find_order, detectors: card_number, fields: cvv}
  - {name: sealed, verdict: withhold, reason: it is sealed, tool: find_order, patterns: SEALED}
";
const LIMIT: &str = "
counters:
  refunded: {tool: refund, scope: tenant, per: day, add: amount, give_back: true}
rules:
  - {name: limit, verdict: deny, tool: refund, counters: {refunded: {above: 100}}}
";

fn bundle(rules: &[&str]) -> lockgate_engine::Bundle {
    PolicyDir::of_rules(&format!("default: allow{}", rules.concat())).without_contract().bundle()
}

async fn fixture(rules: &[&str]) -> Fixture {
    Fixture::configured(bundle(rules), Fixture::to_loopback).await
}

async fn own_token(run: &Run) -> Caller {
    run.gate.runtime.authenticator.authenticate(&run.created.token).await.unwrap()
}

/// A run that a token bound to `profile` has created, and that token.
async fn bound_run(fixture: &Fixture, profile: Value) -> (Run, Caller) {
    let (runtime, admin) = (&fixture.gate.runtime, &fixture.admin);
    let bundle = runtime.bundles.bundles(admin).await.unwrap().bundles.remove(0).name;
    let profile = typed(merged(json!({"bundle": bundle}), profile));
    runtime.profiles.put_profile(admin, &"desk".parse().unwrap(), profile).await.unwrap();
    fixture.member("app", json!({"roles": ["client"]})).await;
    let wanted = typed(json!({"member": "app", "profile": "desk"}));
    let token = runtime.members.create_token(admin, wanted).await.unwrap().token;
    let bound = runtime.authenticator.authenticate(&token).await.unwrap();
    let created = runtime.run_creator.create_run(&bound, typed(json!({}))).await.unwrap();
    (fixture.run_from(created), bound)
}

async fn report(run: &Run, by: &Caller, id: &str, body: Value) -> Result<ResultForAgent, Error> {
    run.gate.reader.read_result(by, &run.id, &id.parse().unwrap(), typed(body)).await
}

/// Looks an order up, and reports `result` with the run's own token.
async fn look_up(run: &Run, id: &str, result: Value) -> Result<ResultForAgent, Error> {
    let arguments = json!({"order": "o"});
    run.call(id, "find_order", arguments.clone()).await;
    let body = merged(json!({"tool": "find_order", "arguments": arguments}), result);
    report(run, &own_token(run).await, id, body).await
}

fn declined(amount: u64) -> Value {
    json!({"tool": "refund", "arguments": refund("a", amount), "result": "declined", "failed": true})
}

async fn events_of(run: &Run, kind: &str) -> Vec<Value> {
    run.events().await.into_iter().filter(|event| event["type"] == kind).collect()
}

/// An ended run with a redacted result, a withheld one, and additions that were given back.
pub async fn archive_with_results() -> Archive {
    let fixture = fixture(&[SCREENING, LIMIT]).await;
    let run = fixture.run(json!({})).await;
    look_up(&run, "redacted", json!({"result": format!("paid by {CARD}")})).await.unwrap();
    look_up(&run, "withheld", json!({"result": "SEALED"})).await.unwrap();
    run.call("failed", "refund", refund("a", 60)).await;
    report(&run, &fixture.admin, "failed", declined(60)).await.unwrap();
    run.call("denied", "refund", refund("a", 900)).await;
    fixture.gate.runtime.run_ender.end_run(&fixture.admin, &run.id).await.unwrap();
    Archive::export(&fixture.gate, &fixture.admin, json!({"run": run.id})).await
}
