//! A server with nothing to do writes nothing, and its waiters read nothing, yet miss no change.

use std::{pin::pin, time::Duration};

use futures_util::{FutureExt, future::poll_fn};
use lockgate_api::{CallRequest, Vote};
use lockgate_gate::Verdict;
use lockgate_store::{Liveness, Location, ReplicaRecord, Store};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;
use tokio::time::{sleep, timeout};

use crate::support::{Fixture, Server, TestDatabase, assert_mentions, eventually, refund, refunds};

/// The quicker chores each come round at least twice in this time.
const A_WHILE: Duration = Duration::from_millis(2_500);

async fn liveness_of_the_other(store: &Store) -> Liveness {
    let others = store.replicas_besides("").await.unwrap();
    assert_eq!(others.len(), 1);
    others[0].1
}

async fn store_on(database: &TestDatabase) -> Store {
    Store::open(&database.url().parse::<Location>().unwrap()).await.unwrap()
}

#[tokio::test]
async fn two_idle_servers_commit_nothing() {
    let database = TestDatabase::sqlite();
    let servers = [Server::start(&database), Server::start(&database)];
    servers[0].run(json!({})).await;
    let sqlite = rusqlite::Connection::open(database.dir().join("lockgate.db")).unwrap();
    let version = || sqlite.query_one("PRAGMA data_version", [], |row| row.get::<_, i64>(0));
    eventually("a while with no commit", async || {
        let before = version().unwrap();
        sleep(A_WHILE).await;
        version().unwrap() == before
    })
    .await;
}

#[tokio::test]
async fn waiters_are_not_woken_until_another_replica_changes_their_run() {
    let fixture = Fixture::refunds().await;
    let (other, run) = (fixture.replica().await, fixture.run(json!({})).await);
    let pending = run.call("1", "refund", refund("a", 300)).await;
    let (admin, seq) = (&fixture.admin, run.events().await.len() as u64);
    let mut feed = other.runtime.events.follow_events(admin, &run.id, seq).await.unwrap();
    let retry = CallRequest::new("1", "refund", &refund("a", 300).to_string()).unwrap();
    let poll = other.runtime.decider.decide(admin, &run.id, retry.waiting(Duration::MAX));
    let mut waiters = pin!(async { tokio::join!(poll, feed.next()) });

    eventually("a while with no wake", async || {
        let mut polls = 0;
        let counted = poll_fn(|context| {
            polls += 1;
            waiters.as_mut().poll(context)
        });
        assert!(timeout(A_WHILE, counted).await.is_err());
        // One poll starts the wait, and the timeout's own wake causes the other.
        polls == 2
    })
    .await;
    fixture.vote(&pending, Vote::Approve).await.unwrap();
    let (decision, event) = waiters.await;
    assert_eq!(decision.unwrap().verdict, Verdict::Allow);
    assert_eq!(event.unwrap().unwrap().seq, seq + 1);
}

/// Each change is made round the gate, so that no notification tells of it.
#[tokio::test]
async fn one_poll_wakes_the_waiters_of_the_runs_that_changed_and_no_others() {
    let fixture = Fixture::refunds().await;
    let runs = [fixture.run(json!({})).await, fixture.run(json!({})).await];
    fixture.gate.runtime.close().await;
    let store = store_on(&fixture.database).await;
    let woken_by = async |change: Option<usize>| {
        let waits = runs.each_ref().map(|run| store.next_change(&run.id));
        if let Some(index) = change {
            let run = format!("(SELECT number FROM runs WHERE id = '{}')", runs[index].id);
            let update = format!("UPDATE run_state SET seq = seq + 1 WHERE run = {run}");
            fixture.database.execute(&update).await;
        }
        store.poll_for_waiters().await.unwrap();
        waits.map(|wait| wait.now_or_never().is_some())
    };
    // The first poll cannot know what the waiters have seen.
    assert_eq!(woken_by(None).await, [true, true]);
    assert_eq!(woken_by(None).await, [false, false]);
    assert_eq!(woken_by(Some(0)).await, [true, false]);
    assert_eq!(woken_by(Some(1)).await, [false, true]);
    assert_eq!(woken_by(None).await, [false, false]);

    let wait = store.next_change(&runs[0].id);
    fixture.database.execute("UPDATE run_state SET seq = -1").await;
    assert_mentions(store.poll_for_waiters().await.unwrap_err(), "damaged");
    assert!(wait.now_or_never().is_some());
}

#[tokio::test]
async fn a_replica_is_alive_until_it_is_killed() {
    let database = TestDatabase::new().await;
    let (server, store) = (Server::start(&database), store_on(&database).await);
    assert_eq!(liveness_of_the_other(&store).await, Liveness::Alive);
    drop(server);
    eventually("its death", async || liveness_of_the_other(&store).await == Liveness::Dead).await;
    let files = std::fs::read_dir(database.dir()).unwrap();
    assert!(!files.flatten().any(|file| file.file_name().to_string_lossy().contains("-replica-")));
}

#[tokio::test]
async fn a_replica_that_was_taken_for_dead_lists_itself_again() {
    let fixture = Fixture::refunds().await;
    fixture.database.execute("DELETE FROM replicas").await;
    eventually("its record", async || fixture.database.count("replicas").await == 1).await;
}

#[tokio::test]
async fn a_replica_that_has_its_lock_but_never_answers_holds_up_no_activation() {
    let fixture = Fixture::refunds().await;
    let silent = store_on(&fixture.database).await;
    silent.hold_replica_lock("silent").await.unwrap();
    let record = ReplicaRecord { id: "silent".into(), seen_at_ms: 0, watchers: "[]".into() };
    silent.put_replica(record).await.unwrap();

    let bundles = &fixture.gate.runtime.bundles;
    let pushed = bundles.publish(&fixture.admin, refunds("refunds", 9_000)).await.unwrap();
    assert_eq!(fixture.run(json!({})).await.created.policy_digest, pushed.digest);
    assert_eq!(silent.warmups_owed("silent").await.unwrap().len(), 1);
}

#[tokio::test]
#[ignore = "needs scripts/with-postgres"]
async fn on_postgres_a_frozen_replica_loses_its_lock_and_takes_it_again() {
    let database = TestDatabase::postgres().await;
    let (server, store) = (Server::start(&database), store_on(&database).await);
    let pid = Pid::from_raw(server.pid().cast_signed()).unwrap();
    for (signal, expected) in [(Signal::STOP, Liveness::Dead), (Signal::CONT, Liveness::Alive)] {
        kill_process(pid, signal).unwrap();
        eventually("the change", async || liveness_of_the_other(&store).await == expected).await;
    }
}
