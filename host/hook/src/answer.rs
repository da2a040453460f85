//! Answers one event of a coding agent.

use std::{
    env,
    io::Read,
    slice, thread,
    time::{Duration, Instant},
};

use lockgate_client::PrivateServer;
use lockgate_gate::{json, text};
use serde_json::Value;

use crate::{
    Agent, Error, FlagParser, Options, Result, after, before,
    conversation::Conversation,
    event::{Event, Session},
    init::{InstalledHook, ProjectList},
    reply::Answer,
    results::{self, claude_code, gemini, opencode},
    state_files,
};

/// Room for the largest arguments, escaped, and the rest of the event.
const INPUT_BYTES_MAX: u64 = 32 << 20;
/// How long the user's hook waits, so that a project's hook can create the run first.
const HEAD_START: Duration = Duration::from_secs(1);

/// One invocation of the hook.
pub struct Hook {
    pub agent: Agent,
    pub kind: HookKind,
    pub options: Options,
    pub parse_flags: FlagParser,
}

/// Which of an agent's settings started the hook.
#[derive(Clone, Copy)]
pub enum HookKind {
    User,
    Project,
    /// The user's entry that stands in for the hook of a project above the agent's directory.
    Relay,
}

impl Hook {
    /// Reads an event, and returns what to print for it, if anything. On an error, the caller must
    /// block the call.
    pub async fn answer(&self, event: impl Read, deadline: Instant) -> Result<Option<Value>> {
        let unreadable =
            |cause: &dyn std::fmt::Display| Error::Input(format!("the hook's input: {cause}"));
        let mut bytes = Vec::new();
        event.take(INPUT_BYTES_MAX).read_to_end(&mut bytes).map_err(|cause| unreadable(&cause))?;
        if bytes.len() as u64 >= INPUT_BYTES_MAX {
            return Err(Error::Input("the hook's input is past its size limit".into()));
        }
        let text = text::decode_utf8(&bytes).map_err(|cause| unreadable(&cause))?;
        // The server applies the run's limit on depth.
        let input = json::parse(&text, usize::MAX)
            .map_err(|cause| Error::Input(format!("the hook's input is not JSON: {cause}")))?;
        let session = Session::read(self.agent, &input)?;
        if session.agent == Agent::ClaudeCode
            && env::var_os("COPILOT_CLI").is_some()
            && input.get("tool_use_id").is_none()
        {
            return Ok(answer_copilot(&session, &input));
        }
        let (event, Some(options)) =
            (Event::read(session.agent, &input)?, options_for(self, &session)?)
        else {
            return Ok(None);
        };
        let hook = match self.kind {
            HookKind::Relay => "relay",
            HookKind::Project => "project",
            HookKind::User => "user",
        };
        let claim = || state_files::claim(&PrivateServer::of_user()?, &text, hook);
        let join = || Conversation::join(&session, &options);
        match event {
            Event::Before(_) if !claim()? => Ok(None),
            Event::Before(pending) => {
                let conversation = join().await?;
                match before::answer(&session, &pending, &conversation, deadline).await {
                    Err(error) if conversation.forget_if_lost(&error)? => {
                        before::answer(&session, &pending, &join().await?, deadline).await
                    }
                    reply => reply,
                }
            }
            Event::Returned(returned) if session.agent == Agent::Gemini => {
                if !claim()? {
                    return Ok(None);
                }
                let conversation = join().await?;
                let sifted = match after::is_gemini_search(&returned) {
                    true => after::sift_search(&session, &conversation, &returned)?,
                    false => None,
                };
                Ok(gemini::output(&conversation, &returned, sifted, deadline).await)
            }
            Event::DirectoryAdded(directory) => {
                after::add_directory(&join().await?, directory).map(|()| None)
            }
            event => match Conversation::find(&session)? {
                Some(found) => answer_notice(&session, &found, event, claim, deadline).await,
                None => Ok(None),
            },
        }
    }
}

