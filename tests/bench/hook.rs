//! A whole `lockgate hook` process with a warm server, against a whole `opa eval` process.

use std::{
    fs::{self, File},
    path::Path,
    process::Command,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use serde_json::json;

use crate::{Args, airline::Airline};

const TURNS: usize = 101;

/// Prints the two median times, and returns their ratio.
pub fn compare(args: &Args, airline: &Airline, scratch: &Path) -> Result<f64> {
    let (home, event, input) = (scratch.join("home"), scratch.join("event"), scratch.join("input"));
    fs::create_dir(&home)?;
    let command = "cd src && grep -n 'a|b' lib.rs 2>/dev/null | head -20";
    let call = json!({"session_id": "1", "cwd": home, "tool_name": "Bash", "tool_input": {"command": command}});
    fs::write(&event, call.to_string())?;
    let sample = airline.calls.iter().find(|call| call.tool == "get_user_details");
    fs::write(
        &input,
        json!({"tool": sample.context("no lookup among the calls")?.tool}).to_string(),
    )?;

    let mut hook = Command::new(&args.lockgate);
    hook.args(["hook", "claude-code"]).env_clear().env("HOME", &home);
    let mut opa = Command::new(&args.opa);
    opa.args(["eval", "--stdin-input", "data.airline.verdict", "--data"]);
    opa.arg(args.airline.join("reference.rego"));

    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    for _ in 0..TURNS {
        ours.push(time_an_allow(&mut hook, &event)?);
        theirs.push(time_an_allow(&mut opa, &input)?);
    }
    // The private server stops when its files go.
    fs::remove_dir_all(home)?;
    let [ours, theirs] = [ours, theirs].map(|mut times| {
        times.sort();
        times[TURNS / 2].as_secs_f64() * 1e3
    });
    println!("one process: `lockgate hook` {ours:.1} ms, `opa eval` {theirs:.1} ms");
    Ok(ours / theirs)
}

fn time_an_allow(command: &mut Command, input: &Path) -> Result<Duration> {
    command.stdin(File::open(input)?);
    let (start, output) = (Instant::now(), command.output()?);
    let time = start.elapsed();
    ensure!(String::from_utf8_lossy(&output.stdout).contains("\"allow\""), "{output:?}");
    Ok(time)
}
