//! What is kept in memory: tenants share it unawares, and a miss costs only what its call needs.

use futures_util::future::join_all;
use lockgate_api::{Activation, Error};
use lockgate_engine::{Bundle, PolicyFiles};
use lockgate_gate::Verdict;
use lockgate_runtime::identity::Caller;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{
    Fixture, Output, Run, Server, TestDatabase, assert_mentions, eventually,
    guest::{ALLOW, DENY, bundle, bundle_of, guest, guest_with},
    refund, tools, typed,
};

const MEBIBYTE: u64 = 1 << 20;

/// A gate with its own cache of code on disk, and the smallest caches of bundles and tool sets.
async fn fixture() -> (Fixture, TempDir) {
    let dir = TempDir::new().unwrap();
    let fixture = Fixture::configured(bundle_of(&[ALLOW]), |config| {
        config.runtime.cache_dir = Some(dir.path().into());
        config.runtime.caches.bundle_bytes = MEBIBYTE;
        config.runtime.caches.tool_set_bytes = MEBIBYTE;
    });
    (fixture.await, dir)
}

/// A module of 200 KB that allows if its settings start with `y`.
fn module(filler: &str) -> Vec<u8> {
    guest_with(
        &format!(r#"(data (i32.const 20000) "{0}") (data "{0}")"#, filler.repeat(100_000)),
        "(global.set $state (i32.load8_u (local.get 0)))",
        &format!(
            "(if (result i32) (i32.eq (global.get $state) (i32.const 121)) (then {ALLOW}) (else {DENY}))"
        ),
    )
}

/// `configure` takes a few million fuel if the settings start with `s`.
fn slow_on_request(data: &str) -> Vec<u8> {
    let count = "(if (i32.eq (i32.load8_u (local.get 0)) (i32.const 115)) (then
        (loop $next (global.set $state (i32.add (global.get $state) (i32.const 1)))
            (br_if $next (i32.lt_u (global.get $state) (i32.const 500000))))))";
    guest_with(&format!(r#"(data "{data}")"#), count, ALLOW)
}

fn with_settings(module: &[u8], settings: &str) -> Bundle {
    with_each(module, &[settings.as_bytes()])
}

/// One policy for each of `settings`.
fn with_each(module: &[u8], settings: &[&[u8]]) -> Bundle {
    let policies = settings.iter().enumerate().map(|(number, settings)| PolicyFiles {
        name: format!("p{number}").parse().unwrap(),
        module: module.to_vec(),
        settings: settings.to_vec(),
    });
    Bundle::new("shared".parse().unwrap(), policies.collect()).unwrap()
}

/// The admin, in a new tenant.
async fn tenant(fixture: &Fixture, name: &str) -> Caller {
    let (runtime, name) = (&fixture.gate.runtime, name.parse().unwrap());
    runtime.tenants.create_tenant(&fixture.admin, &name).await.unwrap();
    runtime.authenticator.in_tenant(Caller::admin(), name).await.unwrap()
}

/// The owner of a new tenant.
async fn owner(fixture: &Fixture, name: &str) -> Caller {
    let (runtime, admin) = (&fixture.gate.runtime, tenant(fixture, name).await);
    let member = typed(json!({"roles": ["owner"]}));
    runtime.members.put_member(&admin, &"ann".parse().unwrap(), member).await.unwrap();
    let token = runtime.members.create_token(&admin, typed(json!({"member": "ann"}))).await;
    runtime.authenticator.authenticate(&token.unwrap().token).await.unwrap()
}

async fn try_run(fixture: &Fixture, caller: &Caller, bundle: &str) -> Result<Run, Error> {
    let new = typed(json!({"bundle": bundle, "tools": tools()}));
    Ok(fixture.run_from(fixture.gate.runtime.run_creator.create_run(caller, new).await?))
}

/// A run in a new tenant, which publishes the bundle first.
async fn run_of(fixture: &Fixture, name: &str, bundle: Bundle) -> Run {
    let admin = tenant(fixture, name).await;
    fixture.gate.runtime.bundles.publish(&admin, bundle).await.unwrap();
    try_run(fixture, &admin, "shared").await.unwrap()
}

async fn verdict(run: &Run) -> Verdict {
    run.ask("refund", refund("a", 1)).await.verdict
}

async fn metric(fixture: &Fixture, name: &str, cache: &str) -> u64 {
    let text = fixture.gate.runtime.core.render_metrics().await.unwrap();
    let series = format!("lockgate_cache_{name}{{cache=\"{cache}\"}} ");
    text.lines().find_map(|line| line.strip_prefix(&series)).expect(&text).parse().unwrap()
}

fn compilations(fixture: &Fixture) -> usize {
    fixture.gate.runtime.core.catalog.engine.compilation_count()
}

#[tokio::test]
async fn tenants_share_a_module_that_counts_once_and_keep_their_own_settings() {
    let ((mut fixture, _dir), module) = (fixture().await, module("a"));
    let (before, mut runs) = (compilations(&fixture), Vec::new());
    for number in 0..12 {
        let (answer, expected) = [("yes", Verdict::Allow), ("no", Verdict::Deny)][number % 2];
        let bundle = with_settings(&module, &format!("{answer} {number}"));
        runs.push((run_of(&fixture, &format!("t{number}"), bundle).await, expected));
    }
    assert_eq!(compilations(&fixture) - before, 1);
    for misses in [0, 12] {
        for (run, expected) in [&runs[..]; 2].concat() {
            assert_eq!(verdict(&fixture.rejoin(&run)).await, expected);
        }
        assert_eq!(metric(&fixture, "misses_total", "bundles").await, misses);
        let size = metric(&fixture, "size", "bundles").await;
        assert_eq!(size / module.len() as u64, 1, "{size}");
        fixture.restart().await;
    }
}

#[tokio::test]
async fn bundles_that_do_not_fit_are_evicted_and_loaded_again() {
    let ((fixture, _dir), mut runs) = (fixture().await, Vec::new());
    for filler in ["a", "b", "c", "d", "e", "f"] {
        runs.push(run_of(&fixture, filler, with_settings(&module(filler), "yes")).await);
    }
    for (run, misses) in [(&runs[5], 0), (&runs[0], 1), (&runs[0], 1), (&runs[5], 1)] {
        assert_eq!(verdict(run).await, Verdict::Allow);
        assert_eq!(metric(&fixture, "misses_total", "bundles").await, misses);
        assert!(metric(&fixture, "size", "bundles").await <= MEBIBYTE);
    }
    assert_eq!(metric(&fixture, "capacity", "bundles").await, MEBIBYTE);
}

#[tokio::test]
async fn only_policies_with_the_same_settings_share_a_snapshot() {
    let ((fixture, _dir), module) = (fixture().await, module("a"));
    let mut after_each = Vec::new();
    for (name, settings, expected) in
        [("a", "yes", Verdict::Allow), ("b", "yes", Verdict::Allow), ("c", "no", Verdict::Deny)]
    {
        let run = run_of(&fixture, name, with_settings(&module, settings)).await;
        let misses = async || metric(&fixture, "misses_total", "snapshots").await;
        let at_first = misses().await;
        eventually("a call from a snapshot", async || {
            let before = misses().await;
            assert_eq!(verdict(&run).await, expected);
            misses().await == before
        })
        .await;
        assert!(misses().await - at_first >= 32, "`{name}` did not earn its snapshot");
        after_each.push((compilations(&fixture), metric(&fixture, "size", "snapshots").await));
    }
    let [first, second, third] = after_each[..] else { panic!("{after_each:?}") };
    assert_eq!(second, first);
    assert!(third.0 == first.0 + 1 && third.1 > first.1, "{after_each:?}");
}

#[tokio::test]
async fn a_call_that_needs_full_effort_counts_as_one_miss() {
    let (fixture, _dir) = fixture().await;
    let run = run_of(&fixture, "a", with_each(&slow_on_request(""), &[b"quick", b"slow"])).await;
    for _ in 0..5 {
        assert_eq!(verdict(&run).await, Verdict::Allow);
    }
    assert_eq!(metric(&fixture, "misses_total", "snapshots").await, 2 * 5);
}

/// Two tenants push each bundle, and each push must compile this many times.
async fn assert_pushes_compile(pushes: &[(Bundle, usize)]) {
    let (fixture, _dir) = fixture().await;
    for caller in [owner(&fixture, "first").await, owner(&fixture, "second").await] {
        for (number, (bundle, expected)) in pushes.iter().enumerate() {
            let before = compilations(&fixture);
            fixture.gate.runtime.bundles.push(&caller, bundle.clone()).await.unwrap();
            assert_eq!(compilations(&fixture) - before, *expected, "{} {number}", caller.tenant);
        }
    }
}

#[tokio::test]
async fn a_members_push_compiles_as_much_whether_or_not_another_tenant_has_the_module() {
    let plain = guest(DENY);
    // Over 50 million fuel, so that the settings are compiled into a snapshot at once.
    let count = "(loop $next (global.set $state (i32.add (global.get $state) (i32.const 1)))
        (br_if $next (i32.lt_u (global.get $state) (i32.const 10000000))))";
    let slow = guest_with("", count, ALLOW);
    assert_pushes_compile(&[
        (with_settings(&plain, "one"), 1),
        (with_settings(&plain, "two"), 0),
        // Blobs that were stored in another role are still new.
        (with_each(&plain, &[&slow]), 0),
        (with_settings(&slow, "three"), 2),
        (with_settings(&slow, "one"), 1),
        (with_settings(&slow, "one"), 0),
    ])
    .await;
}

