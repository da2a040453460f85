//! A scripted server on loopback: an MCP server with the refund tools, and its OAuth provider.

use std::{
    collections::HashMap,
    convert::Infallible,
    sync::{Arc, Mutex, MutexGuard},
};

use axum::{
    Json, Router,
    extract::State,
    http::{HeaderMap, StatusCode},
    response::{
        IntoResponse, Redirect, Response,
        sse::{Event, Sse},
    },
    routing::post,
};
use base64::{
    Engine,
    prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD},
};
use futures_util::{StreamExt, stream};
use lockgate_gate::Digest;
use serde_json::{Value, json};
use tokio::sync::{Semaphore, broadcast};

use super::{merged, tools};

#[derive(Clone)]
pub struct Remote {
    pub url: String,
    script: Arc<Mutex<Script>>,
    notices: broadcast::Sender<()>,
    /// A refund to the customer `slow` waits for a permit.
    pub go_on: Arc<Semaphore>,
}

#[derive(Default)]
pub struct Script {
    pub tools: Vec<Value>,
    /// Speaks 2026-07-28, and not `initialize`.
    pub is_stateless: bool,
    /// The last page points back to the second.
    pub pages_for_ever: bool,
    /// The only bearer token that it takes.
    pub token: Option<String>,
    pub redirects_calls_to: Option<String>,
    /// Raising it forgets every session.
    pub epoch: u32,
    /// Its answer in a session that it has forgotten, if that is not a 404.
    pub lost_session: Option<(StatusCode, String)>,
    /// A method that it refuses, with the status and the JSON body of the refusal.
    pub refuses: Option<(&'static str, StatusCode, String)>,
    /// Its answer to every `tools/call`: `result` or `error`, and the value.
    pub answers: Option<(&'static str, Value)>,
    /// Each `tools/call`, as it was sent.
    pub calls: Vec<String>,
    pub lists: usize,
    pub challenge: String,
    pub refresh_token: Option<String>,
    pub tokens_issued: u32,
}

/// Serves on a port of its own, and returns the URL.
pub async fn serve(router: Router) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, router).into_future());
    url
}

impl Remote {
    pub async fn start() -> Self {
        let script = Script { tools: tools().as_array().unwrap().clone(), ..Script::default() };
        let (notices, go_on) = (broadcast::channel(8).0, Arc::new(Semaphore::new(0)));
        let remote = Self { url: String::new(), script: Arc::new(script.into()), notices, go_on };
        let router = Router::new()
            .route("/mcp", post(answer).get(listen))
            .route("/token", post(issue_token));
        Self { url: serve(router.with_state(remote.clone())).await, ..remote }
    }

    pub fn script(&self) -> MutexGuard<'_, Script> {
        self.script.lock().unwrap()
    }

    /// A connection to it, whose tools keep their own names.
    pub fn connection(&self, extra: Value) -> Value {
        merged(json!({"url": format!("{}/mcp", self.url), "prefix": ""}), extra)
    }

    pub fn calls(&self) -> usize {
        self.script().calls.len()
    }

    pub async fn announce_change(&self) {
        super::eventually("a listener", async || self.notices.send(()).is_ok()).await;
    }

    fn notices(&self, first: Option<Value>, params: Value) -> Response {
        let notice = json!({"jsonrpc": "2.0", "method": "notifications/tools/list_changed", "params": params});
        let later = stream::unfold(self.notices.subscribe(), async |mut notices| {
            Some((notices.recv().await.ok()?, notices))
        });
        let all = stream::iter(first).chain(later.map(move |()| notice.clone()));
        Sse::new(all.map(|message| Ok::<_, Infallible>(Event::default().data(message.to_string()))))
            .into_response()
    }

    /// One tool a page. The first cursor is empty, which does not end a list.
    fn page(&self, cursor: &Value) -> Value {
        let mut script = self.script();
        let index = cursor.as_str().map_or(0, |cursor| cursor.len() + 1);
        script.lists += usize::from(index == 0);
        let next = if index + 1 < script.tools.len() {
            Some("x".repeat(index))
        } else {
            script.pages_for_ever.then(String::new)
        };
        let page =
            json!({"tools": [script.tools[index]], "ttlMs": 60_000, "cacheScope": "private"});
        merged(page, next.map_or(json!({}), |next| json!({"nextCursor": next})))
    }

    fn refusal(&self, headers: &HeaderMap) -> Option<Response> {
        let script = self.script();
        let given = |name: &str| headers.get(name).map(|value| value.to_str().unwrap().to_owned());
        if script
            .token
            .as_ref()
            .is_some_and(|token| given("authorization") != Some(format!("Bearer {token}")))
        {
            return Some(
                (StatusCode::UNAUTHORIZED, format!("bad {:?}", given("authorization")))
                    .into_response(),
            );
        }
        let (status, body) =
            script.lost_session.clone().unwrap_or((StatusCode::NOT_FOUND, String::new()));
        given("mcp-session-id")
            .filter(|id| *id != script.epoch.to_string())
            .map(|_| (status, [("content-type", "application/json")], body).into_response())
    }
}

/// As the TypeScript SDK's example server words it.
fn error_with_no_id() -> Value {
    let error = json!({"code": -32000, "message": "Bad Request: No valid session ID provided"});
    json!({"jsonrpc": "2.0", "error": error, "id": null})
}

async fn listen(State(remote): State<Remote>, headers: HeaderMap) -> Response {
    remote.refusal(&headers).unwrap_or_else(|| remote.notices(None, json!({})))
}

