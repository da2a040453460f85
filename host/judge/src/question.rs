//! What the judge is asked, and the one shape of answer that counts.

use lockgate_api::Result;
use lockgate_gate::{CallId, IntentType, Name, Ruling};
use lockgate_runtime::decide::{Conversation, JUDGE_INPUT_BYTES_MAX};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::model::Prompt;

pub(crate) const TOO_LARGE: &str = "input_too_large";
const CRITERIA: &str = include_str!("criteria.txt");

pub(crate) struct Question<'a> {
    pub intent: Vec<IntentEntry>,
    /// What another thread wrote to start this turn.
    pub thread_message: Option<String>,
    pub conversation: Option<&'a Conversation>,
    pub tool: &'a str,
    pub description: Option<&'a str>,
    pub arguments: &'a Value,
}

#[derive(Serialize)]
pub(crate) struct IntentEntry {
    pub seq: u64,
    pub id: String,
    pub r#type: IntentType,
    pub by: Name,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accompanies: Option<CallId>,
    pub text: String,
}

#[derive(Serialize)]
struct Trusted<'a> {
    intent: &'a [IntentEntry],
}

#[derive(Serialize)]
pub(crate) struct Envelope<T> {
    pub untrusted_data: T,
}

#[derive(Serialize)]
struct Data<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    conversation: Option<&'a Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    thread_message: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_description: Option<&'a str>,
    tool: &'a str,
    arguments: &'a Value,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Answer {
    #[serde(default, rename = "reason")]
    _reason: String,
    decision: String,
}

impl Question<'_> {
    /// Or the code for why the judge cannot be asked.
    pub fn prompt(&self) -> Result<Prompt, &'static str> {
        if self.intent.is_empty() {
            return Err("no_intent");
        }
        let untrusted_data = Data {
            conversation: self
                .conversation
                .map(|given| given.messages.as_ref().ok_or(TOO_LARGE))
                .transpose()?,
            thread_message: self.thread_message.as_deref(),
            tool_description: self.description,
            tool: self.tool,
            arguments: self.arguments,
        };
        let prompt = Prompt::new(
            CRITERIA,
            quoted(&Trusted { intent: &self.intent })?,
            quoted(&Envelope { untrusted_data })?,
        );
        if prompt.input_bytes() > JUDGE_INPUT_BYTES_MAX { Err(TOO_LARGE) } else { Ok(prompt) }
    }
}

/// JSON with no `<`, so that no text in it can pass for a chat template's own markers.
pub(crate) fn quoted(value: &impl Serialize) -> Result<String, &'static str> {
    let json = serde_json::to_string(value).map_err(|_| "unwritable")?;
    Ok(json.replace('<', "\\u003c"))
}

pub(crate) fn ruling_in(text: &str) -> Option<Ruling> {
    // serde would take an array for a struct, field by field.
    let answer: Answer =
        serde_json::from_str(text).ok().filter(|_| text.trim_start().starts_with('{'))?;
    match answer.decision.as_str() {
        "allow" => Some(Ruling::Allow),
        "ask" => Some(Ruling::Ask),
        "deny" => Some(Ruling::Deny),
        _ => None,
    }
}
