//! Answers an ordinary `tools/call` over HTTP in the request's own task.
//!
//! rmcp would build a service and three tasks for each one. It still gets every other message, and
//! any call that is unusual in some way, so it alone words the protocol's errors.

use std::collections::BTreeMap;

use futures_util::{FutureExt, Stream, StreamExt, stream};
use lockgate_gate::json::UniqueMap;
use reqwest::header::{ACCEPT, AsHeaderName, CONTENT_TYPE, HeaderMap, ORIGIN};
use rmcp::model::{
    ProgressNotificationParam, ProgressToken, ProtocolVersion, RequestId, RequestMetaObject,
    ServerJsonRpcMessage, ServerResult,
};
use serde::de::DeserializeOwned;
use serde_json::{json, value::RawValue};
use tokio::sync::mpsc;

use crate::{
    Door, Gateway, ToolCall,
    door::{Progress, ProgressSink},
};

const VERSION_HEADER: &str = "mcp-protocol-version";

/// A tool call that breaks no rule of the protocol.
pub struct PostedCall {
    pub id: RequestId,
    call: ToolCall,
    progress_token: Option<ProgressToken>,
    is_stateless: bool,
}

/// A JSON-RPC message for the agent.
pub enum Outgoing {
    Progress(String),
    /// Nothing comes after it.
    Answer(String),
}

impl PostedCall {
    /// `None` if the request is to be left to rmcp.
    pub fn read(headers: &HeaderMap, message: &str) -> Option<Self> {
        let mut members = members_of(message)?;
        let (version, method): (String, String) =
            (take(&mut members, "jsonrpc")?, take(&mut members, "method")?);
        (version == "2.0" && method == "tools/call").then_some(())?;
        let id = take(&mut members, "id")?;
        let mut params = members_of(members.remove("params")?.get())?;
        let tool: String = take(&mut params, "name")?;
        let arguments = params.remove("arguments").unwrap_or(RawValue::NULL).to_owned();
        let meta: RequestMetaObject = match params.remove("_meta") {
            Some(meta) => serde_json::from_str(meta.get()).ok()?,
            None => RequestMetaObject::new(),
        };
        (members.is_empty() && params.is_empty() && has_usual_headers(headers)).then_some(())?;

        let is_stateless = is_stateless(headers, &meta)?;
        let names_match = || {
            only(headers, "mcp-method") == Some("tools/call")
                && only(headers, "mcp-name") == Some(&tool)
                // This starts a name in base64.
                && !tool.starts_with("=?")
        };
        (!is_stateless || names_match()).then_some(())?;
        let call = ToolCall { tool, arguments, id: None };
        Some(Self { id, call, progress_token: meta.get_progress_token(), is_stateless })
    }

    /// Any notices of progress, and then the answer. Dropping the stream cancels the call.
    pub fn answer<G: Gateway>(self, door: Door<G>) -> impl Stream<Item = Outgoing> + Send + use<G> {
        let Self { id, call, progress_token, is_stateless } = self;
        let (sender, mut notices) = mpsc::unbounded_channel();
        let answer = async move {
            let result = door.result_of(call, Progress::new(progress_token, sender)).await;
            let mut result = ServerResult::CallToolResult(result);
            if is_stateless {
                result.fill_missing_result_type();
            } else {
                result.strip_result_type_for_legacy_peer();
                result.strip_non_object_output_for_legacy_peer();
            }
            let answer = serde_json::to_string(&ServerJsonRpcMessage::response(result, id));
            // These types have only text as keys, so they always serialize.
            Outgoing::Answer(answer.unwrap_or_default())
        };
        let mut answer = Some(answer.boxed());
        stream::poll_fn(move |context| {
            let Some(pending) = &mut answer else { return None.into() };
            if let std::task::Poll::Ready(last) = pending.poll_unpin(context) {
                answer = None;
                return Some(last).into();
            }
            notices.poll_recv(context).map(|notice| notice.map(Outgoing::Progress))
        })
        .fuse()
    }
}

impl ProgressSink for mpsc::UnboundedSender<String> {
    async fn notify(&self, params: ProgressNotificationParam) {
        let notice =
            json!({"jsonrpc": "2.0", "method": "notifications/progress", "params": params});
        drop(self.send(notice.to_string()));
    }
}

fn members_of(object: &str) -> Option<BTreeMap<String, &RawValue>> {
    serde_json::from_str(object).ok().map(|UniqueMap(members)| members)
}

fn take<T: DeserializeOwned>(members: &mut BTreeMap<String, &RawValue>, name: &str) -> Option<T> {
    serde_json::from_str(members.remove(name)?.get()).ok()
}

/// The header's value, if it has exactly one.
fn only(headers: &HeaderMap, name: impl AsHeaderName) -> Option<&str> {
    let mut values = headers.get_all(name).iter();
    values.next().filter(|_| values.next().is_none())?.to_str().ok()
}

fn has_usual_headers(headers: &HeaderMap) -> bool {
    let accepted = only(headers, ACCEPT).unwrap_or_default();
    let accepts = |wanted| accepted.split(',').any(|given| given.trim() == wanted);
    let content_type = only(headers, CONTENT_TYPE).and_then(|given| given.split(';').next());
    accepts("application/json")
        && accepts("text/event-stream")
        && content_type == Some("application/json")
        && !headers.contains_key(ORIGIN)
        && !headers.contains_key("mcp-session-id")
}

/// Whether the call is in the stateless revision. `None` if its header and its body disagree, or
/// name no known revision.
fn is_stateless(headers: &HeaderMap, meta: &RequestMetaObject) -> Option<bool> {
    let in_body = meta.protocol_version();
    if !headers.contains_key(VERSION_HEADER) {
        return in_body.is_none().then_some(false);
    }
    let named = only(headers, VERSION_HEADER)?;
    let version = ProtocolVersion::KNOWN_VERSIONS.iter().find(|known| known.as_str() == named)?;
    if version.has_initialize() {
        return in_body.is_none().then_some(false);
    }
    (in_body.as_ref() == Some(version) && meta.missing_required_keys(version).is_empty())
        .then_some(true)
}
