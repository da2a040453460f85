//! What each release made, in tests/compat, which every later one must open, verify, replay and run.

mod commands;
mod exchange;
mod make;
mod openapi;
mod wit;

use std::{collections::BTreeMap, fs, path::PathBuf};

use lockgate_engine::builtin;
use lockgate_gate::Digest;
use lockgate_ledger::Checkpoint;
use lockgate_runtime::{Clock, identity::Caller, secrets::Keyring};
use lockgate_server::{App, Config};
use serde::{Deserialize, Serialize};
use serde_json::json;

use self::exchange::{Api, Exchange};
use crate::support::{
    ADMIN_TOKEN, Archive, Output, TestDatabase, assert_mentions, lockgate, repository,
};

/// Public, like all that it seals here.
const EVIDENCE_KEY: &str = "00112233445566778899aabbccddeeff00112233445566778899aabbccddeeff";

/// What a server answered, starting from a database as it was saved.
#[derive(Serialize, Deserialize)]
struct Recording {
    now_ms: u64,
    checkpoint: String,
    decisions: u64,
    exchanges: Vec<Exchange>,
}

fn releases() -> Vec<PathBuf> {
    let entries = fs::read_dir(repository().join("tests/compat")).unwrap();
    let releases: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    assert!(!releases.is_empty());
    releases
}

fn kind(database: &TestDatabase) -> &'static str {
    if database.is_postgres() { "postgres" } else { "sqlite" }
}

pub fn with_known_secrets(config: &mut Config) {
    config.runtime.keyring = Keyring::parse(EVIDENCE_KEY, "the key").unwrap();
    config.runtime.admin_token = Some(Digest::of(ADMIN_TOKEN));
}

#[tokio::test]
async fn each_releases_database_opens_whole_and_its_runs_go_on() {
    for release in releases() {
        let database = TestDatabase::new().await;
        if database.is_postgres() {
            database.execute(&fs::read_to_string(release.join("postgres.sql")).unwrap()).await;
        } else {
            fs::copy(release.join("sqlite.db"), database.dir().join("lockgate.db")).unwrap();
        }
        let recording = fs::read(release.join(format!("{}.json", kind(&database)))).unwrap();
        let Recording { now_ms, checkpoint, decisions, exchanges } =
            serde_json::from_slice(&recording).unwrap();

        let mut config = Config::new(lockgate_runtime::Config::new(
            database.url().parse().unwrap(),
            Keyring::random(),
        ));
        with_known_secrets(&mut config);
        config.runtime.clock = Clock::new(move || now_ms);
        let gate = App::open(config).await.unwrap();
        let api = Api::of(&gate).await;
        for exchange in &exchanges {
            api.repeat(exchange).await;
        }

        let archive = Archive::export(&gate, &Caller::admin(), json!({})).await;
        let since = Checkpoint::open(&checkpoint, Some(std::slice::from_ref(&archive.key)));
        archive.verify_with(|demands| demands.since = Some(since.unwrap())).unwrap();
        let replayed = archive.replay();
        assert_eq!((replayed.matched, replayed.mismatched), (decisions, 0), "{replayed:?}");
    }
}

#[test]
fn each_releases_export_verifies_and_replays() {
    for release in releases() {
        let run = |args| Output::of(lockgate(args).current_dir(&release), "").exits(0);
        run(&["audit", "verify", "export.jsonl", "--key", "export.key"]);
        run(&["audit", "replay", "export.jsonl", "--key", "export.key"]);
    }
}

#[test]
fn each_releases_bundles_keep_their_digests_and_pass_their_cases() {
    for release in releases() {
        let run = |args: &[&str]| Output::of(lockgate(args).current_dir(&release), "").exits(0);
        let digests = fs::read_to_string(release.join("digests.txt")).unwrap();
        let digests = digests.lines().map(|line| line.split_once(' ').unwrap());
        // `locked` holds no modules of its own, and has the next test.
        for (bundle, digest) in digests.filter(|(bundle, _)| *bundle != "locked") {
            let read = make::bundle_digest(&release.join(bundle));
            assert_eq!(read.to_string(), digest, "{bundle}");
        }
        run(&["bundle", "verify", "packed.tar", "--key", "packed.key.pub"]);
        for bundle in ["packed.tar", "module"] {
            let args =
                ["check", "--bundle", bundle, "--tools", "module/tools.json", "module/calls.jsonl"];
            assert_mentions(run(&args), "2 allow, 1 require_approval, 3 deny");
        }
        run(&["policy", "test", "rules"]);
    }
}

#[test]
fn each_releases_lock_is_current_or_is_refused_with_the_command_that_pins_it_again() {
    for release in releases() {
        let (locked, scratch) = (release.join("locked"), tempfile::tempdir().unwrap());
        let lock = fs::read_to_string(locked.join("bundle.lock")).unwrap();
        let pins: BTreeMap<String, Digest> = toml::from_str(&lock).unwrap();
        // A stored bundle may hold this module, and its runs must go on being created.
        assert!(builtin::applies_permission_policies(pins["builtin:tool-permissions"]));
        if pins.iter().all(|(name, pin)| *pin == Digest::of(builtin::module(name).unwrap())) {
            let digests = fs::read_to_string(release.join("digests.txt")).unwrap();
            assert_mentions(digests, &format!("locked {}", make::bundle_digest(&locked)));
            continue;
        }
        for file in ["bundle.toml", "bundle.lock"] {
            fs::copy(locked.join(file), scratch.path().join(file)).unwrap();
        }
        let run = |args: &[&str]| Output::of(lockgate(args).current_dir(&scratch), "");
        assert_mentions(run(&["bundle", "pack"]).exits(2), "run `lockgate bundle lock .`");
        let pinned = run(&["bundle", "lock", "."]).exits(0);
        assert_mentions(pinned, &make::bundle_digest(scratch.path()).to_string());
    }
}

#[test]
fn the_first_releases_language_modules_are_warned_about() {
    let lock = repository().join("tests/compat/0.1.0/locked/bundle.lock");
    let pins: BTreeMap<String, Digest> =
        toml::from_str(&fs::read_to_string(lock).unwrap()).unwrap();
    for name in ["builtin:rules", "builtin:rego", "builtin:cedar"] {
        assert_mentions(builtin::outdated(pins[name]).unwrap(), name);
        assert_eq!(builtin::outdated(Digest::of(builtin::module(name).unwrap())), None);
    }
}
