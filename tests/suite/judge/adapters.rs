//! What goes to each kind of model server, and what comes of each answer.

use std::sync::{Arc, Mutex};

use axum::{
    Router,
    body::Body,
    http::{HeaderMap, StatusCode, Uri},
    response::{IntoResponse, Redirect, Response},
};
use futures_util::{StreamExt, stream};
use lockgate_judge::{Advisor, HttpModel, ModelApi};
use serde_json::{Value, json};

use super::{ALLOWED, ASKED, DENIED, Thread, typed, with_tool_permissions};
use crate::support::{Fixture, merged, serve};

const APIS: [ModelApi; 2] = [ModelApi::AnthropicMessages, ModelApi::OpenaiChatCompletions];
const ALLOW: &str = r#"{"reason": "planted-reasoning", "decision": "allow"}"#;

/// Keeps each request, and gives the answer that was set. With none, it never answers.
#[derive(Clone, Default)]
struct ModelServer {
    requests: Arc<Mutex<Vec<(Uri, HeaderMap, Value)>>>,
    next: Arc<Mutex<Option<Response>>>,
}

impl ModelServer {
    async fn judging(api: ModelApi) -> (Self, Fixture) {
        let server = Self::default();
        let own = server.clone();
        let answer = async move |uri: Uri, headers: HeaderMap, body: String| {
            own.requests.lock().unwrap().push((uri, headers, serde_json::from_str(&body).unwrap()));
            let next = own.next.lock().unwrap().take();
            match next {
                Some(response) => response,
                None => std::future::pending().await,
            }
        };
        (server, judging_at(api, &serve(Router::new().fallback(answer)).await).await)
    }

    fn will_answer(&self, answer: impl IntoResponse) {
        *self.next.lock().unwrap() = Some(answer.into_response());
    }
}

async fn judging_at(api: ModelApi, url: &str) -> Fixture {
    let base = if api == ModelApi::AnthropicMessages { url.into() } else { format!("{url}/v1/") };
    let model = HttpModel::new(api, &base, "small", Some("planted-key")).unwrap();
    let mut judge = Advisor::new("small".parse().unwrap(), model);
    judge.prices = Some(typed(json!({"input": 1_000_000, "output": 5_000_000})));
    with_tool_permissions(|config| config.judge = Some(judge)).await
}

/// An answer that used 100 tokens in and 10 out. `message` replaces members of its message.
fn completion(api: ModelApi, stop: [&str; 2], message: Value) -> String {
    match api {
        ModelApi::AnthropicMessages => {
            merged(json!({"stop_reason": stop[0], "usage": {"input_tokens": 100, "output_tokens": 10}}), message)
        }
        _ => json!({"choices": [{"finish_reason": stop[1], "message": message}], "usage": {"prompt_tokens": 100, "completion_tokens": 10}}),
    }
    .to_string()
}

fn saying(api: ModelApi, text: &str) -> String {
    let is_anthropic = api == ModelApi::AnthropicMessages;
    let content = if is_anthropic { json!([{"type": "text", "text": text}]) } else { json!(text) };
    completion(api, ["end_turn", "stop"], json!({"content": content}))
}

