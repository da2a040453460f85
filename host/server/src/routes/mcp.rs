//! Each run's MCP endpoint. It keeps no session, so any replica can answer any request.

use std::{convert::Infallible, sync::Arc};

use axum::{
    Extension,
    body::Body,
    extract::{Request, State},
    http::{header, request::Parts},
    response::{
        IntoResponse, Response,
        sse::{Event, KeepAlive, Sse},
    },
};
use futures_util::{Stream, StreamExt, stream};
use lockgate_broker::BrokeredGateway;
use lockgate_gate::RunId;
use lockgate_mcp::{Door, HOLD_SECONDS_DEFAULT, Outgoing, PostedCall, protect_arguments};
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
    let (parts, body) = request.into_parts();
    let text = text(app.body_reader.read_call(&caller, body).await?)?;
    // Someone who only reads the run can list its tools here, but must not cancel its calls.
    let may_call = app.runtime.core.runs.may_call(&caller, &id).await?;
    let posted = PostedCall::read(&parts.headers, &text).filter(|_| may_call);
    let cancelled = match &posted {
        Some(call) => cancellations.register(&id, call.id.clone()),
        None if may_call => cancellations.note(&id, &text),
        None => Arc::default(),
    };
    let gateway = Arc::new(BrokeredGateway::new(&app.executor, caller, id, tools, cancelled));
    let door = Door { gateway, hold };
    if let Some(call) = posted {
        drop(text);
        return Ok(respond(call.answer(door)).await);
    }
    let is_read_only = !may_call || lists_tools(&text);
    let mut response = Box::pin(serve_with_rmcp(door, parts, text)).await?;
    if is_read_only {
        response.extensions_mut().insert(ReadOnly);
    }
    Ok(response)
}

/// Answers in plain JSON, unless there is progress to report first.
async fn respond(messages: impl Stream<Item = Outgoing> + Send + 'static) -> Response {
    let mut messages = messages.boxed();
    match messages.next().await {
        Some(Outgoing::Answer(answer)) => {
            ([(header::CONTENT_TYPE, "application/json")], answer).into_response()
        }
        first => {
            let events = stream::iter(first).chain(messages).map(|message| {
                let (Outgoing::Progress(text) | Outgoing::Answer(text)) = message;
                Ok::<_, Infallible>(Event::default().data(text))
            });
            // nginx would otherwise hold the notices back.
            let unbuffered = [("x-accel-buffering", "no")];
            (unbuffered, Sse::new(events).keep_alive(KeepAlive::default())).into_response()
        }
    }
}

async fn serve_with_rmcp(
    Door { gateway, hold }: Door<BrokeredGateway>,
    mut parts: Parts,
    text: String,
) -> Result<Response, Problem> {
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
    let door = move || Ok(Door { gateway: Arc::clone(&gateway), hold });
    let service =
        StreamableHttpService::new(door, Arc::new(NeverSessionManager::default()), config);
    let request = Request::from_parts(parts, Body::from(message.into_owned()));
    Ok(service.handle(request).await.map(Body::new))
}

fn lists_tools(message: &str) -> bool {
    #[derive(Deserialize)]
    struct Message {
        method: String,
    }
    serde_json::from_str(message).is_ok_and(|Message { method }| method == "tools/list")
}
