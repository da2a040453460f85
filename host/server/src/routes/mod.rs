//! The routes. The router and the OpenAPI document are built from one list, so they cannot drift.

mod admin;
mod agents;
mod approvals;
mod audit;
mod authzen;
mod budget;
mod bundles;
mod calls;
mod connections;
mod events;
mod executions;
mod git;
mod mcp;
mod models;
mod query;
mod remembered;
mod runs;
mod status;
mod tables;
mod threads;
mod trials;

use axum::{
    Router,
    body::Body,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use lockgate_api::Error;
use lockgate_broker::Relayed;
use utoipa::OpenApi;
use utoipa_axum::router::OpenApiRouter;

use crate::{App, problem::Problem};

type Answer<T> = Result<axum::Json<T>, Problem>;
type Created<T> = Result<(StatusCode, axum::Json<T>), Problem>;

#[derive(OpenApi)]
#[openapi(
    info(title = "Lockgate", description = "Answers an AI agent's tool calls. On any error, do not run the call."),
    security(("bearer" = [])),
    components(schemas(Problem, lockgate_ledger::ApprovalStatus, lockgate_api::Span))
)]
struct Api;

/// The routes alone. [`serve`](crate::serve) adds the limits on connections and on unread answers.
pub fn router(app: App) -> Router {
    Router::from(api())
        .merge(crate::console::routes(&app.sign_in))
        .fallback(async || Problem::from(Error::NotFound("route")))
        .method_not_allowed_fallback(async || {
            Problem::new(
                StatusCode::METHOD_NOT_ALLOWED,
                "method-not-allowed",
                "this route takes another method",
            )
        })
        .with_state(app)
}

pub fn api() -> OpenApiRouter<App> {
    OpenApiRouter::with_openapi(Api::openapi())
        .merge(admin::routes())
        .merge(agents::routes())
        .merge(approvals::routes())
        .merge(audit::routes())
        .merge(authzen::routes())
        .merge(budget::routes())
        .merge(bundles::routes())
        .merge(calls::routes())
        .merge(connections::routes())
        .merge(events::routes())
        .merge(executions::routes())
        .merge(git::routes())
        .merge(mcp::routes())
        .merge(models::routes())
        .merge(remembered::routes())
        .merge(runs::routes())
        .merge(status::routes())
        .merge(tables::routes())
        .merge(threads::routes())
        .merge(trials::routes())
}

fn relayed(Relayed { status, headers, body, .. }: Relayed) -> Response {
    (status, headers, Body::from_stream(body)).into_response()
}
