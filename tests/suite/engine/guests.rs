//! Guests that misbehave, and the engine's promises to those that do not.

use std::sync::Arc;

use lockgate_authoring::simulation::{GivenTables, SimulatedCall, SimulatedRuns};
use lockgate_engine::{Engine, EngineOptions, Urgency};
use lockgate_gate::{Arguments, Call, FrozenRun, RunId, ToolSet, Verdict};
use serde_json::json;

use crate::support::{
    Fixture, assert_mentions, brief, eventually, example,
    guest::{ALLOW, ASK, DENY, LOOP, bundle, bundle_of, guest, guest_with, on_refund},
    refund, refunds, tools,
};

fn message(address: u32, length: u32) -> String {
    format!(
        "(i32.store (i32.const 76) (i32.const {address})) (i32.store (i32.const 80) (i32.const {length})) {DENY}"
    )
}

#[tokio::test]
async fn a_failing_guest_denies_that_one_call() {
    let items =
        "(table 1 funcref) (func $recurse (result i32) (i32.add (call $recurse) (i32.const 1)))";
    let many_counters = "(loop $next (local.set $count (i32.add (local.get $count) (i32.const 1)))
        (drop (call $total (i32.const 0) (i32.const 0) (local.get $count))) (br $next)) (i32.const 0)";
    let bad_group = format!("(i32.store8 (i32.const 88) (i32.const 1)) {ASK}");
    let fixture = Fixture::configured(bundle_of(&[ALLOW]), |config| {
        config.runtime.limits.guest.deadline_ms = 60_000
    })
    .await;
    for (body, code) in [
        (LOOP, "out_of_fuel"),
        ("(call $recurse)", "stack_overflow"),
        (
            "(loop $more (drop (memory.grow (i32.const 16))) (br $more)) (i32.const 0)",
            "out_of_memory",
        ),
        ("(drop (table.grow (ref.null func) (i32.const 200000))) (i32.const 0)", "out_of_memory"),
        ("unreachable", "trap"),
        ("(i32.load (i32.const -4))", "trap"),
        (&message(0, 16 * 1024 + 1), "invalid_answer"),
        (
            &format!("(drop (memory.grow (i32.const 1700))) {}", message(1 << 20, 100 << 20)),
            "invalid_answer",
        ),
        (
            &format!("(i32.store8 (i32.const 600) (i32.const 255)) {}", message(600, 1)),
            "invalid_answer",
        ),
        ("(call $verdict (i32.const 1) (local.get 2) (local.get 3))", "invalid_answer"),
        ("(call $verdict (i32.const 9) (i32.const 0) (i32.const 0))", "invalid_answer"),
        (&bad_group, "invalid_answer"),
        ("(loop $again (drop (call $now)) (br $again)) (i32.const 0)", "context_misuse"),
        (many_counters, "context_misuse"),
    ] {
        fixture
            .gate
            .runtime
            .bundles
            .publish(&fixture.admin, bundle("test", [guest_with(items, "", &on_refund(body))]))
            .await
            .unwrap();
        let run = fixture.run(json!({})).await;
        let denied = run.call("1", "refund", refund("a", 1)).await;
        assert_eq!(brief(&denied), format!("deny policy_error {code}"), "{body}");
        assert!(denied.reason.message.len() < 500, "{}", denied.reason.message);
        assert_eq!(
            run.call("2", "find_order", json!({"order": "1"})).await.verdict,
            Verdict::Allow
        );
    }
}

#[tokio::test]
async fn the_deadline_stops_what_fuel_does_not() {
    let fixture = Fixture::configured(bundle_of(&[LOOP]), |config| {
        config.runtime.limits.guest.fuel = u64::MAX / 100;
        config.runtime.limits.guest.deadline_ms = 100;
    });
    let fixture = fixture.await;
    let run = fixture.run(json!({})).await;
    assert_eq!(brief(&run.call("1", "refund", refund("a", 1)).await), "deny policy_error deadline");
}

