use std::sync::{
    Arc, Mutex,
    atomic::{AtomicUsize, Ordering},
    mpsc,
};

use futures_util::future::{BoxFuture, FutureExt};
use lockgate_api::{ConflictKind, Error};
use lockgate_engine::Reporter;
use lockgate_gate::Row;
use lockgate_server::Config;
use lockgate_store::{Need, RowState};
use serde_json::{Map, json};
use tokio::{runtime::Handle, task::block_in_place};

use super::{ALLOWED, BLOCKED, TABLE, bundle, gate_with, name, patch, put, verdict};
use crate::support::{Archive, Fixture, assert_mentions, eventually, guest, refund, typed};

/// Counts evaluations, and can do something between the end of one and its commit.
#[derive(Clone, Default)]
struct Evaluations {
    count: Arc<AtomicUsize>,
    interruption: Arc<Mutex<Option<BoxFuture<'static, ()>>>>,
}

impl Evaluations {
    fn watch(&self, config: &mut Config) {
        let own = self.clone();
        config.runtime.reporter = Some(Reporter(Arc::new(move |report| {
            own.count.fetch_add(usize::from(report.answer.is_some()), Ordering::SeqCst);
            let interruption = own.interruption.lock().unwrap().take();
            if let Some(work) = interruption {
                block_in_place(|| Handle::current().block_on(work));
            }
        })));
    }

    fn before_the_next_commit(&self, work: impl Future + Send + 'static) {
        self.take_count();
        *self.interruption.lock().unwrap() = Some(work.map(drop).boxed());
    }

    fn take_count(&self) -> usize {
        self.count.swap(0, Ordering::SeqCst)
    }
}

#[tokio::test]
async fn a_change_holds_at_once_in_a_live_run_on_every_replica_and_its_verdicts_replay() {
    let (fixture, run) = gate_with(json!(["007"]), 1, |_| {}).await;
    let other = fixture.replica().await;
    let both = async |expected: [&str; 2]| {
        for run in [run.clone(), run.on(&other)] {
            assert_eq!([verdict(&run, "007").await, verdict(&run, "7").await], expected);
        }
    };
    both([BLOCKED, ALLOWED]).await;
    patch(&other, json!({"set": {"7": {"why": "fraud"}}})).await.unwrap();
    both([BLOCKED, BLOCKED]).await;
    patch(&fixture.gate, json!({"delete": ["007"]})).await.unwrap();
    both([ALLOWED, BLOCKED]).await;
    put(&other, json!(["007"])).await;
    both([BLOCKED, ALLOWED]).await;
    other.tables.delete(&fixture.admin, &name(TABLE)).await.unwrap();
    both(["deny policy_error table_missing"; 2]).await;
    put(&fixture.gate, json!([])).await;
    both([ALLOWED, ALLOWED]).await;

    fixture.gate.tables.prune().await.unwrap();
    assert_eq!(fixture.database.count("table_rows").await, 0);
    assert_eq!(run.view().await.policy_digest, run.created.policy_digest);
    fixture.assert_replays(&run).await;
    Archive::export(&fixture.gate, &fixture.admin, json!({})).await.verify().unwrap();
}

