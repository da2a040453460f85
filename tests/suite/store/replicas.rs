//! Several gates on one database.

use std::time::Duration;

use futures_util::future::join_all;
use lockgate_api::Vote;
use lockgate_gate::Verdict;
use lockgate_runtime::{identity::Caller, secrets::Keyring};
use lockgate_server::{App, Config};
use lockgate_store::Store;
use serde_json::json;

use crate::support::{Fixture, Output, Server, TestDatabase, assert_mentions, refund};

#[tokio::test(flavor = "multi_thread")]
async fn seq_budget_and_counters_hold_across_replicas() {
    let fixture = Fixture::refunds().await;
    let gates = [fixture.gate.clone(), fixture.replica().await];
    let (capped, free) =
        (fixture.run(json!({"budget": {"max_calls": 25}})).await, fixture.run(json!({})).await);
    let others = join_all((0..40).map(|_| fixture.run(json!({})))).await;
    let allowed =
        async |runs: Vec<crate::support::Run>, amount: u64, customer: fn(usize) -> String| {
            let calls = runs.iter().enumerate().map(|(n, run)| {
                let run = run.on(&gates[n % 2]);
                tokio::spawn(async move {
                    run.call(&n.to_string(), "refund", refund(&customer(n), amount)).await.verdict
                })
            });
            join_all(calls)
                .await
                .into_iter()
                .filter(|verdict| *verdict.as_ref().unwrap() == Verdict::Allow)
                .count()
        };
    let counts = tokio::join!(
        allowed(vec![capped.clone(); 60], 1, |n| n.to_string()),
        allowed(others, 70, |_| "shared".into())
    );
    assert_eq!(counts, (25, 7));
    assert_eq!(capped.events().await.len(), 121);

    let [here, there] = gates.each_ref().map(|gate| free.on(gate));
    let (pending, same) = tokio::join!(
        here.call("1", "refund", refund("z", 300)),
        there.call("1", "refund", refund("z", 300))
    );
    assert_eq!(pending, same);
    let (card, admin) = (pending.approval_id.unwrap(), Caller::admin());
    let votes =
        join_all(gates.iter().map(|gate| {
            gate.runtime.approvals.decide_approval(&admin, &card, Vote::Approve.into())
        }))
        .await;
    assert_eq!(votes.iter().filter(|vote| vote.is_ok()).count(), 1);

    gates[0].runtime.run_ender.end_run(&admin, &free.id).await.unwrap();
    assert_eq!(there.call("2", "refund", refund("y", 1)).await.verdict, Verdict::Deny);
}

#[tokio::test]
async fn a_stream_follows_what_another_replica_writes() {
    let fixture = Fixture::refunds().await;
    let (other, run) = (fixture.replica().await, fixture.run(json!({})).await);
    let mut feed = other.runtime.events.follow_events(&fixture.admin, &run.id, 1).await.unwrap();
    let (first, _) = tokio::join!(feed.next(), run.call("1", "refund", refund("a", 1)));
    assert_mentions(first.unwrap().unwrap().body, "tool.requested");
}

#[tokio::test]
async fn a_database_newer_than_the_binary_is_refused_in_words() {
    let database = TestDatabase::new().await;
    drop(Server::start(&database));
    let upgrade = if database.is_postgres() {
        "INSERT INTO _sqlx_migrations (version, description, success, checksum, execution_time) \
         SELECT 99, 'later', success, checksum, 0 FROM _sqlx_migrations WHERE version = 1"
    } else {
        "PRAGMA user_version = 99"
    };
    database.execute(upgrade).await;
    let refused = Output::of(&mut Server::command(&database), "");
    assert_eq!(refused.code, 1);
    assert_mentions(refused.stderr, "upgraded by a newer Lockgate");
}

#[tokio::test]
#[ignore = "needs scripts/with-postgres"]
async fn on_postgres_replicas_that_start_together_migrate_once() {
    let database = TestDatabase::postgres().await;
    let config = Config::new(lockgate_runtime::Config::new(
        database.url().parse().unwrap(),
        Keyring::random(),
    ));
    assert!(join_all((0..6).map(|_| App::open(config.clone()))).await.iter().all(Result::is_ok));
    let alone = TestDatabase::postgres().await;
    App::open(Config::new(lockgate_runtime::Config::new(
        alone.url().parse().unwrap(),
        Keyring::random(),
    )))
    .await
    .unwrap();
    assert_eq!(database.count("_sqlx_migrations").await, alone.count("_sqlx_migrations").await);
    assert_eq!(database.count("audit").await, 1);
}

/// A bare store does no polling, so only a notification can end this wait.
#[tokio::test]
#[ignore = "needs scripts/with-postgres"]
async fn on_postgres_a_notification_wakes_another_replica() {
    let fixture = Fixture::refunds().await;
    let (other, run) = (
        Store::open(&fixture.config.runtime.location).await.unwrap(),
        fixture.run(json!({})).await,
    );
    let listeners = "pg_stat_activity WHERE datname = current_database() AND query LIKE 'LISTEN%' AND state = 'idle'";
    crate::support::eventually("both listen", async || {
        fixture.database.count(listeners).await == 2
    })
    .await;
    let changed = other.next_change(&run.id);
    run.call("1", "refund", refund("a", 1)).await;
    tokio::time::timeout(Duration::from_secs(60), changed).await.unwrap();
}

#[tokio::test]
#[ignore = "needs scripts/with-postgres"]
async fn on_postgres_tls_is_verified() {
    let database = TestDatabase::postgres().await;
    let open = async |query: String| {
        App::open(Config::new(lockgate_runtime::Config::new(
            format!("{}?{query}", database.url()).parse().unwrap(),
            Keyring::random(),
        )))
        .await
    };
    assert_mentions(open("sslmode=verify-full".into()).await.err().unwrap(), "certificate");
    let certificate = std::env::var("LOCKGATE_TEST_POSTGRES_CERT").unwrap();
    let _gate =
        open(format!("sslmode=verify-full&sslrootcert={certificate}&application_name=verified"))
            .await
            .unwrap();
    let ours = "pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE application_name = 'verified'";
    assert!(database.count(&format!("{ours} AND ssl")).await > 0);
    assert_eq!(database.count(&format!("{ours} AND NOT ssl")).await, 0);
}
