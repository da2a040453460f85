//! `lockgate hook`: answers one tool call of a coding agent.
//!
//! These agents run a call whose hook fails, unless it exits with 2. So every way out of here that
//! is not a decision is that.

mod after;
mod agent;
mod before;
pub mod confinement;
mod conversation;
mod directories;
mod event;
mod level;
mod new_run;
mod options;
pub mod permit;
mod reply;
mod repository;
mod searches;
mod store;
mod tools;
mod transcript;
mod wrapper;

use std::{
    env,
    io::{self, Read},
    process::{self, ExitCode},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use lockgate_gate::{json, text};
use serde_json::Value;

pub use self::{
    agent::{Agent, read_settings},
    conversation::Conversation,
    event::Session,
    new_run::place,
    options::Options,
};
use self::{event::Event, reply::Answer};
use crate::{
    init::{Registry, Wiring},
    local::Local,
    terminal,
};

const BLOCK: u8 = 2;
/// Room for the largest arguments, escaped, and the rest of the event.
const INPUT_BYTES_MAX: u64 = 32 << 20;
const HEAD_START: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
#[command(
    after_help = "With LOCKGATE_URL set, it uses that server, and LOCKGATE_TOKEN must be bound \
    to a run profile. Otherwise it starts a private server. Any failure blocks the call, with exit code 2."
)]
pub struct Args {
    agent: Agent,
    #[command(flatten)]
    pub options: Options,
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

pub fn run(args: &Args) -> ExitCode {
    std::panic::set_hook(Box::new(|panic| block(format_args!("it failed: {panic}"))));
    let limit = Duration::from_secs(args.deadline);
    let deadline = Instant::now() + limit;
    thread::spawn(move || {
        thread::sleep(limit);
        block(format_args!("there was no decision within {} seconds", limit.as_secs()))
    });
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let reply =
        runtime.map_err(Into::into).and_then(|runtime| runtime.block_on(answer(args, deadline)));
    match reply.and_then(|reply| reply.map_or(Ok(()), |reply| terminal::json(&reply))) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => block(format_args!("{error:#}")),
    }
}

fn block(why: std::fmt::Arguments<'_>) -> ! {
    terminal::report("Lockgate blocked this call", why);
    process::exit(BLOCK.into())
}

async fn answer(args: &Args, deadline: Instant) -> Result<Option<Value>> {
    let mut bytes = Vec::new();
    io::stdin().take(INPUT_BYTES_MAX).read_to_end(&mut bytes).context("the hook's input")?;
    ensure!((bytes.len() as u64) < INPUT_BYTES_MAX, "the hook's input is past its size limit");
    let text = text::decode_message(&bytes).context("the hook's input")?;
    // The server applies the run's limit on depth.
    let input = json::parse(&text, usize::MAX).context("the hook's input is not JSON")?;
    let session = Session::read(args.agent, &input)?;
    if session.agent == Agent::ClaudeCode
        && env::var_os("COPILOT_CLI").is_some()
        && input.get("tool_use_id").is_none()
    {
        return Ok(answer_copilot(&session, &input));
    }
    let (event, Some(options)) =
        (Event::read(session.agent, &input)?, options_for(args, &session)?)
    else {
        return Ok(None);
    };
    let hook = match (args.relay, args.in_project) {
        (true, _) => "relay",
        (_, true) => "project",
        _ => "user",
    };
    let is_once = matches!(event, Event::Before(_) | Event::Searched { .. });
    if is_once && !store::claim(&Local::of_user()?, &text, hook)? {
        return Ok(None);
    }
    let join = || Conversation::join(&session, &options);
    match event {
        Event::Before(pending) => {
            let conversation = join().await?;
            match before::answer(&session, &pending, &conversation, deadline).await {
                Err(error) if conversation.forget_if_lost(&error)? => {
                    before::answer(&session, &pending, &join().await?, deadline).await
                }
                reply => reply,
            }
        }
        Event::Ended { call_ids, has_run } => match Conversation::find(&session)? {
            Some(found) => {
                after::record_answers(&found, call_ids.as_deref(), has_run).await.map(|()| None)
            }
            None => Ok(None),
        },
        Event::Searched { directory, result } => {
            after::sift_search(&session, &join().await?, &directory, &result)
        }
        Event::DirectoryAdded(directory) => {
            after::add_directory(&join().await?, directory).map(|()| None)
        }
    }
}

/// The project's options on top of the user's, whichever of their hooks this is. `None` if a relay
/// finds no project's hook to stand in for.
fn options_for(args: &Args, session: &Session) -> Result<Option<Options>> {
    let listed = || {
        let registry = Registry::of(args.agent)?;
        let wiring =
            Wiring::nearest(args.agent, session.start(), |project| registry.lists(project))?;
        wiring.map(|wiring| wiring.options()).transpose()
    };
    let wired_user = || Wiring::of_user(args.agent).ok()??.options().ok();
    let (project, user) = match (args.relay, args.in_project) {
        (true, _) => match listed()? {
            None => return Ok(None),
            project => (project, wired_user()),
        },
        (_, true) => (Some(project_options(args, session)), wired_user()),
        _ => match listed()? {
            None => (None, Some(user_options(args, session)?)),
            project => (project, Some(args.options.clone())),
        },
    };
    Ok(match (project, user) {
        (Some(project), Some(mut user)) => {
            user.workspace = None;
            Some(project.on_top_of(user))
        }
        (project, user) => project.or(user),
    })
}

/// In a clone where `init` was never run, only the agent knows whether the project's hook is trusted.
/// So this takes just its secrets, and leaves it time to create the run if the agent does start it.
fn user_options(args: &Args, session: &Session) -> Result<Options> {
    let mut options = args.options.clone();
    let wiring = Wiring::nearest(args.agent, session.start(), |_| true).ok().flatten();
    if let Some(project) = wiring.and_then(|wiring| wiring.options().ok()) {
        options.secrets.extend(project.secrets);
        if Conversation::find(session)?.is_none() {
            thread::sleep(HEAD_START);
        }
    }
    Ok(options)
}

fn project_options(args: &Args, session: &Session) -> Options {
    // Codex's model chooses `cwd`, but the hook starts where the agent did.
    let here =
        env::current_dir().ok().filter(|_| session.project.is_none() && args.agent == Agent::Codex);
    let mut starts = here.as_deref().into_iter().chain([session.start()]);
    let found =
        starts.find_map(|start| Wiring::nearest(args.agent, start, |_| true).ok()??.project);
    args.options.clone().in_project(found.as_deref().unwrap_or(session.start()))
}

/// Copilot runs Claude Code's hooks too, but an answer in that format cannot confine its commands.
fn answer_copilot(session: &Session, input: &Value) -> Option<Value> {
    let is_gated =
        Wiring::in_force(Agent::Copilot, session.start()).is_ok_and(|found| found.is_some());
    let advice = "Lockgate is set up here for Claude Code. The user runs `lockgate init copilot` to add Copilot.";
    let is_before = input["hook_event_name"] == Agent::ClaudeCode.event();
    (is_before && !is_gated).then(|| Answer::Deny(advice.into()).reply(Agent::ClaudeCode, None))?
}
