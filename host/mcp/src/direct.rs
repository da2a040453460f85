//! Sends a tool call over HTTP from the caller's own task.
//!
//! rmcp opens the session and lists its tools. It would pass each call and its answer through four
//! tasks, so a call instead goes out just as the latest `tools/list` did.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU32, Ordering},
    },
    time::Duration,
};

use futures_util::StreamExt;
use reqwest::header::{HeaderName, HeaderValue};
use rmcp::{
    ErrorData, ServiceError,
    model::{
        CallToolResponse, CallToolResult, ErrorCode, JsonRpcMessage, MetaObject, RequestId,
        RequestMetaObject, ResultType, ServerNotification, ServerRequest, ServerResult,
    },
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    Fault,
    http::{Answer, Endpoint, Events, Message, is_same_id},
};

/// rmcp numbers its own requests from zero.
const FIRST_ID: u32 = 1 << 30;
const RESUME_DELAY: Duration = Duration::from_secs(1);
const RESUME_DELAY_MIN: Duration = Duration::from_millis(50);
/// How often one answer's stream may break, or fail to reopen.
const FAILURES_MAX: u32 = 3;
const CANCELLATION_TIMEOUT: Duration = Duration::from_secs(5);
static METHOD_HEADER: HeaderName = HeaderName::from_static("mcp-method");
static NAME_HEADER: HeaderName = HeaderName::from_static("mcp-name");

/// How a session's requests are sent.
pub struct Route {
    endpoint: Endpoint,
    /// The stateless revision repeats the client's version and capabilities in each request.
    meta: RequestMetaObject,
}

/// The calls of one session.
#[derive(Default)]
pub struct Calls {
    count: AtomicU32,
}

/// A complete result is tried first, since trying each of the protocol's results in turn is slow.
#[derive(Deserialize)]
#[serde(untagged)]
enum CallResult {
    Complete(CallToolResult),
    Empty(Empty),
    Other(Box<ServerResult>),
}

/// Some servers leave `content` out when they have nothing to say.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Empty {
    result_type: Option<ResultType>,
    #[serde(rename = "_meta")]
    meta: Option<MetaObject>,
}

#[derive(Serialize)]
struct Request<'a> {
    jsonrpc: &'static str,
    id: &'a RequestId,
    method: &'static str,
    params: Params<'a>,
}

#[derive(Serialize)]
struct Params<'a> {
    #[serde(rename = "_meta")]
    meta: RequestMetaObject,
    #[serde(skip_serializing_if = "Option::is_none")]
    arguments: Option<&'a Value>,
    name: &'a str,
}

/// Tells the server if nobody waits for a call's answer any more.
struct Unanswered<'a> {
    route: &'a Arc<Route>,
    id: Option<&'a RequestId>,
}

impl Route {
    pub fn new(endpoint: Endpoint, mut meta: RequestMetaObject) -> Self {
        meta.remove("progressToken");
        Self { endpoint, meta }
    }

    /// The stateless revision puts a tool's name in a header, and any arguments that its schema marks.
    /// Only rmcp knows how to encode those, and an unusual name.
    pub fn can_call(&self, tool: &str, has_header_arguments: bool) -> bool {
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_-./".contains(&byte);
        !self.is_stateless() || (!has_header_arguments && tool.bytes().all(is_plain))
    }

    fn is_stateless(&self) -> bool {
        self.endpoint.headers.contains_key(&METHOD_HEADER)
    }
}

impl CallResult {
    fn into_response(self) -> Result<CallToolResponse, ServiceError> {
        match self {
            Self::Complete(result) => Ok(CallToolResponse::Complete(result)),
            Self::Empty(Empty { result_type, meta })
                if result_type.as_ref().is_none_or(ResultType::is_complete) =>
            {
                Ok(CallToolResponse::Complete(CallToolResult::default().with_meta(meta)))
            }
            Self::Empty(_) => Err(ServiceError::UnexpectedResponse),
            Self::Other(other) => match *other {
                ServerResult::InputRequiredResult(asked) => {
                    Ok(CallToolResponse::InputRequired(asked))
                }
                ServerResult::CreateTaskResult(task) => Ok(CallToolResponse::Task(task)),
                _ => Err(ServiceError::UnexpectedResponse),
            },
        }
    }
}

