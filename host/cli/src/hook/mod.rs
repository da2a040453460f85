//! `lockgate hook`: answers one tool call of a coding agent.
//!
//! These agents run a call whose hook fails, unless it exits with 2. So every way out of here that
//! is not a decision is that.

mod agent;
mod conversation;
mod options;

mod tools;

use std::{
    io::{self, Read},
    process::{self, ExitCode},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use lockgate_gate::{Decision, Source, Verdict, json, permission_denied};
use serde_json::json;

pub use self::{
    agent::Agent,
    options::{Options, quoted},
};
use self::{
    agent::{Answer, Event},
    conversation::Conversation,
};
use crate::{links, terminal};

const BLOCK: u8 = 2;
/// Room for the largest arguments, escaped, and the rest of the event.
const INPUT_BYTES_MAX: u64 = 32 << 20;
/// Kept back from a wait, to say why it ended.
const LAST_MOMENT: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
#[command(
    after_help = "With LOCKGATE_URL set, it uses that server, and LOCKGATE_TOKEN must be bound \
    to a run profile. Otherwise it starts a private server. Any failure blocks the call, with exit code 2."
)]
pub struct Args {
    agent: Agent,
    #[command(flatten)]
    options: Options,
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
    match runtime.map_err(Into::into).and_then(|runtime| runtime.block_on(answer(args, deadline))) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => block(format_args!("{error:#}")),
    }
}

fn block(why: std::fmt::Arguments<'_>) -> ! {
    terminal::report("Lockgate blocked this call", why);
    process::exit(BLOCK.into())
}

async fn answer(args: &Args, deadline: Instant) -> Result<()> {
    let mut input = String::new();
    io::stdin().take(INPUT_BYTES_MAX).read_to_string(&mut input).context("the hook's input")?;
    ensure!((input.len() as u64) < INPUT_BYTES_MAX, "the hook's input is past its size limit");
    // The server applies the run's limit on depth.
    let input = json::parse(json::without_bom(&input), usize::MAX);
    let event = Event::read(args.agent, input.context("the hook's input is not JSON")?)?;

    let conversation = Conversation::join(&event, &args.options).await?;
    let directory = event
        .call
        .directory
        .as_ref()
        .map_or(event.directory.clone(), |inner| event.directory.join(inner));
    let touches = conversation.touches(&event.call.tool);
    let call = json!({
        // Some models use one id again and again, and an approval must not cover them all.
        "tool_call_id": format!("{}:{:08x}", event.call_id, rand::random::<u32>()),
        "tool": event.call.tool,
        "arguments": event.call.arguments,
        "site": links::look(Some(&directory), touches, &event.call.arguments, conversation.place()),
        "hand_over": event.prompts,
    });
    let mut decision = conversation.decide(&call, Duration::ZERO).await?;
    if decision.verdict == Verdict::RequireApproval && decision.approval_id.is_some() {
        let wait = deadline.saturating_duration_since(Instant::now() + LAST_MOMENT);
        decision = conversation.decide(&call, wait).await?;
    }
    event.reply(&put(&decision, &event)).map_or(Ok(()), |reply| terminal::json(&reply))
}

fn put(decision: &Decision, event: &Event) -> Answer {
    let (code, message) = (&decision.reason.code, &decision.reason.message);
    let why = format!("Lockgate: {message} [{code}]");
    let denied = permission_denied(&event.call.tool);
    match (decision.verdict, &decision.approval_id) {
        (Verdict::Allow, _) if decision.quarantined => Answer::Deny(format!(
            "{denied} Lockgate: its result is quarantined, and a hook cannot keep that from the agent"
        )),
        (Verdict::Allow, _) => Answer::Allow,
        (Verdict::RequireApproval, None) if event.prompts => Answer::Ask(why),
        (Verdict::RequireApproval, _) => Answer::Deny(format!(
            "{why}. Nobody approved it in time. Ask the user to watch `lockgate approvals list`, then try again."
        )),
        (Verdict::Deny, _) if decision.source == Source::Capability => Answer::Deny(format!(
            "{denied} {why}. To add it, the user runs `lockgate init {} --admit {}` and starts a new conversation, \
             or on a shared server adds it to the profile's tools.",
            event.agent,
            quoted(&tools::pattern_for(&event.call.tool)),
        )),
        (Verdict::Deny, _) if decision.source == Source::Judge => Answer::Deny(denied),
        (Verdict::Deny, _) => Answer::Deny(format!("{denied} {why}")),
    }
}
