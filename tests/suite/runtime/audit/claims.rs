//! What an auditor is told is true: of the policy in force, a range of time, a push, and a name's version.

use lockgate_api::NewRevocation;
use lockgate_gate::RunId;
use serde_json::{Value, json};

use crate::{
    runtime::audit::exports::idle_log,
    support::{
        ADMIN_TOKEN, Archive, BundleDir, Fixture, Output, Server, TestDatabase, assert_mentions,
        example,
        guest::{ALLOW, DENY, bundle, guest},
        lockgate, refund, refunds, typed,
    },
};

const DAY_MS: u64 = 86_400_000;

fn runs_in(archive: &Archive) -> Vec<RunId> {
    let id = |at: usize| typed(archive.lines[at].1.parse::<Value>().unwrap()["id"].take());
    archive.all("run").into_iter().map(id).collect()
}

/// A run with a baseline, and the digests of the baseline, of its own bundle and of one that it never had.
pub async fn run_with_a_baseline() -> (Archive, [lockgate_gate::Digest; 3]) {
    let fixture = Fixture::refunds().await;
    let (gate, admin) = (&fixture.gate, &fixture.admin);
    let baseline = gate
        .runtime
        .bundles
        .publish(admin, bundle("standard", [guest(ALLOW)]))
        .await
        .unwrap()
        .digest;
    gate.runtime
        .tenants
        .change_settings(admin, typed(json!({"baseline_bundles": ["standard"]})))
        .await
        .unwrap();
    fixture.run(json!({"bundle": "refunds"})).await;
    let [own, wrong] =
        [example("refunds"), bundle("refunds", [guest(DENY)])].map(|each| each.reference().digest);
    (Archive::export(gate, admin, json!({})).await, [baseline, own, wrong])
}

/// The second week of three, and the runs that did something in it.
pub async fn second_week() -> (Archive, Vec<RunId>) {
    let fixture = Fixture::configured(example("refunds"), idle_log).await;
    let (gate, admin) = (&fixture.gate, &fixture.admin);
    let pass = async |ms| {
        gate.runtime.log.checkpoint(admin).await.unwrap();
        fixture.advance_ms(ms);
    };
    let mut runs = Vec::new();
    for _ in 0..6 {
        runs.push(fixture.run(json!({})).await);
        fixture.advance_ms(1);
    }
    let [_idle, just_before, at_the_start, midweek, at_the_end, just_after] = &runs[..] else {
        unreachable!()
    };
    pass(7 * DAY_MS).await;
    // It is logged within the week, but happened before it.
    just_before.ask("refund", refund("a", 1)).await;
    fixture.advance_ms(1);
    at_the_start.ask("refund", refund("b", 1)).await;
    let from_ms = at_the_start.events().await[1]["at_ms"].as_u64().unwrap();
    pass(3 * DAY_MS).await;
    midweek.ask("refund", refund("c", 1)).await;
    let new = fixture.run(json!({})).await;
    pass(4 * DAY_MS - 1).await;
    // It happened within the week, but is logged after it.
    at_the_end.ask("refund", refund("d", 1)).await;
    fixture.advance_ms(1);
    just_after.ask("refund", refund("e", 1)).await;
    midweek.ask("refund", refund("c", 1)).await;
    fixture.run(json!({})).await;
    pass(DAY_MS).await;
    let week = json!({"from_ms": from_ms, "to_ms": from_ms + 7 * DAY_MS});
    let expected = [at_the_start, midweek, at_the_end, &new].map(|run| run.id.clone());
    (Archive::export(gate, admin, week).await, expected.into())
}

/// As the holder of the key could make it.
pub fn without_its_first_run(archive: &Archive) -> Archive {
    let (mut cut, runs) = (archive.clone(), archive.all("run"));
    cut.lines.drain(runs[0]..runs[1]);
    cut.signed_anew()
}

#[tokio::test]
async fn every_bundle_that_a_run_froze_must_be_among_the_policies_given() {
    let (archive, [baseline, own, wrong]) = run_with_a_baseline().await;
    let given = |policies: &[_]| archive.verify_with(|demands| demands.policies = policies.into());
    for (policies, missing) in
        [(&[baseline, wrong][..], own), (&[baseline], own), (&[own], baseline)]
    {
        assert_mentions(
            given(policies).unwrap_err(),
            &format!("{missing}, which no --policy names"),
        );
    }
    let run: Value = archive.lines[archive.all("run")[0]].1.parse().unwrap();
    let together = typed(run["policy_digest"].clone());
    for policies in [&[baseline, own][..], &[own, wrong, baseline], &[together]] {
        given(policies).unwrap();
    }
}

#[tokio::test]
async fn a_range_has_every_run_with_an_event_in_it() {
    let (archive, expected) = second_week().await;
    assert_eq!(runs_in(&archive), expected);
    assert_eq!(archive.verify().unwrap().counts.calls, 4);
    assert_mentions(
        without_its_first_run(&archive).verify().unwrap_err(),
        &format!("{} is in the log, but missing from the archive", expected[0]),
    );
}

