//! Closes the other ways to a command's output, in a run whose shell is screened.

use std::{path::Path, time::Duration};

use lockgate_facts::Facts;
use lockgate_gate::permission_denied;
use serde_json::json;

use crate::{
    Result,
    conversation::Conversation,
    directories,
    event::{Pending, Session},
    reply::Answer,
};

const SHELL: &str = "Bash";
/// These run a command, or return the output of one that a user or a timeout moved to the background.
const RELATED_TOOLS: [&str; 5] =
    ["Monitor", "PowerShell", "ShellInput", "BashOutput", "TaskOutput"];
/// The agents' names for the argument that starts a command in the background.
const BACKGROUND_FLAGS: [&str; 3] = ["run_in_background", "is_background", "background"];

/// An agent may take a string or a number for true.
pub fn asks_for_background(pending: &Pending) -> bool {
    let mut flags = BACKGROUND_FLAGS.iter().map(|flag| &pending.call.arguments[flag]);
    pending.call.tool == SHELL && flags.any(|value| !value.is_null() && *value != false)
}

/// Denies a call that would show a command's output without the screening that the shell's gets.
/// `id` is the call's id on the record.
pub async fn refuse_bypass(
    session: &Session,
    pending: &Pending,
    conversation: &Conversation,
    facts: &Facts,
    id: &str,
) -> Result<Option<Answer>> {
    let tool = &*pending.call.tool;
    let is_related = RELATED_TOOLS.contains(&tool);
    let runs_commands = conversation.touches(tool).is_some_and(|own| !own.commands.is_empty());
    let reads_output = || {
        let mut read = facts.paths.iter().filter(|path| !path.listed);
        read.any(|path| directories::holds_saved_output(session, Path::new(&path.path)))
    };
    if tool == SHELL || !(is_related || runs_commands || reads_output()) {
        return Ok(None);
    }
    let screened = conversation.screened_tools().await?;
    let is_screened = |name: &str| screened.iter().any(|own| own.as_str() == name);
    if !is_screened(SHELL) || (is_screened(tool) && !is_related) {
        return Ok(None);
    }
    // The gate denies this, and so records the attempt as a use of the shell that cannot be screened.
    let command = pending.call.arguments["command"].as_str().unwrap_or_default();
    let arguments = json!({"command": command, "through": tool, "input": pending.call.arguments});
    let request =
        json!({"tool_call_id": id, "tool": SHELL, "arguments": arguments, "lacks_reader": true});
    let code = conversation.decide(&request, Duration::ZERO).await?.reason.code;
    Ok(Some(Answer::Deny(format!(
        "{} Lockgate: the shell's output is screened, and this call could show a command's output \
         unscreened; use the shell itself, in the foreground [{code}]",
        permission_denied(tool)
    ))))
}
