//! `lockgate status`: prints what trying each agent's hook has found.

use std::env;

use anyhow::{Result, ensure};
use lockgate_hook::{
    Agent,
    status::{self, Report},
};

use crate::{Failed, hook::agent_parser, terminal};

#[derive(clap::Args)]
#[command(after_help = "It exits with 1 if no agent is hooked here, or if one would not be gated.")]
pub struct Args {
    /// Only this agent.
    #[arg(value_parser = agent_parser())]
    agent: Option<Agent>,
    /// Print one line of JSON for each agent.
    #[arg(long)]
    json: bool,
}

pub async fn run(args: &Args) -> Result<()> {
    let here = env::current_dir()?;
    let (mut is_any_hooked, mut has_problems) = (false, false);
    for agent in args.agent.as_ref().map_or(&Agent::ALL[..], std::slice::from_ref) {
        let Some(report) = status::report(*agent, &here).await else { continue };
        is_any_hooked = true;
        has_problems |= !report.problems.is_empty();
        if args.json { terminal::json(&report) } else { print(&report) }?;
    }
    let agent = args.agent.map_or("AGENT".into(), |agent| agent.to_string());
    ensure!(
        is_any_hooked,
        Failed(format!("nothing is hooked here; run `lockgate init {agent}` in the project"))
    );
    ensure!(!has_problems, Failed("not all is in force; see the problems above".into()));
    Ok(())
}

fn print(report: &Report) -> Result<()> {
    let row = |label: &str, text: &str| terminal::line(format_args!("  {label:<11} {text}"));
    terminal::line(&report.agent)?;
    row(
        "hooked",
        &if report.hooked {
            format!("yes: the hook in {} answered a trial call", report.settings)
        } else {
            "NO".into()
        },
    )?;
    match &report.unconfined_because {
        _ if report.confined => row(
            "confined",
            "yes: a trial command reached no secret, token, setting, outside file or server",
        )?,
        Some(why) => row("confined", &format!("NO, so running the project's code asks: {why}"))?,
        None => row("confined", "NO")?,
    }
    if let (Some(server), Some(workspace)) = (&report.server, &report.workspace) {
        row("workspace", workspace)?;
        row("hook", &report.flags)?;
        row("server", server)?;
        row("policy", &report.bundles.join(", "))?;
        row("secrets", &format!("the built-in list, and {}", report.secrets.join(", ")))?;
    }
    if let Some(rules) = &report.remembered {
        row("remembered", &if rules.is_empty() { "nothing".into() } else { rules.join(", ") })?;
    }
    report.problems.iter().try_for_each(|problem| row("problem", problem))
}