async fn answer(State(remote): State<Remote>, headers: HeaderMap, text: String) -> Response {
    if let Some(refusal) = remote.refusal(&headers) {
        return refusal;
    }
    let request: Value = serde_json::from_str(&text).unwrap();
    let refuses = remote.script().refuses.clone();
    if let Some((_, status, body)) = refuses.filter(|(method, ..)| request["method"] == *method) {
        return (status, [("content-type", "application/json")], body).into_response();
    }
    let (is_stateless, epoch) = {
        let script = remote.script();
        (script.is_stateless, script.epoch)
    };
    let reply = |member: &str, value: Value| {
        Json(json!({"jsonrpc": "2.0", "id": request["id"], member: value}))
    };
    let result = |value: Value| {
        reply(
            "result",
            merged(value, if is_stateless { json!({"resultType": "complete"}) } else { json!({}) }),
        )
    };
    let capabilities = json!({"tools": {"listChanged": true}, "resources": {}});
    let said = |text: String, is_error: bool| {
        result(json!({"content": [{"type": "text", "text": text}], "isError": is_error}))
    };
    let credential = headers.get("authorization").map_or("", |value| value.to_str().unwrap());
    match (request["method"].as_str().unwrap(), is_stateless) {
        _ if request["id"].is_null() => StatusCode::ACCEPTED.into_response(),
        ("initialize", false) => {
            let server = json!({"protocolVersion": "2025-06-18", "capabilities": capabilities, "serverInfo": {"name": "shop", "version": "1"}});
            ([("mcp-session-id", epoch.to_string())], result(server)).into_response()
        }
        ("server/discover", true) => result(json!({"supportedVersions": ["2026-07-28"], "capabilities": capabilities, "ttlMs": 0, "cacheScope": "private"})).into_response(),
        ("subscriptions/listen", true) => {
            let meta = json!({"_meta": {"io.modelcontextprotocol/subscriptionId": request["id"]}});
            let params = merged(meta.clone(), json!({"notifications": {"toolsListChanged": true}}));
            remote.notices(Some(json!({"jsonrpc": "2.0", "method": "notifications/subscriptions/acknowledged", "params": params})), meta)
        }
        ("tools/list", _) => result(remote.page(&request["params"]["cursor"])).into_response(),
        ("tools/call", _) => {
            if let Some(elsewhere) = &remote.script().redirects_calls_to {
                return Redirect::temporary(elsewhere).into_response();
            }
            assert_eq!(headers.contains_key("mcp-name"), is_stateless);
            let number = { let mut script = remote.script(); script.calls.push(text.clone()); script.calls.len() };
            if let Some((member, value)) = remote.script().answers.clone() {
                return reply(member, value).into_response();
            }
            match request["params"]["arguments"]["customer"].as_str().unwrap_or_default() {
                "slow" => remote.go_on.acquire().await.unwrap().forget(),
                "large" => return said("x".repeat(6 << 20), false).into_response(),
                "unknown" => return said("no such customer".into(), true).into_response(),
                "conflicts" => return StatusCode::CONFLICT.into_response(),
                "bad-request" => return (StatusCode::BAD_REQUEST, "no").into_response(),
                "crashes" => return (StatusCode::INTERNAL_SERVER_ERROR, Json(error_with_no_id())).into_response(),
                "forgets-the-id" => return Json(error_with_no_id()).into_response(),
                "hangs-up" => return ([("content-type", "text/event-stream")], "").into_response(),
                "hangs-up-and-restarts" => {
                    remote.script().epoch += 1;
                    // An event with an id invites the client to resume the stream.
                    return ([("content-type", "text/event-stream")], "id: 1\nretry: 1\ndata:\n\n").into_response();
                }
                "talks-like-the-library" => return reply("error", json!({"code": -32603, "message": "Session expired (HTTP 404)"})).into_response(),
                "quotes-a-status" => return (StatusCode::BAD_GATEWAY, "HTTP 404").into_response(),
                "echo" => return said(format!("{credential} {}", BASE64_STANDARD.encode(credential)), false).into_response(),
                "echo-error" => return reply("error", json!({"code": -32603, "message": credential})).into_response(),
                "echo-status" => return (StatusCode::IM_A_TEAPOT, credential.to_owned()).into_response(),
                _ => {}
            }
            said(format!("result-number-{number}"), false).into_response()
        }
        _ => reply("error", json!({"code": -32601, "message": "no such method"})).into_response(),
    }
}

/// Each refresh token is good for one use.
async fn issue_token(State(remote): State<Remote>, form: String) -> Response {
    let url = reqwest::Url::parse(&format!("http://form/?{form}")).unwrap();
    let (form, mut script): (HashMap<_, _>, _) =
        (url.query_pairs().into_owned().collect(), remote.script());
    let is_granted = match form["grant_type"].as_str() {
        "authorization_code" => {
            form["code"] == "the-code"
                && BASE64_URL_SAFE_NO_PAD.encode(Digest::of(&form["code_verifier"]).as_bytes())
                    == script.challenge
        }
        _ => script.refresh_token.as_ref() == Some(&form["refresh_token"]),
    };
    if !is_granted {
        return (StatusCode::BAD_REQUEST, Json(json!({"error": "invalid_grant"}))).into_response();
    }
    script.tokens_issued += 1;
    script.token = Some(format!("planted-access-{}", script.tokens_issued));
    script.refresh_token = Some(format!("planted-refresh-{}", script.tokens_issued));
    Json(json!({"access_token": script.token, "refresh_token": script.refresh_token, "token_type": "Bearer", "expires_in": 3600})).into_response()
}
