//! `lockgate hook`: answers one tool call of a coding agent.
//!
//! These agents run a call whose hook fails, unless it exits with 2. So every failure here,
//! a panic or a timeout included, exits with 2.

use std::{
    env, io,
    path::PathBuf,
    process::{self, ExitCode},
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;
use clap::{
    Parser,
    builder::{PossibleValuesParser, TypedValueParser},
};
use lockgate_hook::{Agent, Hook, HookKind, Options};

use crate::terminal;

pub const SUBCOMMAND: &str = "hook";
pub const EXIT_BLOCK: u8 = 2;

/// Answer one tool call of a coding agent. `init` makes the agent run this.
#[derive(Parser)]
#[command(
    bin_name = "lockgate hook",
    after_help = "With LOCKGATE_URL set, it uses that server, and LOCKGATE_TOKEN must be bound \
    to a run profile. Otherwise it starts a private server. Any failure blocks the call, with exit code 2."
)]
pub struct Args {
    #[arg(value_parser = agent_parser())]
    agent: Agent,
    #[command(flatten)]
    options: OptionArgs,
    /// This is a project's own hook: the workspace, and relative paths, start where its settings are.
    #[arg(long)]
    in_project: bool,
    /// Stand in for the hook of the project that the agent was started beneath.
    #[arg(long, conflicts_with = "in_project")]
    relay: bool,
    /// Block the call after this long. Keep it below the agent's own timeout, which lets a call through.
    #[arg(long, value_name = "SECONDS", default_value_t = 25, value_parser = clap::value_parser!(u64).range(1..=3600))]
    deadline: u64,
}

// `init` takes the same flags, and passes them on to the hook.
#[derive(Clone, clap::Args)]
pub struct OptionArgs {
    /// The workspace [default: the agent's project].
    #[arg(long, value_name = "DIR")]
    workspace: Option<PathBuf>,
    /// A bundle's directory, for the private server [default: builtin:coding].
    #[arg(long, value_name = "DIR")]
    bundle: Option<PathBuf>,
    /// The tool set, for the private server [default: the bundle's tools.json, or builtin:coding].
    #[arg(long, value_name = "FILE")]
    tools: Option<PathBuf>,
    /// Add a tool to the set, or with a final * each that starts so: 'mcp__github__*'.
    #[arg(long, value_name = "NAME")]
    admit: Vec<String>,
    /// A pattern for more secret paths. May be given several times.
    #[arg(long = "secret", value_name = "PATTERN")]
    secrets: Vec<String>,
    /// A directory outside the workspace that confined commands may read. May be given several times.
    #[arg(long, value_name = "DIR")]
    readable: Vec<PathBuf>,
    /// A pattern for files that are named like secrets but hold none, such as a test's keys, so that
    /// commands may read them. May be given several times.
    #[arg(long = "unmask", value_name = "PATTERN")]
    unmasked: Vec<String>,
    /// Do not confine commands. Running the project's code then asks.
    #[arg(long)]
    unconfined: bool,
}

impl From<OptionArgs> for Options {
    fn from(args: OptionArgs) -> Self {
        Self {
            workspace: args.workspace,
            bundle: args.bundle,
            tools: args.tools,
            extra_tools: args.admit,
            secrets: args.secrets,
            readable: args.readable,
            unmasked: args.unmasked,
            unconfined: args.unconfined,
            project: None,
        }
    }
}

pub fn agent_parser() -> impl TypedValueParser<Value = Agent> {
    PossibleValuesParser::new(Agent::ALL.map(Agent::name)).try_map(|name| {
        Agent::ALL.into_iter().find(|agent| agent.name() == name).ok_or("unknown agent")
    })
}

/// Reads back the flags that `init` wrote into an agent's settings.
pub fn parse_flags(words: &[String]) -> Option<Options> {
    Some(Args::try_parse_from(words).ok()?.options.into())
}

/// For a process whose first argument is [`SUBCOMMAND`]. It parses the rest alone, since describing
/// all the other commands to the parser would slow every call.
pub fn main() -> ExitCode {
    run(&Args::parse_from(env::args_os().skip(1)))
}

pub fn run(args: &Args) -> ExitCode {
    std::panic::set_hook(Box::new(|panic| block(format_args!("it failed: {panic}"))));
    let limit = Duration::from_secs(args.deadline);
    let deadline = Instant::now() + limit;
    thread::spawn(move || {
        thread::sleep(limit);
        block(format_args!("there was no decision within {} seconds", limit.as_secs()))
    });
    match answer(args, deadline) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => block(format_args!("{error:#}")),
    }
}

fn answer(args: &Args, deadline: Instant) -> Result<()> {
    let kind = match (args.relay, args.in_project) {
        (true, _) => HookKind::Relay,
        (_, true) => HookKind::Project,
        _ => HookKind::User,
    };
    let hook = Hook { agent: args.agent, kind, options: args.options.clone().into(), parse_flags };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let reply = runtime.block_on(hook.answer(io::stdin(), deadline))?;
    reply.map_or(Ok(()), |reply| terminal::json(&reply))
}

fn block(why: std::fmt::Arguments<'_>) -> ! {
    terminal::report("Lockgate blocked this call", why);
    process::exit(EXIT_BLOCK.into())
}
