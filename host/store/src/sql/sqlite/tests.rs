//! The journal must answer as indexed tables would, whoever indexes it and whenever.

use std::collections::BTreeMap;

use lockgate_gate::{CallId, Digest, Name, RunId};
use lockgate_ledger::{Chain, Redacted};
use rand::{RngExt, SeedableRng, rngs::StdRng};
use rusqlite::Connection;
use tempfile::TempDir;

use super::*;
use crate::{
    CallRecord, EvidenceChange, Location, Need, NewRunRows, RunRecord, RunTx, Store, sql::sql,
};

const UNINDEXED: &str =
    "SELECT count(*) FROM events WHERE number > (SELECT event FROM last_indexed)";

struct File(TempDir);

impl File {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn path(&self) -> PathBuf {
        self.0.path().join("lockgate.db")
    }

    async fn store(&self) -> Store {
        Store::open(&Location::Sqlite(self.path())).await.unwrap()
    }

    fn execute(&self, text: &str) {
        Connection::open(self.path()).unwrap().execute_batch(text).unwrap();
    }

    fn count(&self, select: &str) -> i64 {
        Connection::open(self.path()).unwrap().query_one(select, [], |row| row.get(0)).unwrap()
    }
}

fn append_event(tx: &mut RunTx<'_>) -> u64 {
    tx.append(0, Redacted::yolo_chosen(&Name::constant("admin"), true))
}

async fn create_run(store: &Store, number: u8) -> RunId {
    let (id, tenant) = (RunId::from_bytes([number; 16]), Name::constant("acme"));
    let record =
        RunRecord { tenant, token_hash: Digest::of(""), frozen: "{}".into(), created_at_ms: 0 };
    let rows = NewRunRows { record, bundles: Vec::new(), terms: String::new() };
    store.create_run(&id, rows, append_event).await.unwrap();
    id
}

fn evidence_of(seq: u64) -> Vec<u8> {
    seq.to_be_bytes().repeat(20)
}

/// Records the call unless its id is taken, and returns its event.
async fn decide(store: &Store, run: &RunId, call: &CallId) -> Result<u64> {
    let (needs, call) = (vec![Need::Call(call.clone())], call.clone());
    let change = move |tx: &mut RunTx<'_>| {
        if let Some(known) = tx.call(&call) {
            return known.decision.seq;
        }
        let seq = append_event(tx);
        tx.state().used.calls += 1;
        let decision = format!(r#"{{"seq":{seq},"verdict":"allow","source":"policy","code":"a"}}"#);
        let record = CallRecord {
            fingerprint: [1; 32],
            created_at_ms: 0,
            decision: serde_json::from_str(&decision).unwrap(),
            sealed_message: None,
            sealed_rules: None,
            sealed_additions: None,
            sealed_screening: None,
        };
        tx.put_call(call, record, EvidenceChange::Set(Some(evidence_of(seq))));
        seq
    };
    store.transact(run, needs, change).await
}

fn call(number: u64) -> CallId {
    number.to_string().parse().unwrap()
}

#[tokio::test]
async fn each_commit_is_synced_even_after_an_indexing_that_was_not() {
    const FULL: u64 = 2;
    let file = File::new();
    let store = file.store().await;
    let run = create_run(&store, 1).await;
    store.run(&run).await.unwrap();
    let mut transaction = store.database.begin_group().await.unwrap();
    let settings = sql("SELECT * FROM pragma_journal_mode, pragma_synchronous", []);
    let row = &mut transaction.fetch(settings).await.unwrap()[0];
    assert_eq!((row.next::<String>().unwrap(), row.count().unwrap()), ("wal".into(), FULL));
}

#[tokio::test]
async fn decisions_only_append_until_their_own_run_is_read() {
    let file = File::new();
    let store = file.store().await;
    let (quiet, busy) = (create_run(&store, 1).await, create_run(&store, 2).await);
    store.run(&quiet).await.unwrap().unwrap();
    for number in 0..20 {
        decide(&store, &busy, &call(number)).await.unwrap();
    }
    assert_eq!(store.events(&quiet, 0, 100).await.unwrap().len(), 1);
    assert_eq!((file.count(UNINDEXED), file.count("SELECT count(*) FROM call_index")), (20, 0));
    assert_eq!(store.run(&busy).await.unwrap().unwrap().1.state.used.calls, 20);
    assert_eq!(file.count(UNINDEXED), 0);
}

#[tokio::test]
async fn a_long_tail_is_indexed_without_any_read() {
    let file = File::new();
    let store = file.store().await;
    let run = create_run(&store, 1).await;
    let many = |tx: &mut RunTx<'_>| {
        (0..transaction::UNINDEXED_EVENTS_MAX).for_each(|_| _ = append_event(tx))
    };
    store.transact(&run, Vec::new(), many).await.unwrap();
    decide(&store, &run, &call(1)).await.unwrap();
    assert_eq!(file.count(UNINDEXED), 1);
}

#[tokio::test]
async fn every_part_of_a_runs_state_outlasts_the_tail() {
    let file = File::new();
    let store = file.store().await;
    let run = create_run(&store, 1).await;
    let change = |tx: &mut RunTx<'_>| {
        let seq = append_event(tx);
        (0..3).for_each(|_| _ = tx.threads_mut());
        tx.add_history(evidence_of(seq), seq, 0);
        let state = tx.state();
        state.budget = serde_json::from_str(r#"{"max_calls": 18446744073709551615}"#).unwrap();
        (state.ended, state.used.calls, state.used.tokens, state.used.cost) =
            (true, 5, 7, u64::MAX);
        *state
    };
    let mut state = store.transact(&run, vec![Need::Threads], change).await.unwrap();
    state.used.cost = i64::MAX.cast_unsigned();
    let (_, found) = file.store().await.run(&run).await.unwrap().unwrap();
    assert_eq!((found.state, found.threads_version, found.history_length), (state, 3, 1));
}

