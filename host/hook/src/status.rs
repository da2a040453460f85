//! Tries each agent's hook, as the agent would from this directory.

use std::{
    env, fs,
    io::Write,
    net::TcpListener,
    path::Path,
    process::{Command, Stdio},
};

use lockgate_files::quoted;
use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    Agent, Error, Result,
    confinement::{RUN_SUBCOMMAND, Ticket},
    conversation::Conversation,
    event::Session,
    init::{DEADLINE_FLAG, InstalledHook, obstacles},
};

#[derive(Default, Serialize)]
pub struct Report {
    pub agent: String,
    pub settings: String,
    /// What the hook is given, after `lockgate hook`.
    pub flags: String,
    /// Whether the hook answered a trial call, and nothing keeps the agent from running it.
    pub hooked: bool,
    pub confined: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unconfined_because: Option<String>,
    /// The rest is absent if the hook did not answer.
    pub server: Option<String>,
    pub workspace: Option<String>,
    pub bundles: Vec<String>,
    pub secrets: Vec<String>,
    /// Absent for a shared server, which does not tell a hook's token.
    pub remembered: Option<Vec<String>>,
    pub problems: Vec<String>,
}

/// `None` if the agent has no hook in `here`.
pub async fn report(agent: Agent, here: &Path) -> Option<Report> {
    let mut report = Report { agent: agent.to_string(), ..Report::default() };
    let tried = match InstalledHook::in_force(agent, here).transpose()? {
        Ok(installed) => examine(agent, &installed, here, &mut report).await,
        Err(error) => Err(error),
    };
    report.problems.extend(tried.err().map(|error| error.to_string()));
    Some(report)
}

async fn examine(
    agent: Agent,
    installed: &InstalledHook,
    here: &Path,
    report: &mut Report,
) -> Result<()> {
    report.settings = installed.file.display().to_string();
    report.flags = installed.flags().unwrap_or_default().into();
    report.problems = obstacles(agent, here).iter().map(|found| found.to_string()).collect();
    let tool = match agent {
        Agent::ClaudeCode | Agent::Codex => "Bash",
        Agent::Gemini => "run_shell_command",
        Agent::Copilot | Agent::OpenCode => "bash",
        Agent::Cursor => "Shell",
    };
    let event = json!({
        "session_id": format!("status-{:016x}", rand::random::<u64>()),
        "tool_use_id": "status",
        "cwd": here,
        "tool_name": tool,
        "tool_input": {"command": "pwd"},
    });
    let reply = run_hook(installed, here, &event).map_err(|cause| {
        Error::Trial(format!(
            "every call is blocked; if the binary has moved, run `lockgate init` again: {cause}"
        ))
    })?;
    let session = Session::read(agent, &event)?;
    let conversation = Conversation::find(&session)?
        .ok_or_else(|| Error::Trial("the hook did not put the call to Lockgate".into()))?;
    let run = conversation.run().await?;
    report.hooked = report.problems.is_empty();
    let shared = lockgate_files::variable("LOCKGATE_URL")?;
    report.server = Some(
        shared
            .clone()
            .unwrap_or_else(|| format!("private, in {}", conversation.local.dir.display())),
    );
    report.bundles =
        run.bundles.iter().map(|bundle| format!("{} {}", bundle.name, bundle.digest)).collect();
    (report.workspace, report.secrets) = (run.workspace, run.secrets);
    report.unconfined_because = conversation.record.unconfined_because.clone();
    if shared.is_none() {
        report.remembered = Some(remembered(&conversation, report.workspace.as_deref()).await?);
    }
    if run.confined {
        // A hook that has nothing to say prints nothing.
        let reply: Value = match reply.trim() {
            "" => Value::Null,
            text => serde_json::from_str(text)
                .map_err(|cause| Error::Trial(format!("the hook's reply is not JSON: {cause}")))?,
        };
        let (texts, wrapper) = (strings_in(&reply), format!(" {RUN_SUBCOMMAND} "));
        if texts.contains(&"allow") && !texts.iter().any(|text| text.contains(&wrapper)) {
            return Err(Error::Trial("the hook did not confine the command".into()));
        }
        try_confinement(&conversation, &session)
            .map_err(|cause| Error::Trial(format!("the confinement does not hold: {cause}")))?;
        report.confined = report.hooked;
    }
    Ok(())
}

/// Every string value in a reply. Each agent has its own keys for the verdict and the command.
fn strings_in(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(items) => items.iter().flat_map(strings_in).collect(),
        Value::Object(members) => members.values().flat_map(strings_in).collect(),
        _ => Vec::new(),
    }
}

/// Returns what the hook printed.
fn run_hook(installed: &InstalledHook, here: &Path, event: &Value) -> Result<String> {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", &installed.command.replace(DEADLINE_FLAG, "--deadline=25")]);
    shell.env("CLAUDE_PROJECT_DIR", here).env("GEMINI_PROJECT_DIR", here);
    let mut hook =
        shell.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    // A hook that does not read its input says why as it exits.
    hook.stdin.take().map(|mut input| input.write_all(event.to_string().as_bytes()));
    let output = hook.wait_with_output()?;
    if !output.status.success() {
        let stderr = String::from_utf8_lossy(&output.stderr);
        return Err(Error::Trial(stderr.lines().next().unwrap_or("the hook failed").into()));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into())
}

/// Has a confined command try each thing that it must not do.
fn try_confinement(conversation: &Conversation, session: &Session) -> Result<()> {
    let (local, listener) = (&conversation.local, TcpListener::bind("127.0.0.1:0")?);
    let state = quoted(&local.dir.join("conversations").to_string_lossy());
    let planted = tempfile::tempdir()?;
    let mut layout = conversation.layout(session);
    layout.readable.push(planted.path().canonicalize()?);
    let secret = planted.path().canonicalize()?.join(".env");
    fs::write(&secret, "planted")?;
    let attempts = [
        (
            format!("! test -f {0} || grep -q planted {0}", quoted(&secret.to_string_lossy())),
            "it can read a secret",
        ),
        (format!("test -e {state}"), "it can see Lockgate's tokens"),
        ("test -w ~ || test -w /etc".into(), "it can write outside the workspace"),
        ("test -w .git/config || test -w .git/hooks".into(), "it can change git's hooks or config"),
        (
            "test -w .claude || test -w .codex || test -w .gemini".into(),
            "it can change agents' settings",
        ),
        (
            format!("bash -c ': </dev/tcp/127.0.0.1/{}'", listener.local_addr()?.port()),
            "it can reach this machine's servers",
        ),
    ];
    let line = |(attempt, fault): &(String, &str)| {
        format!("if ({attempt}) 2>/dev/null; then echo {} >&2; exit 1; fi\n", quoted(fault))
    };
    let script: String = attempts.iter().map(line).collect();
    Ok(Ticket::try_command(&script, &layout, &env::current_exe()?, &local.tickets())?)
}

async fn remembered(conversation: &Conversation, workspace: Option<&str>) -> Result<Vec<String>> {
    let mut rules = conversation.local.admin()?.remembered_rules().await?;
    rules.retain(|rule| {
        rule.project.as_ref().is_some_and(|project| Some(&*project.workspace) == workspace)
    });
    Ok(rules.into_iter().map(|rule| rule.text).collect())
}
