//! The agent's conversation, as a call brings it for the judge. It is never stored.

use lockgate_api::{Error, Result};
use lockgate_gate::{Digest, Limits, json};
use serde_json::{Value, value::RawValue};

pub const JUDGE_INPUT_BYTES_MAX: usize = 64 << 10;

#[derive(Debug)]
pub struct Conversation {
    pub digest: Digest,
    /// `None` if it is too long for the judge, who is never given a part of it.
    pub messages: Option<Value>,
}

pub fn is_thinking(block: &Value) -> bool {
    matches!(block["type"].as_str(), Some("thinking" | "redacted_thinking" | "reasoning"))
}

/// Open models put theirs at the start of the text.
pub fn without_inline_thinking(text: &str) -> &str {
    let rest =
        text.trim_start().strip_prefix("<think>").and_then(|rest| rest.split_once("</think>"));
    rest.map_or(text, |(_, rest)| rest)
}

impl Conversation {
    pub fn parse(text: &RawValue, limits: &Limits) -> Result<Self> {
        let parsed = json::parse(text.get(), limits.argument_depth);
        match parsed.map_err(|error| Error::invalid("conversation", error))? {
            Value::Array(messages) => Ok(Self::of(messages)),
            _ => Err(Error::invalid("conversation", "expected an array of messages")),
        }
    }

    pub fn of(mut messages: Vec<Value>) -> Self {
        messages.retain(|message| !is_thinking(message));
        messages.iter_mut().for_each(strip_thinking);
        let messages = Value::Array(messages);
        let text = json::canonical(&messages);
        Self {
            digest: Digest::of(&text),
            messages: (text.len() <= JUDGE_INPUT_BYTES_MAX).then_some(messages),
        }
    }
}

/// Only from the agent's own messages: a tool's result must not hide text by calling it thinking.
fn strip_thinking(message: &mut Value) {
    if message["role"] != "assistant" {
        return;
    }
    let Some(fields) = message.as_object_mut() else { return };
    fields.retain(|name, _| !name.starts_with("reasoning") && !name.starts_with("thinking"));
    match fields.get_mut("content") {
        Some(Value::Array(blocks)) => blocks.retain(|block| !is_thinking(block)),
        Some(Value::String(text)) => *text = without_inline_thinking(text).into(),
        _ => {}
    }
}
