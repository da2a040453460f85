//! Moving a name, revoking a digest, and shadow mode.

use std::sync::atomic::{AtomicBool, Ordering};

use futures_util::future::join_all;
use lockgate_api::{Activation, Error, Expected, NewRevocation};
use lockgate_engine::{Package, PolicyFiles};
use lockgate_gate::{Digest, Name, Verdict};
use lockgate_runtime::identity::Caller;
use lockgate_server::App;
use serde_json::{Value, json};

use crate::support::{
    ADMIN_TOKEN, BundleDir, Fixture, Server, TestDatabase, assert_mentions, brief, eventually,
    example,
    guest::{ALLOW, LOOP, bundle, guest, guest_with},
    refund, refunds,
};

fn name() -> Name {
    Name::constant("refunds")
}

async fn push(gate: &App, caller: &Caller, limit: u64) -> Digest {
    gate.runtime.bundles.push(caller, refunds("refunds", limit)).await.unwrap().digest
}

async fn publisher(fixture: &Fixture, member: &str) -> Caller {
    let (gate, admin) = (&fixture.gate, &fixture.admin);
    gate.runtime
        .members
        .put_member(
            admin,
            &member.parse().unwrap(),
            serde_json::from_value(json!({"roles": ["publisher"]})).unwrap(),
        )
        .await
        .unwrap();
    let token = gate
        .runtime
        .members
        .create_token(admin, serde_json::from_value(json!({"member": member})).unwrap())
        .await
        .unwrap();
    gate.runtime.authenticator.authenticate(&token.token).await.unwrap()
}

fn expecting(digest: Digest, expected: Digest) -> Activation {
    let mut wanted = Activation::new(digest);
    wanted.expect = Some(Expected(Some(expected)));
    wanted
}

#[tokio::test(flavor = "multi_thread")]
async fn two_publishers_do_not_overwrite_each_other_unawares() {
    let fixture = Fixture::refunds().await;
    let (gate, name) = (&fixture.gate, &name());
    let (ada, bob) = (publisher(&fixture, "ada").await, publisher(&fixture, "bob").await);
    let (adas, bobs) = (push(gate, &ada, 1).await, push(gate, &bob, 2).await);
    gate.runtime.bundles.activate(&ada, name, Activation::new(adas)).await.unwrap();
    assert_mentions(
        gate.runtime.bundles.activate(&bob, name, Activation::new(bobs)).await.unwrap_err(),
        "`ada` moved `refunds`",
    );
    assert_eq!(
        gate.runtime.bundles.activate(&bob, name, expecting(bobs, adas)).await.unwrap().previous,
        Some(adas)
    );

    let rivals = join_all((10..18).map(|limit| push(gate, &ada, limit))).await;
    let other = fixture.replica().await;
    let tries = rivals.iter().zip([gate, &other].into_iter().cycle());
    let moved =
        join_all(tries.map(|(digest, gate)| {
            gate.runtime.bundles.activate(&ada, name, expecting(*digest, bobs))
        }))
        .await;
    assert_eq!(moved.iter().filter(|moved| moved.is_ok()).count(), 1);
    assert_eq!(moved.iter().filter(|moved| matches!(moved, Err(Error::Conflict(_)))).count(), 7);
}

