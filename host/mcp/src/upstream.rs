//! One session with a server whose tools Lockgate stands in front of.

use std::{
    collections::HashSet,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use lockgate_gate::{ExecutionStatus, json};
use reqwest::header::{HeaderName, HeaderValue};
use rmcp::{
    ClientHandler, RoleClient, ServiceError,
    model::{
        CallToolRequestParams, CallToolResponse, ClientConfig, ClientRequest, ErrorCode,
        ListToolsRequest, PaginatedRequestParams, ProtocolVersion, SubscriptionFilter,
    },
    service::{
        ClientLifecycleMode, NotificationContext, RunningService, serve_client_with_lifecycle,
    },
    transport::{
        StreamableHttpClientTransport, Transport, async_rw::AsyncRwTransport,
        streamable_http_client::StreamableHttpClientTransportConfig,
    },
};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    sync::{Mutex, Semaphore},
    task::JoinHandle,
    time::timeout,
};

use crate::{Fault, Listing, direct::Calls, http::HttpClient};

pub const MESSAGE_BYTES_MAX: usize = 16 << 20;
const LISTING_BYTES_MAX: usize = 16 << 20;
const PAGES_MAX: usize = 5_000;
const LISTING_TIMEOUT: Duration = Duration::from_secs(30);
const HTTP_OPEN_TIMEOUT: Duration = Duration::from_secs(20);
/// A command such as `npx` may first have to install the server.
const START_TIMEOUT: Duration = Duration::from_secs(120);
const SUBSCRIPTION_TIMEOUT: Duration = Duration::from_secs(5);
const CALLS_AT_ONCE: usize = 256;

pub struct Upstream {
    service: RunningService<RoleClient, Listener>,
    checked: Mutex<DriftCheck>,
    /// Absent for a server on pipes.
    http: Option<HttpClient>,
    calls: Calls,
    /// Over HTTP each call may take a connection, so only so many are out at once.
    permits: Semaphore,
    /// Whether a schema has asked for some argument to be sent in a header too.
    has_header_arguments: AtomicBool,
}

/// The tool's result, or why there is none.
pub struct Delivery(pub Result<Reply, Fault>);

pub struct Reply {
    pub result: Value,
    /// The result is an error that Lockgate wrote, and the tool may have done its work all the same.
    pub may_have_run: bool,
}

/// When the server's tools were last compared with the frozen ones, and what had changed.
#[derive(Default)]
struct DriftCheck {
    at: Option<Instant>,
    change: Option<String>,
    subscription: Option<JoinHandle<()>>,
}

/// Declares no capability, so a server can ask the agent for nothing.
#[derive(Clone, Default)]
struct Listener {
    was_told_of_change: Arc<AtomicBool>,
}

impl ClientHandler for Listener {
    fn get_info(&self) -> ClientConfig {
        ClientConfig::new(Default::default(), crate::identity())
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.was_told_of_change.store(true, Ordering::SeqCst);
    }
}

impl Upstream {
    pub async fn over_http(
        client: reqwest::Client,
        url: &str,
        credential: Option<(HeaderName, HeaderValue)>,
    ) -> Result<Self, Fault> {
        let mut config = StreamableHttpClientTransportConfig::with_uri(url);
        config.custom_headers.extend(credential);
        config.max_concurrent_requests = CALLS_AT_ONCE;
        config.max_json_response_size = MESSAGE_BYTES_MAX;
        config.max_sse_event_size = MESSAGE_BYTES_MAX;
        // A new session may have other tools, so rmcp must not open one and send the call again.
        config.reinit_on_expired_session = false;
        let http = HttpClient::new(client);
        let transport = StreamableHttpClientTransport::with_client(http.clone(), config);
        let upstream = Self::open(transport, true, HTTP_OPEN_TIMEOUT).await?;
        Ok(Self { http: Some(http), permits: Semaphore::new(CALLS_AT_ONCE), ..upstream })
    }

    /// Some older servers exit on a `server/discover`, and must be started again without `probe`.
    pub async fn over_pipes(
        output: impl AsyncRead + Send + Unpin + 'static,
        input: impl AsyncWrite + Send + Unpin + 'static,
        probe: bool,
    ) -> Result<Self, Fault> {
        let transport =
            AsyncRwTransport::new_client(output, input).with_max_line_length(MESSAGE_BYTES_MAX);
        Self::open(transport, probe, START_TIMEOUT).await
    }

