//! A server that answers a call in a stream of events, and the two ways into a run's endpoint.

use std::sync::{Arc, Mutex};

use axum::{
    Json, Router,
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
    routing::post,
};
use futures_util::future::join_all;
use lockgate_gate::ExecutionStatus;
use lockgate_mcp::{Listing, PostedCall, Upstream};
use serde_json::{Value, json};

use super::mcp::{call, post as post_to_endpoint, serving};
use crate::support::{Answer, Remote, TestDatabase, eventually, merged, refund, serve};

const LONG: std::time::Duration = std::time::Duration::from_secs(120);

type Received = Arc<Mutex<Vec<Value>>>;

fn events(text: String) -> Response {
    ([("content-type", "text/event-stream")], text).into_response()
}

fn result(id: &Value, result: Value) -> String {
    format!("data: {}\n\n", json!({"jsonrpc": "2.0", "id": id, "result": result}))
}

fn said(text: &str) -> Value {
    json!({"content": [{"type": "text", "text": text}]})
}

/// Each tool's name says what comes before its answer.
async fn streaming() -> (Upstream, Received) {
    let received = Received::default();
    let kept = Arc::clone(&received);
    let answer = async move |Json(message): Json<Value>| {
        kept.lock().unwrap().push(message.clone());
        let (id, done) = (&message["id"], result(&message["id"], said("done")));
        let own = |method: &str, id: Value| {
            let message = merged(json!({"jsonrpc": "2.0", "method": method}), id);
            format!("data: {message}\n\n")
        };
        events(match (message["method"].as_str(), message["params"]["name"].as_str()) {
            (Some("server/discover"), _) => return StatusCode::BAD_REQUEST.into_response(),
            (Some("initialize"), _) => {
                let server = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "serverInfo": {"name": "s", "version": "1"}});
                return ([("mcp-session-id", "1")], events(result(id, server))).into_response();
            }
            (Some("tools/list"), _) => result(id, json!({"tools": []})),
            (_, Some("nothing")) => done,
            (_, Some("no-content")) => result(id, json!({})),
            (_, Some("noise")) => {
                format!(": hello\n\ndata: ?\n\n{}{done}", result(&json!(1), said("another's")))
            }
            (_, Some("questions")) => {
                own("ping", json!({"id": "a"})) + &own("other", json!({"id": "b"})) + &done
            }
            (_, Some("a-change")) => own("notifications/tools/list_changed", json!({})) + &done,
            (_, Some("a-break")) => format!("id: {id}\nretry: 1\ndata:\n\n"),
            (_, Some("for-ever")) => std::future::pending().await,
            _ => return StatusCode::ACCEPTED.into_response(),
        })
    };
    let resume = async |headers: HeaderMap| match headers.get("last-event-id") {
        Some(id) => events(result(&serde_json::from_slice(id.as_bytes()).unwrap(), said("done"))),
        None => StatusCode::METHOD_NOT_ALLOWED.into_response(),
    };
    let url = serve(Router::new().route("/", post(answer).get(resume))).await;
    let client = lockgate_runtime::outbound::PrivateAddresses::Allow.client().unwrap();
    let upstream = Upstream::over_http(client, &url, None).await.unwrap();
    let frozen = Listing::new(Vec::new()).unwrap();
    assert_eq!(upstream.drift_from(&frozen, LONG, |_| {}).await.unwrap(), None);
    (upstream, received)
}

#[tokio::test]
async fn the_answer_is_found_whatever_comes_before_it_in_its_stream() {
    let (upstream, received) = streaming().await;
    let result_of = async |tool| upstream.call(tool, &json!({}), LONG).await.0.unwrap().result;
    assert_eq!(result_of("no-content").await, json!({"content": []}));
    for tool in ["nothing", "noise", "questions", "a-break", "a-change"] {
        assert!(upstream.is_known_unchanged(LONG).await, "{tool}");
        assert_eq!(result_of(tool).await, said("done"), "{tool}");
    }
    assert!(!upstream.is_known_unchanged(LONG).await);

    let received = received.lock().unwrap();
    assert_eq!(received.iter().filter(|message| message["method"] == "tools/call").count(), 6);
    let reply = |id: &str| received.iter().find(|message| message["id"] == id).unwrap();
    assert_eq!((&reply("a")["result"], &reply("b")["error"]["code"]), (&json!({}), &json!(-32601)));
}

#[tokio::test]
async fn a_call_that_runs_out_of_time_is_cancelled() {
    let (upstream, received) = streaming().await;
    let late = upstream.call("for-ever", &json!({}), std::time::Duration::from_secs(1)).await;
    assert_eq!(late.status(), ExecutionStatus::Ambiguous);
    eventually("the cancellation", async || {
        let received = received.lock().unwrap();
        let sent = |method: &str| received.iter().find(|message| message["method"] == method);
        let both = sent("tools/call").zip(sent("notifications/cancelled"));
        both.is_some_and(|(call, notice)| call["id"] == notice["params"]["requestId"])
    })
    .await;
}

#[tokio::test]
async fn a_call_is_not_sent_while_256_others_are_out() {
    let ((upstream, received), none) = (streaming().await, json!({}));
    let sent = || received.lock().unwrap().iter().filter(|m| m["method"] == "tools/call").count();
    let others = join_all((0..256).map(|_| upstream.call("for-ever", &none, LONG)));
    let one_more = async {
        eventually("256 calls", async || sent() == 256).await;
        upstream.call("nothing", &none, std::time::Duration::from_millis(200)).await.status()
    };
    tokio::select! {
        _ = others => panic!("the other calls ended"),
        status = one_more => assert_eq!((status, sent()), (ExecutionStatus::NotSent, 256)),
    }
    assert_eq!(upstream.call("nothing", &none, LONG).await.status(), ExecutionStatus::Succeeded);
}

#[tokio::test]
async fn an_ordinary_call_gets_the_answer_that_rmcp_would_give() {
    let (database, remote) = (TestDatabase::new().await, Remote::start().await);
    let (server, run, token) = serving(&database, &remote).await;
    let mut stateless = call(refund("c", 1));
    stateless["params"]["_meta"] = json!({"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}});
    for (body, version) in [(call(refund("c", 1)), "2025-06-18"), (stateless, "2026-07-28")] {
        for answer in [
            ("result", said("done")),
            ("result", json!({"content": [], "structuredContent": [1.5], "_meta": {"a": 1}})),
            ("error", json!({"code": -32603, "message": "no"})),
        ] {
            remote.script().answers = Some(answer);
            let mut answers = Vec::new();
            for is_ordinary in [true, false] {
                let mut request = post_to_endpoint(&server, &format!("{run}/mcp"), &token, &body)
                    .header("mcp-protocol-version", version)
                    .header("mcp-method", "tools/call")
                    .header("mcp-name", "refund");
                if !is_ordinary {
                    request = request.header("mcp-session-id", "unused");
                }
                let headers = request.try_clone().unwrap().build().unwrap().headers().clone();
                assert_eq!(PostedCall::read(&headers, &body.to_string()).is_some(), is_ordinary);
                let answer = Answer::to(request).await;
                answers.push((answer.status, answer.text));
            }
            assert_eq!(answers[0], answers[1]);
        }
    }
    assert_eq!(remote.calls(), 12);
}
