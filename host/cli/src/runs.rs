//! `lockgate runs`.

use std::{collections::HashMap, path::PathBuf};

use anyhow::{Result, ensure};
use lockgate_api::{CallRequest, Posted, RunCreated};
use lockgate_authoring::bundles;
use lockgate_gate::{Name, RunId};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json, value::RawValue};

use crate::{
    client::{CommandClient, tools_of_bundle},
    terminal, time, warnings,
};

pub const PERMISSION_POLICIES: [&str; 3] = ["always_allow", "always_ask", "auto"];

#[derive(clap::Subcommand)]
pub enum Command {
    /// Create a run, and print it with its token as JSON.
    Create(Box<New>),
    /// Show what a run froze, and where it stands.
    Show { run: RunId },
    /// Show its agent: the tools that the model sees, its sources, and what it holds.
    Agent { run: RunId },
    /// Show each call, which stage decided it, and whether its answer is untrusted.
    Timeline { run: RunId },
    /// In your own console run, skip the cards for acting outside, and no others.
    Yolo {
        run: RunId,
        #[arg(value_parser = ["on", "off"])]
        choice: String,
    },
    /// Say what you want of a run, for its judge. A message starts the run's next turn.
    Tell {
        run: RunId,
        text: String,
        /// Post it as the agent's system instruction.
        #[arg(long)]
        system: bool,
    },
    /// Stop a run's turn: its calls are denied until the next message.
    Interrupt {
        run: RunId,
        /// Only this thread, and those that work for it.
        #[arg(long)]
        thread: Option<Name>,
    },
    /// End a run: its cards close, and its later calls are denied.
    End { run: RunId },
    /// Erase an ended run's evidence, intent and receipts. Its ledger stays.
    Erase { run: RunId },
}

#[derive(clap::Args, Serialize)]
pub struct New {
    /// A bundle's name on the server, or its digest.
    #[arg(long)]
    bundle: Option<String>,
    /// The tool set, for a run with no agent [default, with no connection or capability bundle: the bundle's tools.json].
    #[arg(long, value_name = "FILE")]
    #[serde(skip)]
    tools: Option<PathBuf>,
    /// Declarations by tool name, in YAML or JSON, to lay over the tool set.
    #[arg(long, value_name = "FILE")]
    #[serde(skip)]
    declarations: Option<PathBuf>,
    /// For each tool that has none of its own.
    #[arg(long, value_parser = PERMISSION_POLICIES)]
    #[serde(skip)]
    permission_policy: Option<String>,
    /// One of the loop's agents, or with no loop one of the tenant's.
    #[arg(long)]
    agent: Option<Name>,
    /// A published loop: its name, or NAME:VERSION.
    #[arg(long = "loop", value_name = "LOOP")]
    #[serde(rename = "loop")]
    workflow: Option<String>,
    /// [default: loop with a loop, and otherwise console]
    #[arg(long, value_parser = ["console", "loop", "visitor"])]
    kind: Option<String>,
    /// May be given several times, like the next.
    #[arg(long = "connection", value_name = "NAME")]
    connections: Option<Vec<Name>>,
    /// A capability bundle: its name, or NAME:VERSION.
    #[arg(long = "capability", value_name = "NAME")]
    capabilities: Option<Vec<String>>,
    /// The member on whose behalf it is created.
    #[arg(long, value_name = "MEMBER")]
    invoker: Option<Name>,
    /// An absolute path on the agent's machine.
    #[arg(long, value_name = "DIR")]
    workspace: Option<String>,
    /// The agent's harness has the operating system confine its commands.
    #[arg(long)]
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    confined: bool,
}

#[derive(Serialize)]
struct WithTools {
    tools: Option<Box<RawValue>>,
    permission_policy: Option<Value>,
    #[serde(flatten)]
    rest: Box<New>,
}

#[derive(Deserialize)]
struct EventPage {
    events: Vec<Value>,
}

pub async fn run(client: &CommandClient, command: Command) -> Result<()> {
    let answer: Box<RawValue> = match command {
        Command::Create(new) => create(client, new).await?,
        Command::Show { run } => client.get(&["runs", run.as_str()], &[]).await?,
        Command::Agent { run } => client.get(&["runs", run.as_str(), "agent"], &[]).await?,
        Command::Timeline { run } => return timeline(client, &run).await,
        Command::Yolo { run, choice } => {
            client.post(&["runs", run.as_str(), "yolo"], &json!({"on": choice == "on"})).await?
        }
        Command::Tell { run, text, system } => return tell(client, &run, &text, system).await,
        Command::Interrupt { run, thread } => {
            client.post(&["runs", run.as_str(), "interrupt"], &json!({"thread": thread})).await?
        }
        Command::Erase { run } => client.delete(&["runs", run.as_str(), "data"]).await?,
        Command::End { run } => client.post(&["runs", run.as_str(), "end"], &()).await?,
    };
    terminal::line(answer)
}