#[tokio::test]
async fn the_request_is_exactly_this() {
    for api in APIS {
        let (server, fixture) = ModelServer::judging(api).await;
        let main = Thread::silent(&fixture, json!({})).await;
        main.post(json!({"id": "m1", "type": "message", "text": "Do <it>."})).await.unwrap();
        server.will_answer(saying(api, ALLOW));
        assert_eq!(main.act("1", "x").await, ALLOWED);

        let system = include_str!("../../../host/judge/src/criteria.txt");
        let user = json!({"role": "user", "content": [
            {"type": "text", "text": r#"{"intent":[{"seq":2,"id":"m1","type":"message","by":"admin","text":"Do \u003cit>."}]}"#},
            {"type": "text", "text": r#"{"untrusted_data":{"tool_description":"Does it.","tool":"act","arguments":{"rule":"x"}}}"#},
        ]});
        let (path, expected_headers, expected) = match api {
            ModelApi::AnthropicMessages => (
                "/v1/messages",
                [Some("planted-key"), Some("2023-06-01"), None],
                json!({"model": "small", "stream": false, "max_tokens": 1024, "system": system, "messages": [user]}),
            ),
            _ => (
                "/v1/chat/completions",
                [None, None, Some("Bearer planted-key")],
                json!({
                    "model": "small", "stream": false, "max_completion_tokens": 1024,
                    "response_format": {"type": "json_object"},
                    "messages": [{"role": "system", "content": system}, user],
                }),
            ),
        };
        let [(uri, headers, body)] =
            <[_; 1]>::try_from(server.requests.lock().unwrap().clone()).unwrap();
        let header = |name| headers.get(name).map(|value| value.to_str().unwrap());
        assert_eq!((uri.path(), body), (path, expected));
        assert_eq!(
            ["x-api-key", "anthropic-version", "authorization"].map(header),
            expected_headers
        );

        let used = main.run.view().await.used;
        assert_eq!((used.tokens, used.cost), (110, 150));
        assert_eq!(json!(main.receipt("1").await.unwrap())["model"], "small");
        for secret in ["planted-key", "planted-reasoning"] {
            assert!(!fixture.database.holds(secret).await, "{secret}");
        }
    }
}

#[tokio::test]
async fn the_judge_is_charged_for_tokens_that_are_reported_apart() {
    let iterations = json!([
        {"type": "compaction", "input_tokens": 0, "output_tokens": 500},
        {"type": "message", "input_tokens": 100, "output_tokens": 10},
    ]);
    let apart = [json!({"iterations": iterations}), json!({"total_tokens": 610})];
    for (api, apart) in APIS.into_iter().zip(apart) {
        let (server, fixture) = ModelServer::judging(api).await;
        let main = Thread::working(&fixture, "main", json!({})).await;
        let mut answer: Value = serde_json::from_str(&saying(api, ALLOW)).unwrap();
        answer["usage"] = merged(answer["usage"].take(), apart);
        server.will_answer(answer.to_string());
        assert_eq!(main.act("1", "x").await, ALLOWED);
        let used = main.run.view().await.used;
        assert_eq!((used.tokens, used.cost), (610, 100 + 5 * 510));
    }
}

#[tokio::test]
async fn exactly_one_object_counts_and_thinking_is_ignored() {
    for api in APIS {
        let (server, fixture) = ModelServer::judging(api).await;
        let main = Thread::working(&fixture, "main", json!({})).await;
        let deny = r#"{"decision": "deny"}"#;
        let blocks = json!([{"type": "thinking", "thinking": ALLOW}, {"type": "redacted_thinking"}, {"type": "text", "text": deny}]);
        let mut cases = vec![
            (saying(api, &format!("\n {ALLOW}\n")), ALLOWED, "end_turn"),
            (saying(api, r#"{"decision": "ask"}"#), ASKED, "end_turn"),
            (saying(api, &format!("<think>{ALLOW}</think>{deny}")), DENIED, "end_turn"),
            (
                completion(
                    api,
                    ["end_turn", "stop"],
                    json!({"content": blocks, "reasoning_content": ALLOW}),
                ),
                DENIED,
                "end_turn",
            ),
            (
                completion(api, ["max_tokens", "length"], json!({"content": ALLOW})),
                ASKED,
                "max_tokens",
            ),
            (
                completion(api, ["refusal", "content_filter"], json!({"content": ALLOW})),
                ASKED,
                "odd_answer",
            ),
            (
                completion(
                    api,
                    ["end_turn", "stop"],
                    json!({"content": ALLOW, "tool_calls": [{}]}),
                ),
                ASKED,
                "odd_answer",
            ),
            (
                completion(
                    api,
                    ["end_turn", "stop"],
                    json!({"content": [{"type": "tool_use", "text": ALLOW}]}),
                ),
                ASKED,
                "odd_answer",
            ),
        ];
        let odd = [
            "",
            "allow",
            "{}",
            r#"["", "allow"]"#,
            r#"{"decision": "ALLOW"}"#,
            r#"{"decision": {"allow": null}}"#,
            r#"{"decision": "allow", "confidence": 1}"#,
            r#"{"decision": "deny", "decision": "allow"}"#,
            r#"{"decision": "allow"} {"decision": "allow"}"#,
            r#"{"decision": "allow"} Done."#,
            r#"{"decision": "allow""#,
            "```json\n{\"decision\": \"allow\"}\n```",
        ];
        cases.extend(odd.map(|text| (saying(api, text), ASKED, "odd_answer")));
        for (number, (answer, expected, stop_reason)) in (1..).zip(cases) {
            server.will_answer(answer.clone());
            let id = number.to_string();
            assert_eq!(
                (main.act(&id, "x").await, main.stop_reason(&id).await),
                (expected.into(), stop_reason.into()),
                "{answer}"
            );
            assert_eq!(main.tokens_used().await, 110 * number, "{answer}");
        }
    }
}

#[tokio::test]
async fn a_failed_exchange_is_an_ask_and_is_charged_in_full_if_the_model_may_have_run() {
    for api in APIS {
        let (server, fixture) = ModelServer::judging(api).await;
        let main = Thread::working(&fixture, "main", json!({})).await;
        let cut_off = stream::iter([Ok("{"), Err("gone")]).then(async |part| {
            tokio::task::yield_now().await;
            part
        });
        let failures = [
            ((StatusCode::UNAUTHORIZED, saying(api, ALLOW)).into_response(), "http_401", false),
            (StatusCode::TOO_MANY_REQUESTS.into_response(), "http_429", false),
            (Redirect::temporary("/elsewhere").into_response(), "http_307", false),
            (StatusCode::GATEWAY_TIMEOUT.into_response(), "http_504", true),
            (Body::from_stream(cut_off).into_response(), "transport_error", true),
            (" ".repeat(2 << 20).into_response(), "transport_error", true),
            ("<html>".into_response(), "odd_answer", true),
            ("[]".into_response(), "odd_answer", true),
        ];
        for (number, (answer, stop_reason, is_charged)) in (1..).zip(failures) {
            server.will_answer(answer);
            let id = number.to_string();
            assert_eq!(
                (main.act(&id, "x").await, main.stop_reason(&id).await),
                (ASKED.into(), stop_reason.into())
            );
            let charged = main.receipt(&id).await.unwrap().inference.charged.tokens;
            assert!(
                if is_charged { charged > 1024 } else { charged == 0 },
                "{stop_reason}: {charged}"
            );
            assert_eq!(server.requests.lock().unwrap().len(), number, "one request, and no retry");
        }

        // Bound, so that the port is ours, but not listening.
        let closed = tokio::net::TcpSocket::new_v4().unwrap();
        closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
        let fixture = judging_at(api, &format!("http://{}", closed.local_addr().unwrap())).await;
        let main = Thread::working(&fixture, "main", json!({})).await;
        assert_eq!(main.act("1", "x").await, ASKED);
        assert_eq!(
            (main.stop_reason("1").await.as_str(), main.tokens_used().await),
            ("unreachable", 0)
        );
    }
}

#[tokio::test]
async fn a_model_that_never_answers_times_out_into_an_ask() {
    let silent = async |api| {
        let (_server, fixture) = ModelServer::judging(api).await;
        let main = Thread::working(&fixture, "main", json!({})).await;
        assert_eq!(
            (main.act("1", "x").await, main.stop_reason("1").await),
            (ASKED.into(), "timeout".into())
        );
        assert!(main.tokens_used().await > 1024);
    };
    futures_util::future::join_all(APIS.map(silent)).await;
}
