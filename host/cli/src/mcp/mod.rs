//! `lockgate mcp`: an MCP server on standard input and output that puts the gate in front of others.

mod config;
mod remote;
mod setup;
mod stdio;

use std::{path::PathBuf, sync::Arc, time::Duration};

use anyhow::Result;
use lockgate_gate::RunId;
use lockgate_mcp::{Door, HOLD_SECONDS_DEFAULT};

use crate::serve;

#[derive(clap::Args)]
#[command(
    after_help = "With LOCKGATE_URL and LOCKGATE_TOKEN set, it uses that server. Otherwise it starts \
    a private one, whose cards `lockgate approvals` decides.",
    group(clap::ArgGroup::new("what").required(true))
)]
pub struct Args {
    /// A bundle's directory, or with LOCKGATE_URL its name there [default: builtin:ask].
    #[arg(long, value_name = "DIR")]
    bundle: Option<PathBuf>,
    /// A tool set whose declarations apply to the tools of the same names [default: the bundle's tools.json].
    #[arg(long, value_name = "FILE")]
    tools: Option<PathBuf>,
    /// Declarations by tool name, in YAML or JSON, to lay over those of the wrapped servers' tools.
    #[arg(long, value_name = "FILE")]
    declarations: Option<PathBuf>,
    /// Take a tool with no declaration to only read if its server says so.
    #[arg(long)]
    trust_read_only_hints: bool,
    /// The run's trust tier.
    #[arg(long, value_parser = ["standard", "read_only"])]
    tier: Option<String>,
    /// With nobody to approve, each ask becomes its policy's fallback.
    #[arg(long)]
    autonomous: bool,
    /// The workspace [default: the current directory].
    #[arg(long, value_name = "DIR")]
    workspace: Option<PathBuf>,
    /// How long a card holds a call before the agent is told to come back.
    #[arg(long, value_name = "SECONDS", default_value_t = HOLD_SECONDS_DEFAULT, value_parser = clap::value_parser!(u64).range(..=3600))]
    wait: u64,
    /// A JSON or YAML file of several servers, under `mcpServers`.
    #[arg(long, value_name = "FILE", group = "what")]
    servers: Option<PathBuf>,
    /// Serve a run that exists, with its own token in LOCKGATE_TOKEN, and start its capability bundles.
    #[arg(long, value_name = "RUN", group = "what",
        conflicts_with_all = ["bundle", "tools", "declarations", "trust_read_only_hints", "tier", "autonomous", "workspace"])]
    run: Option<RunId>,
    /// Be the process that ends a wrapped server.
    #[arg(long, hide = true, group = "what")]
    watchdog: bool,
    /// One server to wrap. Its tools keep their own names.
    #[arg(last = true, value_name = "SERVER-COMMAND", group = "what")]
    command: Vec<String>,
}

pub async fn run(args: Args) -> Result<()> {
    if args.watchdog {
        return Ok(lockgate_broker::sandbox::run_watchdog().await?);
    }
    let stop = serve::stop_signal()?;
    let (gateway, run) = setup::open(&args).await?;
    let gateway = Arc::new(gateway);
    let door = Door { gateway: Arc::clone(&gateway), hold: Duration::from_secs(args.wait) };
    let served = tokio::select! {
        served = stdio::serve(door) => served,
        () = stop => Ok(()),
    };
    drop(tokio::time::timeout(remote::CLOSING_TIMEOUT, gateway.drain()).await);
    // A run that cannot be ended is left live, which harms nothing.
    drop(tokio::join!(run.end(), gateway.stop_servers()));
    served
}
