//! What `init` puts in an agent's settings.

use jsonc_parser::{cst::CstInputValue, json};
use lockgate_files::quoted;

use super::user_files::{LINK, ProjectList};
use crate::Agent;

/// A little longer than a card waits, and the agent's own timeout longer still.
pub const DEADLINE_FLAG: &str = "--deadline=620";
const TIMEOUT_SECONDS: u64 = 660;
/// Turns a crash, or a binary that has gone, into a block. Its start marks the hook as ours.
pub const MARK: &str = " || { echo 'Lockgate did not allow this call.";
const ADVICE: &str = " If it was not found, install it and run: lockgate init' >&2; exit 2; }";
/// For events that have nothing to block.
const QUIET_ENDING: &str = " || : lockgate";
const CLAUDE_NOTICES: [&str; 5] =
    ["PostToolUse", "PostToolUseFailure", "PostToolBatch", "SessionEnd", "DirectoryAdded"];
/// Ends Claude Code's turn before the model reads results that the hook may not have seen.
const STOP_ON_FAILURE: &str = r#" || echo '{"continue": false, "stopReason": "Lockgate could not check the last results. Going on would show them to the model."}'"#;
/// Under GitHub Actions, Gemini gives a hook only the variables that its settings name.
const GEMINI_VARIABLES: [&str; 6] = [
    "LOCKGATE_URL",
    "LOCKGATE_TOKEN",
    "LOCKGATE_CA_CERT",
    "LOCKGATE_ALLOW_PLAIN_HTTP",
    "XDG_STATE_HOME",
    "GEMINI_CLI_HOME",
];

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Hook,
    /// Claude Code and Gemini read only the settings of the directory where they start. This entry,
    /// in the user's settings, runs a project's hook when they start beneath it.
    Relay,
}

/// An event, and the entry for it.
pub type Entry = (&'static str, CstInputValue);

impl Role {
    /// `None` if the command is not Lockgate's.
    pub fn of(command: &str) -> Option<Self> {
        let invocation = command
            .rsplit_once(MARK)
            .map(|(before, _)| before)
            .or(command.strip_suffix(QUIET_ENDING))?;
        Some(if invocation.contains(" --relay") { Self::Relay } else { Self::Hook })
    }
}

/// It holds no path of this machine, so that it works in a teammate's clone.
fn invocation(agent: Agent, flags: &[String]) -> String {
    let flags: String = flags.iter().map(|flag| format!(" {}", quoted(flag))).collect();
    format!("\"$(command -v ~/{LINK} || echo lockgate)\" hook {agent}{flags}")
}

pub fn command(agent: Agent, flags: &[String]) -> String {
    format!("{} {DEADLINE_FLAG}{MARK}{ADVICE}", invocation(agent, flags))
}

/// With `results`, the entries by which the hook screens results are among them.
pub fn hook(agent: Agent, flags: &[String], results: bool) -> Vec<Entry> {
    entries(agent, "", flags, "lockgate", results)
}

/// Outside the listed projects it starts nothing, so a missing binary blocks only those.
pub fn relay(agent: Agent, results: bool) -> Vec<Entry> {
    let go = if agent == Agent::ClaudeCode { "cd \"${CLAUDE_PROJECT_DIR:-.}\" && " } else { "" };
    let guard =
        format!("echo \"$({go}pwd -P)/\" | grep -qsFf ~/{} || exit 0; ", ProjectList::name(agent));
    entries(agent, &guard, &["--relay".into()], "lockgate-relay", results)
}

fn entries(agent: Agent, guard: &str, flags: &[String], name: &str, results: bool) -> Vec<Entry> {
    let (command, seconds) = (format!("{guard}{}", command(agent, flags)), TIMEOUT_SECONDS);
    let before = match agent {
        Agent::Cursor => json!({"command": command, "timeout": seconds, "failClosed": true}),
        Agent::Copilot => json!({"type": "command", "bash": command, "timeoutSec": seconds}),
        Agent::Codex | Agent::OpenCode => {
            json!({"hooks": [{"type": "command", "command": command, "timeout": seconds}]})
        }
        Agent::ClaudeCode => {
            let notice = |event| {
                let ending = if results && event == "PostToolBatch" { STOP_ON_FAILURE } else { "" };
                let notice = format!("{guard}{}{ending}{QUIET_ENDING}", invocation(agent, flags));
                (event, json!({"hooks": [{"type": "command", "command": notice}]}))
            };
            let events = CLAUDE_NOTICES.into_iter().chain(results.then_some("UserPromptSubmit"));
            let before = json!({"hooks": [{"type": "command", "command": command, "timeout": seconds, "onFailure": "block"}]});
            return [(agent.event(), before)].into_iter().chain(events.map(notice)).collect();
        }
        Agent::Gemini => {
            let passed =
                GEMINI_VARIABLES.map(|name| (name.into(), format!("${{{name}:-}}").into()));
            let (milliseconds, variables) = (seconds * 1000, CstInputValue::Object(passed.into()));
            let hook = json!({"name": name, "type": "command", "command": command, "timeout": milliseconds, "env": variables});
            let (before, after) = (hook.clone(), hook);
            let after = match results {
                true => json!({"hooks": [after]}),
                false => {
                    json!({"matcher": "^(grep_search|search_file_content)$", "hooks": [after]})
                }
            };
            return vec![(agent.event(), json!({"hooks": [before]})), ("AfterTool", after)];
        }
    };
    vec![(agent.event(), before)]
}