    async fn open(
        transport: impl Transport<RoleClient> + 'static,
        probe: bool,
        time_limit: Duration,
    ) -> Result<Self, Fault> {
        let lifecycle = if probe {
            ClientLifecycleMode::Auto {
                preferred_versions: vec![ProtocolVersion::V_2026_07_28],
                legacy_version: Some(ProtocolVersion::LATEST_WITH_INITIALIZE),
            }
        } else {
            ClientLifecycleMode::Initialize
        };
        let opening = serve_client_with_lifecycle(Listener::default(), transport, lifecycle);
        let service =
            timeout(time_limit, opening).await.map_err(|_| Fault::timed_out(time_limit))??;
        Ok(Self {
            service,
            checked: Mutex::default(),
            http: None,
            calls: Calls::default(),
            permits: Semaphore::new(Semaphore::MAX_PERMITS),
            has_header_arguments: AtomicBool::new(false),
        })
    }

    pub fn is_closed(&self) -> bool {
        self.service.is_transport_closed()
    }

    /// Lists the server's tools. It stops at the last page, or at a cursor that it has seen before.
    pub async fn list(&self) -> Result<Vec<Value>, Fault> {
        let pages = async {
            let (mut tools, mut cursors, mut cursor, mut bytes) =
                (Vec::new(), HashSet::new(), None, 0);
            loop {
                let params = PaginatedRequestParams::default().with_cursor(cursor);
                let request = ClientRequest::ListToolsRequest(ListToolsRequest::with_param(params));
                // The page is read as plain JSON, because one malformed tool makes it fit no type of rmcp's.
                let text = serde_json::to_string(&self.service.send_request(request).await?);
                let text = text.map_err(Fault::new)?;
                let mut page: Value = serde_json::from_str(&text).map_err(Fault::new)?;
                self.has_header_arguments.fetch_or(text.contains("x-mcp-header"), Ordering::SeqCst);
                bytes += text.len();
                if bytes > LISTING_BYTES_MAX || cursors.len() == PAGES_MAX {
                    return Err(Fault::new(format!(
                        "its list is past the limit of {LISTING_BYTES_MAX} bytes or {PAGES_MAX} pages"
                    )));
                }
                let entries = page.get_mut("tools").and_then(Value::as_array_mut);
                tools.append(entries.ok_or_else(|| Fault::new("its list has no `tools`"))?);
                cursor = page["nextCursor"].as_str().map(String::from);
                if !cursor.clone().is_some_and(|next| cursors.insert(next)) {
                    return Ok(tools);
                }
            }
        };
        timeout(LISTING_TIMEOUT, pages).await.map_err(|_| Fault::timed_out(LISTING_TIMEOUT))?
    }

    /// Whether [`Self::drift_from`] would find nothing, without asking the server.
    pub async fn is_known_unchanged(&self, age_max: Duration) -> bool {
        let checked = self.checked.lock().await;
        let is_recent = checked.at.is_some_and(|at| at.elapsed() < age_max);
        is_recent
            && checked.change.is_none()
            && !self.service.service().was_told_of_change.load(Ordering::SeqCst)
    }

    /// How the server's tools differ from `frozen`, if they ever have in this session. It lists
    /// again if the server has announced a change, or the last list is older than `age_max`.
    pub async fn drift_from(
        &self,
        frozen: &Listing,
        age_max: Duration,
        scrub: impl Fn(&mut Value),
    ) -> Result<Option<String>, Fault> {
        let mut checked = self.checked.lock().await;
        if self.service.service().was_told_of_change.swap(false, Ordering::SeqCst) {
            checked.at = None;
        }
        if checked.change.is_none() && checked.at.is_none_or(|at| at.elapsed() >= age_max) {
            if checked.subscription.as_ref().is_none_or(JoinHandle::is_finished) {
                checked.subscription = self.subscribe().await;
            }
            let (asked_at, mut tools) = (Instant::now(), self.list().await?);
            tools.iter_mut().for_each(scrub);
            checked.change = Listing::new(tools).map_or_else(Some, |now| frozen.change_to(&now));
            checked.at = Some(asked_at);
        }
        Ok(checked.change.clone())
    }

