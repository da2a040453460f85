//! What a policy may do on the thread that read its call.

use std::sync::Arc;

use lockgate_engine::{Engine, EngineOptions, RecordedReads, RunPolicies, Urgency, builtin};
use lockgate_gate::{
    Arguments, Call, CallFacts, Effort, FrozenRun, Inputs, Limits, Policies, RunId, ToolSet,
    Unfinished,
};

use crate::support::guest::{ALLOW, bundle, guest_with};

/// 40 MiB, which is past what a quick evaluation may take.
const GROW: &str = "(drop (memory.grow (i32.const 640)))";

fn is_quick(configure: &str, evaluate: &str) -> bool {
    let (engine, limits) = (Engine::new(&EngineOptions::default()).unwrap(), Limits::default());
    let bundle = bundle("test", [guest_with("", configure, evaluate)]);
    let loaded = engine.load(&bundle, &limits.guest, Urgency::Now).unwrap();
    engine.snapshot(&loaded);
    let tools = r#"[{"name": "pay", "inputSchema": {"type": "object"}}]"#;
    let tools = ToolSet::parse(tools, &limits).unwrap();
    let id = RunId::from_bytes([0; 16]);
    let run = Arc::new(FrozenRun::bare(id, bundle.reference(), tools.digest(), limits));
    let arguments = Arguments::parse(Some("{}"), &limits).unwrap();
    let call = Call { id: "1".parse().unwrap(), tool: "pay".into(), arguments, site: None };
    let (state, observed) = Default::default();
    let inputs = Inputs {
        platform: &builtin::PLATFORM,
        run: &run,
        tools: &tools,
        state: &state,
        observed: &observed,
        call: &call,
        now_ms: 0,
        approved: &[],
    };
    let reads = Arc::new(RecordedReads::default());
    let policies = RunPolicies {
        engine: engine.into(),
        run: Arc::clone(&run),
        bundles: vec![loaded.into()],
        totals: reads.clone(),
        tables: reads.clone(),
        history: reads,
        observer: None,
    };
    let tool = tools.get("pay").unwrap();
    let facts = CallFacts::new(&run, tool, &call, Effort::Quick);
    let attempt = || policies.evaluate(&inputs, tool, &facts, Effort::Quick);
    // On a busy machine one attempt can pass its deadline.
    (0..10).any(|_| !matches!(attempt(), Err(Unfinished::NeedsFullEffort)))
}

#[test]
fn only_the_memory_that_a_call_adds_to_its_snapshot_makes_it_slow() {
    assert!(is_quick(GROW, ALLOW));
    assert!(!is_quick("", &format!("{GROW} {ALLOW}")));
}
