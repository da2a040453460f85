//! Gemini shows a hook each result and each error. The hook can replace one only by refusing it,
//! with a reason that the model reads. A hook that fails refuses it too.

use std::time::Instant;

use serde_json::{Value, json};

use super::{ToolOutput, binary_part, is_awaited, mcp_result, screen, split_status, text_of};
use crate::{conversation::Conversation, event::Returned};

const EXIT_LABEL: &str = "Exit Code: ";
const STATUS_LABELS: [&str; 2] = [EXIT_LABEL, "Process Group PGID: "];
/// Gemini tells the model that the result was blocked, which alone would invite a second run.
const PREAMBLE: &str = "The tool has run. This is what Lockgate lets you see of its result:";

/// Answers `AfterTool`. `sifted` is a search's result without its secret files, if it had any.
pub async fn output(
    conversation: &Conversation,
    returned: &Returned<'_>,
    sifted: Option<String>,
    deadline: Instant,
) -> Option<Value> {
    let mut reason = sifted;
    if is_awaited(conversation, returned) {
        let ToolOutput { text, failed } = shown(returned.response);
        let whole = reason.clone().unwrap_or(text);
        let (text, status) = match returned.tool {
            "run_shell_command" => {
                split_status(whole.strip_prefix("Output: ").unwrap_or(&whole), &STATUS_LABELS)
            }
            _ => (&*whole, ""),
        };
        let output =
            ToolOutput { text: text.into(), failed: failed || status.contains(EXIT_LABEL) };
        if let Some(replacement) = screen(conversation, returned, output, deadline).await {
            reason = Some(format!("{PREAMBLE}\n{replacement}{status}"));
        }
    }
    reason.map(|reason| json!({"decision": "deny", "reason": reason}))
}

/// What the model would read, without what Gemini has put around it.
fn shown(response: &Value) -> ToolOutput {
    if let Some(message) = response["error"]["message"].as_str() {
        return ToolOutput { text: mcp_error(message).unwrap_or(message.into()), failed: true };
    }
    let content = &response["llmContent"];
    let parts = content.as_array().map_or(std::slice::from_ref(content), Vec::as_slice);
    let text_in = |part: &Value| unwrapped(&text_of(part.get("text").unwrap_or(part))).to_owned();
    let as_mcp = |part: &Value| match part.get("inlineData") {
        Some(inline) => binary_part(&inline["data"], &inline["mimeType"]),
        None => json!({"type": "text", "text": text_in(part)}),
    };
    let text = match parts {
        [only] if only.get("inlineData").is_none() => text_in(only),
        parts => mcp_result(parts.iter().map(as_mcp).collect()),
    };
    ToolOutput { text, failed: false }
}

fn unwrapped(text: &str) -> &str {
    let inside = || {
        let rest =
            text.strip_prefix("<untrusted_context")?.strip_suffix("\n</untrusted_context>")?;
        let (attributes, inside) = rest.split_once(">\n")?;
        ["", " source=\"shell_remote\""].contains(&attributes).then_some(inside)
    };
    inside().unwrap_or(text)
}

/// The MCP server's own result, which Gemini quotes at the end of its message.
fn mcp_error(message: &str) -> Option<String> {
    const BEFORE: &str = " with response: ";
    let quoted = message.strip_prefix("MCP tool '")?;
    let parts: Value = quoted
        .match_indices(BEFORE)
        .find_map(|(at, _)| serde_json::from_str(quoted.get(at + BEFORE.len()..)?).ok())?;
    parts.pointer("/0/functionResponse/response").map(Value::to_string)
}
