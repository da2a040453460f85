//! What a call costs under 10,000 rules against 100, and under a list of 50,000 against 50.

use std::{path::Path, time::Duration};

use anyhow::Result;
use serde_json::{Value, json, value::to_raw_value};

use crate::{
    Args, Targets,
    airline::{Airline, Call},
    cost,
    rules::write_bundle,
    servers::Server,
    stats::median,
};

const TOOLS: usize = 100;
const RUNS: usize = 200;
const CALLS: usize = 2_000;

/// A kind of file. It denies the calls that are numbered below its size, and allows the others.
struct Shape {
    name: &'static str,
    /// The conditions of one rule with `LIST` for its items, or else each item is a rule's.
    around_list: Option<&'static str>,
    item: fn(usize) -> String,
    call: fn(usize) -> (String, Value),
}

const SHAPES: [Shape; 9] = [
    Shape {
        name: "rules over 100 tools",
        around_list: None,
        item: |n| format!("tool: tool_{}, arguments: {{to: a{n}}}", n % TOOLS),
        call: |n| (format!("tool_{}", n % TOOLS), json!({"to": format!("a{n}")})),
    },
    Shape {
        name: "rules on one tool, by a prefix",
        around_list: None,
        item: |n| format!("tool: tool_0, arguments: {{to: {{starts_with: team{n}/}}}}"),
        call: |n| ("tool_0".into(), json!({"to": format!("team{n}/ada")})),
    },
    Shape {
        name: "rules by a command",
        around_list: None,
        item: |n| format!("commands: kubectl job{n}"),
        call: |n| ("shell".into(), json!({"command": format!("kubectl job{n} now")})),
    },
    Shape {
        name: "rules by a path",
        around_list: None,
        item: |n| format!("paths: /data/{n}/"),
        call: |n| ("read".into(), json!({"path": format!("/data/{n}/a.csv")})),
    },
    Shape {
        name: "rules by a host",
        around_list: None,
        item: |n| format!("hosts: h{n}.test"),
        call: |n| ("fetch".into(), json!({"url": format!("https://h{n}.test/")})),
    },
    Shape {
        name: "numbers in a list",
        around_list: Some("arguments: {to: [LIST]}"),
        item: |n| n.to_string(),
        call: |n| ("tool_0".into(), json!({"to": n})),
    },
    Shape {
        name: "addresses in a list, for 100 recipients",
        around_list: Some("arguments: {to: {any: [LIST]}}"),
        item: |n| format!("u{n}@example.com"),
        call: |n| {
            let others = (1..100).map(|other| format!("u{n}.{other}@example.com"));
            let to: Vec<_> = others.chain([format!("u{n}@example.com")]).collect();
            ("tool_0".into(), json!({"to": to}))
        },
    },
    Shape {
        name: "domains in a list",
        around_list: Some("hosts: [LIST]"),
        item: |n| format!("'*.h{n}.test'"),
        call: |n| ("fetch".into(), json!({"url": format!("https://www.h{n}.test/")})),
    },
    Shape {
        name: "globs in a list",
        around_list: Some("paths: [LIST]"),
        item: |n| format!("/data/{n}/*.csv"),
        call: |n| ("read".into(), json!({"path": format!("/data/{n}/a.csv")})),
    },
];

pub async fn measure(args: &Args, scratch: &Path, targets: &mut Targets) -> Result<()> {
    let length = Duration::from_secs(args.seconds) / 2;
    for (number, shape) in SHAPES.iter().enumerate() {
        let sizes = if shape.around_list.is_some() { [50, 50_000] } else { [100, 10_000] };
        let mut sides = Vec::new();
        for size in sizes {
            sides.push(shape.start(args, scratch, &format!("rules-{number}-{size}"), size).await?);
        }
        let mut rounds = Vec::new();
        for _ in 0..args.rounds {
            let mut costs = Vec::new();
            for (server, calls) in &mut sides {
                costs.push(cost::per_call(server, calls, length).await?);
            }
            rounds.push(costs);
        }
        let [small, large] = [0, 1].map(|side| median(rounds.iter().map(|own| own[side])));
        let what = format!(
            "{} {} over {} ({large:.0} and {small:.0} µs of CPU)",
            sizes[1], shape.name, sizes[0]
        );
        targets.at_most(&what, median(rounds.iter().map(|own| own[1] / own[0])), 1.5);
    }
    Ok(())
}

impl Shape {
    async fn start(
        &self,
        args: &Args,
        scratch: &Path,
        name: &str,
        size: usize,
    ) -> Result<(Server, Airline)> {
        let bundle = write_bundle(scratch, name, &[], &self.rules(size))?;
        let (data, cache) = (scratch.join(format!("{name}-data")), scratch.join("compiled"));
        let args = Args { bundle, ..args.clone() };
        let mut server = Server::with_cache_dir(self.name, &args, &data, &cache).await?;
        let calls = self.calls(size)?;
        let run = format!(r#"{{"bundle":"{name}","tools":{}}}"#, calls.tools);
        server.add_runs_like(&run, RUNS).await?;
        cost::warm(&mut server, &calls).await?;
        Ok((server, calls))
    }

    fn rules(&self, size: usize) -> String {
        let items: Vec<_> = (0..size).map(self.item).collect();
        let conditions = match self.around_list {
            Some(around) => vec![around.replace("LIST", &items.join(", "))],
            None => items,
        };
        let rule = |own: &String| format!("- {{name: listed, verdict: deny, {own}}}\n");
        format!("default: allow\nrules:\n{}", conditions.iter().map(rule).collect::<String>())
    }

    /// Half of them are denied, by rules or items from all over the file.
    fn calls(&self, size: usize) -> Result<Airline> {
        let call = |count: usize| {
            let number = count * 7_919 % (2 * size);
            let (tool, arguments) = (self.call)(number);
            let verdict = if number < size { "deny" } else { "allow" }.into();
            Ok(Call { tool, arguments: to_raw_value(&arguments)?, verdict })
        };
        let tool = |name: &str, touches: Value| json!({"name": name, "inputSchema": {"type": "object"}, "declaration": {"touches": touches}});
        let plain = |n| json!({"name": format!("tool_{n}"), "inputSchema": {"type": "object"}});
        let tools = (0..TOOLS).map(plain).chain([
            tool("shell", json!({"commands": ["command"]})),
            tool("read", json!({"reads": ["path"]})),
            tool("fetch", json!({"urls": ["url"]})),
        ]);
        Ok(Airline {
            tools: Value::from_iter(tools).to_string(),
            calls: (0..CALLS).map(call).collect::<Result<_>>()?,
        })
    }
}