impl Calls {
    /// Sends the call once. It sets `tools_changed` if the server says so meanwhile.
    pub async fn send(
        &self,
        route: &Arc<Route>,
        name: &str,
        arguments: &Value,
        tools_changed: &AtomicBool,
    ) -> Result<Result<CallToolResponse, ServiceError>, Fault> {
        let number = i64::from(FIRST_ID) + i64::from(self.count.fetch_add(1, Ordering::Relaxed));
        let (id, mut meta) = (RequestId::Number(number), route.meta.clone());
        // Progress is not passed on, but it keeps a long call's stream from looking idle.
        meta.insert("progressToken".into(), number.into());
        let params = Params { meta, name, arguments: arguments.is_object().then_some(arguments) };
        let request = Request { jsonrpc: "2.0", id: &id, method: "tools/call", params };
        let mut endpoint = route.endpoint.clone();
        if route.is_stateless() {
            let name = HeaderValue::from_str(name).map_err(|error| Fault::new(error).unsent())?;
            endpoint
                .headers
                .insert(METHOD_HEADER.clone(), HeaderValue::from_static(request.method));
            endpoint.headers.insert(NAME_HEADER.clone(), name);
        }

        // In the stateless revision, closing the connection is the cancellation.
        let mut unanswered = Unanswered { route, id: (!route.is_stateless()).then_some(&id) };
        let answer = match endpoint.request::<CallResult>(&request, &id, false).await {
            Ok(Answer::Message(message, _)) => match *message {
                JsonRpcMessage::Response(response) => Ok(Ok(response.result)),
                JsonRpcMessage::Error(refusal) => Ok(Err(refusal.error)),
                _ => Err(Fault::new("its answer is not to this request")),
            },
            Ok(Answer::Events(events, _)) => {
                Box::pin(answer_in(events, &route.endpoint, &id, tools_changed)).await
            }
            Ok(Answer::Accepted) => Err(Fault::new("it sent no answer")),
            Err(fault) => Err(fault),
        };
        unanswered.id = None;
        Ok(answer?.map_err(ServiceError::McpError).and_then(CallResult::into_response))
    }
}

impl Drop for Unanswered<'_> {
    fn drop(&mut self) {
        let (Some(id), Ok(runtime)) = (self.id, tokio::runtime::Handle::try_current()) else {
            return;
        };
        let notice = json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": id}});
        let route = Arc::clone(self.route);
        let tell = async move { drop(route.endpoint.notify(&notice).await) };
        runtime.spawn(async { tokio::time::timeout(CANCELLATION_TIMEOUT, tell).await });
    }
}

/// Reads a stream as far as the answer. One that ends sooner is resumed, if its events have ids.
async fn answer_in(
    mut events: Events,
    endpoint: &Endpoint,
    id: &RequestId,
    tools_changed: &AtomicBool,
) -> Result<Result<CallResult, ErrorData>, Fault> {
    let (mut last_event, mut delay, mut failures) = (None, RESUME_DELAY, 0);
    loop {
        let mut fault = Fault::new("it closed the connection");
        while let Some(event) = events.next().await {
            let event = match event {
                Ok(event) => event,
                Err(error) => {
                    (fault, failures) = (Fault::new(error), failures + 1);
                    break;
                }
            };
            last_event = event.id.or(last_event).filter(|id| !id.is_empty());
            delay = event.retry.map_or(delay, Duration::from_millis);
            let is_message = matches!(event.event.as_deref(), None | Some("" | "message"));
            let data = event.data.filter(|_| is_message);
            match data.and_then(|data| serde_json::from_str::<Message<CallResult>>(&data).ok()) {
                Some(JsonRpcMessage::Response(response)) if is_same_id(&response.id, id) => {
                    // Reading to the end lets the connection be used again.
                    let rest = events.take_while(|event| std::future::ready(event.is_ok())).count();
                    tokio::spawn(tokio::time::timeout(RESUME_DELAY, rest));
                    return Ok(Ok(response.result));
                }
                Some(JsonRpcMessage::Error(refusal))
                    if refusal.id.as_ref().is_some_and(|answered| is_same_id(answered, id)) =>
                {
                    return Ok(Err(refusal.error));
                }
                Some(JsonRpcMessage::Request(asked)) => {
                    drop(endpoint.notify(&reply_to(&asked.request, &asked.id)).await);
                }
                Some(JsonRpcMessage::Notification(notice)) => {
                    let is_change = matches!(
                        notice.notification,
                        ServerNotification::ToolListChangedNotification(_)
                    );
                    tools_changed.fetch_or(is_change, Ordering::SeqCst);
                }
                _ => {}
            }
        }
        events = loop {
            let Some(last_event) = last_event.clone().filter(|_| failures < FAILURES_MAX) else {
                return Err(fault);
            };
            tokio::time::sleep(delay.max(RESUME_DELAY_MIN)).await;
            match endpoint.resume(last_event).await {
                Some(events) => break events,
                None => failures += 1,
            }
        };
    }
}

/// Lockgate declares no capability, so a server that asks for something gets nothing.
fn reply_to(request: &ServerRequest, id: &RequestId) -> Value {
    let (member, value) = match request.method() {
        "ping" => ("result", json!({})),
        "roots/list" => ("result", json!({"roots": []})),
        "elicitation/create" => ("result", json!({"action": "decline"})),
        _ => ("error", json!({"code": ErrorCode::METHOD_NOT_FOUND, "message": "no such method"})),
    };
    json!({"jsonrpc": "2.0", "id": id, member: value})
}
