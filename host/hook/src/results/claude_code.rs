//! Claude Code lets a hook replace a tool's output, but not its error. It shows the original if the
//! hook fails, or if the replacement does not have the tool's own shape.

use std::time::Instant;

use serde_json::{Value, json};

use super::{
    ToolOutput, binary_part, candidates, forget, mcp_result, screen, split_status, text_of,
};
use crate::{Result, conversation::Conversation, event::Returned};

/// The tools whose shapes are known. Their errors are Claude Code's own words, except for a
/// command's, which [`NEVER_FAIL`] turns into output.
pub const TOOLS: [&str; 8] =
    ["Bash", "Read", "Grep", "Glob", "Edit", "Write", "WebFetch", "WebSearch"];
/// Ends a command whose result is quarantined.
pub const NEVER_FAIL: &str = r#" || printf '\nExit code %s\n' "$?""#;
const EXIT_LABEL: &str = "Exit code ";
/// What a replacement keeps of a command's response, so that the model can follow a slow command.
const BACKGROUND_FIELDS: [&str; 4] =
    ["backgroundTaskId", "backgroundOutputPath", "backgroundedByUser", "timedOutAfterMs"];
const STOP_REASON: &str = "Lockgate stopped this conversation: it holds a result that a policy would \
    redact or withhold, and that Claude Code does not let a hook replace. The model has not seen it. \
    Start a new conversation.";

/// Answers `PostToolUse`.
pub async fn output(
    conversation: &Conversation,
    returned: &Returned<'_>,
    deadline: Instant,
) -> Option<Value> {
    let (tool, response) = (returned.tool, returned.response);
    let whole = shown_text(tool, response);
    let (text, status) =
        if tool == "Bash" { split_status(whole.trim_end(), &[EXIT_LABEL]) } else { (&*whole, "") };
    let output = ToolOutput { text: text.into(), failed: !status.is_empty() };
    let replacement = screen(conversation, returned, output, deadline).await?;
    let text = format!("{replacement}\n{}", status.trim_start());
    let updated = in_shape(tool, response, if status.is_empty() { replacement } else { text });
    Some(
        json!({"hookSpecificOutput": {"hookEventName": "PostToolUse", "updatedToolOutput": updated}}),
    )
}

/// Answers `PostToolUseFailure`. A quarantined command fails only if Claude Code kills it.
pub async fn error(
    conversation: &Conversation,
    returned: &Returned<'_>,
    deadline: Instant,
) -> Result<()> {
    let is_replaced = screen_as_error(conversation, returned, deadline).await;
    if is_replaced && returned.tool == "Bash" {
        conversation.update(|progress| progress.has_unscreened_result = true)?;
    }
    Ok(())
}

/// Answers `PostToolBatch`, the last event before the model is called. A call that is still awaited
/// never ran, or its hook crashed.
pub async fn batch(
    conversation: &Conversation,
    calls: &[Returned<'_>],
    deadline: Instant,
) -> Result<Option<Value>> {
    let mut must_stop = conversation.record.progress.has_unscreened_result;
    for returned in calls {
        let left = candidates(conversation, returned);
        if left.iter().any(|call| call.is_quarantined)
            && screen_as_error(conversation, returned, deadline).await
        {
            conversation.update(|progress| progress.has_unscreened_result = true)?;
            must_stop = true;
        }
        left.iter().try_for_each(|call| forget(conversation, &call.id))?;
    }
    Ok(must_stop.then(|| json!({"continue": false, "stopReason": STOP_REASON})))
}

/// Answers `UserPromptSubmit`. Another prompt would send the whole conversation to the model.
pub fn prompt(conversation: &Conversation) -> Option<Value> {
    let must_stop = conversation.record.progress.has_unscreened_result;
    must_stop.then(|| json!({"decision": "block", "reason": STOP_REASON}))
}

/// Returns whether the model must not read it as it is.
async fn screen_as_error(
    conversation: &Conversation,
    returned: &Returned<'_>,
    deadline: Instant,
) -> bool {
    let output = ToolOutput { text: text_of(returned.response), failed: true };
    screen(conversation, returned, output, deadline).await.is_some()
}

/// The part of a response that the model reads. Of a response in any other shape, it is the whole.
fn shown_text(tool: &str, response: &Value) -> String {
    let field = |pointer: &str| response.pointer(pointer)?.as_str().map(String::from);
    let file_names = || {
        let names = response["filenames"].as_array()?.iter().map(text_of);
        Some(names.collect::<Vec<_>>().join("\n"))
    };
    let known = match tool {
        "Bash" => {
            let parts = field("/stdout").zip(field("/stderr"));
            parts.map(|(stdout, stderr)| format!("{stdout}\n{stderr}"))
        }
        "Read" if matches!(response["type"].as_str(), Some("image" | "pdf" | "parts")) => {
            // A PDF's pages are images that the response only points to.
            let data = field("/file/base64").unwrap_or_default();
            Some(mcp_result(vec![binary_part(&data.into(), &response["file"]["type"])]))
        }
        "Read" => field("/file/content"),
        "Grep" => field("/content").or_else(file_names),
        "Glob" => file_names(),
        "Edit" | "Write" => field("/filePath"),
        "WebFetch" => field("/result"),
        _ => response.as_array().cloned().map(mcp_result),
    };
    known.unwrap_or_else(|| text_of(response))
}

/// A response of this tool of which the model reads `text`.
fn in_shape(tool: &str, response: &Value, text: String) -> Value {
    let with = |field: &str, value: Value| {
        let mut fields = response.as_object().cloned().unwrap_or_default();
        fields.insert(field.into(), value);
        Value::Object(fields)
    };
    let lines = text.lines().count();
    match tool {
        "Bash" => {
            let mut shape = json!({"stdout": text, "stderr": "", "interrupted": false});
            for field in BACKGROUND_FIELDS.into_iter().filter(|field| !response[field].is_null()) {
                shape[field] = response[field].clone();
            }
            shape
        }
        "Read" => {
            let file = &response["file"];
            json!({"type": "text", "file": {
                "filePath": file["filePath"].as_str().unwrap_or_default(),
                "content": text,
                "numLines": lines,
                "startLine": file["startLine"].as_u64().unwrap_or(1),
                "totalLines": file["totalLines"].as_u64().unwrap_or(lines as u64),
            }})
        }
        "Grep" => json!({"mode": "content", "numFiles": 0, "filenames": [], "content": text}),
        "Glob" => {
            let names: Vec<_> = text.lines().collect();
            json!({"durationMs": 0, "numFiles": lines, "filenames": names, "truncated": false})
        }
        "Edit" | "Write" => with("filePath", text.into()),
        "WebFetch" => with("result", text.into()),
        "WebSearch" => with("results", json!([text])),
        _ => text.into(),
    }
}