#[tokio::test]
async fn a_guest_within_its_limits_is_not_hurried() {
    let count_to_ten_million = format!(
        "(drop (memory.grow (i32.const 1600)))
         (loop $next (br_if $next (i32.lt_u (local.tee $count (i32.add (local.get $count) (i32.const 1))) (i32.const 10000000))))
         {}",
        message(0, 16 * 1024)
    );
    let fixture = Fixture::with(bundle_of(&[&count_to_ten_million])).await;
    let run = fixture.run(json!({})).await;
    assert_eq!(brief(&run.call("1", "refund", refund("a", 1)).await), "deny policy nope");
}

#[tokio::test]
async fn a_call_starts_from_the_configured_state_with_or_without_a_snapshot() {
    let configure = "(global.set $state (i32.const 7)) (i32.store (i32.const 700) (i32.const 9))";
    let evaluate = format!(
        "(if (result i32) (i32.eq (i32.mul (global.get $state) (i32.load (i32.const 700))) (i32.const 63))
           (then (global.set $state (i32.const 0)) (i32.store (i32.const 700) (i32.const 0)) {ALLOW}) (else {DENY}))"
    );
    let mutates_a_table =
        "(table 1 funcref) (func $unused (table.set (i32.const 0) (ref.null func)))";
    let mut fuel = Vec::new();
    for (items, is_snapshotted) in [("", true), (mutates_a_table, false)] {
        let bundle = bundle("test", [guest_with(items, configure, &evaluate)]);
        let engine = Engine::new(&EngineOptions::default()).unwrap();
        let loaded = engine.load(&bundle, &Default::default(), Urgency::Now).unwrap();
        engine.snapshot(&loaded);
        assert_eq!(loaded.is_snapshotted(), is_snapshotted);

        let fixture = Fixture::with(bundle).await;
        let run = fixture.run(json!({})).await;
        for id in ["1", "2", "3"] {
            assert_eq!(run.call(id, "refund", refund("a", 1)).await.verdict, Verdict::Allow);
        }
        fuel.push(run.events().await[2]["modules"][0]["fuel"].clone());
    }
    assert_eq!(fuel[0], fuel[1]);
}

#[tokio::test]
async fn the_context_answers_from_the_frozen_run() {
    let tell =
        |from: u32| format!("(i64.store (i32.const 76) (i64.load (i32.const {from}))) {DENY}");
    let flag = |function: &str| {
        format!("(if (result i32) (call ${function}) (then {} ) (else {DENY}))", message(512, 4))
    };
    let fixture = Fixture::with(bundle_of(&[ALLOW])).await;
    for (body, options, told) in [
        (
            format!(
                "(call $attribute (i32.const 520) (i32.const 5) (i32.const 800)) {}",
                tell(804)
            ),
            json!({"attributes": {"other": "ada"}}),
            "ada",
        ),
        (
            format!("(call $tier (i32.const 800)) {}", tell(800)),
            json!({"trust_tier": "read_only"}),
            "read_only",
        ),
        (format!("(call $tier (i32.const 800)) {}", tell(800)), json!({}), "standard"),
        (flag("autonomous"), json!({"autonomous": true}), "nope"),
        (flag("autonomous"), json!({}), ""),
        (flag("reads_only"), json!({}), "nope"),
    ] {
        fixture
            .gate
            .runtime
            .bundles
            .publish(&fixture.admin, bundle("test", [guest(&body)]))
            .await
            .unwrap();
        let decision =
            fixture.run(options).await.call("1", "find_order", json!({"order": "1"})).await;
        assert_eq!(
            (brief(&decision).as_str(), decision.reason.message.as_str()),
            ("deny policy nope", told),
            "{body}"
        );
    }
}