#[tokio::test]
async fn a_members_push_does_not_show_that_another_tenant_has_instrumented_a_large_module() {
    let [one, other] = ["a", "b"].map(|filler| slow_on_request(&filler.repeat(8 << 20)));
    assert_pushes_compile(&[
        (with_each(&one, &[b"quick", b"slow", b"slower"]), 2),
        (with_settings(&other, "quick"), 1),
        (with_settings(&other, "slow"), 1),
    ])
    .await;
}

#[tokio::test]
async fn a_digest_that_a_tenant_has_not_stored_is_answered_alike_whoever_has_it() {
    let (fixture, _dir) = fixture().await;
    let (runtime, stranger) = (&fixture.gate.runtime, owner(&fixture, "stranger").await);
    let theirs = bundle("shared", [guest(DENY)]);
    let (name, digest) = (theirs.reference().name, theirs.reference().digest);
    let answers = async || {
        let (text, limits) = (digest.to_string(), Default::default());
        let (catalog, urgency) = (&runtime.core.catalog, lockgate_engine::Urgency::Now);
        [
            try_run(&fixture, &stranger, &text).await.map(drop),
            runtime.bundles.pull(&stranger, &text).await.map(drop),
            runtime.bundles.activate(&stranger, &name, Activation::new(digest)).await.map(drop),
            catalog.loaded(&stranger.tenant, digest, limits, urgency).await.map(drop),
        ]
        .map(|answer| answer.unwrap_err().to_string())
    };
    let while_nobody_has_it = answers().await;
    assert_eq!(verdict(&run_of(&fixture, "holder", theirs).await).await, Verdict::Deny);
    assert_eq!(answers().await, while_nobody_has_it);
}