#[tokio::test]
async fn a_lookups_answer_is_evidence_even_if_there_was_no_row() {
    let (fixture, run) = gate_with(json!({"a": {"n": 1.50}}), 1, |_| {}).await;
    for (key, row) in [("a", Row::Found(r#"{"n":1.5}"#.into())), ("b", Row::Absent)] {
        let id = run.ask("refund", refund(key, 1)).await.tool_call_id;
        let history = &fixture.gate.runtime.recorded;
        let evidence = history.evidence(&fixture.admin, &run.id, &id).await.unwrap();
        let read = &evidence.evaluations[0].answers[0].row_reads[0];
        assert_eq!((read.key.as_str(), &read.row), (key, &row));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn only_a_change_to_what_was_read_has_a_call_evaluated_again() {
    let evaluations = Evaluations::default();
    let (fixture, run) = gate_with(json!(["a"]), 1, |config| evaluations.watch(config)).await;
    let other = fixture.replica().await;
    assert_eq!(verdict(&run, "a").await, BLOCKED);
    for (key, change, expected, count) in [
        ("a", json!({"set": {"x": 1}, "delete": ["y"]}), BLOCKED, 1),
        ("b", json!({"set": {"y": 1}}), ALLOWED, 1),
        ("a", json!(["a", "z"]), BLOCKED, 1),
        ("b", json!(["a"]), ALLOWED, 1),
        ("b", json!({"set": {"b": 1}}), BLOCKED, 2),
        ("b", json!({"set": {"b": 2}}), BLOCKED, 2),
        ("b", json!({"delete": ["b"]}), ALLOWED, 2),
        ("a", json!(["c"]), ALLOWED, 2),
    ] {
        let (other, what) = (other.clone(), format!("{key} across {change}"));
        evaluations.before_the_next_commit(async move {
            match change.is_array() {
                true => put(&other, change).await,
                false => patch(&other, change).await.unwrap(),
            }
        });
        assert_eq!(verdict(&run, key).await, expected, "{what}");
        assert_eq!(evaluations.take_count(), count, "{what}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_table_past_its_max_age_denies_until_rows_are_written() {
    const TOO_OLD: &str = "deny policy_error table_too_old";
    let evaluations = Evaluations::default();
    let (fixture, run) = gate_with(json!(["a"]), 1, |config| evaluations.watch(config)).await;
    let (fixture, minute) = (Arc::new(fixture), json!({"max_age_seconds": 60}));
    patch(&fixture.gate, minute.clone()).await.unwrap();
    fixture.advance_ms(60_000);
    assert_eq!(verdict(&run, "b").await, ALLOWED);

    let clock = Arc::clone(&fixture);
    evaluations.before_the_next_commit(async move { clock.advance_ms(1) });
    assert_eq!(verdict(&run, "b").await, TOO_OLD);
    patch(&fixture.gate, minute).await.unwrap();
    assert_eq!(verdict(&run, "b").await, TOO_OLD);
    patch(&fixture.gate, json!({"set": {"c": true}})).await.unwrap();
    assert_eq!(verdict(&run, "b").await, ALLOWED);

    assert_eq!(put(&fixture.gate, json!(["a"])).await.max_age_seconds, Some(60));
    fixture.advance_ms(60_001);
    assert_eq!(verdict(&run, "a").await, TOO_OLD);
    patch(&fixture.gate, json!({"no_max_age": true})).await.unwrap();
    assert_eq!(verdict(&run, "a").await, BLOCKED);
    fixture.assert_replays(&run).await;
}

#[tokio::test]
async fn a_thousand_lookups_that_each_need_the_last_take_few_evaluations() {
    let link = |n: u32| (n.to_string(), json!((n + 1).to_string()));
    let (rows, evaluations) = (Map::from_iter((0..1000).map(link)), Evaluations::default());
    let adjust = |config: &mut Config| {
        evaluations.watch(config);
        // On a busy machine the deadline would cut short the evaluation that waits for each row.
        config.runtime.limits.guest.deadline_ms = 600_000;
    };
    let (fixture, run) = gate_with(rows.into(), 1000, adjust).await;
    assert_eq!(verdict(&run, "0").await, BLOCKED);
    let count = evaluations.take_count();
    assert!(count <= 4, "{count} evaluations");
    patch(&fixture.gate, json!({"delete": ["999"]})).await.unwrap();
    assert_eq!(verdict(&run, "0").await, ALLOWED);
}

#[tokio::test]
async fn another_tenants_table_is_not_seen() {
    let (fixture, run) = gate_with(json!(["ours"]), 1, |_| {}).await;
    let runtime = &fixture.gate.runtime;
    runtime.tenants.create_tenant(&fixture.admin, &name("other")).await.unwrap();
    let other =
        runtime.authenticator.in_tenant(fixture.admin.clone(), name("other")).await.unwrap();
    assert!(runtime.bundles.publish(&other, bundle(1)).await.is_err());
    let rows = [("theirs".to_owned(), "true".to_owned())].into();
    fixture.gate.tables.put_rows(&other, &name(TABLE), rows).await.unwrap();
    assert_eq!([verdict(&run, "ours").await, verdict(&run, "theirs").await], [BLOCKED, ALLOWED]);
}

#[tokio::test]
async fn a_row_that_cannot_be_read_is_an_error_and_no_verdict() {
    let (fixture, run) = gate_with(json!(["a"]), 1, |_| {}).await;
    fixture.database.execute("UPDATE table_rows SET sealed = key").await;
    let answer = run.try_call("1", "refund", &refund("a", 1).to_string()).await;
    assert_mentions(answer.unwrap_err(), "damaged");
    assert_eq!(run.event_types().await, "");
}

#[tokio::test]
async fn no_name_moves_to_a_bundle_whose_table_is_missing() {
    let fixture = Fixture::with(guest::bundle_of(&[guest::ALLOW])).await;
    let (bundles, admin, test) = (&fixture.gate.runtime.bundles, &fixture.admin, &name("test"));
    let assert_refused = |error: Error| {
        assert_mentions(&error, "`lockgate data put blocked FILE`");
        assert!(matches!(error, Error::Conflict(why) if why.kind() == ConflictKind::TableMissing));
    };
    let digest = bundles.push(admin, bundle(1)).await.unwrap().digest;
    let activate = async || bundles.activate(admin, test, typed(json!({"digest": digest}))).await;
    assert_refused(bundles.publish(admin, bundle(1)).await.unwrap_err());
    assert_refused(activate().await.unwrap_err());
    put(&fixture.gate, json!([])).await;
    activate().await.unwrap();

    bundles.publish(admin, guest::bundle_of(&[guest::DENY])).await.unwrap();
    fixture.gate.tables.delete(admin, &name(TABLE)).await.unwrap();
    assert_refused(bundles.roll_back(admin, test, None).await.unwrap_err());
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs scripts/with-postgres"]
async fn a_change_waits_for_a_commit_that_has_checked_the_old_row() {
    let (fixture, run) = gate_with(json!([]), 1, |_| {}).await;
    let other = fixture.replica().await;
    let core = &fixture.gate.runtime.core;
    let row = core.tables.locate(&fixture.admin.tenant, &name(TABLE), "a");
    let needs = vec![Need::TableRows([(row, RowState::default())].into())];
    let (checked, has_checked) = tokio::sync::oneshot::channel();
    let (release, released) = mpsc::channel::<()>();
    let released = Mutex::new(released);
    let commit = core.store.transact(&run.id, needs, move |_| {
        checked.send(()).unwrap();
        released.lock().unwrap().recv().unwrap();
    });
    let change = async {
        has_checked.await.unwrap();
        patch(&other, json!({"set": {"a": true}})).await
    };
    let watch = async {
        let waiting = "pg_locks JOIN pg_database ON database = oid \
            WHERE datname = current_database() AND locktype = 'advisory' AND NOT granted";
        eventually("the change waits", async || fixture.database.count(waiting).await == 1).await;
        release.send(()).unwrap();
    };
    let (committed, changed, ()) = tokio::join!(commit, change, watch);
    committed.unwrap();
    assert_eq!(changed.unwrap().rows, 1);
}