#[test]
fn what_is_not_a_policy_is_refused_at_load_with_the_cause() {
    let wat = |text: &str| wat::parse_str(text).unwrap();
    let exporting = |imports: &str| {
        wat(&format!(
            r#"(component {imports}
                 (core module $m (func (export "f"))) (core instance $i (instantiate $m))
                 (func (export "configure") (canon lift (core func $i "f")))
                 (func (export "evaluate") (canon lift (core func $i "f"))))"#
        ))
    };
    let refuses = "(i32.store8 (i32.const 0) (i32.const 1)) (i32.store (i32.const 4) (i32.const 512)) (i32.store (i32.const 8) (i32.const 4))";
    let engine = Engine::new(&EngineOptions::default()).unwrap();
    let limits = crate::support::typed(json!({"fuel": 100_000, "module_bytes": 10_000}));
    for (module, cause) in [
        (Vec::new(), "is not WebAssembly"),
        (b"package lockgate:policy;".into(), "is not WebAssembly"),
        (wat("(module)"), "a core module, not a component"),
        (guest(ALLOW)[..200].into(), "is not a component that can run here"),
        (wat("(component)"), "does not export `evaluate`"),
        (exporting(""), "does not match the `lockgate:policy` world"),
        (
            exporting(r#"(import "acme:net/http" (instance (export "get" (func))))"#),
            "acme:net/http",
        ),
        (
            exporting(r#"(import "wasi:keyvalue/store@0.2.0" (instance (export "f" (func))))"#),
            "wasi:keyvalue/store",
        ),
        (
            exporting(r#"(import "wasi:cli/exit@0.3.0" (instance (export "exit" (func))))"#),
            "wasi:cli/exit@0.3.0",
        ),
        (guest_with("", refuses, ALLOW), "refused its settings: nope"),
        (guest_with("", "(drop (call $now))", ALLOW), "called `context` before"),
        (guest_with("", "(loop $again (br $again))", ALLOW), "passed the fuel limit"),
        (guest_with("(func $boom unreachable) (start $boom)", "", ALLOW), "while starting"),
        (vec![0; 10_001], "size limit of 10000"),
    ] {
        let error =
            engine.load(&bundle("test", [module]), &limits, Urgency::Now).err().expect(cause);
        assert_mentions(&error, "policy `p0` of bundle `test`");
        assert_mentions(&error, cause);
    }
}

#[test]
fn compiled_code_is_found_on_disk_by_the_next_engine() {
    let dir = tempfile::TempDir::new().unwrap();
    let options = EngineOptions { cache_dir: Some(dir.path().into()), ..EngineOptions::default() };
    let hits = [(); 2].map(|()| {
        let engine = Engine::new(&options).unwrap();
        let loaded = engine.load(&example("airline"), &Default::default(), Urgency::Now).unwrap();
        engine.snapshot(&loaded);
        assert!(loaded.is_snapshotted());
        engine.cache_hits()
    });
    // The instrumented module, and its snapshot.
    assert_eq!(hits, [0, 2]);
}

#[tokio::test]
async fn new_settings_take_no_compiling_and_a_busy_policy_earns_a_snapshot() {
    let dir = tempfile::TempDir::new().unwrap();
    let options = EngineOptions { cache_dir: Some(dir.path().into()), ..EngineOptions::default() };
    let load = |engine: &Engine, limit| {
        Arc::new(
            engine.load(&refunds("r", limit), &Default::default(), Urgency::Background).unwrap(),
        )
    };
    load(&Engine::new(&options).unwrap(), 1);
    let engine = Arc::new(Engine::new(&options).unwrap());
    let versions = [500, 600, 700].map(|limit| load(&engine, limit));
    assert_eq!(engine.cache_hits(), 1);

    let tools = ToolSet::parse(&tools().to_string(), &Default::default()).unwrap();
    let run = Arc::new(FrozenRun::bare(
        RunId::from_bytes([0; 16]),
        versions[0].reference().clone(),
        tools.digest(),
        Default::default(),
    ));
    let answers = || {
        let arguments = Arguments::parse(Some(&refund("a", 300).to_string()), &run.limits).unwrap();
        let call = Call { id: "1".parse().unwrap(), tool: "refund".into(), arguments, site: None };
        SimulatedRuns::new(engine.clone(), versions[0].clone(), Arc::new(GivenTables::default()))
            .decide(SimulatedCall { run: &run, tools: &tools, call: &call, now_ms: 0 }, &[])
            .unwrap()
            .answers
    };
    let cold = answers();
    assert!(!versions[0].is_snapshotted());
    eventually("a snapshot", async || answers() == cold && versions[0].is_snapshotted()).await;
    assert_eq!(answers(), cold, "the verdict and the fuel are the same from a snapshot");
    assert!(!versions[1].is_snapshotted());
}