/// The tool `tN` takes only `{"n": N + offset}`.
fn many_tools(offset: usize) -> Value {
    let schema = |n| json!({"properties": {"n": {"const": n + offset}}, "required": ["n"]});
    (0..200).map(|n| json!({"name": format!("t{n}"), "inputSchema": schema(n)})).collect()
}

#[tokio::test]
async fn concurrent_misses_load_once_and_compile_only_the_called_schema() {
    let (mut fixture, _dir) = fixture().await;
    let run = fixture.run(json!({"tools": many_tools(0)})).await;
    fixture.restart().await;
    let run = fixture.rejoin(&run);
    for decision in join_all((0..16).map(|_| run.ask("t7", json!({"n": 7})))).await {
        assert_eq!(decision.verdict, Verdict::Allow);
    }
    for cache in ["runs", "bundles", "tool_sets", "schemas"] {
        assert_eq!(metric(&fixture, "misses_total", cache).await, 1, "{cache}");
    }
}

#[tokio::test]
async fn tool_sets_that_do_not_fit_answer_alike_and_keep_their_compiled_schemas() {
    let ((fixture, _dir), mut runs) = (fixture().await, Vec::new());
    for offset in 0..8 {
        runs.push(fixture.run(json!({"tools": many_tools(offset)})).await);
    }
    for (offset, run) in runs.iter().enumerate().cycle().take(16) {
        assert_eq!(run.ask("t1", json!({"n": offset + 1})).await.verdict, Verdict::Allow);
        assert_eq!(run.ask("t1", json!({"n": offset})).await.verdict, Verdict::Deny);
    }
    assert!(metric(&fixture, "misses_total", "tool_sets").await >= 4);
    assert!(metric(&fixture, "size", "tool_sets").await <= MEBIBYTE);
    assert_eq!(metric(&fixture, "misses_total", "schemas").await, 8);
}

#[test]
fn a_cache_that_is_too_small_stops_the_server_from_starting() {
    for (variable, value, expected) in [
        ("LOCKGATE_CACHES_TOOL_SET_BYTES", "256", "caches.tool_set_bytes: is in bytes"),
        ("LOCKGATE_CACHES_RUNS", "99", "caches.runs: must be at least 100, not 99"),
        ("LOCKGATE_CACHES_BUNDLE_BYTES", "1G", "BUNDLE_BYTES: expected a whole number"),
    ] {
        let database = TestDatabase::sqlite();
        let output = Output::of(Server::without_bundles(&database).env(variable, value), "");
        assert_mentions(output.exits(2), expected);
    }
}