#[tokio::test]
async fn all_is_read_and_nothing_waits_when_the_index_cannot_be_committed() {
    let file = File::new();
    let store = file.store().await;
    let run = create_run(&store, 1).await;
    decide(&store, &run, &call(1)).await.unwrap();
    file.execute(
        "CREATE TABLE broken (run REFERENCES runs DEFERRABLE INITIALLY DEFERRED);
         CREATE TRIGGER broken AFTER UPDATE ON last_indexed BEGIN INSERT INTO broken VALUES (0); END",
    );
    assert_eq!(store.events(&run, 0, 100).await.unwrap().len(), 2);
    assert_eq!(file.count(UNINDEXED), 2);
    assert_eq!(decide(&store, &run, &call(2)).await.unwrap(), 3);
}

#[tokio::test]
async fn a_read_does_not_wait_for_an_administrators_transaction() {
    let file = File::new();
    let store = file.store().await;
    let run = create_run(&store, 1).await;
    let _open = store.create_tenant(&Name::constant("acme")).await.unwrap();
    assert_eq!(store.events(&run, 0, 100).await.unwrap().len(), 1);
}

#[tokio::test]
async fn a_server_from_before_the_journal_can_append_nothing() {
    let file = File::new();
    let _store = file.store().await;
    let insert = "INSERT INTO events (run, seq, hash, body) VALUES (1, 1, x'', '')";
    let error = Connection::open(file.path()).unwrap().execute(insert, []).unwrap_err();
    assert!(error.to_string().contains("events.state"), "{error}");
}

#[tokio::test]
async fn rows_are_found_through_the_index() {
    let file = File::new();
    let _store = file.store().await;
    let sqlite = migrate_and_create_views(connect_to_write(&file.path()).unwrap()).unwrap();
    for text in [
        "UPDATE events SET seal_head = NULL FROM (VALUES (1, 2)) AS wanted WHERE run = column1 AND seq = column2",
        "UPDATE events SET seal_head = NULL WHERE run = 1 AND seq = (SELECT head_seq FROM calls WHERE run = 1 AND id = '')",
        "UPDATE calls SET head_seq = NULL FROM (VALUES (1, '')) AS wanted WHERE run = column1 AND id = column2",
        "SELECT body FROM events WHERE run = 1 AND seq > 2 ORDER BY seq LIMIT 3",
        "SELECT decision FROM (VALUES (1, '')) CROSS JOIN calls WHERE run = column1 AND id = column2",
        "DELETE FROM calls WHERE run = 1",
    ] {
        let mut explain = sqlite.prepare(&format!("EXPLAIN QUERY PLAN {text}")).unwrap();
        let steps = explain.query_map([], |row| row.get(3)).unwrap();
        let plan = steps.collect::<rusqlite::Result<Vec<String>>>().unwrap().join("\n");
        let scans =
            ["SCAN keys", "SCAN appended", "TEMP B-TREE"].iter().any(|step| plan.contains(step));
        assert!(plan.contains("SEARCH keys") && !scans, "{text}\n{plan}");
    }
}

/// Two processes take turns at random: they decide, retry, read, fail to commit and start again.
#[tokio::test]
async fn two_stores_on_one_file_agree_with_a_model() {
    let (file, mut rng) = (File::new(), StdRng::seed_from_u64(8));
    let mut stores = [file.store().await, file.store().await];
    let mut runs = Vec::new();
    for number in 0..4 {
        runs.push((create_run(&stores[0], number).await, BTreeMap::new(), 0));
    }
    let mut turn = 0;
    for _ in 0..1_000 {
        turn ^= usize::from(rng.random_ratio(1, 6));
        let (run, calls, tokens) = &mut runs[rng.random_range(0..4)];
        let (store, id) = (&stores[turn], call(rng.random_range(0..300)));
        match rng.random_range(0..40) {
            0 => stores[turn] = file.store().await,
            1 if !calls.contains_key(&id) => {
                // A deferred key fails only at the commit, when the tail has been extended.
                file.execute(
                    "CREATE TABLE broken (run REFERENCES runs DEFERRABLE INITIALLY DEFERRED);
                     CREATE TRIGGER broken AFTER INSERT ON events BEGIN INSERT INTO broken VALUES (0); END",
                );
                decide(store, run, &id).await.unwrap_err();
                file.execute("DROP TRIGGER broken; DROP TABLE broken");
            }
            2 => {
                store.transact(run, Vec::new(), |tx| tx.state().used.tokens += 1).await.unwrap();
                *tokens += 1;
            }
            3..6 => {
                let (_, found) = store.run(run).await.unwrap().unwrap();
                let used = found.state.used;
                assert_eq!((used.calls, used.tokens), (calls.len() as u64, *tokens));
                let mut chain = Chain::default();
                let events = store.events(run, 0, 1_000).await.unwrap();
                events.iter().for_each(|event| chain.verify(event).unwrap());
                assert_eq!((chain, chain.seq), (found.chain, used.calls + 1));
            }
            6..9 => {
                let evidence = store.sealed_evidence(run, &id).await.unwrap();
                assert_eq!(evidence, calls.get(&id).copied().map(evidence_of));
            }
            _ => {
                let next = calls.len() as u64 + 2;
                let seq = decide(store, run, &id).await.unwrap();
                assert_eq!(seq, *calls.entry(id).or_insert(next));
            }
        }
    }
    stores[0].close().await;
    let calls: usize = runs.iter().map(|(_, calls, _)| calls.len()).sum();
    assert_eq!(
        (file.count(UNINDEXED), file.count("SELECT count(*) FROM calls")),
        (0, calls as i64)
    );
}
