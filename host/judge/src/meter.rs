//! Reads a provider's usage from its answer, and bounds it where a stream ends without a full report.

use lockgate_ledger::Tokens;
use serde_json::{Map, Value};

use crate::model_api::ModelApi;

/// The usage in an answer, or in a stream's events so far.
#[derive(Default)]
pub struct Meter {
    usage: Map<String, Value>,
    /// The latest usage closed the answer, and no output has followed it.
    is_complete: bool,
    /// Of the output since the latest usage. No token is shorter than a byte.
    unreported_bytes: u64,
    /// Thinking or a tool's input is being written, and a stream does not show all of either.
    is_in_hidden_block: bool,
    /// The provider has run the model again, on input that the first event did not count.
    has_more_input: bool,
    has_failed: bool,
    /// A Chat Completions answer has shown its first words, which come after any reasoning.
    has_begun_answer: bool,
}

/// What is known of an answer whose usage was not reported in full.
pub struct Partial {
    /// The latest counts, if the provider gave any. Their input is exact.
    pub input: Option<Tokens>,
    /// A bound on the output that was reported or shown.
    pub seen_output: u64,
    /// The model may have written more than the stream showed.
    pub may_hide_output: bool,
}

impl Meter {
    /// The usage in an answer that was not streamed.
    pub fn of_answer(answer: &Value) -> Self {
        let mut meter = Self::default();
        meter.read_usage(&answer["usage"]);
        Self { is_complete: true, ..meter }
    }

    /// Takes one event of a stream.
    pub fn read_event(&mut self, event: &Value) {
        let choices = event["choices"].as_array().map_or(&[][..], Vec::as_slice);
        let mut bytes: u64 = choices.iter().map(|choice| text_bytes(&choice["delta"])).sum();
        match event["type"].as_str() {
            Some("message_start") => _ = self.read_usage(&event["message"]["usage"]),
            Some("content_block_start") => {
                let kind = event["content_block"]["type"].as_str().unwrap_or_default();
                self.is_in_hidden_block = kind != "text";
                self.has_more_input |=
                    !matches!(kind, "text" | "thinking" | "redacted_thinking" | "tool_use");
                bytes += text_bytes(&event["content_block"]);
            }
            // A thinking block ends with a signature that holds all of it, summarised or not.
            Some("content_block_delta") => bytes += text_bytes(&event["delta"]),
            Some("content_block_stop") => self.is_in_hidden_block = false,
            _ => {}
        }
        self.has_failed |= event["type"] == "error"
            || !event["error"].is_null()
            || choices.iter().any(|choice| choice["finish_reason"] == "error");
        self.has_begun_answer |=
            choices.iter().any(|choice| text_bytes(&choice["delta"]["content"]) > 0);
        self.unreported_bytes += bytes;
        self.is_complete &= bytes == 0;
        if self.read_usage(&event["usage"]) {
            self.unreported_bytes = 0;
            // Some servers give a running total with each chunk.
            self.is_complete = choices.iter().all(|choice| !choice["finish_reason"].is_null());
        }
    }

    /// The stream has said that it is over, so a running total with no output after it is the last.
    pub fn finish(&mut self, api: ModelApi) {
        self.is_complete |= api == ModelApi::OpenaiChatCompletions
            && self.unreported_bytes == 0
            && !self.has_failed;
    }

    pub fn has_begun_answer(&self) -> bool {
        self.has_begun_answer
    }

    /// Whether the provider said, in mid-stream, that it has given up.
    pub fn has_failed(&self) -> bool {
        self.has_failed
    }

    /// Whether the stream failed before Anthropic's first event, which comes as the model starts.
    pub fn is_refusal(&self, api: ModelApi) -> bool {
        let has_started = !self.usage.is_empty() || self.unreported_bytes > 0;
        api == ModelApi::AnthropicMessages && self.has_failed && !has_started
    }

    /// All that the answer used, if the provider reported that.
    pub fn tokens(&self, api: ModelApi) -> Option<Tokens> {
        self.latest(api).filter(|_| self.is_complete)
    }

