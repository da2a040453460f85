//! Sends requests over Streamable HTTP, and pairs each with its answer.
//!
//! Every POST is made here, and not by rmcp's own client. That client drops the status of an answer
//! that holds a JSON-RPC error, reports other statuses only as text, and waits for ever on an error
//! with no id. Only the status tells a request that was refused from one that ran.

use std::{
    collections::HashMap,
    io,
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use futures_util::{StreamExt, stream::BoxStream};
use reqwest::{
    RequestBuilder, Response, StatusCode,
    header::{ACCEPT, CONTENT_TYPE, HeaderName, HeaderValue},
};
use rmcp::{
    model::{
        ClientJsonRpcMessage, ClientRequest, ErrorData, GetMeta, JsonRpcMessage, RequestId,
        ServerNotification, ServerRequest,
    },
    transport::streamable_http_client::{
        SseError, StreamableHttpClient, StreamableHttpError, StreamableHttpPostResponse,
    },
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use sse_stream::{Sse, SseStream};

use crate::{Fault, MESSAGE_BYTES_MAX, direct::Route};

const SESSION_HEADER: &str = "mcp-session-id";
const PING_TIMEOUT: Duration = Duration::from_secs(5);

type Headers = HashMap<HeaderName, HeaderValue>;
pub type Events = BoxStream<'static, Result<Sse, SseError>>;
type HttpError = StreamableHttpError<reqwest::Error>;
/// A server's message, whose result is an `R`.
pub type Message<R> = JsonRpcMessage<ServerRequest, R, ServerNotification>;

#[derive(Clone)]
pub struct HttpClient {
    client: reqwest::Client,
    /// How the latest `tools/list` was sent, if its POST brought the answer.
    route: Arc<Mutex<Option<Arc<Route>>>>,
}

/// Where a request goes, and in which session.
#[derive(Clone)]
pub struct Endpoint {
    client: reqwest::Client,
    uri: Arc<str>,
    session: Option<Arc<str>>,
    pub headers: Headers,
}

/// What a request's POST brought, with the session that it named.
pub enum Answer<R> {
    /// The answer is to come on the session's own stream.
    Accepted,
    Events(Events, Option<String>),
    /// A result or an error, for this request.
    Message(Box<Message<R>>, Option<String>),
}

impl HttpClient {
    pub fn new(client: reqwest::Client) -> Self {
        Self { client, route: Arc::default() }
    }

    pub fn route(&self) -> Option<Arc<Route>> {
        self.route.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

impl StreamableHttpClient for HttpClient {
    type Error = reqwest::Error;

    async fn post_message(
        &self,
        uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        // The credential is among the headers.
        _token: Option<String>,
        headers: Headers,
    ) -> Result<StreamableHttpPostResponse, HttpError> {
        let endpoint = Endpoint { client: self.client.clone(), uri, session, headers };
        // rmcp hands an I/O error back unchanged, so the fault keeps its type.
        let failed = |fault| HttpError::Io(io::Error::other::<Fault>(fault));
        let JsonRpcMessage::Request(request) = &message else {
            endpoint.notify(&message).await.map_err(failed)?;
            return Ok(StreamableHttpPostResponse::Accepted);
        };
        let is_discovery = matches!(request.request, ClientRequest::DiscoverRequest(_));
        let answer = endpoint.request(&message, &request.id, is_discovery).await.map_err(failed)?;
        if matches!(request.request, ClientRequest::ListToolsRequest(_)) {
            let route = Arc::new(Route::new(endpoint, request.request.get_meta().clone()));
            *self.route.lock().unwrap_or_else(PoisonError::into_inner) =
                (!matches!(answer, Answer::Accepted)).then_some(route);
        }
        Ok(match answer {
            Answer::Accepted => StreamableHttpPostResponse::Accepted,
            Answer::Events(events, session) => StreamableHttpPostResponse::Sse(events, session),
            Answer::Message(answer, session) => StreamableHttpPostResponse::Json(*answer, session),
        })
    }

    async fn delete_session(
        &self,
        uri: Arc<str>,
        session: Arc<str>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<(), HttpError> {
        self.client.delete_session(uri, session, token, headers).await
    }

    async fn get_stream(
        &self,
        uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<Events, HttpError> {
        let size = MESSAGE_BYTES_MAX;
        let stream = self
            .client
            .get_stream_with_max_sse_event_size(uri, session, last_event, token, headers, size)
            .await;
        stream.map_err(|error| match error {
            // rmcp would report this to a waiting call as if the server had answered with an error,
            // although the call may have run. With no stream to resume, it reports a lost answer.
            HttpError::SessionExpired => HttpError::ServerDoesNotSupportSse,
            other => other,
        })
    }
}

impl Endpoint {
    /// Posts a message. Fails if the status refuses it, whatever the body says.
    async fn send(&self, message: &(impl Serialize + Sync)) -> Result<Response, Fault> {
        let response =
            self.post().json(message).send().await.map_err(|error| Fault::from(&error))?;
        match response.status().as_u16() {
            404 if self.session.is_some() => Err(Fault::of_status(404)),
            refused @ (401 | 403 | 429) => Err(Fault::of_status(refused)),
            _ => Ok(response),
        }
    }

    /// Posts a message that expects no answer.
    pub async fn notify(&self, message: &(impl Serialize + Sync)) -> Result<(), Fault> {
        let response = self.send(message).await?;
        let status = response.status();
        // Some servers answer a notification that they do not know with an error, and work on.
        if status.is_success()
            || matches!(message_in::<Value>(response).await, Ok(JsonRpcMessage::Error(_)))
        {
            return Ok(());
        }
        Err(Fault::of_status(status.as_u16()))
    }

    pub async fn request<R: DeserializeOwned>(
        &self,
        message: &(impl Serialize + Sync),
        id: &RequestId,
        is_discovery: bool,
    ) -> Result<Answer<R>, Fault> {
        let response = self.send(message).await?;
        let status = response.status();
        let session = response.headers().get(SESSION_HEADER).and_then(|id| id.to_str().ok());
        let session = session.map(String::from);
        match status.as_u16() {
            202 | 204 => return Ok(Answer::Accepted),
            _ if status.is_success() && has_type(&response, "text/event-stream") => {
                return Ok(Answer::Events(events_of(response), session));
            }
            _ => {}
        }
        let answer = match message_in(response).await {
            Err(fault) if status.is_success() => return Err(fault),
            answer => answer.ok(),
        };
        let has_no_id = matches!(&answer, Some(JsonRpcMessage::Error(error)) if error.id.is_none());
        // An older server refuses `server/discover`, often without its id. Given that refusal as a
        // JSON-RPC error, rmcp goes on with `initialize`.
        if is_discovery && (status.is_client_error() || has_no_id) {
            let error = match answer {
                Some(JsonRpcMessage::Error(answer)) => answer.error,
                _ => ErrorData::invalid_request(Fault::of_status(status.as_u16()).cause, None),
            };
            let refusal = Message::error(error, Some(id.clone()));
            return Ok(Answer::Message(Box::new(refusal), None));
        }
        // A server that could not tell which request it was refusing has not run that request.
        if status == StatusCode::BAD_REQUEST && (has_no_id || self.has_lost_session().await) {
            return Err(Fault { wants_new_session: true, ..Fault::of_status(400).unsent() });
        }
        let is_ours = |answered: &RequestId| is_same_id(answered, id);
        let answer = answer.filter(|answer| match answer {
            JsonRpcMessage::Error(error) => error.id.as_ref().is_some_and(is_ours),
            JsonRpcMessage::Response(response) => status.is_success() && is_ours(&response.id),
            _ => false,
        });
        match answer {
            Some(answer) => Ok(Answer::Message(Box::new(answer), session)),
            None if status.is_success() => Err(Fault::new("its answer is not to this request")),
            None => Err(Fault::of_status(status.as_u16())),
        }
    }

    /// Opens a stream again, after the event with this id.
    pub async fn resume(&self, last_event: String) -> Option<Events> {
        let (uri, session) = (Arc::clone(&self.uri), self.session.clone());
        let client = HttpClient::new(self.client.clone());
        client.get_stream(uri, session, Some(last_event), None, self.headers.clone()).await.ok()
    }

    /// Whether the server refuses even a ping in this session. If so, a 400 was about the session.
    async fn has_lost_session(&self) -> bool {
        if self.session.is_none() {
            return false;
        }
        let ping = json!({"jsonrpc": "2.0", "id": "lockgate-ping", "method": "ping"});
        let response = self.post().json(&ping).timeout(PING_TIMEOUT).send().await;
        response.is_ok_and(|response| response.status() == StatusCode::BAD_REQUEST)
    }

    fn post(&self) -> RequestBuilder {
        let request = self.client.post(&*self.uri);
        let request = request.header(ACCEPT, "text/event-stream, application/json");
        let request = request.headers(self.headers.clone().into_iter().collect());
        match &self.session {
            Some(session) => request.header(SESSION_HEADER, &**session),
            None => request,
        }
    }
}

/// Some servers send a number back as text.
pub fn is_same_id(answered: &RequestId, asked: &RequestId) -> bool {
    answered == asked || answered.to_string() == asked.to_string()
}

fn has_type(response: &Response, wanted: &str) -> bool {
    let given = response.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
    let given = given.and_then(|value| value.split(';').next());
    given.is_some_and(|given| given.trim().eq_ignore_ascii_case(wanted))
}

fn too_large() -> Fault {
    Fault::new(format!("its answer is past the size limit of {MESSAGE_BYTES_MAX} bytes"))
}

async fn message_in<R: DeserializeOwned>(mut response: Response) -> Result<Message<R>, Fault> {
    let not_mcp = || Fault::new("its answer is not MCP");
    if !has_type(&response, "application/json") {
        return Err(not_mcp());
    }
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(|error| Fault::from(&error))? {
        if body.len() + chunk.len() > MESSAGE_BYTES_MAX {
            return Err(too_large());
        }
        body.extend_from_slice(&chunk);
    }
    serde_json::from_slice(&body).map_err(|_| not_mcp())
}

/// The size limit applies to each event, and not to the whole stream.
fn events_of(response: Response) -> Events {
    let since_last_event = Arc::new(AtomicUsize::new(0));
    let counted = Arc::clone(&since_last_event);
    let chunks = response.bytes_stream().map(move |chunk| {
        let chunk = chunk.map_err(|error| Fault::from(&error))?;
        let bytes = counted.fetch_add(chunk.len(), Ordering::Relaxed) + chunk.len();
        if bytes > MESSAGE_BYTES_MAX { Err(too_large()) } else { Ok(chunk) }
    });
    let events = SseStream::from_bytes_stream(chunks);
    events.inspect(move |_| since_last_event.store(0, Ordering::Relaxed)).boxed()
}
