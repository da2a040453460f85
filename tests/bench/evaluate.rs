//! One evaluation in a fresh instance, against `opa bench` on the same call.

use std::{
    fs,
    path::Path,
    process::Command,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use lockgate_engine::{Bundle, Engine, EngineOptions, RunPolicies, Totals, Urgency};
use lockgate_gate::{
    Arguments, Call, CallFacts, Counter, Effort, FrozenRun, Inputs, Limits, Policies, RunId,
    RunState, ToolSet,
};

use crate::{
    Args, Targets,
    airline::{self, Airline},
    stats::median,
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

/// Each example's name after `airline`, and the most that it may take of OPA's time.
const LANGUAGES: [(&str, &str, f64); 8] = [
    ("Rust", "", 0.5),
    ("C", "-c", 0.8),
    ("rules", "-rules", 1.0),
    ("Rego", "-rego", 1.5),
    ("Cedar", "-cedar", 3.0),
    ("TypeScript", "-typescript", 10.0),
    ("Go", "-go", 10.0),
    ("Python", "-python", 20.0),
];

/// Prints each language's time for each call, and holds its mean against OPA's in the same round.
pub fn compare(
    args: &Args,
    airline: &Airline,
    scratch: &Path,
    targets: &mut Targets,
) -> Result<()> {
    let tools = ToolSet::parse(&airline.tools, &Limits::default())?;
    let find = |tool| airline.calls.iter().find(|call| call.tool == tool).context(tool);
    let calls = TOOLS.into_iter().map(find).collect::<Result<Vec<_>>>()?;
    let example = |suffix| args.bundle.with_file_name(format!("airline{suffix}"));
    // So that Rego is held against OPA on the same rules.
    let (reference, rego) = (args.airline.join("reference.rego"), scratch.join("rego"));
    fs::create_dir(&rego)?;
    fs::copy(example("-rego").join("bundle.toml"), rego.join("bundle.toml"))?;
    fs::copy(&reference, rego.join("policy.rego"))?;

    println!("one evaluation in µs, on {}; then the mean", TOOLS.join(", "));
    let row = |name: &str, time: &dyn Fn(&airline::Call) -> Result<f64>| {
        let times = calls.iter().map(|call| time(call)).collect::<Result<Vec<_>>>()?;
        let mean = times.iter().sum::<f64>() / times.len() as f64;
        println!(
            "{name:<22}{}{mean:>12.1}",
            times.iter().map(|t| format!("{t:>9.1}")).collect::<String>()
        );
        anyhow::Ok(mean)
    };
    let cache_dir = Some(args.scratch.join("compiled"));
    let engine = Arc::new(Engine::new(&EngineOptions { cache_dir, ..EngineOptions::default() })?);
    let mut languages = Vec::new();
    for (name, suffix, target) in LANGUAGES {
        if !args.interpreters || ["Rego", "Python"].contains(&name) {
            let dir = if name == "Rego" { rego.clone() } else { example(suffix) };
            languages.push((name, policies(&engine, &dir, &tools)?, target, Vec::new()));
        }
    }
    for _ in 0..args.rounds {
        let opa = row("opa bench", &|call| time_opa(args, call, scratch))?;
        for (name, policies, _, ratios) in &mut languages {
            ratios.push(row(name, &|call| time_lockgate(policies, &tools, call))? / opa);
        }
    }
    if !args.interpreters {
        row("regorus, native", &|call| time_native(args, "rego", &reference, call))?;
        let cedar = example("-cedar").join("policy.cedar");
        row("cedar-policy, native", &|call| time_native(args, "cedar", &cedar, call))?;
    }
    for (name, _, target, ratios) in languages {
        let what = format!("{name} in a fresh instance over `opa bench`");
        targets.at_most(&what, median(ratios), target);
    }
    Ok(())
}

fn time_native(args: &Args, engine: &str, policy: &Path, call: &airline::Call) -> Result<f64> {
    let mut peer = Command::new(args.lockgate.with_file_name("native-peers"));
    let output = peer.arg(engine).arg(policy).arg(format!("{{{}}}", call.members())).output()?;
    let printed = String::from_utf8_lossy(&output.stdout);
    let time = printed.trim().strip_prefix(&call.verdict).with_context(|| format!("{output:?}"))?;
    Ok(time.trim().parse()?)
}

fn policies(engine: &Arc<Engine>, dir: &Path, tools: &ToolSet) -> Result<RunPolicies> {
    let limits = Limits::default();
    let bundle = Bundle::read_dir(dir, &limits.guest)?;

    let run =
        FrozenRun::bare(RunId::from_bytes([0; 16]), bundle.reference(), tools.digest(), limits);
    let loaded = engine.load(&bundle, &limits.guest, Urgency::Now)?;
    // As for any policy that is busy.
    engine.snapshot(&loaded);
    let bundles = vec![Arc::new(loaded)];
    Ok(RunPolicies {
        engine: Arc::clone(engine),
        run: Arc::new(run),
        bundles,
        totals: Arc::new(NoTotals),
        tables: Arc::new(lockgate_engine::RecordedReads::default()),
        history: Arc::new(lockgate_engine::RecordedReads::default()),
        observer: None,
    })
}

/// The mean, as `opa bench` reports: a new store, instantiation, the call, and the reset.
fn time_lockgate(policies: &RunPolicies, tools: &ToolSet, sample: &airline::Call) -> Result<f64> {
    let run = &policies.run;
    let arguments = Arguments::parse(Some(sample.arguments.get()), &run.limits)?;
    let call = Call { id: "1".parse()?, tool: sample.tool.clone(), arguments, site: None };
    let inputs = Inputs {
        platform: &lockgate_engine::builtin::PLATFORM,
        run,
        tools,
        state: &RunState::default(),
        observed: &Default::default(),
        call: &call,
        now_ms: 0,
        approved: &[],
    };
    let tool = tools.get(&call.tool).context("an unknown tool")?;
    let checked = lockgate_gate::evaluate(&inputs, policies, Effort::Full, drop)?;
    ensure!(
        checked.outcome.verdict.to_string() == sample.verdict,
        "a wrong verdict for {}",
        call.tool
    );

    let (start, mut count) = (Instant::now(), 0);
    while start.elapsed() < Duration::from_millis(200) {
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
