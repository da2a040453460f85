//! Keys, retention, load, metrics, logs and backups.

use lockgate_api::{CallRequest, Error};
use lockgate_gate::{Name, Verdict};
use lockgate_runtime::secrets::Keyring;
use lockgate_server::App;
use reqwest::Method;
use serde_json::{Value, from_value, json};

use crate::support::{
    ADMIN_TOKEN, Answer, Fixture, Output, Run, Server, TestDatabase, assert_mentions, example,
    lockgate, refund,
};

const DAY_MS: u64 = 86_400_000;

async fn has_evidence(fixture: &Fixture, run: &Run, call: &str) -> bool {
    match fixture
        .gate
        .runtime
        .recorded
        .evidence(&fixture.admin, &run.id, &call.parse().unwrap())
        .await
    {
        Err(Error::NotFound(_)) => false,
        found => found.map(|_| true).unwrap(),
    }
}

#[tokio::test]
async fn the_evidence_key_rotates_and_a_wrong_one_is_refused_at_start() {
    let [first, second, third] = [(); 3].map(|()| Keyring::new_key());
    let ring = |keys: &[&String]| {
        Keyring::parse(&keys.iter().map(|key| format!("{key}\r\n")).collect::<String>(), "test")
            .unwrap()
    };
    let mut fixture =
        Fixture::configured(example("refunds"), |config| config.runtime.keyring = ring(&[&first]))
            .await;
    let run = fixture.run(json!({})).await;
    run.call("old", "refund", refund("a", 200)).await;
    let denied = run.call("denied", "refund", refund("a", 400)).await;

    for (keys, opens) in [
        (&[&second][..], false),
        (&[&first, &second], true),
        (&[&second, &first], true),
        (&[&first, &second], true),
        (&[&second], true),
        (&[&first], false),
        (&[&third, &second], true),
        (&[&third], true),
    ] {
        fixture.config.runtime.keyring = ring(keys);
        if !opens {
            assert_mentions(
                App::open(fixture.config.clone()).await.err().unwrap(),
                "wrong evidence key",
            );
            continue;
        }
        fixture.restart().await;
        let run = fixture.rejoin(&run);
        assert_eq!(run.call("denied", "refund", refund("a", 400)).await, denied);
        assert_eq!(
            run.call(&keys[0][..8], "refund", refund("a", 301)).await.verdict,
            Verdict::Deny
        );
        assert!(
            has_evidence(&fixture, &run, "old").await
                && has_evidence(&fixture, &run, &first[..8]).await
        );
    }
    assert!(!fixture.database.holds(&third).await);
}

#[tokio::test]
async fn evidence_expires_and_a_hold_stops_its_clock() {
    let fixture = Fixture::refunds().await;
    let (gate, admin) = (&fixture.gate, &fixture.admin);
    let (plain, held) = (fixture.run(json!({})).await, fixture.run(json!({})).await);
    plain.call("1", "refund", refund("a", 900)).await;
    held.call("1", "refund", refund("a", 1)).await;
    let after_days = async |days: u64| {
        fixture.advance_ms(days * DAY_MS);
        gate.runtime.retention.erase_expired_evidence().await.unwrap();
        [
            has_evidence(&fixture, &plain, "1").await,
            has_evidence(&fixture, &plain, "2").await,
            has_evidence(&fixture, &held, "1").await,
        ]
    };
    let hold = async |target: &Name| {
        gate.runtime
            .retention
            .put_hold(admin, target, from_value(json!({"reason": "a dispute"})).unwrap())
            .await
            .unwrap()
    };
    let (one, all): (Name, Name) = (held.id.as_str().parse().unwrap(), "all".parse().unwrap());

    after_days(300).await;
    plain.call("2", "refund", refund("a", 1)).await;
    hold(&one).await;
    assert_eq!(after_days(100).await, [true, true, true]);
    assert_eq!(after_days(1).await, [false, true, true]);
    gate.runtime.retention.release_hold(admin, &one).await.unwrap();
    hold(&all).await;
    assert_eq!(after_days(1000).await, [false, true, true]);
    gate.runtime.retention.release_hold(admin, &all).await.unwrap();
    assert_eq!(after_days(99).await, [false, true, true]);
    assert_eq!(after_days(2).await, [false, true, false]);
    assert_eq!(after_days(200).await, [false, false, false]);

    assert_eq!(plain.events().await.len(), 5);
}

