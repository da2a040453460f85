//! Passes a tool's result through the gate before the agent's model sees it.
//!
//! Each event is a process of its own, so an allowed call waits in the conversation's record until
//! its result comes. What each agent lets a hook see and replace is in that agent's file.

pub mod claude_code;
pub mod gemini;
pub mod opencode;
pub mod shell;

use std::time::{Duration, Instant};

use lockgate_facts::Site;
use lockgate_gate::{CallId, Digest, ResultVerdict, json};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    Agent, Result,
    conversation::Conversation,
    event::{Pending, Returned, Session},
    init, tools,
};

/// The wait for the gate ends this long before the deadline, to leave time to withhold the result.
const REPLY_MARGIN: Duration = Duration::from_secs(1);
const WITHHELD: &str = "Lockgate: the tool ran, but its result is withheld";

/// An allowed call whose result the gate is to see, as it was decided.
#[derive(Serialize, Deserialize)]
pub struct AwaitedCall {
    /// What the agent's later event knows the call by.
    pub key: String,
    /// Of the arguments that the agent runs it with. It tells apart calls that have one key.
    pub input: Digest,
    pub id: CallId,
    pub tool: String,
    pub arguments: Value,
    pub site: Site,
    pub is_quarantined: bool,
}

/// A result as the agent's model would read it.
struct ToolOutput {
    text: String,
    failed: bool,
}

/// Why the hook cannot replace this call's result. `None` means that it can.
pub fn obstacle(session: &Session, pending: &Pending) -> Option<String> {
    let agent = session.agent;
    let is_replaceable = match agent {
        Agent::ClaudeCode => claude_code::TOOLS.contains(&&*pending.name),
        Agent::Gemini => true,
        Agent::OpenCode => tools::is_built_into_opencode(&pending.name),
        Agent::Codex | Agent::Copilot | Agent::Cursor => {
            return Some(format!("the hook does not see {agent}'s results"));
        }
    };
    if !is_replaceable {
        return Some(format!(
            "{agent} does not let a hook replace all that this tool returns; an MCP server can be put \
             behind `lockgate mcp`"
        ));
    }
    if shell::asks_for_background(pending) {
        let why =
            "the hook does not see a background command's output, so run it in the foreground";
        return Some(why.into());
    }
    let is_wired = match agent {
        Agent::OpenCode => pending.has_result_plugin,
        _ => init::has_result_hooks(session),
    };
    (!is_wired).then(|| {
        format!("the user runs `lockgate init {agent} --results` and starts a new conversation")
    })
}

/// Whether the agent will tell the hook of this call's result, even if that cannot be replaced.
pub fn is_reported(session: &Session, pending: &Pending) -> bool {
    match session.agent {
        Agent::ClaudeCode => true,
        Agent::Gemini => init::has_result_hooks(session),
        Agent::OpenCode => pending.has_result_plugin,
        Agent::Codex | Agent::Copilot | Agent::Cursor => false,
    }
}

pub fn digest_of(input: &Value) -> Digest {
    Digest::of(json::canonical(input))
}

/// The awaited calls that this result could belong to.
fn candidates<'a>(conversation: &'a Conversation, returned: &Returned) -> Vec<&'a AwaitedCall> {
    let awaited = conversation.record.progress.awaited.iter();
    awaited.filter(|call| call.key == returned.key).collect()
}

pub fn is_awaited(conversation: &Conversation, returned: &Returned) -> bool {
    !candidates(conversation, returned).is_empty()
}

/// Returns what the model is to read in place of `output`, or `None` if it may read that. Any
/// failure withholds a quarantined result, and lets any other through.
async fn screen(
    conversation: &Conversation,
    returned: &Returned<'_>,
    output: ToolOutput,
    deadline: Instant,
) -> Option<String> {
    let (candidates, input) = (candidates(conversation, returned), digest_of(returned.input));
    // Another hook may have changed the arguments. An earlier call with the same ones never ran.
    let call = match &candidates[..] {
        [only] => Some(only),
        several => several.iter().rfind(|call| call.input == input),
    };
    let Some(call) = call else {
        let is_quarantined = candidates.iter().any(|call| call.is_quarantined);
        return is_quarantined
            .then(|| format!("{WITHHELD}: the hook cannot tell which call gave it."));
    };
    let result = json!({
        "tool": call.tool,
        "arguments": call.arguments,
        "site": call.site,
        "result": output.text,
        "failed": output.failed,
    });
    let time_left = deadline.saturating_duration_since(Instant::now() + REPLY_MARGIN);
    let replacement = match conversation.post_result(&call.id, &result, time_left).await {
        Ok(shown) if shown.verdict == ResultVerdict::Pass && !shown.quarantined => None,
        Ok(shown) => Some(shown.text),
        // A refusal's own words might quote the result.
        Err(error) => Some(match error.status() {
            Some(status) => format!("{WITHHELD}: the gate answered HTTP {}.", status.as_u16()),
            None => format!("{WITHHELD}: the gate did not answer."),
        }),
    };
    // Failing here would keep the replacement from being printed.
    drop(forget(conversation, &call.id));
    replacement.filter(|_| call.is_quarantined)
}

fn forget(conversation: &Conversation, id: &CallId) -> Result<()> {
    conversation.update(|progress| progress.awaited.retain(|call| call.id != *id))
}

/// Splits off the last lines of a command's output that are one of the `labels` and a short number.
/// What is left may be JSON, in which policies can find fields.
fn split_status<'a>(text: &'a str, labels: &[&str]) -> (&'a str, &'a str) {
    let is_status = |line: &&str| {
        let mut numbers = labels.iter().filter_map(|label| line.strip_prefix(label));
        numbers.any(|number| number.len() < 8 && number.parse::<u32>().is_ok())
    };
    let lines = text.rsplit('\n').take(labels.len()).take_while(is_status);
    text.split_at(text.len().saturating_sub(lines.map(|line| line.len() + 1).sum()))
}

/// In this form policies read each part by itself, and know which they cannot search.
fn mcp_result(parts: Vec<Value>) -> String {
    json!({"content": Value::Array(parts)}).to_string()
}

fn binary_part(base64: &Value, media_type: &Value) -> Value {
    json!({"type": "image", "data": base64, "mimeType": media_type.as_str().unwrap_or_default()})
}

/// A string as it is, and any other value as JSON.
fn text_of(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_short_number_on_a_last_line_is_a_status() {
        for (text, expected) in [
            ("{}\nExit code 7", ("{}", "\nExit code 7")),
            ("Exit code 7", ("", "Exit code 7")),
            ("Exit code 7\nmore", ("Exit code 7\nmore", "")),
            ("Exit code 1\nExit code 2", ("Exit code 1", "\nExit code 2")),
            ("Exit code 41111111", ("Exit code 41111111", "")),
            ("", ("", "")),
        ] {
            assert_eq!(split_status(text, &["Exit code "]), expected);
        }
    }
}
