//! The adapters for the Anthropic Messages API and for OpenAI-compatible servers.

use futures_util::future::BoxFuture;
use lockgate_api::{Error, Result};
use lockgate_gate::json;
use lockgate_runtime::{
    decide::{is_thinking, without_inline_thinking},
    outbound::{PrivateAddresses, bounded_body},
};
use reqwest::{
    Client, Url,
    header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderValue},
};
use serde_json::{Value, json};

use crate::{
    meter::Meter,
    model::{Completion, Failure, Model, Prompt},
    model_api::ModelApi,
};

const ANSWER_BYTES_MAX: usize = 1 << 20;
const ANSWER_DEPTH_MAX: usize = 32;
const ANTHROPIC_VERSION: &str = "2023-06-01";

/// A [`Model`] that is reached over HTTP, by one of the APIs in [`ModelApi`].
pub struct HttpModel {
    api: ModelApi,
    client: Client,
    endpoint: Url,
    headers: HeaderMap,
    model: String,
    needs_max_tokens: bool,
}

impl HttpModel {
    /// `base_url` is the base URL that the provider's own SDK takes.
    pub fn new(api: ModelApi, base_url: &str, model: &str, api_key: Option<&str>) -> Result<Self> {
        // The operator chose this address, not a tenant, so it may be a private one.
        let addresses = PrivateAddresses::Allow;
        let mut endpoint =
            addresses.checked_url(base_url).map_err(|problem| Error::invalid("url", problem))?;
        if let Ok(mut segments) = endpoint.path_segments_mut() {
            segments.pop_if_empty().extend(api.path());
        }
        let mut headers = HeaderMap::new();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        let (key_header, prefix) = match api {
            ModelApi::AnthropicMessages => {
                headers.insert("anthropic-version", HeaderValue::from_static(ANTHROPIC_VERSION));
                ("x-api-key", "")
            }
            ModelApi::OpenaiChatCompletions => (AUTHORIZATION.as_str(), "Bearer "),
        };
        if let Some(key) = api_key {
            let value = HeaderValue::from_str(&format!("{prefix}{}", key.trim()));
            let mut value =
                value.map_err(|_| Error::invalid("api_key", "it cannot go in a header"))?;
            value.set_sensitive(true);
            headers.insert(key_header, value);
        }
        Ok(Self {
            api,
            client: addresses.client()?,
            endpoint,
            headers,
            model: model.into(),
            needs_max_tokens: false,
        })
    }

    /// For a Chat Completions server that ignores `max_completion_tokens`: sends `max_tokens` too.
    pub fn needing_max_tokens(self, needs_max_tokens: bool) -> Self {
        Self { needs_max_tokens, ..self }
    }

    fn request(&self, prompt: &Prompt) -> Value {
        let parts =
            [&prompt.trusted, &prompt.untrusted].map(|text| json!({"type": "text", "text": text}));
        let user = json!({"role": "user", "content": parts});
        let mut request = match self.api {
            ModelApi::AnthropicMessages => json!({"system": prompt.system, "messages": [user]}),
            ModelApi::OpenaiChatCompletions => json!({
                "messages": [{"role": "system", "content": prompt.system}, user],
                "max_completion_tokens": prompt.max_output_tokens,
                "response_format": {"type": "json_object"},
            }),
        };
        if self.needs_max_tokens || self.api == ModelApi::AnthropicMessages {
            request["max_tokens"] = prompt.max_output_tokens.into();
        }
        (request["model"], request["stream"]) = (self.model.as_str().into(), false.into());
        request
    }

    async fn exchange(&self, prompt: &Prompt) -> Result<Value, Failure> {
        let request = self.client.post(self.endpoint.clone()).headers(self.headers.clone());
        let response = request.body(self.request(prompt).to_string()).send().await;
        let response = response.map_err(|error| {
            if error.is_connect() { Failure::Unreachable } else { Failure::Transport }
        })?;
        if !response.status().is_success() {
            return Err(Failure::Refused(response.status().as_u16()));
        }
        let body =
            bounded_body(response, ANSWER_BYTES_MAX).await.map_err(|_| Failure::Transport)?;
        let text = str::from_utf8(&body).map_err(|_| Failure::OddAnswer)?;
        json::parse(text, ANSWER_DEPTH_MAX).map_err(|_| Failure::OddAnswer)
    }

    fn answer_text(&self, answer: &Value) -> Result<String, Failure> {
        let (stop_reason, message) =
            match (self.api, answer["choices"].as_array().map(Vec::as_slice)) {
                (ModelApi::AnthropicMessages, _) => (&answer["stop_reason"], answer),
                (_, Some([choice])) => (&choice["finish_reason"], &choice["message"]),
                _ => return Err(Failure::OddAnswer),
            };
        match stop_reason.as_str() {
            Some("end_turn" | "stop") => {}
            Some("max_tokens" | "length" | "model_context_window_exceeded") => {
                return Err(Failure::Truncated);
            }
            _ => return Err(Failure::OddAnswer),
        }
        let is_absent = |field: &str| {
            message[field].is_null() || message[field] == json!([]) || message[field] == ""
        };
        if !["tool_calls", "function_call", "refusal"].into_iter().all(is_absent) {
            return Err(Failure::OddAnswer);
        }
        let text = match &message["content"] {
            Value::String(text) => text.clone(),
            Value::Array(blocks) => {
                let spoken = blocks.iter().filter(|block| !is_thinking(block));
                spoken.map(text_of_block).collect::<Result<_, _>>()?
            }
            _ => return Err(Failure::OddAnswer),
        };
        Ok(without_inline_thinking(&text).into())
    }
}

impl Model for HttpModel {
    fn complete<'a>(&'a self, prompt: &'a Prompt) -> BoxFuture<'a, Completion> {
        Box::pin(async move {
            let answer = match self.exchange(prompt).await {
                Ok(answer) => answer,
                Err(failure) => return failure.into(),
            };
            Completion::new(self.answer_text(&answer), Meter::of_answer(&answer).tokens(self.api))
        })
    }
}

fn text_of_block(block: &Value) -> Result<&str, Failure> {
    block["text"].as_str().filter(|_| block["type"] == "text").ok_or(Failure::OddAnswer)
}