async fn create(client: &CommandClient, new: Box<New>) -> Result<Box<RawValue>> {
    let has_other_tools = new.agent.is_some()
        || new.workflow.is_some()
        || new.connections.is_some()
        || new.capabilities.is_some();
    let tools = match (&new.tools, &new.bundle) {
        (Some(file), _) => Some(bundles::read_tools(file)?),
        (None, Some(bundle)) if !has_other_tools => tools_of_bundle(client, bundle).await?,
        _ => None,
    };
    ensure!(tools.is_some() || new.declarations.is_none(), "--declarations needs --tools");
    let declare = |tools| bundles::with_declarations(tools, new.declarations.as_deref());
    let tools = tools.map(declare).transpose()?;
    let permission_policy = new.permission_policy.as_ref().map(|kind| json!({"type": kind}));
    let body = WithTools { tools, permission_policy, rest: new };
    let answer: Box<RawValue> = client.post(&["runs"], &body).await?;
    let created: RunCreated = serde_json::from_str(answer.get())?;
    for warning in warnings::of_run(&created, None) {
        terminal::report("warning", warning);
    }
    Ok(answer)
}

async fn tell(client: &CommandClient, run: &RunId, text: &str, is_system: bool) -> Result<()> {
    let id = CallRequest::new_id().replace("call", "message");
    let intent =
        json!({"id": id, "type": if is_system { "system" } else { "message" }, "text": text});
    let mut posted: Posted = client.post(&["runs", run.as_str(), "intent"], &intent).await?;
    if !is_system && posted.turn.is_none() {
        posted.turn =
            client.post(&["runs", run.as_str(), "turns"], &json!({"trigger": posted.seq})).await?;
    }
    terminal::json(&posted)
}

async fn timeline(client: &CommandClient, run: &RunId) -> Result<()> {
    let mut tools = HashMap::new();
    let mut pages = client.pages(&["runs", run.as_str(), "events"], &[]).after(0);
    while let Some(page) = pages.next_page::<EventPage>().await? {
        for event in &page.events {
            if client.json {
                terminal::json(event)?;
            } else if let Some(what) = in_words(event, &mut tools) {
                terminal::line(format_args!(
                    "{:>5}  {}  {what}",
                    event["seq"].to_string(),
                    time::shown(event["at_ms"].as_u64().unwrap_or(0))
                ))?;
            }
        }
    }
    Ok(())
}

/// `tools` remembers each call's tool, which only its first event names.
fn in_words(event: &Value, tools: &mut HashMap<String, String>) -> Option<String> {
    let text = |field: &str| event[field].as_str().unwrap_or_default();
    if text("type") == "tool.requested" {
        tools.insert(
            text("tool_call_id").into(),
            event["tool"].as_str().unwrap_or("(another tool)").into(),
        );
        return None;
    }
    let by = event["by"].as_str().map_or(String::new(), |by| format!(" by {by}"));
    if text("type") == "judge.ruled" {
        // It comes before its call's own events.
        let late = if event["late"] == true { ", too late" } else { "" };
        return Some(format!(
            "the judge on {}: {} ({}{late})",
            text("tool_call_id"),
            text("decision"),
            text("stop_reason")
        ));
    }
    if text("type") == "run.yolo" {
        return Some(format!("run.yolo {}{by}", if event["on"] == true { "on" } else { "off" }));
    }
    if text("type") == "run.created" && event["confined"] == true {
        return Some(format!("run.created{by}, confined"));
    }
    let Some(tool) = tools.get(text("tool_call_id")) else {
        let thread = event["thread"].as_str().map_or(String::new(), |name| format!(" in {name}"));
        return Some(format!("{}{thread}{by}", text("type")));
    };
    let what = match text("type") {
        "tool.screened" => {
            let codes = event["codes"].as_array().into_iter().flatten().filter_map(Value::as_str);
            let codes: String = codes.map(|code| format!(" [{code}]")).collect();
            let noun = if event["failed"] == true { "error" } else { "result" };
            format!("{noun}: {}{codes}", text("verdict"))
        }
        "counters.given_back" => format!("counters given back ({}){by}", text("outcome")),
        _ if event["verdict"].is_string() => {
            let rules = event["remembered"].as_array().into_iter().flatten();
            let rules: String = rules.filter_map(Value::as_str).flat_map(|id| [" ", id]).collect();
            format!("{} [{}: {}]{rules}", text("verdict"), text("source"), text("code"))
        }
        "approval.decided" => format!("card: {}{by}", text("decision")),
        "approval.answered" => format!("the user's answer: {}", text("decision")),
        "tool.brokered" => format!("{} in {} ms", text("outcome"), event["latency_ms"]),
        other => format!("{other}{by}"),
    };
    Some(format!("{tool}  {what}{}", if event["trusted"] == false { " [untrusted]" } else { "" }))
}
