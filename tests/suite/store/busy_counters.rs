//! One counter that many calls share, on one replica and on several.

#[path = "../../bench/delay.rs"]
mod delay;

use std::{
    sync::{Arc, Barrier},
    time::Duration,
};

use futures_util::future::join_all;
use lockgate_gate::Verdict;
use lockgate_server::App;
use serde_json::json;
use sqlx::{Connection, Executor, PgConnection};
use tokio::task::JoinHandle;

use crate::support::{Fixture, Run, TestDatabase, brief, eventually, refund, refunds};

const EVALUATIONS: &str = "lockgate_module_seconds_count";
/// Each attempt to commit a call, whether or not it is recorded.
const ATTEMPTS: &str = r#"lockgate_stage_seconds_count{stage="commit"}"#;

async fn metric(gate: &App, name: &str) -> usize {
    let core = &gate.runtime.core;
    let text = core.metrics.render(&core.store).await.unwrap();
    let lines = text.lines().filter(|line| line.starts_with(name));
    lines.map(|line| line.rsplit_once(' ').unwrap().1.parse::<usize>().unwrap()).sum()
}

fn start_refund(run: &Run, id: &str, amount: u64) -> JoinHandle<Verdict> {
    let (run, id) = (run.clone(), id.to_owned());
    tokio::spawn(async move { run.call(&id, "refund", refund("a", amount)).await.verdict })
}

/// Has each refund of 20 evaluated while no commit can end, and returns what lets the commits go on.
async fn queue_refunds(run: &Run, ids: &[String]) -> (Vec<JoinHandle<Verdict>>, impl FnOnce()) {
    let (store, id) = (Arc::clone(&run.gate.runtime.core.store), run.id.clone());
    let (barrier, (blocked, is_blocked)) =
        (Arc::new(Barrier::new(2)), tokio::sync::oneshot::channel());
    let own = Arc::clone(&barrier);
    tokio::spawn(async move {
        let block = store.transact(&id, Vec::new(), move |_| {
            blocked.send(()).unwrap();
            own.wait();
        });
        block.await.unwrap();
    });
    is_blocked.await.unwrap();
    let mut calls = Vec::new();
    for id in ids {
        let before = metric(&run.gate, EVALUATIONS).await;
        calls.push(start_refund(run, id, 20));
        eventually("it is evaluated", async || metric(&run.gate, EVALUATIONS).await > before).await;
    }
    (calls, move || _ = barrier.wait())
}

async fn allowed(calls: Vec<JoinHandle<Verdict>>) -> usize {
    let verdicts = join_all(calls).await.into_iter().map(Result::unwrap);
    verdicts.filter(|verdict| *verdict == Verdict::Allow).count()
}

async fn assert_left(run: &Run, left: u64) {
    let denied = run.call("last", "refund", refund("a", 1 << 40)).await;
    assert_eq!(brief(&denied), "deny policy daily_limit");
    assert_eq!(denied.reason.message, format!("a has {left} left today"));
}

async fn on_postgres(limit: u64) -> (Fixture, TestDatabase) {
    let database = TestDatabase::postgres().await;
    let location = database.url().parse().unwrap();
    let adjust = |config: &mut lockgate_server::Config| config.runtime.location = location;
    (Fixture::configured(refunds("refunds", limit), adjust).await, database)
}

#[tokio::test]
async fn calls_that_share_a_counter_share_a_commit_and_stop_at_its_limit() {
    let fixture = Fixture::refunds().await;
    let run = fixture.run(json!({})).await;
    run.call("first", "refund", refund("a", 20)).await;
    let ids: Vec<_> = (0..40).map(|n| n.to_string()).collect();
    let (calls, resume) = queue_refunds(&run, &ids).await;
    resume();
    assert_eq!(allowed(calls).await, 24);

    assert_eq!(metric(&run.gate, ATTEMPTS).await, 41);
    // Had a call waited for the commit before it, each would have been evaluated twice.
    assert!(metric(&run.gate, EVALUATIONS).await < 50);
    if fixture.database.is_postgres() {
        let commits = "(SELECT DISTINCT xmin::text FROM calls) AS commits";
        assert!(fixture.database.count(commits).await <= 3);
    }
    assert_left(&run, 0).await;
    fixture.assert_replays(&run).await;
}

