//! Evidence that is erased or has expired is gone from the database's files too.

use std::{collections::HashSet, fs, process::Command};

use futures_util::future::join_all;
use lockgate_api::{Error, Vote};
use lockgate_runtime::{identity::Caller, secrets::Keyring};
use lockgate_server::{App, Config};
use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::json;

use crate::{
    compat::with_known_secrets,
    support::{
        Fixture, Run, TestDatabase, assert_mentions,
        guest::{ALLOW, ASK, bundle, guest},
        refund, repository, typed,
    },
};

const DAY_MS: u64 = 86_400_000;
/// The nonce of a sealed value, without which no part of it opens.
const NONCE: &str = "substr(seal_head, 10, 24)";

/// The 24 bytes that `select` gives for each row of a SQLite database.
fn samples(database: &TestDatabase, select: &str) -> HashSet<[u8; 24]> {
    let sqlite = rusqlite::Connection::open(database.dir().join("lockgate.db")).unwrap();
    let mut select = sqlite.prepare(select).unwrap();
    let rows = select.query_map([], |row| row.get::<_, Option<[u8; 24]>>(0)).unwrap();
    rows.filter_map(Result::unwrap).filter(|sample| *sample != [0; 24]).collect()
}

/// How many of `samples` are in the database or its log. Another process reads them, since closing
/// a file here would drop this one's locks.
fn found_in_files(database: &TestDatabase, samples: &HashSet<[u8; 24]>) -> usize {
    let files = ["lockgate.db", "lockgate.db-wal"].map(|name| database.dir().join(name));
    let bytes = Command::new("cat").args(files).output().unwrap().stdout;
    let starts: HashSet<_> = samples.iter().map(|sample| [sample[0], sample[1]]).collect();
    let is_start: Vec<_> = (0..=u16::MAX).map(|n| starts.contains(&n.to_be_bytes())).collect();
    let found = bytes.windows(24).filter(|window| {
        is_start[usize::from(window[0]) << 8 | usize::from(window[1])] && samples.contains(*window)
    });
    found.collect::<HashSet<_>>().len()
}

async fn allowing_and_asking() -> Fixture {
    let fixture = Fixture::with(bundle("allows", [guest(ALLOW)])).await;
    fixture
        .gate
        .runtime
        .bundles
        .publish(&fixture.admin, bundle("asks", [guest(ASK)]))
        .await
        .unwrap();
    fixture
}

async fn say(run: &Run, text: &str) {
    let intent = typed(json!({"id": "said", "type": "message", "text": text}));
    run.gate.runtime.core.messages.post_intent(&Caller::admin(), &run.id, intent).await.unwrap();
}

/// Calls that could still be opened, or confirm a guess at their arguments.
async fn calls_kept(fixture: &Fixture) -> i64 {
    let zeros = match fixture.database.is_postgres() {
        true => "decode(repeat('00', 32), 'hex')",
        false => "zeroblob(32)",
    };
    let kept = "sealed_evidence IS NOT NULL OR sealed_message IS NOT NULL";
    fixture.database.count(&format!("calls WHERE {kept} OR fingerprint <> {zeros}")).await
}

/// The runs' rows share pages, and approvals and erasures resize them, which makes SQLite move them.
#[tokio::test]
async fn nothing_that_opens_erased_or_expired_evidence_stays_in_the_files() {
    let (fixture, mut rng) = (allowing_and_asking().await, StdRng::seed_from_u64(1));
    let (gate, admin, database) = (&fixture.gate, &fixture.admin, &fixture.database);
    let mut runs = Vec::new();
    for number in 0..12 {
        runs.push(
            fixture.run(json!({"bundle": if number % 4 == 0 { "asks" } else { "allows" }})).await,
        );
        say(&runs[number], "refund the customer").await;
    }
    let mut decisions = Vec::new();
    for _ in 0..50 {
        let customer = |run| (run, refund(&"c".repeat(rng.random_range(1..60)), 1));
        let calls: Vec<(&Run, _)> = runs.iter().map(customer).collect();
        decisions.extend(join_all(calls.into_iter().map(|(run, of)| run.ask("refund", of))).await);
    }
    let sample = |select: String| match database.is_postgres() {
        true => HashSet::new(),
        false => samples(database, &select),
    };
    let nonces = |runs| sample(format!("SELECT {NONCE} FROM events WHERE {runs}"));
    let (mut erased, mut expired) = (nonces("run <= 8"), nonces("run > 8"));
    let cards = decisions.iter().filter(|decision| decision.approval_id.is_some());
    for voted in join_all(cards.map(|card| fixture.vote(card, Vote::Approve))).await {
        voted.unwrap();
    }
    let live = nonces("run > 8");
    erased.extend(nonces("run <= 8"));
    expired.extend(&live);
    let rests = sample("SELECT substr(sealed_evidence, 100, 24) FROM calls".into());

    for run in &runs[..8] {
        gate.runtime.run_ender.end_run(admin, &run.id).await.unwrap();
        gate.runtime.retention.erase_run_data(admin, &run.id).await.unwrap();
    }
    assert_eq!(calls_kept(&fixture).await, 200);
    fixture.assert_replays(&runs[8]).await;
    if !database.is_postgres() {
        assert_eq!((erased.len(), found_in_files(database, &erased)), (508, 0));
        assert_eq!(found_in_files(database, &live), 204);
    }

    fixture.advance_ms(401 * DAY_MS);
    gate.runtime.retention.erase_expired_evidence().await.unwrap();
    assert_eq!(calls_kept(&fixture).await, 0);
    let texts = "messages WHERE sealed_text IS NOT NULL OR header LIKE '%sha256%'";
    assert_eq!(database.count(texts).await, 0);
    if !database.is_postgres() {
        assert_eq!((expired.len(), found_in_files(database, &expired)), (254, 0));
        // Stray copies of the rest are rare, and useless.
        assert!(found_in_files(database, &rests) * 20 < rests.len());
    }
}

