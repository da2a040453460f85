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
mod remembered;
mod runs;
mod status;
mod threads;
mod trials;

use axum::{
    Extension, Router,
    body::Body,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use lockgate_api::Error;
use lockgate_broker::Relayed;
use utoipa::OpenApi;
use utoipa_axum::{
    router::{OpenApiRouter, UtoipaMethodRouterExt},
    routes,
};

use crate::{App, answers::limit_answers, cancellations::Cancellations, problem::Problem};

type Answer<T> = Result<axum::Json<T>, Problem>;
type Created<T> = Result<(StatusCode, axum::Json<T>), Problem>;

#[derive(OpenApi)]
#[openapi(
    info(title = "Lockgate", description = "Answers an AI agent's tool calls. On any error, do not run the call."),
    security(("bearer" = [])),
    components(schemas(Problem, lockgate_ledger::ApprovalStatus, lockgate_api::Span))
)]
struct Api;

pub fn api() -> OpenApiRouter<App> {
    OpenApiRouter::with_openapi(Api::openapi())
        .routes(routes!(status::health))
        .routes(routes!(status::get_openapi))
        .routes(routes!(status::ready))
        .routes(routes!(status::metrics))
        .routes(routes!(status::get_me))
        .routes(routes!(status::create_sign_in_link))
        .routes(routes!(status::get_overview))
        .routes(routes!(runs::list_runs, runs::create_run))
        .routes(routes!(runs::get_run))
        .routes(routes!(runs::end_run))
        .routes(routes!(calls::decide_call))
        .routes(routes!(calls::get_evidence))
        .routes(routes!(calls::answer_call))
        .routes(routes!(calls::decide_batch))
        .routes(routes!(calls::get_judgment))
        .routes(routes!(calls::read_result))
        .routes(routes!(runs::erase_run_data))
        .routes(routes!(threads::post_intent, threads::list_intent))
        .routes(routes!(threads::start_turn))
        .routes(routes!(threads::send_message))
        .routes(routes!(threads::interrupt_run))
        .routes(
            routes!(authzen::evaluate_access)
                .layer(axum::middleware::from_fn(authzen::echo_request_id)),
        )
        .routes(routes!(authzen::describe_authzen))
        .routes(routes!(executions::execute_call))
        .routes(routes!(executions::report_execution))
        .routes(routes!(executions::get_run_tools))
        .routes(routes!(mcp::serve_mcp).layer(Extension(Cancellations::default())))
        .routes(routes!(models::create_message))
        .routes(routes!(models::create_chat_completion))
        .routes(routes!(git::advertise_refs))
        .routes(routes!(git::upload_pack))
        .routes(routes!(events::list_events))
        .routes(routes!(budget::raise_budget))
        .routes(routes!(budget::create_reservation))
        .routes(routes!(budget::get_reservation))
        .routes(routes!(budget::settle_reservation))
        .routes(routes!(budget::release_reservation))
        .routes(routes!(approvals::list_approvals))
        .routes(routes!(approvals::get_approval))
        .routes(routes!(approvals::get_inbox))
        .routes(routes!(approvals::get_briefing))
        .routes(routes!(approvals::decide_approval))
        .routes(routes!(approvals::answer_externally))
        .routes(routes!(events::list_audit_log))
        .merge(admin::routes())
        .merge(agents::routes())
        .merge(audit::routes())
        .merge(bundles::routes())
        .merge(connections::routes())
        .merge(remembered::routes())
        .merge(trials::routes())
}

fn relayed(Relayed { status, headers, body, .. }: Relayed) -> Response {
    (status, headers, Body::from_stream(body)).into_response()
}

pub fn router(app: App) -> Router {
    Router::from(api())
        .merge(crate::console::routes(&app))
        .fallback(async || Problem::from(Error::NotFound("route")))
        .method_not_allowed_fallback(async || {
            Problem::new(
                StatusCode::METHOD_NOT_ALLOWED,
                "method-not-allowed",
                "this route takes another method",
            )
        })
        .layer(axum::middleware::from_fn_with_state(app.clone(), limit_answers))
        .with_state(app)
}
