//! One evaluation in a fresh instance, against `opa bench` on the same call.

use std::{
    collections::BTreeMap,
    fs,
    path::Path,
    process::Command,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use lockgate_engine::{Bundle, Engine, EngineOptions, RunPolicies, Totals};
use lockgate_gate::{
    Arguments, Call, CallFacts, Counter, Digest, Effort, FrozenRun, Inputs, Limits, Policies,
    RunId, RunState, ToolSet, TrustTier, judge,
};

use crate::{
    Args,
    airline::{self, Airline},
};

/// From the rule that OPA reaches first to the one that it reaches last.
const TOOLS: [&str; 5] = [
    "get_user_details",
    "send_certificate",
    "book_reservation",
    "update_reservation_flights",
    "update_reservation_baggages",
];

struct NoTotals;

impl Totals for NoTotals {
    fn total(&self, _: &Counter) -> u64 {
        0
    }
}

/// Prints each call's two times, and returns the highest ratio.
pub fn compare(args: &Args, airline: &Airline, scratch: &Path) -> Result<f64> {
    let tools = ToolSet::parse(&airline.tools, &Limits::default())?;
    let policies = policies(&args.bundle, &tools)?;
    println!("{:<30}{:>12}{:>12}{:>8}", "one evaluation", "Lockgate µs", "OPA µs", "ratio");
    let mut worst = 0.0_f64;
    for tool in TOOLS {
        let call = airline.calls.iter().find(|call| call.tool == tool).context(tool)?;
        let (ours, theirs) =
            (time_lockgate(&policies, &tools, call)?, time_opa(args, call, scratch)?);
        println!("{tool:<30}{ours:>12.1}{theirs:>12.1}{:>8.2}", ours / theirs);
        worst = worst.max(ours / theirs);
    }
    Ok(worst)
}

fn policies(dir: &Path, tools: &ToolSet) -> Result<RunPolicies> {
    let limits = Limits::default();
    let bundle = Bundle::read_dir(dir, &limits.guest)?;
    let engine = Arc::new(Engine::new(&EngineOptions::default())?);
    let run = FrozenRun {
        id: RunId::from_bytes([0; 16]),
        created_at_ms: 0,
        created_by: "bench".parse()?,
        creator_id: None,
        invoker: None,
        profile: None,
        bundles: vec![bundle.reference()],
        policy_digest: bundle.reference().digest,
        tools_digest: tools.digest(),
        trust_tier: TrustTier::Standard,
        origin: None,
        autonomous: false,
        approval_timeout_seconds: 600,
        evidence: true,
        workspace: None,
        home: None,
        secrets: Vec::new(),
        protected: Vec::new(),
        hand_over: false,
        attributes: BTreeMap::new(),
        limits,
        salt: Digest::of(""),
    };
    let bundles = vec![Arc::new(engine.load(&bundle, &limits.guest)?)];
    Ok(RunPolicies {
        engine,
        run: Arc::new(run),
        bundles,
        totals: Arc::new(NoTotals),
        observer: None,
    })
}

/// The mean, as `opa bench` reports: a new store, instantiation, the call, and the reset.
fn time_lockgate(policies: &RunPolicies, tools: &ToolSet, sample: &airline::Call) -> Result<f64> {
    let run = &policies.run;
    let arguments = Arguments::parse(Some(sample.arguments.get()), &run.limits)?;
    let call = Call { id: "1".parse()?, tool: sample.tool.clone(), arguments, site: None };
    let inputs =
        Inputs { run, tools, state: &RunState::default(), call: &call, now_ms: 0, approved: &[] };
    let tool = tools.get(&call.tool).context("an unknown tool")?;
    let checked = judge(&inputs, policies, Effort::Full, drop)?;
    ensure!(
        checked.outcome.verdict.to_string() == sample.verdict,
        "a wrong verdict for {}",
        call.tool
    );

    let (start, mut count) = (Instant::now(), 0);
    while start.elapsed() < Duration::from_secs(1) {
        let facts = CallFacts::new(run, tool, &call, Effort::Full);
        ensure!(policies.evaluate(&inputs, tool, &facts, Effort::Full)? == checked.answers);
        count += 1;
    }
    Ok(start.elapsed().as_secs_f64() * 1e6 / f64::from(count))
}

fn time_opa(args: &Args, call: &airline::Call, scratch: &Path) -> Result<f64> {
    let input = scratch.join("input.json");
    fs::write(&input, format!("{{{}}}", call.members()))?;
    let output = Command::new(&args.opa)
        .args([
            "bench",
            "--format=json",
            "--metrics=false",
            "--benchmem=false",
            "data.airline.verdict",
            "--data",
        ])
        .arg(args.airline.join("reference.rego"))
        .arg("--input")
        .arg(input)
        .output()?;
    let report: serde_json::Value =
        serde_json::from_slice(&output.stdout).context("opa bench failed")?;
    let (nanoseconds, count) =
        report["T"].as_f64().zip(report["N"].as_f64()).context("opa bench gave no time")?;
    Ok(nanoseconds / count / 1e3)
}
