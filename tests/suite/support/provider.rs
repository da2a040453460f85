//! A scripted model provider on loopback, with both APIs.

use std::{
    convert::Infallible,
    sync::{Arc, Mutex},
};

use axum::{
    Json, Router,
    body::Body,
    extract::State,
    http::{HeaderMap, StatusCode, Uri},
    response::{IntoResponse, Response},
    routing::post,
};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use super::{merged, remote::serve};

pub const PROVIDER_KEY: &str = "planted-provider-key";

/// Every answer uses 10 plain input tokens, 20 read from a cache, and 5 of output. Anthropic's
/// also writes 30 to a cache. The last message's text chooses what else it does.
#[derive(Clone)]
pub struct Provider {
    url: String,
    pub requests: Arc<Mutex<Vec<Value>>>,
    /// After its first event, a `slow` stream waits for a permit.
    pub go_on: Arc<Semaphore>,
}

impl Provider {
    pub async fn start() -> Self {
        let provider = Self {
            url: String::new(),
            requests: Arc::default(),
            go_on: Arc::new(Semaphore::new(0)),
        };
        let router = Router::new()
            .route("/v1/messages", post(answer))
            .route("/v1/chat/completions", post(answer));
        Self { url: serve(router.with_state(provider.clone())).await, ..provider }
    }

    /// A token costs 3 as input, 1 from a cache, 4 into one, and 15 as output.
    pub fn connection(&self, kind: &str) -> Value {
        let prices = json!({"input": 3_000_000, "cache_read": 1_000_000, "cache_write": 4_000_000, "output": 15_000_000});
        json!({
            "kind": kind,
            "url": format!("{}{}", self.url, if kind == "openai" { "/v1" } else { "" }),
            "auth": {"type": "static", "credential": PROVIDER_KEY},
            "models": {"small": prices, "sighted": merged(prices.clone(), json!({"context_tokens": 9000}))},
        })
    }
}

async fn answer(
    State(provider): State<Provider>,
    uri: Uri,
    headers: HeaderMap,
    Json(request): Json<Value>,
) -> Response {
    let is_anthropic = uri.path() == "/v1/messages";
    let key = headers[if is_anthropic { "x-api-key" } else { "authorization" }].to_str().unwrap();
    assert!(key.ends_with(PROVIDER_KEY) && !format!("{headers:?}").contains("lgr_"));
    provider.requests.lock().unwrap().push(request.clone());
    let mode = request["messages"][0]["content"].as_str().unwrap_or_default().to_owned();
    if mode == "refuse" {
        return (
            StatusCode::BAD_REQUEST,
            [("request-id", key)],
            Json(json!({"error": {"message": key}})),
        )
            .into_response();
    }
    // A list is the whole stream, and an object the whole answer.
    match serde_json::from_str(&mode) {
        Ok(Value::Array(events)) => {
            let data = |event: &Value| event.as_str().map_or(event.to_string(), String::from);
            let events: String =
                events.iter().map(|event| format!("data: {}\n\n", data(event))).collect();
            return ([("content-type", "text/event-stream")], events).into_response();
        }
        Ok(answer @ Value::Object(_)) => return Json(answer).into_response(),
        _ => {}
    }
    let text = if mode == "echo" { key } else { "Hello" };
    let (whole, mut events) = if is_anthropic { anthropic(text) } else { openai(text, &request) };
    if request["stream"] != true {
        return Json(whole).into_response();
    }
    if mode == "stop short" {
        events.truncate(1);
    }
    let events = stream::iter(events).enumerate().then(move |(index, event)| {
        let go_on = (index == 1 && mode == "slow").then(|| Arc::clone(&provider.go_on));
        async move {
            if let Some(go_on) = go_on {
                go_on.acquire().await.unwrap().forget();
            }
            Ok::<_, Infallible>(event)
        }
    });
    ([("content-type", "text/event-stream")], Body::from_stream(events)).into_response()
}

fn anthropic(text: &str) -> (Value, Vec<String>) {
    let usage = |output| json!({"input_tokens": 10, "cache_read_input_tokens": 20, "cache_creation_input_tokens": 30, "output_tokens": output});
    let message = |content, output| json!({"id": "m", "type": "message", "role": "assistant", "model": "small", "content": content, "usage": usage(output)});
    let events = [
        json!({"type": "message_start", "message": message(json!([]), 1)}),
        json!({"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}}),
        json!({"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": text}}),
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"input_tokens": null, "output_tokens": 5}}),
        json!({"type": "message_stop"}),
    ];
    let events = events.map(|event| {
        format!("event: {}\r\ndata: {event}\r\n\r\n", event["type"].as_str().unwrap())
    });
    (message(json!([{"type": "text", "text": text}]), 5), events.into())
}

fn openai(text: &str, request: &Value) -> (Value, Vec<String>) {
    let usage = json!({"prompt_tokens": 30, "prompt_tokens_details": {"cached_tokens": 20}, "completion_tokens": 5, "total_tokens": 35});
    let answer = |choices, usage: &Value| json!({"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "small", "choices": choices, "usage": usage});
    let mut chunks = vec![
        answer(
            json!([{"index": 0, "delta": {"role": "assistant", "content": text}}]),
            &Value::Null,
        ),
        answer(json!([{"index": 0, "delta": {}, "finish_reason": "stop"}]), &Value::Null),
    ];
    chunks.extend(
        (request["stream_options"]["include_usage"] == true).then(|| answer(json!([]), &usage)),
    );
    let events = chunks
        .iter()
        .map(Value::to_string)
        .chain(["[DONE]".into()])
        .map(|data| format!("data: {data}\n\n"));
    let message = json!({"role": "assistant", "content": text});
    (
        answer(json!([{"index": 0, "message": message, "finish_reason": "stop"}]), &usage),
        events.collect(),
    )
}
