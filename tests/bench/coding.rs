//! What the calls of a real coding agent cost under `builtin:coding`, against the airline's calls.

use std::{fs, path::Path, process::Command, time::Duration};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::{
    Args, RUNS, Targets,
    airline::{Airline, Call},
    cost,
    servers::Server,
    stats::median,
};

const BUNDLE: &str = "builtin:coding";
const TOOLS: &str = include_str!("../../plugins/coding/tools.json");
const WORKSPACE: &str = "/srv/shop";
const HOME: &str = "/home/dev";
/// In airline decisions. It is a fifth of the 1.5 that a call added before the rules had an index.
const ADDED_MAX: f64 = 0.3;

pub async fn measure(
    args: &Args,
    airline: &Airline,
    scratch: &Path,
    targets: &mut Targets,
) -> Result<()> {
    let earlier = args.earlier.clone().map(|lockgate| Args { lockgate, ..args.clone() });
    let file = args.airline.with_file_name("coding").join("go.jsonl");
    let coding = read(&file, &earlier.as_ref().unwrap_or(args).lockgate)?;
    let mut builds = vec![Build::start("this build", args, airline, &coding, scratch).await?];
    if let Some(earlier) = &earlier {
        builds.push(Build::start("the earlier build", earlier, airline, &coding, scratch).await?);
    }

    let length = Duration::from_secs(args.seconds) / 2;
    for _ in 0..args.rounds {
        for build in &mut builds {
            let base = cost::per_call(&mut build.airline, airline, length).await?;
            build.rounds.push((base, cost::per_call(&mut build.coding, &coding, length).await?));
        }
    }
    for Build { coding, rounds, .. } in &builds {
        let base = median(rounds.iter().map(|(base, _)| *base));
        let own = median(rounds.iter().map(|(_, own)| *own));
        println!(
            "{}: {own:.0} µs of CPU for a coding call, {base:.0} for an airline one",
            coding.name
        );
    }
    let added = builds[0].rounds.iter().map(|(base, own)| (own - base) / base);
    targets.at_most("what a coding call adds, in airline decisions", median(added), ADDED_MAX);
    if let [this, earlier] = &builds[..] {
        let rounds = || this.rounds.iter().zip(&earlier.rounds);
        let whole = median(rounds().map(|(this, earlier)| this.1 / earlier.1));
        let added = rounds().map(|(this, earlier)| (this.1 - this.0) / (earlier.1 - earlier.0));
        targets.at_most("a whole coding call over the earlier build's", whole, 0.2);
        targets.at_most("what it adds over what that build's adds", median(added), 0.2);
    }
    Ok(())
}

struct Build {
    airline: Server,
    coding: Server,
    /// The cost of an airline call and of a coding call, in microseconds.
    rounds: Vec<(f64, f64)>,
}

impl Build {
    async fn start(
        name: &'static str,
        args: &Args,
        airline_calls: &Airline,
        coding_calls: &Airline,
        scratch: &Path,
    ) -> Result<Self> {
        let data = |what| scratch.join(format!("{name}, {what}"));
        let mut airline = Server::watching(name, args, &data("airline"), &args.bundle).await?;
        airline.add_runs(airline_calls, RUNS).await?;
        cost::warm(&mut airline, airline_calls).await?;

        let mut coding = Server::watching(name, args, &data("coding"), BUNDLE.as_ref()).await?;
        let tools: Value = serde_json::from_str(&coding_calls.tools)?;
        let run = json!({"bundle": "coding", "tools": tools["tools"], "workspace": WORKSPACE, "home": HOME});
        coding.add_runs_like(&run.to_string(), RUNS).await?;
        cost::warm(&mut coding, coding_calls).await?;
        Ok(Self { airline, coding, rounds: Vec::new() })
    }
}

/// The calls, each with the verdict that `lockgate check` gives it.
fn read(file: &Path, lockgate: &Path) -> Result<Airline> {
    let text = fs::read_to_string(file).with_context(|| file.display().to_string())?;
    let mut calls = text.lines().map(serde_json::from_str).collect::<Result<Vec<Call>, _>>()?;
    let mut check = Command::new(lockgate);
    check.args(["check", "--json", "--bundle", BUNDLE, "--tools", BUNDLE]);
    let output = check.args(["--workspace", WORKSPACE, "--home", HOME]).arg(file).output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let decisions = String::from_utf8(output.stdout)?;
    ensure!(decisions.lines().count() == calls.len(), "expected one decision for each call");
    for (call, decision) in calls.iter_mut().zip(decisions.lines()) {
        let decision: Value = serde_json::from_str(decision)?;
        call.verdict = decision["verdict"].as_str().context("no verdict")?.into();
    }
    Ok(Airline { tools: TOOLS.into(), calls: calls.into() })
}