#[tokio::test]
async fn an_erasure_goes_in_batches_and_one_that_is_cut_short_is_finished() {
    let mut fixture = allowing_and_asking().await;
    let run = fixture.run(json!({})).await;
    let ids: Vec<_> = (0..300).map(|id| id.to_string()).chain(["last".into()]).collect();
    join_all(ids.iter().map(|id| run.call(id, "refund", refund("a", 1)))).await;
    fixture.gate.runtime.run_ender.end_run(&fixture.admin, &run.id).await.unwrap();
    let [fault, repair] = match fixture.database.is_postgres() {
        true => [
            "ALTER TABLE calls ADD CONSTRAINT broken CHECK (id <> 'last') NOT VALID",
            "ALTER TABLE calls DROP CONSTRAINT broken",
        ],
        false => [
            "CREATE TRIGGER broken BEFORE UPDATE ON calls WHEN old.id = 'last' BEGIN SELECT RAISE(FAIL, 'injected'); END",
            "DROP TRIGGER broken",
        ],
    };
    fixture.database.execute(fault).await;
    let erased = fixture.gate.runtime.retention.erase_run_data(&fixture.admin, &run.id).await;
    assert!(matches!(erased, Err(Error::Unavailable(_))), "{erased:?}");
    assert!((1..150).contains(&calls_kept(&fixture).await));

    fixture.database.execute(repair).await;
    fixture.restart().await;
    fixture.gate.runtime.retention.erase_expired_evidence().await.unwrap();
    assert_eq!((calls_kept(&fixture).await, fixture.database.count("erasures").await), (0, 0));
}

#[tokio::test]
async fn an_erased_runs_grants_go_too() {
    let definitions = "loop: {name: l, capabilities: [read_workspace, write_workspace]}
agents: {a: {role: editor, tools: [read_file, write_file]}}";
    let mut fixture = Fixture::with_definitions(definitions).await;
    let run = fixture.agent_run(json!({"loop": "l"})).await;
    let mut nonces = HashSet::new();
    for tool in ["read_file", "write_file"] {
        run.ask(tool, json!({"path": "a"})).await;
        if !fixture.database.is_postgres() {
            let select = "SELECT substr(holdings_head, 10, 24) FROM events";
            nonces.extend(samples(&fixture.database, select));
        }
    }
    fixture.restart().await;
    let (gate, admin, database) = (&fixture.gate, &fixture.admin, &fixture.database);
    let used = json!(
        gate.runtime.core.run_agents.run_agent(admin, &run.id).await.unwrap().permissions
    )["used"]
        .take();
    assert_eq!(used, json!(["read_workspace", "write_workspace"]));

    gate.runtime.run_ender.end_run(admin, &run.id).await.unwrap();
    gate.runtime.retention.erase_run_data(admin, &run.id).await.unwrap();
    assert_eq!(database.count("holdings").await, 0);
    if !database.is_postgres() {
        assert_eq!((nonces.len(), found_in_files(database, &nonces)), (2, 0));
    }
}

#[tokio::test]
async fn an_id_whose_evidence_has_expired_stays_taken() {
    let fixture = allowing_and_asking().await;
    let run = fixture.run(json!({"evidence": false})).await;
    run.call("1", "refund", refund("a", 1)).await;
    fixture.advance_ms(401 * DAY_MS);
    fixture.gate.runtime.retention.erase_expired_evidence().await.unwrap();
    let retry = run.call_when_compiled("1", "refund", &refund("a", 1)).await;
    assert_mentions(retry.unwrap_err(), "whose evidence has expired");
}

#[tokio::test]
async fn an_upgrade_drops_what_the_first_release_left_of_erased_evidence() {
    let database = TestDatabase::sqlite();
    let stored = fs::read(repository().join("tests/compat/0.1.0/sqlite.db")).unwrap();
    fs::write(database.dir().join("lockgate.db"), stored).unwrap();
    let nonces = |calls| {
        samples(
            &database,
            &format!("SELECT substr(sealed_evidence, 10, 24) FROM calls WHERE {calls}"),
        )
    };
    let (erased, kept) = (nonces("rowid % 2 = 0"), nonces("rowid % 2 = 1"));
    database.execute("UPDATE calls SET sealed_evidence = NULL WHERE rowid % 2 = 0").await;
    assert!(found_in_files(&database, &erased) > 0);

    let mut config = Config::new(lockgate_runtime::Config::new(
        database.url().parse().unwrap(),
        Keyring::random(),
    ));
    with_known_secrets(&mut config);
    let _gate = App::open(config).await.unwrap();
    assert_eq!(found_in_files(&database, &erased), 0);
    assert!(kept.is_subset(&samples(&database, &format!("SELECT {NONCE} FROM events"))));
}
