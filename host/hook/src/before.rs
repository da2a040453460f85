//! Puts a call to the gate, and prepares it to run as the gate assumed that it would.

use std::{
    cell::LazyCell,
    collections::BTreeSet,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use lockgate_facts::{Access, Facts, Request, Site};
use lockgate_files::links;
use lockgate_gate::{Verdict, permission_denied};
use serde_json::{Value, json};

use crate::{
    Agent, Result,
    confinement::{Layout, Level, OUTSIDE, Shield, Ticket},
    conversation::Conversation,
    directories,
    event::{Pending, Session},
    level::{self, Consent},
    reply::Answer,
    repository,
    results::{self, AwaitedCall, claude_code::NEVER_FAIL, shell},
    searches, wrapper,
};

/// A wait for a card ends this long before the deadline, to leave time for a reply.
const REPLY_MARGIN: Duration = Duration::from_millis(500);
/// The gate needs only a few exposed secrets, to name them in its message.
const SECRETS_REPORTED_MAX: usize = 8;

/// A call as the hook sees it on the agent's machine.
struct Call<'a> {
    session: &'a Session,
    pending: &'a Pending,
    conversation: &'a Conversation,
    /// If it is a shell command.
    command: Option<String>,
    facts: Facts,
    layout: Layout,
    /// Claude Code lets no hook replace what a failed command printed.
    must_not_fail: bool,
}

pub async fn answer(
    session: &Session,
    pending: &Pending,
    conversation: &Conversation,
    deadline: Instant,
) -> Result<Option<Value>> {
    let (tool, mut arguments) = (&pending.call.tool, pending.call.arguments.clone());
    let given = arguments["command"].as_str().filter(|_| matches!(&**tool, "Bash" | "Monitor"));
    let command = given.map(|text| wrapper::unwrap(text, &conversation.local));
    let (touches, is_run_confined) = (conversation.touches(tool), conversation.record.confined);
    if let Some(text) = &command {
        arguments["command"] = text.as_str().into();
    }
    let mut layout = conversation.layout(session);
    layout.is_read_only |= pending.is_planning;
    let directory = session.directory.join(pending.call.directory.as_deref().unwrap_or_default());
    let mut site = links::look(
        Some(directory.components().as_path()),
        touches,
        &arguments,
        layout.place.clone(),
    );
    site.directories = more_directories(session, &layout);
    let request = |touches| Request::new(touches, &arguments, layout.place.clone(), site.clone());
    let facts = touches.map(|touches| request(touches).facts()).unwrap_or_default();
    let mut call =
        Call { session, pending, conversation, command, facts, layout, must_not_fail: false };

    let asks_to_leave = call.asks_to_leave();
    let can_be_confined = is_run_confined && call.command.is_some() && !asks_to_leave;
    let guarded =
        can_be_confined.then(|| repository::guarded_change(&call.facts, &call.layout)).flatten();
    let is_confined = can_be_confined && guarded.is_none();
    let runs_commands =
        call.command.is_some() || touches.is_some_and(|touches| !touches.commands.is_empty());
    site.leaves_confinement = is_run_confined && runs_commands && !is_confined;
    if site.leaves_confinement && call.command.is_some() {
        // Policies that know nothing of confinement still ask about this.
        arguments["dangerouslyDisableSandbox"] = true.into();
    }
    let passes_secret = is_confined && call.forget_links_to_secrets(&mut site);
    let (unconfined_input, exposed) = match is_confined {
        true => (None, repository::committed_secrets(&call.facts, &call.layout, None)),
        false => call.shielded()?,
    };
    site.secrets =
        exposed.iter().take(SECRETS_REPORTED_MAX).map(|path| path.display().to_string()).collect();

    // A failure after the gate has answered would block a call that is on the record as allowed.
    let leaves = site.leaves_confinement && call.command.is_some();
    if is_confined || (leaves && wraps_outside_commands(session.agent)) {
        wrapper::prepare(&conversation.local)?;
    }

    // Some models use one id again and again, and an approval must not cover them all.
    let id = format!("{}:{:08x}", pending.id, rand::random::<u32>());
    let refusal = shell::refuse_bypass(session, pending, conversation, &call.facts, &id).await?;
    if let Some(refusal) = refusal {
        return Ok(refusal.reply(session.agent, None));
    }
    let obstacle = results::obstacle(session, pending);
    let request = json!({"tool_call_id": id, "tool": tool, "arguments": arguments, "site": site, "hand_over": pending.prompts, "lacks_reader": obstacle.is_some()});
    let mut decision = conversation.decide(&request, Duration::ZERO).await?;
    let publishes = decision.reason.code.as_str() == "release";
    if decision.verdict == Verdict::RequireApproval && decision.approval_id.is_some() {
        let wait = deadline.saturating_duration_since(Instant::now() + REPLY_MARGIN);
        decision = conversation.decide(&request, wait).await?;
    }
    let code = decision.reason.code.as_str();
    let aside = match (&obstacle, guarded, &conversation.record.unconfined_because) {
        (Some(why), ..) if matches!(code, "no_reader" | "result_not_screened") => {
            format!(" ({why})")
        }
        (_, Some(what), _) => format!(", since it changes {what}"),
        (.., Some(why)) if code == "runs_code" => format!(" ({why})"),
        _ => String::new(),
    };
    // A policy cannot tell another project's files from this conversation's own, but the agent can.
    let touches_another_project = call.facts.paths.iter().any(directories::is_of_another_project);
    let defers = !is_confined && (pending.is_planning || touches_another_project);
    let answer = match obstacle {
        // The gate denies these when told of `lacks_reader`. Should one be allowed all the same, it must not run.
        Some(why) if decision.quarantined => Answer::Deny(format!(
            "{} Lockgate: its result is quarantined ({why})",
            permission_denied(tool)
        )),
        _ => Answer::of(&decision, session.agent, pending, defers, &aside),
    };
    call.must_not_fail =
        decision.quarantined && session.agent == Agent::ClaudeCode && call.command.is_some();
    let input = match answer {
        Answer::Deny(_) => None,
        _ if is_confined => call.confined(Consent::of(&decision), publishes, passes_secret)?,
        _ if leaves || call.must_not_fail => {
            call.share_temporary_files();
            let shielded = unconfined_input.as_ref().and_then(|input| input["command"].as_str());
            call.launch(Level::Outside, shielded, call.layout.clone())?
        }
        _ => {
            call.share_temporary_files();
            unconfined_input
        }
    };
    if matches!(answer, Answer::Ask(_)) && session.agent == Agent::ClaudeCode {
        conversation.update(|progress| progress.asks.insert(pending.id.clone(), id))?;
    }
    let is_awaited = matches!(answer, Answer::Allow | Answer::Pass)
        && (decision.quarantined
            || (decision.wants_result && results::is_reported(session, pending)));
    if is_awaited {
        let awaited = AwaitedCall {
            key: pending.key.clone(),
            input: results::digest_of(input.as_ref().unwrap_or(&pending.input)),
            id: decision.tool_call_id,
            tool: tool.clone(),
            arguments,
            site,
            is_quarantined: decision.quarantined,
        };
        conversation.update(|progress| progress.awaited.push(awaited))?;
    }
    let mut reply = answer.reply(session.agent, input);
    if let Some(reply) = reply.as_mut().filter(|_| is_awaited && session.agent == Agent::OpenCode) {
        // Its plugin starts the hook again only for such a call.
        reply["result"] = if decision.quarantined { "quarantined" } else { "wanted" }.into();
    }
    Ok(reply)
}