/// Answers one of Claude Code's or OpenCode's events that come between calls. Only a result that the
/// gate is to see needs a `claim`.
async fn answer_notice(
    session: &Session,
    conversation: &Conversation,
    event: Event<'_>,
    claim: impl Fn() -> Result<bool>,
    deadline: Instant,
) -> Result<Option<Value>> {
    let (calls, has_run) = match &event {
        Event::Returned(call) | Event::Failed(call) => (Some(slice::from_ref(call)), true),
        Event::BatchEnded(calls) => (Some(&calls[..]), false),
        Event::PromptSubmitted => return Ok(claude_code::prompt(conversation)),
        _ => (None, false),
    };
    after::record_answers(conversation, calls, has_run).await?;
    match &event {
        Event::Returned(call) | Event::Failed(call)
            if !results::is_awaited(conversation, call) || !claim()? =>
        {
            Ok(None)
        }
        Event::Returned(call) if session.agent == Agent::OpenCode => {
            Ok(Some(opencode::output(conversation, call, deadline).await))
        }
        Event::Returned(call) => Ok(claude_code::output(conversation, call, deadline).await),
        Event::Failed(call) => {
            claude_code::error(conversation, call, deadline).await.map(|()| None)
        }
        Event::BatchEnded(calls) => claude_code::batch(conversation, calls, deadline).await,
        _ => Ok(None),
    }
}

/// The project's options on top of the user's, whichever of their hooks this is. `None` if a relay
/// finds no project's hook to stand in for.
fn options_for(hook: &Hook, session: &Session) -> Result<Option<Options>> {
    let listed = || {
        let projects = ProjectList::of(hook.agent)?;
        let installed =
            InstalledHook::nearest(hook.agent, session.start(), |project| projects.lists(project))?;
        installed.map(|installed| installed.options(hook.parse_flags)).transpose()
    };
    let of_user = || InstalledHook::of_user(hook.agent).ok()??.options(hook.parse_flags).ok();
    let (project, user) = match hook.kind {
        HookKind::Relay => match listed()? {
            None => return Ok(None),
            project => (project, of_user()),
        },
        HookKind::Project => (Some(project_options(hook, session)), of_user()),
        HookKind::User => match listed()? {
            None => (None, Some(user_options(hook, session)?)),
            project => (project, Some(hook.options.clone())),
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
fn user_options(hook: &Hook, session: &Session) -> Result<Options> {
    let mut options = hook.options.clone();
    let installed = InstalledHook::nearest(hook.agent, session.start(), |_| true).ok().flatten();
    if let Some(project) = installed.and_then(|installed| installed.options(hook.parse_flags).ok())
    {
        options.secrets.extend(project.secrets);
        if Conversation::find(session)?.is_none() {
            thread::sleep(HEAD_START);
        }
    }
    Ok(options)
}

fn project_options(hook: &Hook, session: &Session) -> Options {
    // Codex's model chooses `cwd`, but the hook starts where the agent did.
    let here =
        env::current_dir().ok().filter(|_| session.project.is_none() && hook.agent == Agent::Codex);
    let mut starts = here.as_deref().into_iter().chain([session.start()]);
    let found =
        starts.find_map(|start| InstalledHook::nearest(hook.agent, start, |_| true).ok()??.project);
    hook.options.clone().in_project(found.as_deref().unwrap_or(session.start()))
}

/// Copilot runs Claude Code's hooks too, but an answer in that format cannot confine its commands.
fn answer_copilot(session: &Session, input: &Value) -> Option<Value> {
    let is_gated =
        InstalledHook::in_force(Agent::Copilot, session.start()).is_ok_and(|found| found.is_some());
    let advice = "Lockgate is set up here for Claude Code. The user runs `lockgate init copilot` to add Copilot.";
    let is_before = input["hook_event_name"] == Agent::ClaudeCode.event();
    (is_before && !is_gated).then(|| Answer::Deny(advice.into()).reply(Agent::ClaudeCode, None))?
}
