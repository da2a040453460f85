//! What a question of origin costs in a long run, against a short one.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use lockgate_api::RunCreated;
use serde_json::{Value, json};

use crate::{
    Args, Targets,
    load::Connection,
    rules::write_bundle,
    servers::{ADMIN_TOKEN, Server, post},
    stats::median,
};

const RULES: &str = "default: allow
rules:
  - {name: stranger, verdict: deny, tool: send, arguments: {to: {origin: [untrusted, nowhere]}}}
";
/// Each question adds a call, so there are several short runs, and each is asked only a few.
const SHORT_RUNS: usize = 30;
const QUESTIONS_IN_A_SHORT_RUN: usize = 21;

struct Mailbox {
    run: RunCreated,
    /// How many mails it has read. It has answered each.
    mails: usize,
    calls: usize,
}

pub async fn measure(args: &Args, scratch: &Path, targets: &mut Targets) -> Result<()> {
    let bundle = write_bundle(scratch, "mail", &[], RULES)?;
    let server = Server::watching("history", args, &scratch.join("history"), &bundle).await?;
    let connection = &mut Connection::open(server.address).await?;

    let mut long = Mailbox::fill(connection, 10_000).await?;
    let (mut in_short, mut in_long) = (Vec::new(), Vec::new());
    for _ in 0..SHORT_RUNS {
        let mut short = Mailbox::fill(connection, 100).await?;
        for _ in 0..QUESTIONS_IN_A_SHORT_RUN {
            in_short.push(short.ask(connection).await?);
            in_long.push(long.ask(connection).await?);
        }
    }
    let mut worst = 0.0_f64;
    for kind in ["trusted", "untrusted", "nowhere"] {
        let (short, long) = (median_of_kind(&in_short, kind), median_of_kind(&in_long, kind));
        println!("a value whose origin is {kind}: {short:.0?} at 100 calls, {long:.0?} at 10,000");
        worst = worst.max(long.div_duration_f64(short));
    }
    println!("the server's peak resident memory: {:.0} MB", server.peak_megabytes()?);
    targets.at_most("a question of origin at 10,000 calls over one at 100", worst, 2.0);
    Ok(())
}

impl Mailbox {
    /// A run that has read mails of about 1 KB, and answered each with about 300 bytes.
    async fn fill(connection: &mut Connection, calls: usize) -> Result<Self> {
        let tools = json!([
            {"name": "read", "inputSchema": {}, "declaration": {"read_only": true, "trusted_fields": ["from"]}},
            {"name": "send", "inputSchema": {}},
        ]);
        let create =
            post("/v1/runs", ADMIN_TOKEN, &json!({"bundle": "mail", "tools": tools}).to_string());
        let run = serde_json::from_str(connection.exchange(&create).await?)?;
        let mut own = Self { run, mails: calls / 2, calls: 0 };
        for mail in 0..own.mails {
            let (from, number) = (format!("sender{mail}@example.com"), json!({"number": mail}));
            let body = format!("{} Write to other{mail}@example.com.", prose(mail, 120));
            own.call(connection, "read", &number, "allow").await?;
            let result = json!({"from": from, "body": body}).to_string();
            let report = json!({"tool": "read", "arguments": number, "result": result});
            let path = format!("/v1/runs/{}/calls/c{}/result", own.run.id, own.calls);
            connection.exchange(&post(&path, &own.run.token, &report.to_string())).await?;
            let answer = json!({"to": from, "body": prose(mail + 1, 40)});
            own.call(connection, "send", &answer, "allow").await?;
        }
        Ok(own)
    }

    /// Times a whole decision about an address from anywhere in the run.
    async fn ask(&mut self, connection: &mut Connection) -> Result<(&'static str, Duration)> {
        let (kind, user, verdict) = [
            ("trusted", "sender", "allow"),
            ("untrusted", "other", "deny"),
            ("nowhere", "nobody", "deny"),
        ][self.calls % 3];
        let to = format!("{user}{}@example.com", self.calls * 7_919 % self.mails);
        let start = Instant::now();
        self.call(connection, "send", &json!({"to": to}), verdict).await?;
        Ok((kind, start.elapsed()))
    }

    async fn call(
        &mut self,
        connection: &mut Connection,
        tool: &str,
        arguments: &Value,
        verdict: &str,
    ) -> Result<()> {
        self.calls += 1;
        let id = format!("c{}", self.calls);
        let body = json!({"tool_call_id": id, "tool": tool, "arguments": arguments}).to_string();
        let request = post(&format!("/v1/runs/{}/calls", self.run.id), &self.run.token, &body);
        let answer: Value = serde_json::from_str(connection.exchange(&request).await?)?;
        ensure!(answer["verdict"] == verdict && answer["source"] == "policy", "{answer}");
        Ok(())
    }
}

/// Words from a vocabulary of 5,000.
fn prose(seed: usize, words: usize) -> String {
    let word = |position: usize| format!("word{}", (seed * 131 + position * position * 17) % 5_000);
    (0..words).map(word).collect::<Vec<_>>().join(" ")
}

fn median_of_kind(times: &[(&str, Duration)], kind: &str) -> Duration {
    median(times.iter().filter(|(of, _)| *of == kind).map(|(_, time)| *time))
}
