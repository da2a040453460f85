//! Damage to the compile cache costs a compilation, and never a verdict.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use lockgate_authoring::simulation::{GivenTables, SimulatedCall, SimulatedRuns};
use lockgate_engine::{Engine, EngineOptions, Urgency};
use lockgate_gate::{Arguments, Call, FrozenRun, RunId, ToolSet, Verdict};
use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::json;

use crate::support::{
    Output, Server, TestDatabase, assert_mentions, env_number,
    guest::{ALLOW, DENY, bundle, guest_with},
    lockgate, refund, tools,
};

fn files_in(dir: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path());
    let mut files: Vec<_> =
        entries.flat_map(|path| if path.is_dir() { files_in(&path) } else { vec![path] }).collect();
    files.sort();
    files
}

fn flip_a_bit(file: &Path, random: &mut StdRng) {
    let mut bytes = fs::read(file).unwrap();
    let bit = random.random_range(0..8 * bytes.len());
    bytes[bit / 8] ^= 1 << (bit % 8);
    fs::write(file, bytes).unwrap();
}

/// Evaluates a call in a new engine, before and after the snapshot. Returns its hits in the cache.
fn evaluate_with_cache(dir: &Path) -> usize {
    let configure = "(i32.store (i32.const 700) (i32.const 500))";
    let evaluate = format!(
        "(if (result i32) (i32.eq (i32.load (i32.const 700)) (i32.const 500)) (then {DENY}) (else {ALLOW}))"
    );
    let bundle = bundle("test", [guest_with("", configure, &evaluate)]);
    let options = EngineOptions { cache_dir: Some(dir.into()), instances: 1, reporter: None };
    let engine = Arc::new(Engine::new(&options).unwrap());
    let loaded = Arc::new(engine.load(&bundle, &Default::default(), Urgency::Now).unwrap());
    let tools = ToolSet::parse(&tools().to_string(), &Default::default()).unwrap();
    let id = RunId::from_bytes([0; 16]);
    let run = Arc::new(FrozenRun::bare(id, bundle.reference(), tools.digest(), Default::default()));
    let arguments = Arguments::parse(Some(&refund("a", 9000).to_string()), &run.limits).unwrap();
    let call = Call { id: "1".parse().unwrap(), tool: "refund".into(), arguments, site: None };
    for is_snapshotted in [false, true] {
        assert_eq!(loaded.is_snapshotted(), is_snapshotted);
        let evaluated =
            SimulatedRuns::new(engine.clone(), loaded.clone(), Arc::new(GivenTables::default()))
                .decide(SimulatedCall { run: &run, tools: &tools, call: &call, now_ms: 0 }, &[]);
        let outcome = evaluated.unwrap().outcome;
        assert_eq!((outcome.verdict, outcome.reason.code.as_str()), (Verdict::Deny, "nope"));
        engine.snapshot(&loaded);
    }
    engine.cache_hits()
}

#[test]
fn no_flipped_bit_in_code_or_a_snapshot_is_ever_loaded() {
    let dir = tempfile::tempdir().unwrap();
    assert_eq!([(); 2].map(|()| evaluate_with_cache(dir.path())), [0, 2]);
    let files = files_in(dir.path());
    for seed in 0..env_number("LOCKGATE_TEST_STEPS").unwrap_or(40) {
        let mut random = StdRng::seed_from_u64(seed);
        flip_a_bit(&files[random.random_range(0..files.len())], &mut random);
        // The other file still serves, since the one that the last round damaged was replaced.
        assert_eq!(evaluate_with_cache(dir.path()), 1, "seed {seed}");
    }
    let whole = fs::read(&files[0]).unwrap();
    for damaged in [&[][..], &whole[..20], &whole[..whole.len() / 2], &fs::read(&files[1]).unwrap()]
    {
        fs::write(&files[0], damaged).unwrap();
        assert_eq!(evaluate_with_cache(dir.path()), 1);
    }
    assert_eq!((evaluate_with_cache(dir.path()), files_in(dir.path())), (2, files));
}

#[tokio::test]
async fn a_damaged_file_is_reported_and_the_limit_still_holds() {
    let (dir, mut random) = (tempfile::tempdir().unwrap(), StdRng::seed_from_u64(1));
    let mut damage = || files_in(dir.path()).iter().for_each(|file| flip_a_bit(file, &mut random));
    let call = json!({"tool_call_id": "1", "tool": "refund", "arguments": refund("a", 9000)});
    let check = || {
        let mut check = lockgate(&["check", "--json", "--bundle=examples/refunds"]);
        check.args(["--tools=examples/refunds/tools.json", "-"]);
        let output = Output::of(check.env("LOCKGATE_CACHE_DIR", dir.path()), call.to_string());
        assert_eq!(output.json_lines()[0]["reason"]["code"], "daily_limit");
        output.stderr
    };
    assert_eq!(check(), "");
    damage();
    assert_mentions(check(), "does not match its digest");
    assert_eq!(check(), "");

    damage();
    let database = TestDatabase::new().await;
    let server = Server::spawn(Server::command(&database).env("LOCKGATE_CACHE_DIR", dir.path()));
    let (run, token) = server.run(json!({})).await;
    let decision = server.post(&format!("{run}/calls"), &token, &call).await.json;
    assert_eq!(decision["reason"]["code"], "daily_limit");
    server.logged("does not match its digest").await;
}
