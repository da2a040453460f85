//! OpenCode lets its plugin replace an output, but not an error. A built-in tool's error is
//! OpenCode's own words, and a command that fails gives an output.

use std::time::Instant;

use serde_json::{Value, json};

use super::{ToolOutput, binary_part, mcp_result, screen, text_of};
use crate::{conversation::Conversation, event::Returned};

/// The plugin withholds a quarantined result unless it gets this answer.
pub async fn output(
    conversation: &Conversation,
    returned: &Returned<'_>,
    deadline: Instant,
) -> Value {
    let response = returned.response;
    // An MCP tool's response is the server's own result.
    let text = text_of(response.get("output").unwrap_or(response));
    let attached = response["attachments"].as_array().into_iter().flatten().map(|file| {
        let data = file["url"].as_str().and_then(|url| url.rsplit(',').next());
        binary_part(&data.unwrap_or_default().into(), &file["mime"])
    });
    let attached: Vec<_> = attached.collect();
    let output = ToolOutput {
        text: match attached.is_empty() {
            true => text,
            false => mcp_result([vec![json!({"type": "text", "text": text})], attached].concat()),
        },
        failed: response["metadata"]["exit"].as_i64().is_some_and(|code| code != 0),
    };
    json!({"output": screen(conversation, returned, output, deadline).await})
}