    /// `None` if nothing that was seen bounds the input.
    pub fn partial(&self, api: ModelApi) -> Option<Partial> {
        let input = self.latest(api);
        (!self.has_more_input).then(|| Partial {
            input,
            seen_output: self.unreported_bytes.saturating_add(input.map_or(0, |all| all.output)),
            // Chat Completions gives no sign of reasoning while it happens.
            may_hide_output: self.is_in_hidden_block || api == ModelApi::OpenaiChatCompletions,
        })
    }

    /// Each count is a running total. Returns whether there was any usage.
    fn read_usage(&mut self, usage: &Value) -> bool {
        let given = usage.as_object().into_iter().flatten().filter(|(_, count)| !count.is_null());
        self.usage.extend(given.map(|(name, count)| (name.clone(), count.clone())));
        usage.as_object().is_some_and(|counts| !counts.is_empty())
    }

    fn latest(&self, api: ModelApi) -> Option<Tokens> {
        let usage = Value::Object(self.usage.clone());
        match api {
            ModelApi::AnthropicMessages => anthropic_tokens(&usage),
            ModelApi::OpenaiChatCompletions => openai_tokens(&usage),
        }
    }
}

fn count(value: &Value) -> u64 {
    value.as_u64().unwrap_or(0)
}

fn text_bytes(value: &Value) -> u64 {
    match value {
        Value::String(text) => text.len() as u64,
        Value::Array(items) => items.iter().map(text_bytes).sum(),
        Value::Object(fields) => {
            let written = fields.iter().filter(|(name, _)| !matches!(&***name, "type" | "role"));
            written.map(|(_, field)| text_bytes(field)).sum()
        }
        _ => 0,
    }
}

/// The counts at the top leave out compaction, which is only among the `iterations`.
fn anthropic_tokens(usage: &Value) -> Option<Tokens> {
    usage["input_tokens"].as_u64().and(usage["output_tokens"].as_u64())?;
    let iterations = usage["iterations"].as_array().map_or(&[][..], Vec::as_slice);
    let lists_the_answer = iterations
        .iter()
        .any(|each| each["type"].as_str().is_none_or(|kind| kind.ends_with("message")));
    let total = |pointer: &str| {
        let of = |counts: &Value| counts.pointer(pointer).map_or(0, count);
        let listed = iterations.iter().map(of).fold(0, u64::saturating_add);
        if lists_the_answer { listed.max(of(usage)) } else { listed.saturating_add(of(usage)) }
    };
    let mut tokens = Tokens::new(total("/input_tokens"), total("/output_tokens"));
    tokens.cache_read = total("/cache_read_input_tokens");
    tokens.cache_write_1h = total("/cache_creation/ephemeral_1h_input_tokens");
    tokens.cache_write =
        total("/cache_creation_input_tokens").saturating_sub(tokens.cache_write_1h);
    Some(tokens)
}

/// Cached tokens are a part of the prompt's. Reasoning is a part of the completion's for OpenAI,
/// while xAI and others count it only in the total.
fn openai_tokens(usage: &Value) -> Option<Tokens> {
    let (prompt, completion) =
        (usage["prompt_tokens"].as_u64()?, usage["completion_tokens"].as_u64()?);
    let reasoning = count(&usage["completion_tokens_details"]["reasoning_tokens"])
        .max(count(&usage["reasoning_tokens"]));
    // A count that is larger than the completion's cannot be a part of it.
    let apart = if reasoning > completion { reasoning } else { 0 };
    let output =
        completion.saturating_add(apart).max(count(&usage["total_tokens"]).saturating_sub(prompt));
    let details = &usage["prompt_tokens_details"];
    let [read, written] = ["cached_tokens", "cache_write_tokens"].map(|name| count(&details[name]));
    let mut tokens = Tokens::new(prompt.saturating_sub(read).saturating_sub(written), output);
    (tokens.cache_read, tokens.cache_write) = (read, written);
    Some(tokens)
}