#[tokio::test]
async fn one_tenant_at_its_limit_leaves_room_for_another() {
    let fixture = Fixture::configured(example("refunds"), |config| {
        (config.runtime.load.requests, config.runtime.load.tenant_requests) = (3, 2);
        config.runtime.admin_token = Some(lockgate_gate::Digest::of(ADMIN_TOKEN));
    });
    let fixture = fixture.await;
    fixture
        .gate
        .runtime
        .tenants
        .create_tenant(&fixture.admin, &"other".parse().unwrap())
        .await
        .unwrap();
    let admit = async |tenant: &str| {
        fixture.gate.runtime.authenticator.admit(ADMIN_TOKEN, Some(tenant.parse().unwrap())).await
    };
    let (busy, waiter) = (admit("default").await.unwrap(), admit("default").await.unwrap());
    assert!(matches!(admit("default").await, Err(Error::TooMany(_))));
    let other = admit("other").await.unwrap();
    assert!(matches!(admit("other").await, Err(Error::Unavailable(_))));

    let run = fixture.run(json!({})).await;
    let _feed = fixture.gate.runtime.events.follow_events(&waiter, &run.id, 0).await.unwrap();
    let next = admit("default").await.unwrap();
    fixture
        .gate
        .runtime
        .decider
        .decide(&next, &run.id, CallRequest::new("1", "refund", "{}").unwrap())
        .await
        .unwrap();
    drop((busy, other));
}

#[tokio::test]
async fn overload_is_a_429_with_retry_after() {
    let database = TestDatabase::new().await;
    let config = database.dir().join("lockgate.toml");
    std::fs::write(&config, "[load]\ntenant_waiters = 50\n").unwrap();
    let server = Server::spawn(
        Server::command(&database)
            .arg("--config")
            .arg(config)
            .env("LOCKGATE_LOAD_TENANT_WAITERS", "1"),
    );
    let (path, token) = server.run(json!({})).await;
    let stream = || {
        server
            .request(Method::GET, &format!("{path}/events"), &token)
            .header("accept", "text/event-stream")
    };
    let _open = stream().send().await.unwrap();
    let refused = Answer::to(stream()).await;
    assert_eq!((refused.status, refused.headers["retry-after"].to_str().unwrap()), (429, "1"));
    assert_eq!(server.get(&path, &token).await.status, 200);
}

#[tokio::test]
async fn metrics_count_and_logs_are_json_without_payloads() {
    let database = TestDatabase::new().await;
    let server = Server::spawn(Server::command(&database).env("LOCKGATE_METRICS_TOKEN", "scraper"));
    let (path, token) = server.run(json!({})).await;
    let call = async |id: &str, amount| {
        let body =
            json!({"tool_call_id": id, "tool": "refund", "arguments": refund("hunter2", amount)});
        server.post(&format!("{path}/calls"), &token, body).await.status
    };
    for (id, amount) in [("1", 1), ("1", 1), ("2", 300), ("3", 0)] {
        assert_eq!(call(id, amount).await, 200);
    }
    let metrics = server.get("/metrics", "scraper").await.text;
    for line in [
        "lockgate_decisions_total{verdict=\"allow\",source=\"policy\"} 1\n",
        "lockgate_decisions_total{verdict=\"deny\",source=\"schema\"} 1\n",
        "lockgate_stage_seconds_count{stage=\"schema\"} ",
        "lockgate_module_seconds_count{bundle=\"refunds\",policy=\"limits\"} ",
        "lockgate_module_fuel_total{bundle=\"refunds\",policy=\"limits\"} ",
        "lockgate_pending_cards 1\n",
    ] {
        assert_mentions(&metrics, line);
    }
    assert_eq!(server.get("/v1/bundles", "scraper").await.status, 401);

    database.break_ledger().await;
    assert_eq!(call("4", 900).await, 503);
    server.logged("the store failed").await;
    assert!(server.log().lines().all(|line| line.parse::<Value>().is_ok()));
    assert!(!server.log().contains("hunter2") && !server.log().contains(&token));
}

#[tokio::test]
async fn a_backup_of_a_running_server_restores() {
    let (live, restored) = (TestDatabase::sqlite(), TestDatabase::sqlite());
    let server = Server::start(&live);
    let (path, token) = server.run(json!({})).await;
    let call = json!({"tool_call_id": "1", "tool": "refund", "arguments": refund("a", 300)});
    let pending = server.post(&format!("{path}/calls"), &token, &call).await;

    let mut backup = lockgate(&["backup", "--data"]);
    backup.arg(live.dir()).arg(restored.dir().join("lockgate.db"));
    assert_eq!(Output::of(&mut backup, "").code, 0);
    assert_mentions(Output::of(&mut backup, "").stderr, "exists already");
    std::fs::copy(live.dir().join("evidence.key"), restored.dir().join("evidence.key")).unwrap();

    let server = Server::start(&restored);
    assert_eq!(
        server.post(&format!("{path}/calls"), &token, &call).await.json,
        crate::support::repeat_of(&pending.json)
    );
    assert_mentions(
        server.cli(&["approvals", "approve", &pending.string("approval_id")]).stdout,
        "the call: allow",
    );
}
