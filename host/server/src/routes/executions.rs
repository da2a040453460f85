use std::sync::Arc;

use axum::{Json, extract::State};
use lockgate_api::{ExecutionReport, ExecutionRequest, RunTools};
use lockgate_broker::{Capabilities, Executor};
use lockgate_gate::{CallId, Executed, ExecutionStatus, RunId};
use serde::Serialize;
use utoipa::ToSchema;

use super::{Answer, calls::Waiting};
use crate::extract::{Bearer, Body, CallBody, Path, Query};

#[derive(Serialize, ToSchema)]
pub struct Reported {
    /// Where it stands. An earlier report, or its deadline, may have come first.
    execution: ExecutionStatus,
}

/// Decide a tool call and, if it is allowed, execute it once.
#[utoipa::path(post, path = "/v1/runs/{id}/executions", tag = "calls", request_body = ExecutionRequest,
    params(("id" = String, Path), Waiting), responses((status = OK, body = Executed)))]
pub async fn execute_call(
    State(executor): State<Arc<Executor>>,
    Bearer(caller): Bearer,
    Path(id): Path<RunId>,
    Query(waiting): Query<Waiting>,
    CallBody(call): CallBody<ExecutionRequest>,
) -> Answer<Executed> {
    Ok(Json(executor.execute(&caller, &id, call.waiting(waiting.or(0)?)).await?))
}

/// Say how an execution that you claimed has ended.
#[utoipa::path(post, path = "/v1/runs/{id}/executions/{tool_call_id}/end", tag = "calls", request_body = ExecutionReport,
    params(("id" = String, Path), ("tool_call_id" = String, Path)), responses((status = OK, body = Reported)))]
pub async fn report_execution(
    State(executor): State<Arc<Executor>>,
    Bearer(caller): Bearer,
    Path((id, call)): Path<(RunId, CallId)>,
    Body(report): Body<ExecutionReport>,
) -> Answer<Reported> {
    Ok(Json(Reported { execution: executor.report_execution(&caller, &id, &call, report).await? }))
}

/// The run's frozen tools, and the capability bundles that some of them come from.
#[utoipa::path(get, path = "/v1/runs/{id}/tools", tag = "runs", params(("id" = String, Path)), responses((status = OK, body = RunTools)))]
pub async fn get_run_tools(
    State(capabilities): State<Arc<Capabilities>>,
    Bearer(caller): Bearer,
    Path(id): Path<RunId>,
) -> Answer<RunTools> {
    Ok(Json(capabilities.run_tools(&caller, &id).await?))
}
