//! Each run's MCP endpoint. It keeps no session, so any replica can answer any request.

use std::sync::Arc;

use axum::{
    Extension,
    body::Body,
    extract::{Request, State},
    http::header,
    response::Response,
};
use lockgate_broker::BrokeredGateway;
use lockgate_gate::RunId;
use lockgate_mcp::{Door, HOLD_SECONDS_DEFAULT, protect_arguments};
use rmcp::transport::{
    StreamableHttpServerConfig, StreamableHttpService,
    streamable_http_server::session::never::NeverSessionManager,
};
use serde::Deserialize;
use utoipa_axum::{
    router::{OpenApiRouter, UtoipaMethodRouterExt},
    routes,
};

use super::query::WaitQuery;
use crate::{
    App,
    answers::ReadOnly,
    cancellations::Cancellations,
    extract::{Bearer, Path, Query, text},
    problem::Problem,
};

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new().routes(routes!(serve_mcp).layer(Extension(Cancellations::default())))
}

/// The run's brokered tools, over MCP's Streamable HTTP. A card holds a call for `wait` seconds, 45 by default.
#[utoipa::path(post, path = "/v1/runs/{id}/mcp", tag = "calls", request_body = Object,
    params(("id" = String, Path), WaitQuery),
    responses((status = OK, content((Object = "application/json"), (String = "text/event-stream")))))]
async fn serve_mcp(
    State(app): State<App>,
    Bearer(caller): Bearer,
    Path(id): Path<RunId>,
    Query(waiting): Query<WaitQuery>,
    Extension(cancellations): Extension<Cancellations>,
    request: Request,
) -> Result<Response, Problem> {
    let (tools, hold) = (
        app.runtime.core.runs.tool_set(&caller, &id).await?,
        waiting.duration_or(HOLD_SECONDS_DEFAULT)?,
    );
    let (mut parts, body) = request.into_parts();
    let text = text(app.body_reader.read_call(&caller, body).await?)?;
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
    let gateway = Arc::new(BrokeredGateway::new(&app.executor, caller, id, tools, cancelled));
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