#[tokio::test]
async fn a_range_that_was_picked_by_creation_still_verifies_and_says_what_it_lacks() {
    let (mut archive, _) = second_week().await;
    let runs = archive.all("run");
    archive.lines.drain(runs[0]..runs[3]);
    archive.lines[0].1 = archive.lines[0].1.replace("\"period\"", "\"range\"");
    let (archive, file) = (archive.signed_anew(), tempfile::NamedTempFile::new().unwrap());
    std::fs::write(&file, archive.text()).unwrap();
    let mut verify = lockgate(&["audit", "verify", "--key", &archive.key.to_string()]);
    assert_mentions(Output::of(verify.arg(file.path()), "").exits(0), "lacks what older runs did");
}

#[test]
fn a_log_entry_without_times_counts_for_every_range_that_starts_before_it() {
    let period = lockgate_ledger::Scope::Period { from_ms: 100, to_ms: 200 };
    for (logged_at_ms, expected) in [(99, false), (100, true), (900, true)] {
        assert_eq!(period.covers_events(None, logged_at_ms), expected, "at {logged_at_ms}");
    }
}

#[tokio::test]
async fn a_backtest_from_a_time_has_the_calls_since_then_of_older_runs_too() {
    let fixture = Fixture::refunds().await;
    let (gate, admin) = (&fixture.gate, &fixture.admin);
    let (idle, busy) = (fixture.run(json!({})).await, fixture.run(json!({})).await);
    for run in [&idle, &busy] {
        run.call("before", "refund", refund("a", 9_000)).await;
    }
    fixture.advance_ms(DAY_MS);
    busy.call("since", "refund", refund("a", 9_000)).await;
    let from_ms = busy.view().await.created_at_ms + DAY_MS;
    let digest = gate.runtime.bundles.push(admin, refunds("refunds", 10_000)).await.unwrap().digest;
    let new = typed(json!({"digest": digest, "from_ms": from_ms}));
    let report = gate.trials.backtest(admin, &"refunds".parse().unwrap(), new).await.unwrap();
    assert_eq!([report.runs, report.calls, report.more_permissive], [1, 1, 1]);
}

#[tokio::test]
async fn a_second_push_keeps_the_first_pusher_and_both_are_on_the_audit_log() {
    let fixture = Fixture::refunds().await;
    let (gate, admin) = (&fixture.gate, &fixture.admin);
    let version = bundle("desk", [guest(ALLOW)]);
    for name in ["ada", "bob"] {
        let member = fixture.member(name, json!({"roles": ["publisher"]})).await;
        gate.runtime.bundles.push(&member, version.clone()).await.unwrap();
        fixture.advance_ms(DAY_MS);
    }
    let log = gate.runtime.log.audit_log(admin, 0, 100).await.unwrap();
    let pushes: Vec<Value> = log
        .iter()
        .map(|entry| entry.body.parse::<Value>().unwrap())
        .filter(|entry| entry["kind"] == "push" && entry["name"] == "desk")
        .map(|entry| json!([entry["by"], entry["at_ms"], entry["new"]["digest"]]))
        .collect();
    let history =
        gate.runtime.bundles.bundle_history(admin, &"desk".parse().unwrap(), None).await.unwrap();
    let (first, digest) = (&history.versions[0], version.reference().digest);
    assert_eq!(first.pushed_by.as_str(), "ada");
    assert_eq!(
        json!(pushes),
        json!([["ada", first.pushed_at_ms, digest], ["bob", first.pushed_at_ms + DAY_MS, digest]])
    );
    Archive::export(gate, admin, json!({})).await.verify().unwrap();
}

#[tokio::test]
async fn a_revoked_version_is_not_called_active_from_the_time_of_its_revocation() {
    let fixture = Fixture::refunds().await;
    let (gate, admin) = (&fixture.gate, &fixture.admin);
    fixture.advance_ms(DAY_MS);
    let revocation = NewRevocation::new(example("refunds").reference().digest);
    let at_ms = gate.runtime.run_ender.revoke(admin, revocation).await.unwrap().revocation.at_ms;
    fixture.advance_ms(DAY_MS);
    for (time, expected) in
        [(Some(at_ms - 1), None), (Some(at_ms), Some("revoked")), (None, Some("revoked"))]
    {
        let active = json!(gate.runtime.bundles.active_at(admin, time).await.unwrap());
        assert_eq!(active[0]["unusable"].as_str(), expected, "at {time:?}");
    }
}

#[tokio::test]
async fn each_list_says_when_a_names_version_is_refused_to_new_runs() {
    let (database, dir) = (TestDatabase::new().await, BundleDir::new(500));
    let server = Server::start(&database);
    let client = server.member("app", json!({"roles": ["client"]})).await;
    let first_lines = || {
        let mut list = lockgate(&["bundle", "list"]);
        list.env("LOCKGATE_URL", &server.url).env("LOCKGATE_TOKEN", &client);
        [
            server.cli(&["bundle", "list"]),
            Output::of(&mut list, ""),
            server.cli(&["audit", "active"]),
        ]
        .map(|output| output.exits(0).lines().next().unwrap().to_owned())
    };
    assert!(!first_lines().concat().contains("signature"));

    let key = server.cli(&["bundle", "keygen", &dir.beside("key")]).stdout;
    server.cli(&["tenants", "settings", "--trusted-keys", key.trim()]).exits(0);
    first_lines().iter().for_each(|line| assert_mentions(line, "no trusted signature"));

    let digest = example("refunds").reference().digest;
    server.post("/v1/revocations", ADMIN_TOKEN, json!({"digest": digest})).await;
    first_lines().iter().for_each(|line| assert_mentions(line, "revoked"));
}
