//! `lockgate init`: adds the hook to an agent's settings, or takes it out.

use anyhow::{Result, bail};
use lockgate_hook::{Agent, Error, init::Target};

use crate::{
    Failed,
    hook::{OptionArgs, agent_parser, parse_flags},
    terminal,
};

#[derive(clap::Args)]
pub struct Args {
    #[arg(value_parser = agent_parser())]
    agent: Agent,
    /// Use your own settings, for every project, in place of this directory's.
    #[arg(long)]
    user: bool,
    /// Take the hook out again.
    #[arg(long)]
    undo: bool,
    /// Give the hook the tools' results, for a shared server whose policies screen them or ask about
    /// history. A bundle that is named here and needs them gets them without this.
    #[arg(long, conflicts_with = "undo")]
    results: bool,
    #[command(flatten)]
    options: OptionArgs,
}

pub fn run(args: &Args) -> Result<()> {
    let (agent, target) = (args.agent, Target::find(args.agent, args.user)?);
    let shown = target.file.display();
    if args.undo {
        return match target.uninstall()? {
            true => terminal::line(format_args!("Took the hook out of {shown}.")),
            false => terminal::line(format_args!("{shown} has no Lockgate hook.")),
        };
    }
    let installed = match target.install(args.options.clone().into(), args.results, parse_flags) {
        Err(error @ Error::NotGated { .. }) => bail!(Failed(error.to_string())),
        installed => installed?,
    };
    terminal::line(format_args!(
        "Lockgate now answers {agent}'s tool calls{}, through {shown}.",
        if target.is_user { " in all your projects" } else { "" }
    ))?;
    terminal::line(match target.why_unconfined(&installed.options)? {
        None => "Its shell commands are confined: no secrets, no network, and writes only in the workspace.".into(),
        Some(why) => format!("Its shell commands are NOT confined, so running the project's code will ask: {why}."),
    })?;
    if installed.wants_results {
        terminal::line(match agent {
            Agent::ClaudeCode | Agent::OpenCode => {
                "Results go through Lockgate. A call whose result a policy screens is denied if the hook could not replace that result, as for an MCP tool."
            }
            Agent::Gemini => "Results go through Lockgate.",
            Agent::Codex | Agent::Copilot | Agent::Cursor => {
                "Its results do NOT go through Lockgate: a call whose result a policy screens is denied, and the run's history has no results."
            }
        })?;
    }
    if let Some(why) = &installed.why_slower {
        terminal::line(format_args!(
            "Each call will take a few milliseconds more, without `lockgate-hook`: {why}."
        ))?;
    }
    for obstacle in &installed.obstacles {
        terminal::line(format_args!("Nothing is gated until you do this: {obstacle}."))?;
    }
    terminal::line(match agent {
        Agent::ClaudeCode => {
            "Start a new conversation. A call that needs approval comes up in its own prompt."
        }
        _ => "A call that needs approval waits for you: see `lockgate approvals list`.",
    })?;
    terminal::line("`lockgate status` shows what is in force here.")
}
