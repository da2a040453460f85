//! Tool calls that Lockgate both decides and has executed.

use std::sync::Arc;

use axum::{Json, extract::State};
use lockgate_api::{ExecutionReport, ExecutionRequest, RunTools};
use lockgate_broker::{Capabilities, Executor};
use lockgate_gate::{CallId, Executed, ExecutionStatus, RunId};
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{Answer, query::WaitQuery};
use crate::{
    App,
    extract::{Bearer, Body, CallBody, Path, Query},
};

#[derive(Serialize, ToSchema)]
struct Reported {
    /// The execution's status. An earlier report, or its deadline, may have come first.
    execution: ExecutionStatus,
}

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(execute_call))
        .routes(routes!(report_execution))
        .routes(routes!(get_run_tools))
}

/// Decide a tool call and, if it is allowed, execute it once.
#[utoipa::path(post, path = "/v1/runs/{id}/executions", tag = "calls", request_body = ExecutionRequest,
    params(("id" = String, Path), WaitQuery), responses((status = OK, body = Executed)))]
async fn execute_call(
    State(executor): State<Arc<Executor>>,
    Bearer(caller): Bearer,
    Path(id): Path<RunId>,
    Query(waiting): Query<WaitQuery>,
    CallBody(call): CallBody<ExecutionRequest>,
) -> Answer<Executed> {
    Ok(Json(executor.execute(&caller, &id, call.waiting(waiting.duration_or(0)?)).await?))
}

/// Say how an execution that you claimed has ended.
#[utoipa::path(post, path = "/v1/runs/{id}/executions/{tool_call_id}/end", tag = "calls", request_body = ExecutionReport,
    params(("id" = String, Path), ("tool_call_id" = String, Path)), responses((status = OK, body = Reported)))]
async fn report_execution(
    State(executor): State<Arc<Executor>>,
    Bearer(caller): Bearer,
    Path((id, call)): Path<(RunId, CallId)>,
    Body(report): Body<ExecutionReport>,
) -> Answer<Reported> {
    Ok(Json(Reported { execution: executor.report_execution(&caller, &id, &call, report).await? }))
}

/// The run's frozen tools, and the capability bundles that some of them come from.
#[utoipa::path(get, path = "/v1/runs/{id}/tools", tag = "runs", params(("id" = String, Path)), responses((status = OK, body = RunTools)))]
async fn get_run_tools(
    State(capabilities): State<Arc<Capabilities>>,
    Bearer(caller): Bearer,
    Path(id): Path<RunId>,
) -> Answer<RunTools> {
    Ok(Json(capabilities.run_tools(&caller, &id).await?))
}
