//! `lockgate status`: tries each agent's hook, as the agent would from this directory.

use std::{
    env, fs,
    io::Write,
    net::TcpListener,
    path::Path,
    process::{Command, Stdio},
};

use anyhow::{Context, Result, bail, ensure};
use clap::ValueEnum;
use lockgate_confinement::{RUN_SUBCOMMAND, Ticket, quoted};
use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    Failed,
    hook::{Agent, Conversation, Session},
    init::{DEADLINE_FLAG, Wiring, obstacles},
    terminal,
};

#[derive(clap::Args)]
#[command(after_help = "It exits with 1 if no agent is hooked here, or if one would not be gated.")]
pub struct Args {
    /// Only this agent.
    agent: Option<Agent>,
    /// Print one line of JSON for each agent.
    #[arg(long)]
    json: bool,
}

#[derive(Default, Serialize)]
struct Report {
    agent: String,
    settings: String,
    /// What the hook is given, after `lockgate hook`.
    flags: String,
    /// Whether the hook answered a trial call, and nothing keeps the agent from running it.
    hooked: bool,
    confined: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    unconfined_because: Option<String>,
    /// The rest is absent if the hook did not answer.
    server: Option<String>,
    workspace: Option<String>,
    bundles: Vec<String>,
    secrets: Vec<String>,
    /// Absent for a shared server, which does not tell a hook's token.
    remembered: Option<Vec<String>>,
    problems: Vec<String>,
}

pub async fn run(args: &Args) -> Result<()> {
    let here = env::current_dir()?;
    let (mut is_any_hooked, mut has_problems) = (false, false);
    for agent in args.agent.as_ref().map_or(Agent::value_variants(), std::slice::from_ref) {
        let mut report = Report { agent: agent.to_string(), ..Report::default() };
        let tried = match Wiring::in_force(*agent, &here) {
            Ok(None) => continue,
            Ok(Some(wiring)) => examine(*agent, &wiring, &here, &mut report).await,
            Err(error) => Err(error),
        };
        report.problems.extend(tried.err().map(|error| format!("{error:#}")));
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

async fn examine(agent: Agent, wiring: &Wiring, here: &Path, report: &mut Report) -> Result<()> {
    report.settings = wiring.file.display().to_string();
    report.flags = wiring.flags().unwrap_or_default().into();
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
    let reply = run_hook(wiring, here, &event)
        .context("every call is blocked; if the binary has moved, run `lockgate init` again")?;
    let session = Session::read(agent, &event)?;
    let conversation =
        Conversation::find(&session)?.context("the hook did not put the call to Lockgate")?;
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
            text => serde_json::from_str(text).context("the hook's reply is not JSON")?,
        };
        let (texts, wrapper) = (strings_in(&reply), format!(" {RUN_SUBCOMMAND} "));
        ensure!(
            !texts.contains(&"allow") || texts.iter().any(|text| text.contains(&wrapper)),
            "the hook did not confine the command"
        );
        try_confinement(&conversation, &session).context("the confinement does not hold")?;
        report.confined = report.hooked;
    }
    Ok(())
}

/// Returns what it printed.
/// Every string value in a reply. Each agent has its own keys for the verdict and the command.
fn strings_in(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(items) => items.iter().flat_map(strings_in).collect(),
        Value::Object(members) => members.values().flat_map(strings_in).collect(),
        _ => Vec::new(),
    }
}

fn run_hook(wiring: &Wiring, here: &Path, event: &Value) -> Result<String> {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", &wiring.command.replace(DEADLINE_FLAG, "--deadline=25")]);
    shell.env("CLAUDE_PROJECT_DIR", here).env("GEMINI_PROJECT_DIR", here);
    let mut hook =
        shell.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    // A hook that does not read its input says why as it exits.
    hook.stdin.take().map(|mut input| input.write_all(event.to_string().as_bytes()));
    let output = hook.wait_with_output()?;
    if !output.status.success() {
        bail!(
            "{}",
            String::from_utf8_lossy(&output.stderr).lines().next().unwrap_or("the hook failed")
        );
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
    let mut rules = crate::remembered::all(&conversation.local.admin()?).await?;
    rules.retain(|rule| {
        rule.project.as_ref().is_some_and(|project| Some(&*project.workspace) == workspace)
    });
    Ok(rules.into_iter().map(|rule| rule.text).collect())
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
