//! Decimal totals and time zones, as the host keeps and records them.

use std::sync::Arc;

use futures_util::future::join_all;
use lockgate_engine::{RunPolicies, Totals};
use lockgate_gate::{
    Arguments, Call, CallFacts, Counter, Effort, FrozenRun, Inputs, Policies, RecordedFacts, RunId,
    ToolSet, Verdict, ZoneRead,
};
use serde_json::{Value, json};

use crate::support::{Fixture, PAYMENTS_TOOLS, PolicyDir, Run, brief, repository};

const DAILY: &str = "default: allow
counters:
  refunded: {tool: refund, scope: tenant, per: day, add: amount}
rules:
  - {name: limit, verdict: deny, tool: refund, counters: {refunded: {above: 100}}}
";

async fn run_of(fixture: &Fixture) -> Run {
    fixture.run(json!({"tools": PAYMENTS_TOOLS.parse::<Value>().unwrap()["tools"]})).await
}

async fn is_allowed(run: &Run, amount: &str) -> bool {
    let arguments = format!(r#"{{"customer": "a", "amount": {amount}}}"#).parse().unwrap();
    run.ask("refund", arguments).await.verdict == Verdict::Allow
}

#[tokio::test]
async fn fractions_add_exactly_across_concurrent_runs_and_replay() {
    let fixture = Fixture::with(PolicyDir::of_rules(DAILY).bundle()).await;
    let runs = join_all((0..12).map(|_| run_of(&fixture))).await;
    let allowed = join_all(runs.iter().map(|run| is_allowed(run, "9.99"))).await;
    assert_eq!(allowed.into_iter().filter(|is_allowed| *is_allowed).count(), 10);
    for (amount, expected) in [
        ("0.100000000000000001", false),
        ("0.099999999999999999", true),
        ("0.000000000000000001", true),
        ("1e-30", false),
        ("0", true),
    ] {
        assert_eq!(is_allowed(&runs[0], amount).await, expected, "{amount}");
    }
    fixture.assert_replays(&runs[0]).await;
}

#[tokio::test]
async fn a_total_that_the_released_module_kept_goes_on() {
    let dir = PolicyDir::new("released.wasm", "rules.yaml", &[("rules.yaml", DAILY)]);
    std::fs::copy(
        repository().join("tests/modules/rules-0.1.0.wasm"),
        dir.path.join("released.wasm"),
    )
    .unwrap();
    let fixture = Fixture::with(dir.bundle()).await;
    assert!(is_allowed(&run_of(&fixture).await, "60").await);
    fixture
        .gate
        .runtime
        .bundles
        .publish(&fixture.admin, PolicyDir::of_rules(DAILY).bundle())
        .await
        .unwrap();
    let run = run_of(&fixture).await;
    assert!(!is_allowed(&run, "40.01").await && is_allowed(&run, "40").await);
}

struct Zero;

impl Totals for Zero {
    fn total(&self, _: &Counter) -> u64 {
        0
    }
}

#[tokio::test]
async fn a_replay_uses_the_zones_offset_that_was_recorded() {
    let policy =
        "package main\nallow if time.clock([1782894600000000000, \"Europe/Berlin\"])[0] == 10\n";
    let bundle = PolicyDir::new("builtin:rego", "policy.rego", &[("policy.rego", policy)]).bundle();
    let fixture = Fixture::with(bundle.clone()).await;
    let run = run_of(&fixture).await;
    assert_eq!(
        brief(&run.ask("get_customer", json!({"customer": "a"})).await),
        "allow policy allowed"
    );
    fixture.assert_replays(&run).await;

    let (engine, loaded) =
        fixture.gate.trials.inspect(&fixture.admin, bundle.reference().digest).await.unwrap();
    let limits = *fixture.gate.limits();
    let tools = ToolSet::parse(ToolSet::array_in(PAYMENTS_TOOLS).unwrap().get(), &limits).unwrap();
    let run = Arc::new(FrozenRun::bare(
        RunId::from_bytes([0; 16]),
        bundle.reference(),
        tools.digest(),
        limits,
    ));
    let arguments = Arguments::parse(Some("{}"), &limits).unwrap();
    let call = Call { id: "1".parse().unwrap(), tool: "pay".into(), arguments, site: None };
    let (state, observed) = Default::default();
    let inputs = Inputs {
        platform: &lockgate_engine::builtin::PLATFORM,
        run: &run,
        tools: &tools,
        state: &state,
        observed: &observed,
        call: &call,
        now_ms: 0,
        approved: &[],
    };
    let policies = RunPolicies {
        engine,
        run: Arc::clone(&run),
        bundles: vec![loaded],
        totals: Arc::new(Zero),
        tables: Arc::new(lockgate_engine::RecordedReads::default()),
        history: Arc::new(lockgate_engine::RecordedReads::default()),
        observer: None,
    };
    let tool = tools.get("pay").unwrap();
    let answer = |facts: CallFacts| {
        policies.evaluate(&inputs, tool, &facts, Effort::Full).unwrap().remove(0)
    };
    let replayed = |reads: Vec<ZoneRead>| {
        let (json, reading, reach, path_matches) = Default::default();
        answer(CallFacts::recorded(RecordedFacts {
            json,
            reading,
            reach,
            path_matches,
            result_counts: Vec::new(),
            zone_reads: vec![reads],
        }))
    };

    let first = answer(CallFacts::new(&run, tool, &call, Effort::Full));
    assert_eq!(json!(first.zone_reads[0].offset), json!({"seconds": 7200, "abbreviation": "CEST"}));
    assert_eq!(replayed(first.zone_reads.clone()), first);
    let mut without_summer_time = first.zone_reads;
    without_summer_time
        .iter_mut()
        .flat_map(|read| &mut read.offset)
        .for_each(|offset| offset.seconds = 3600);
    assert_eq!(replayed(without_summer_time).verdict.parts().0, "deny");
    assert_eq!(replayed(Vec::new()).verdict.parts().0, "error");
}
