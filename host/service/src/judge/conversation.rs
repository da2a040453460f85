//! The agent's conversation, as a call brings it for the judge. It is never stored.

use lockgate_gate::{Digest, Limits, json};
use serde_json::{Value, value::RawValue};

use super::{
    adapter::{is_thinking, without_inline_thinking},
    question::INPUT_BYTES_MAX,
};
use crate::{Error, Result};

#[derive(Debug)]
pub(crate) struct Conversation {
    pub digest: Digest,
    /// `None` if it is too long for the judge, who is never given a part of it.
    pub(super) messages: Option<Value>,
}

impl Conversation {
    pub fn parse(text: &RawValue, limits: &Limits) -> Result<Self> {
        let parsed = json::parse(text.get(), limits.argument_depth);
        match parsed.map_err(|error| Error::invalid("conversation", error))? {
            Value::Array(messages) => Ok(Self::of(messages)),
            _ => Err(Error::invalid("conversation", "expected an array of messages")),
        }
    }

    pub(super) fn of(mut messages: Vec<Value>) -> Self {
        messages.retain(|message| !is_thinking(message));
        messages.iter_mut().for_each(strip_thinking);
        let messages = Value::Array(messages);
        let text = json::canonical(&messages);
        Self {
            digest: Digest::of(&text),
            messages: (text.len() <= INPUT_BYTES_MAX).then_some(messages),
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
