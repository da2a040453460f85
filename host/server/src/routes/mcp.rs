//! Each run's MCP endpoint. It keeps no session, so any replica can answer any request.

use std::{sync::Arc, time::Duration};

use axum::{
    Extension,
    body::Body,
    extract::{Request, State},
    http::header,
    response::Response,
};
use lockgate_api::{CallRequest, Error, ExecutionRequest};
use lockgate_gate::{Decision, Executed, RunId, Tool, ToolSet};
use lockgate_mcp::{Door, Gateway, HOLD_SECONDS_DEFAULT, ToolCall, protect_arguments};
use lockgate_runtime::identity::Caller;
use rmcp::transport::{
    StreamableHttpServerConfig, StreamableHttpService,
    streamable_http_server::session::never::NeverSessionManager,
};
use serde::Deserialize;
use tokio_util::sync::CancellationToken;

use super::calls::Waiting;
use crate::{
    App,
    answers::ReadOnly,
    cancellations::Cancellations,
    extract::{Bearer, Path, Query, call_bytes, text},
    problem::Problem,
};

struct BrokeredRun {
    app: App,
    caller: Caller,
    id: RunId,
    tools: Arc<ToolSet>,
    cancelled: Arc<CancellationToken>,
}

/// The run's brokered tools, over MCP's Streamable HTTP. A card holds a call for `wait` seconds, 45 by default.
#[utoipa::path(post, path = "/v1/runs/{id}/mcp", tag = "calls", request_body = Object,
    params(("id" = String, Path), Waiting),
    responses((status = OK, content((Object = "application/json"), (String = "text/event-stream")))))]
pub async fn serve_mcp(
    State(app): State<App>,
    Bearer(caller): Bearer,
    Path(id): Path<RunId>,
    Query(waiting): Query<Waiting>,
    Extension(cancellations): Extension<Cancellations>,
    request: Request,
) -> Result<Response, Problem> {
    let (tools, hold) =
        (app.runtime.core.runs.tool_set(&caller, &id).await?, waiting.or(HOLD_SECONDS_DEFAULT)?);
    let (mut parts, body) = request.into_parts();
    let text = text(call_bytes(&app, &caller, body).await?)?;
    let message = protect_arguments(&text)
        .map_err(|error| Problem::invalid(format!("not a JSON-RPC message: {error}")))?;
    parts.headers.remove(header::CONTENT_LENGTH);
    let config = StreamableHttpServerConfig::default()
        .with_legacy_session_mode(false)
        .with_json_response(true)
        .with_max_request_body_bytes(message.len())
        // A page that rebinds its name to this server still lacks the token.
        .disable_allowed_hosts()
        .enforce_origin_validation();
    // Someone who only reads the run can list its tools here, but must not cancel its calls.
    let may_call = app.runtime.core.runs.may_call(&caller, &id).await?;
    let cancelled = if may_call { cancellations.note(&id, &message) } else { Arc::default() };
    let gateway = Arc::new(BrokeredRun { app, caller, id, tools, cancelled });
    let door = move || Ok(Door { gateway: Arc::clone(&gateway), hold });
    let service =
        StreamableHttpService::new(door, Arc::new(NeverSessionManager::default()), config);
    let is_read_only = !may_call || lists_tools(&message);
    let request = Request::from_parts(parts, Body::from(message.into_owned()));
    let mut response = service.handle(request).await.map(Body::new);
    if is_read_only {
        response.extensions_mut().insert(ReadOnly);
    }
    Ok(response)
}

fn lists_tools(message: &str) -> bool {
    #[derive(Deserialize)]
    struct Message {
        method: String,
    }
    serde_json::from_str(message).is_ok_and(|Message { method }| method == "tools/list")
}

impl BrokeredRun {
    async fn unless_cancelled<T>(
        &self,
        work: impl Future<Output = lockgate_api::Result<T>>,
    ) -> Result<T, String> {
        let done =
            self.cancelled.run_until_cancelled(work).await.ok_or("the call was cancelled.")?;
        done.map_err(|error| error.to_string())
    }
}

impl Gateway for BrokeredRun {
    fn tools(&self) -> &ToolSet {
        &self.tools
    }

    async fn offered(&self) -> Result<Vec<&Tool>, String> {
        let names = self
            .app
            .runtime
            .core
            .runs
            .offered_tools(&self.caller, &self.id)
            .await
            .map_err(|error| error.to_string())?;
        let offered = names.iter().filter_map(|name| self.tools.get(name.as_str()));
        Ok(offered.filter(|tool| tool.declaration.connection.is_some()).collect())
    }

    async fn execute(&self, call: &ToolCall) -> Result<Executed, String> {
        let mut request = ExecutionRequest::new(&call.tool, call.arguments.clone());
        request.tool_call_id.clone_from(&call.id);
        self.unless_cancelled(self.app.executor.execute(&self.caller, &self.id, request)).await
    }

    async fn follow(&self, call: &ToolCall, wait: Duration) -> Result<Decision, String> {
        let id = call.id.as_ref().map_or("", |id| id.as_str());
        let decide = |wait| async move {
            let request = CallRequest::new(id, &call.tool, call.arguments.get())?;
            self.app.runtime.decider.decide(&self.caller, &self.id, request.waiting(wait)).await
        };
        self.unless_cancelled(async {
            match decide(wait).await {
                // With no room to wait, the agent must still hear of its card.
                Err(Error::TooMany(_) | Error::Unavailable(_)) => decide(Duration::ZERO).await,
                decided => decided,
            }
        })
        .await
    }
}