/// Unwrapped, Codex would run such a command in a sandbox of its own, and Gemini would ask a second time.
fn wraps_outside_commands(agent: Agent) -> bool {
    matches!(agent, Agent::Codex | Agent::Gemini)
}

/// The other directories that count as the workspace.
fn more_directories(session: &Session, layout: &Layout) -> Vec<String> {
    let own = directories::own(session).into_iter().chain(directories::temporary(session));
    let all = layout.directories.iter().skip(1).cloned().chain(own);
    all.filter_map(|dir| lockgate_files::real_text(&dir).ok()).collect()
}

impl Call<'_> {
    /// The agent's arguments with another command, or `None` if they have that one.
    fn with_command(&self, command: &str) -> Option<Value> {
        let mut input = self.pending.input.clone();
        let key = if input.get("cmd").is_some() { "cmd" } else { "command" };
        let is_changed = self.pending.call.arguments["command"] != command;
        input[key] =
            if input[key].is_array() { json!(["bash", "-c", command]) } else { command.into() };
        is_changed.then_some(input)
    }

    fn asks_to_leave(&self) -> bool {
        let first_line = self.command.as_deref().and_then(|text| text.trim_start().lines().next());
        first_line.is_some_and(|line| line.trim_end() == OUTSIDE)
            || self.pending.call.arguments["dangerouslyDisableSandbox"] == true
    }

    /// A confined search that only comes across a link to a secret finds it masked, so the gate
    /// need not deny the search. Returns whether there is such a link.
    fn forget_links_to_secrets(&self, site: &mut Site) -> bool {
        let (guards, command, before) = (
            LazyCell::new(|| self.layout.guards()),
            self.command.as_deref().unwrap_or_default(),
            site.links.len(),
        );
        site.links.retain(|link, _| {
            let is_named = link.rsplit('/').next().is_some_and(|name| command.contains(name));
            let real = Path::new(link).canonicalize().ok().filter(|real| real.is_file());
            is_named || !real.is_some_and(|real| guards.is_secret(&real.to_string_lossy()))
        });
        site.links.len() < before
    }

    /// For a call that is not confined: the arguments by which it skips secret files, if it needs
    /// them, and the files that it would show all the same.
    fn shielded(&self) -> Result<(Option<Value>, BTreeSet<PathBuf>)> {
        let Shield { prefix, mut exposed, attributes } =
            Shield::of(&self.facts, &self.layout, self.pending.can_rewrite)?;
        exposed.extend(repository::committed_secrets(
            &self.facts,
            &self.layout,
            attributes.as_deref(),
        ));
        let input = match &self.command {
            Some(command) => self.with_command(&format!("{prefix}{command}")),
            None => {
                let (session, tool, mut input) =
                    (self.session, &self.pending.call.tool, self.pending.input.clone());
                (self.pending.can_rewrite
                    && searches::skip(session, tool, &mut input, &self.facts, &mut exposed))
                .then_some(input)
            }
        };
        Ok((input, exposed))
    }

    fn confined(
        &self,
        consent: Consent,
        publishes: bool,
        passes_secret: bool,
    ) -> Result<Option<Value>> {
        let shield = match consent {
            Consent::Policy => Shield::default(),
            Consent::Standing | Consent::Person => Shield::of(&self.facts, &self.layout, true)?,
        };
        let level = level::level(
            consent,
            &self.facts,
            &self.layout,
            passes_secret || !shield.exposed.is_empty(),
            publishes,
        );
        let (mut layout, is_inside) =
            (self.layout.clone(), matches!(level, Level::Confined | Level::Online));
        if !is_inside {
            self.share_temporary_files();
            let command =
                format!("{}{}", shield.prefix, self.command.as_deref().unwrap_or_default());
            return self.launch(level, Some(&command), layout);
        }
        let names = |dir: &PathBuf| {
            self.facts.paths.iter().any(|path| Path::new(&path.path).starts_with(dir))
        };
        let own =
            directories::own(self.session).into_iter().filter(|dir| dir.exists() && names(dir));
        if level::runs_code(&self.facts) { &mut layout.readable } else { &mut layout.directories }
            .extend(own);
        layout.ignores_protected =
            self.facts.commands.iter().any(|command| command.name == "git stash");
        // Claude Code reads its commands' output from beside the scratch files, so that stays read-only.
        if let Some(temporary) =
            directories::temporary(self.session).and_then(|dir| dir.canonicalize().ok())
        {
            layout.directories.push(temporary.join("scratchpad"));
            layout.readable.push(temporary);
        }
        let more = level::also_readable(consent, &self.facts, &layout);
        layout.readable.extend(more);
        let searched = self.facts.paths.iter().filter(|path| {
            let is_read = matches!(path.access, Access::Read | Access::Unknown) && !path.listed;
            // A pipe can pass on the names that a command lists.
            let is_passed_on = path.listed && self.facts.opaque.is_some();
            !path.workspace && (path.recursive || path.glob) && (is_read || is_passed_on)
        });
        layout.searched = searched.map(|path| path.fixed_part().into()).collect();
        self.launch(level, None, layout)
    }

    /// The arguments that run the call's command, or `command`, at this level.
    fn launch(&self, level: Level, command: Option<&str>, layout: Layout) -> Result<Option<Value>> {
        let (agent, command) =
            (self.session.agent, command.or(self.command.as_deref()).unwrap_or_default());
        if level == Level::Outside && !wraps_outside_commands(agent) && !self.must_not_fail {
            return Ok(self.with_command(command));
        }
        let ticket = Ticket { command: command.into(), level, layout };
        let wrapped = wrapper::wrap(
            agent,
            self.session.start(),
            &ticket,
            &self.facts,
            &self.conversation.local,
        )?;
        let ending = if self.must_not_fail { NEVER_FAIL } else { "" };
        Ok(self.with_command(&format!("{wrapped}{ending}")))
    }

    /// For a call that is not confined.
    fn share_temporary_files(&self) {
        let paths =
            self.facts.paths.iter().filter(|path| !path.secret).map(|path| Path::new(&path.path));
        for path in
            paths.filter(|path| self.conversation.record.confined && self.layout.is_temporary(path))
        {
            // The call itself will say if the file is missing.
            drop(self.layout.state.share_temporary_file(path));
        }
    }
}