#[tokio::test]
async fn each_rollback_goes_further_back_and_each_move_is_in_the_audit_log() {
    let fixture = Fixture::refunds().await;
    let (gate, admin, name) = (&fixture.gate, &fixture.admin, &name());
    let mut digests = vec![example("refunds").reference().digest];
    for limit in [1, 2, 3] {
        digests.push(
            gate.runtime.bundles.publish(admin, refunds("refunds", limit)).await.unwrap().digest,
        );
    }
    gate.runtime.run_ender.revoke(admin, NewRevocation::new(digests[1])).await.unwrap();
    assert!(
        gate.runtime
            .bundles
            .roll_back(admin, name, Some(Expected(Some(digests[2]))))
            .await
            .is_err()
    );
    for expected in [digests[2], digests[0]] {
        assert_eq!(
            gate.runtime.bundles.roll_back(admin, name, None).await.unwrap().digest,
            expected
        );
        assert_eq!(fixture.run(json!({})).await.created.policy_digest, expected);
    }
    assert_mentions(
        gate.runtime.bundles.roll_back(admin, name, None).await.unwrap_err(),
        "no earlier version",
    );

    let again = Activation::new(push(gate, admin, 3).await);
    assert_mentions(
        gate.runtime.bundles.activate(admin, name, again).await.unwrap_err(),
        "rolled `refunds` back from this bundle",
    );

    let log = gate.runtime.log.audit_log(admin, 0, 100).await.unwrap();
    let entries = log.iter().map(|entry| entry.body.parse::<Value>().unwrap());
    let logged: Vec<_> = entries
        .filter(|entry| entry["kind"] == "bundle")
        .map(|entry| entry["new"]["digest"].clone())
        .collect();
    assert_eq!(json!(logged), json!([0, 1, 2, 3, 2, 0].map(|index| digests[index])));
    let moves = gate.runtime.bundles.bundle_history(admin, name, None).await.unwrap().moves;
    assert_eq!(
        json!(moves.iter().rev().map(|each| each.digest).collect::<Vec<_>>()),
        json!(logged)
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn every_live_replica_compiles_a_bundle_before_its_name_moves() {
    let fixture = Fixture::with(bundle("refunds", [guest(ALLOW)])).await;
    let (gate, admin) = (&fixture.gate, &fixture.admin);
    let mut config = fixture.config.clone();
    config.runtime.limits.guest.module_bytes = 10_000;
    let small = App::open(config).await.unwrap();
    let large = push(gate, admin, 100).await;
    assert_mentions(
        gate.runtime.bundles.activate(admin, &name(), Activation::new(large)).await.unwrap_err(),
        "cannot load it: policy `limits`",
    );
    assert_ne!(fixture.run(json!({})).await.created.policy_digest, large);

    small.runtime.close().await;
    let other = fixture.replica().await;
    gate.runtime.bundles.activate(admin, &name(), Activation::new(large)).await.unwrap();
    // Only a replica that has compiled it already can do without its bytes.
    fixture.database.execute(&format!("DELETE FROM blobs WHERE digest = '{large}'")).await;
    let run = fixture.run(json!({})).await.on(&other);
    let decision = run.try_call("1", "refund", &refund("a", 150).to_string()).await.unwrap();
    assert_eq!((decision.policy_digest, decision.verdict), (large, Verdict::Deny));
}

#[tokio::test(flavor = "multi_thread")]
async fn revoking_ends_the_runs_that_hold_a_digest_and_no_others() {
    let mut fixture = Fixture::refunds().await;
    let (gate, admin) = (&fixture.gate.clone(), &fixture.admin.clone());
    let other = fixture.replica().await;
    let (safe, bad) = (
        fixture.run(json!({})).await,
        gate.runtime.bundles.publish(admin, refunds("refunds", 9_000)).await.unwrap().digest,
    );
    let held = fixture.run(json!({})).await.on(&other);
    let pending = held.call("1", "refund", refund("a", 300)).await;
    let earlier = join_all((0..200).map(|_| fixture.run(json!({})))).await;
    let (racing, revoked) = tokio::join!(
        join_all((0..50).map(|_| fixture.try_run(json!({})))),
        gate.runtime.run_ender.revoke(admin, NewRevocation::new(bad))
    );
    assert!(revoked.as_ref().unwrap().active && revoked.unwrap().runs_ended > 200);
    for run in earlier.iter().chain(racing.iter().flatten()).chain([&held]) {
        let decision = run.call("2", "refund", refund("a", 1)).await;
        assert_eq!(
            (brief(&decision).as_str(), decision.policy_digest),
            ("deny run run_ended", bad)
        );
    }
    assert!(fixture.vote(&pending, lockgate_api::Vote::Approve).await.is_err());
    let events = held.events().await;
    assert_eq!(
        events.iter().find(|event| event["type"] == "run.ended").unwrap()["revoked"],
        json!(bad)
    );
    assert_eq!(safe.call("1", "refund", refund("b", 1)).await.verdict, Verdict::Allow);
    for refused in [
        fixture.try_run(json!({})).await.err(),
        fixture.try_run(json!({"bundle": bad})).await.err(),
        gate.runtime.bundles.push(admin, refunds("refunds", 9_000)).await.err(),
        gate.runtime.bundles.activate(admin, &name(), Activation::new(bad)).await.err(),
    ] {
        assert_mentions(refused.unwrap(), "was revoked");
    }

    // As if its server had stopped before it could end the runs.
    other.runtime.close().await;
    fixture.database.break_ledger().await;
    assert!(
        gate.runtime
            .run_ender
            .revoke(admin, NewRevocation::new(safe.created.policy_digest))
            .await
            .is_err()
    );
    fixture.restart().await;
    fixture.database.mend_ledger().await;
    eventually("the run ends", async || {
        fixture.rejoin(&safe).event_types().await.ends_with("run.ended")
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_shadow_records_its_disagreements_and_changes_no_verdict() {
    let fixture = Fixture::refunds().await;
    let (gate, admin, name) = (&fixture.gate, &fixture.admin, &name());
    let other = fixture.replica().await;
    let compared = async |count| {
        eventually("the shadow", async || {
            gate.runtime.shadows.shadow_report(admin, name, 0).await.unwrap().compared == count
        })
        .await;
        gate.runtime.shadows.shadow_report(admin, name, 0).await.unwrap()
    };
    let candidate = push(gate, admin, 250).await;
    other.runtime.shadows.start_shadow(admin, name, candidate).await.unwrap();
    let run = fixture.run(json!({})).await.on(&other);
    for (id, amount, verdict) in [
        ("1", 200, Verdict::Allow),
        ("1", 200, Verdict::Allow),
        ("2", 200, Verdict::Allow),
        ("3", 50, Verdict::Allow),
        ("4", 60, Verdict::Deny),
    ] {
        assert_eq!(run.call(id, "refund", refund("marker-7f", amount)).await.verdict, verdict);
    }
    // Having denied the second, the candidate would have had room for the third.
    let report = compared(4).await;
    let [only] = &report.disagreements[..] else { panic!("{report:?}") };
    assert_eq!(
        json!([only.tool_call_id, only.tool, only.active.verdict, only.candidate.code]),
        json!(["2", "refund", "allow", "daily_limit"])
    );
    assert!(!fixture.database.holds("marker-7f").await);

    let stuck =
        gate.runtime.bundles.push(admin, bundle("refunds", [guest(LOOP)])).await.unwrap().digest;
    other.runtime.shadows.start_shadow(admin, name, stuck).await.unwrap();
    assert_eq!(run.call("5", "refund", refund("b", 1)).await.verdict, Verdict::Allow);
    assert_eq!(json!(compared(1).await.disagreements[0].candidate.source), "policy_error");
    assert!(!other.runtime.shadows.stop_shadow(admin, name).await.unwrap().running);
    run.call("6", "refund", refund("b", 1)).await;

    gate.runtime.shadows.start_shadow(admin, name, candidate).await.unwrap();
    gate.runtime.bundles.activate(admin, name, Activation::new(candidate)).await.unwrap();
    assert!(!compared(0).await.running);
}

/// Each version allows a refund of its own number, and no more.
fn version(number: u64) -> Package {
    let dir = BundleDir::new(number);
    let mut package =
        lockgate_engine::Source::dir(&dir.path, &Default::default()).unwrap().package().unwrap();
    let policy = |module, settings: &str| {
        vec![PolicyFiles { name: Name::constant("limits"), module, settings: settings.into() }]
    };
    let broken = match number % 20 {
        3 => policy(b"\0asm and then nonsense".into(), ""),
        7 => policy(include_bytes!("../../../../examples/refunds/refunds.wasm").into(), "{"),
        11 => policy(guest_with("", "unreachable", ALLOW), ""),
        15 => policy(guest(crate::support::guest::DENY), ""),
        _ => return package,
    };
    package.bundle = lockgate_engine::Bundle::new(name(), broken).unwrap();
    package
}

#[tokio::test(flavor = "multi_thread")]
async fn under_load_200_activations_fail_no_request_and_change_no_run() {
    let (database, dir) = (TestDatabase::new().await, BundleDir::new(10));
    let server = Server::spawn(Server::without_bundles(&database).args(["--bundle", dir.arg()]));
    let is_over = AtomicBool::new(false);
    let decide = async |server: &Server,
                        (path, token): &(String, String),
                        id: &str,
                        amount: u64| {
        let call = json!({"tool_call_id": id, "tool": "refund", "arguments": refund(&format!("{path}{id}"), amount)});
        server.post(&format!("{path}/calls"), token, call).await
    };
    let traffic = async || {
        let mut runs = Vec::new();
        while !is_over.load(Ordering::SeqCst) {
            let run = server.run(json!({})).await;
            let digest = server.get(&run.0, ADMIN_TOKEN).await.string("policy_digest");
            runs.push((run, digest));
            let older = &runs[runs.len() / 2];
            for (index, (run, digest)) in
                [&runs[runs.len() - 1], older, older].into_iter().enumerate()
            {
                let decided = decide(&server, run, &format!("{}-{index}", runs.len()), 10).await;
                assert_eq!(
                    (decided.status, &decided.json["policy_digest"], &decided.json["verdict"]),
                    (200, &json!(digest), &json!("allow"))
                );
            }
            tokio::time::sleep(std::time::Duration::from_millis(20)).await;
        }
        runs
    };
    let publishing = async {
        let (mut limits, mut memory) =
            (std::collections::HashMap::from([(dir.digest(), 10)]), Vec::new());
        for number in 11..=210 {
            let (package, before) = (version(number), server.active("refunds").await);
            let digest = package.bundle.reference().digest.to_string();
            let pushed = server.push(&package).await;
            let moved = server
                .post(
                    "/v1/bundles/refunds/activate",
                    ADMIN_TOKEN,
                    json!({"digest": digest, "take_over": true}),
                )
                .await;
            let expected = if [3, 7, 11, 15].contains(&(number % 20)) {
                (400, 404, before)
            } else {
                (201, 200, digest.clone())
            };
            assert_eq!(
                (pushed.status, moved.status, server.active("refunds").await),
                expected,
                "{number}: {}",
                pushed.text
            );
            limits.insert(digest, number);
            memory.extend((number % 100 == 10).then(|| server.resident_kib()));
        }
        is_over.store(true, Ordering::SeqCst);
        (limits, memory)
    };
    let (one, another, (limits, memory)) = tokio::join!(traffic(), traffic(), publishing);
    // A copy of the compiled code for each version would take several times this.
    assert!(memory[1] < memory[0] + (40 << 10), "resident KiB after 100 and 200: {memory:?}");

    drop((server, dir));
    let server = Server::spawn(&mut Server::without_bundles(&database));
    let by_digest: std::collections::HashMap<_, _> =
        one.into_iter().chain(another).map(|(run, digest)| (digest, run)).collect();
    assert!(by_digest.len() > 20, "the traffic met only {} versions", by_digest.len());
    for (digest, run) in &by_digest {
        let amount = limits[digest];
        eventually("the run's bundle loads", async || {
            decide(&server, run, "at", amount).await.status == 200
        })
        .await;
        let answers = [
            decide(&server, run, "at", amount).await,
            decide(&server, run, "past", amount + 1).await,
        ];
        assert!(answers.iter().all(|answer| answer.string("policy_digest") == *digest));
        assert_eq!(answers.map(|answer| answer.string("verdict") == "deny"), [false, true]);
    }
}