    /// In the stateless revision, a server announces changes only to those who ask.
    async fn subscribe(&self) -> Option<JoinHandle<()>> {
        let server = self.service.peer_info()?;
        let announces = server.capabilities.tools.as_ref()?.list_changed?;
        (announces && !server.protocol_version.has_initialize()).then_some(())?;
        let mut wanted = SubscriptionFilter::default();
        wanted.tools_list_changed = Some(true);
        let listening = timeout(SUBSCRIPTION_TIMEOUT, self.service.listen(wanted)).await;
        let (mut notices, listener) = (listening.ok()?.ok()?, self.service.service().clone());
        Some(tokio::spawn(async move {
            loop {
                let goes_on = matches!(notices.next().await, Ok(Some(_)));
                // The end of the stream counts as a change too, since a notice may have been lost.
                listener.was_told_of_change.store(true, Ordering::SeqCst);
                if !goes_on {
                    return;
                }
            }
        }))
    }

    /// Sends the call once.
    pub async fn call(&self, tool: &str, arguments: &Value, time_limit: Duration) -> Delivery {
        let start = Instant::now();
        let Ok(_permit) = timeout(time_limit, self.permits.acquire()).await else {
            let problem = format!("it is still busy with {CALLS_AT_ONCE} other calls");
            return Delivery(Err(Fault::new(problem).unsent()));
        };
        if self.is_closed() {
            return Delivery(Err(Fault::new("the server has closed the session").unsent()));
        }
        let failed = |text: String, may_have_run| Reply {
            result: json!({"content": [{"type": "text", "text": text}], "isError": true}),
            may_have_run,
        };
        let sent =
            timeout(time_limit.saturating_sub(start.elapsed()), self.send(tool, arguments)).await;
        Delivery(match sent.unwrap_or_else(|_| Err(Fault::timed_out(time_limit))) {
            Err(fault) => Err(fault),
            Ok(Ok(CallToolResponse::Complete(mut result))) => {
                result.result_type = None;
                if let Some(meta) = &mut result.meta {
                    meta.retain(|key, _| {
                        !key.starts_with("io.modelcontextprotocol/")
                            && !key.starts_with("lockgate/")
                    });
                }
                result.meta.take_if(|meta| meta.is_empty());
                let text = serde_json::to_string(&result).map_err(Fault::new);
                let result = text.and_then(|text| {
                    json::parse(&text, usize::MAX)
                        .or_else(|_| serde_json::from_str(&text))
                        .map_err(Fault::new)
                });
                result.map(|result| Reply { result, may_have_run: false })
            }
            Ok(Ok(_)) => Ok(failed(
                "The tool asked for more input, or started a task. Lockgate passes on neither."
                    .into(),
                true,
            )),
            Ok(Err(ServiceError::McpError(error))) => {
                // Some servers report a lost session in this way. Listing the tools again finds out.
                self.service.service().was_told_of_change.store(true, Ordering::SeqCst);
                // Only these say that the request itself was turned away. Another may be a timeout.
                let refusals = [
                    ErrorCode::INVALID_REQUEST,
                    ErrorCode::METHOD_NOT_FOUND,
                    ErrorCode::INVALID_PARAMS,
                ];
                let text = format!("MCP error {}: {}", error.code.0, error.message);
                Ok(failed(text, !refusals.contains(&error.code)))
            }
            Ok(Err(error)) => Err(error.into()),
        })
    }

    async fn send(
        &self,
        tool: &str,
        arguments: &Value,
    ) -> Result<Result<CallToolResponse, ServiceError>, Fault> {
        let has_header_arguments = self.has_header_arguments.load(Ordering::SeqCst);
        let route = self.http.as_ref().and_then(HttpClient::route);
        if let Some(route) = route.filter(|route| route.can_call(tool, has_header_arguments)) {
            let tools_changed = &self.service.service().was_told_of_change;
            return self.calls.send(&route, tool, arguments, tools_changed).await;
        }
        let mut params = CallToolRequestParams::new(tool.to_owned());
        params.arguments = arguments.as_object().cloned();
        Ok(Box::pin(self.service.call_tool_once(params)).await)
    }
}

impl Drop for DriftCheck {
    fn drop(&mut self) {
        self.subscription.iter().for_each(JoinHandle::abort);
    }
}

impl Delivery {
    pub fn status(&self) -> ExecutionStatus {
        match &self.0 {
            Ok(reply) if reply.result["isError"] == true => ExecutionStatus::Failed,
            Ok(_) => ExecutionStatus::Succeeded,
            Err(fault) if fault.is_unsent => ExecutionStatus::NotSent,
            Err(_) => ExecutionStatus::Ambiguous,
        }
    }
}