#[tokio::test]
async fn a_retry_among_queued_calls_adds_nothing_and_a_cancelled_call_still_counts() {
    let fixture = Fixture::refunds().await;
    let run = fixture.run(json!({})).await;
    run.call("first", "refund", refund("a", 20)).await;
    let id = |n| if n == 5 { "first".into() } else { format!("{n}") };
    let ids: Vec<_> = (0..20).map(id).collect();
    let (mut calls, resume) = queue_refunds(&run, &ids).await;
    let cancelled = calls.remove(2);
    cancelled.abort();
    assert!(cancelled.await.unwrap_err().is_cancelled());
    resume();
    assert_eq!(allowed(calls).await, 19);

    // The 14 calls behind the retry expected its addition, and each is sent again only once.
    assert_eq!(metric(&run.gate, ATTEMPTS).await, 1 + 19 + 14);
    assert_left(&run, 500 - 20 * 20).await;
    fixture.assert_replays(&run).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs scripts/with-postgres"]
async fn on_postgres_a_far_replica_gets_its_share_of_a_limit_that_is_met_exactly() {
    const LIMIT: usize = 1_200;
    let (fixture, database) = on_postgres(LIMIT as u64).await;
    let mut url: reqwest::Url = database.url().parse().unwrap();
    let port = delay::delayed(url.port().unwrap(), Duration::from_millis(1)).unwrap();
    url.set_port(Some(port)).unwrap();
    let mut config = fixture.config.clone();
    config.runtime.location = url.as_str().parse().unwrap();
    let far = App::open(config).await.unwrap();

    let mut runs = Vec::new();
    for gate in [&fixture.gate, &far] {
        for _ in 0..16 {
            let run = fixture.run(json!({})).await.on(gate);
            run.call("warm", "refund", refund("b", 1)).await;
            runs.push(run);
        }
    }
    let until_denied = runs.iter().cloned().map(|run| {
        tokio::spawn(async move {
            let mut count = 0;
            while run.call(&count.to_string(), "refund", refund("a", 1)).await.verdict
                == Verdict::Allow
            {
                count += 1;
            }
            count
        })
    });
    let counts: Vec<usize> = join_all(until_denied).await.into_iter().map(Result::unwrap).collect();
    let (here, there): (usize, usize) = (counts[..16].iter().sum(), counts[16..].iter().sum());
    assert_eq!(here + there, LIMIT);
    assert!(3 * there >= here, "{there} far to {here} near");

    let attempts = metric(&fixture.gate, ATTEMPTS).await + metric(&far, ATTEMPTS).await;
    assert!(attempts < 2 * LIMIT, "{attempts} attempts");
    let commits = database.count("(SELECT DISTINCT xmin::text FROM calls) AS commits").await;
    assert!(commits < LIMIT as i64 / 2, "{commits} commits");
    fixture.assert_replays(&runs[0].on(&fixture.gate)).await;
    fixture.assert_replays(&runs[31].on(&fixture.gate)).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs scripts/with-postgres"]
async fn on_postgres_a_replica_that_hangs_or_dies_with_priority_stops_no_call() {
    let (fixture, database) = on_postgres(500).await;
    let run = fixture.run(json!({})).await;
    run.call("first", "refund", refund("a", 1)).await;
    let mut holder = PgConnection::connect(&database.url()).await.unwrap();
    let lock = "SELECT pg_advisory_lock(x'4c474156'::int, \
        ('x' || encode(substr(key, 1, 4), 'hex'))::bit(32)::int) FROM counters";
    holder.execute(lock).await.unwrap();

    // A commit notices the holder, and a later call then waits for it.
    let waiters = "pg_locks JOIN pg_database ON pg_database.oid = database \
        WHERE datname = current_database() AND locktype = 'advisory' AND NOT granted";
    let mut sent = 1;
    let mut call_that_waits = async || loop {
        let call = start_refund(&run, &sent.to_string(), 1);
        sent += 1;
        while !call.is_finished() {
            if database.count(waiters).await > 0 {
                return call;
            }
        }
        assert_eq!(call.await.unwrap(), Verdict::Allow);
    };
    let waiting = call_that_waits().await;
    assert_eq!(run.call("other", "refund", refund("b", 1)).await.verdict, Verdict::Allow);
    assert_eq!(waiting.await.unwrap(), Verdict::Allow, "it stops waiting, and races");

    let waiting = call_that_waits().await;
    holder.close().await.unwrap();
    assert_eq!(waiting.await.unwrap(), Verdict::Allow);
    assert_left(&run, 500 - sent).await;
}
