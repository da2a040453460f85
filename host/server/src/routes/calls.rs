//! Deciding tool calls, and reading what was recorded about them.

use std::sync::Arc;

use axum::{
    Json,
    extract::State,
    http::{HeaderValue, header::CONTENT_TYPE},
    response::Response,
};
use lockgate_api::{CallRequest, Error, Evidence, ResultForAgent, ToolResult, UserAnswer};
use lockgate_gate::{CallId, Decision, RunId};
use lockgate_judge::{ModelJudge, Reader};
use lockgate_ledger::Receipt;
use lockgate_runtime::{approvals::UserAnswers, audit::RecordedCalls, decide::Decider};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{Answer, query::WaitQuery};
use crate::{
    App,
    extract::{Bearer, Body, CallBody, Path, Query, ResultBody},
    problem::Problem,
};

/// Room for most decisions as JSON.
const USUAL_DECISION_BYTES: usize = 512;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Batch {
    /// 64 at most.
    calls: Vec<CallRequest>,
}

#[derive(Serialize, ToSchema)]
struct BatchDecided {
    /// In the order of the calls.
    outcomes: Vec<BatchOutcome>,
}

/// One call's decision, or a problem. With a problem, the call must not run.
#[derive(Serialize, ToSchema)]
struct BatchOutcome {
    tool_call_id: CallId,
    #[serde(skip_serializing_if = "Option::is_none")]
    decision: Option<Decision>,
    #[serde(skip_serializing_if = "Option::is_none")]
    problem: Option<Problem>,
}

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(decide_call))
        .routes(routes!(get_evidence))
        .routes(routes!(answer_call))
        .routes(routes!(decide_batch))
        .routes(routes!(get_judgment))
        .routes(routes!(read_result))
}

/// Decide a tool call. Run it only if the verdict is `allow`.
#[utoipa::path(post, path = "/v1/runs/{id}/calls", tag = "calls", request_body = CallRequest,
    params(("id" = String, Path), WaitQuery),
    responses(
        (status = OK, body = Decision, description = "A decision, on disk. A denial is one too."),
        (status = PAYMENT_REQUIRED, body = Problem, content_type = "application/problem+json",
            description = "Its thread is paused until the budget is raised. Send it again then."),
        (status = CONFLICT, body = Problem, content_type = "application/problem+json",
            description = "The id already names a call with other content."),
    ))]
async fn decide_call(
    State(decider): State<Arc<Decider>>,
    Bearer(caller): Bearer,
    Path(id): Path<RunId>,
    Query(waiting): Query<WaitQuery>,
    CallBody(call): CallBody<CallRequest>,
) -> Result<Response, Problem> {
    let (call, body) = (call.waiting(waiting.duration_or(0)?), caller.take_body_reservation());
    let decision = decider.decide_with_body(&caller, &id, call, body).await?;
    // `Json` would write through a slower buffer, and grow it several times.
    let mut json = Vec::with_capacity(USUAL_DECISION_BYTES);
    serde_json::to_writer(&mut json, &decision).map_err(Error::damaged)?;
    let mut response = Response::new(json.into());
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    Ok(response)
}

/// Record the user's answer to a call that was handed over. An approval books its counters.
#[utoipa::path(post, path = "/v1/runs/{id}/calls/{tool_call_id}/answer", tag = "calls", request_body = UserAnswer,
    params(("id" = String, Path), ("tool_call_id" = String, Path)),
    responses(
        (status = OK, body = UserAnswer, description = "The answer, on disk."),
        (status = CONFLICT, body = Problem, content_type = "application/problem+json",
            description = "The call was not handed over or has another answer, or its run has ended."),
    ))]
async fn answer_call(
    State(user_answers): State<Arc<UserAnswers>>,
    Bearer(caller): Bearer,
    Path((id, call)): Path<(RunId, CallId)>,
    Body(answer): Body<UserAnswer>,
) -> Answer<UserAnswer> {
    Ok(Json(user_answers.answer_call(&caller, &id, &call, answer).await?))
}

/// A call's arguments, messages and inputs, unsealed.
#[utoipa::path(get, path = "/v1/runs/{id}/calls/{tool_call_id}/evidence", tag = "calls",
    params(("id" = String, Path), ("tool_call_id" = String, Path)),
    responses((status = OK, body = Evidence)))]
async fn get_evidence(
    State(recorded): State<Arc<RecordedCalls>>,
    Bearer(caller): Bearer,
    Path((id, call)): Path<(RunId, CallId)>,
) -> Answer<Evidence> {
    Ok(Json(recorded.evidence(&caller, &id, &call).await?))
}

/// Decide several calls. Each keeps its own outcome.
#[utoipa::path(post, path = "/v1/runs/{id}/batches", tag = "calls", request_body = Batch,
    params(("id" = String, Path), WaitQuery), responses((status = OK, body = BatchDecided)))]
async fn decide_batch(
    State(decider): State<Arc<Decider>>,
    Bearer(caller): Bearer,
    Path(id): Path<RunId>,
    Query(waiting): Query<WaitQuery>,
    CallBody(batch): CallBody<Batch>,
) -> Answer<BatchDecided> {
    let (wait, reservation) = (waiting.duration_or(0)?, caller.take_body_reservation());
    let ids: Vec<_> = batch.calls.iter().map(|call| call.tool_call_id.clone()).collect();
    let calls = batch.calls.into_iter().map(|call| call.waiting(wait)).collect();
    let outcomes = ids
        .into_iter()
        .zip(decider.decide_batch(&caller, &id, calls, reservation).await?)
        .map(|(tool_call_id, outcome)| match outcome {
            Ok(decision) => BatchOutcome { tool_call_id, decision: Some(decision), problem: None },
            Err(error) => {
                BatchOutcome { tool_call_id, decision: None, problem: Some(error.into()) }
            }
        });
    Ok(Json(BatchDecided { outcomes: outcomes.collect() }))
}

/// The judge's receipt for a call.
#[utoipa::path(get, path = "/v1/runs/{id}/calls/{tool_call_id}/judgment", tag = "calls",
    params(("id" = String, Path), ("tool_call_id" = String, Path)),
    responses((status = OK, body = Receipt)))]
async fn get_judgment(
    State(judge): State<Arc<ModelJudge>>,
    Bearer(caller): Bearer,
    Path((id, call)): Path<(RunId, CallId)>,
) -> Answer<Receipt> {
    Ok(Json(judge.judgment(&caller, &id, &call).await?))
}

/// Have policies screen a tool's result, and the reader read it if it must. On any error, withhold the result.
#[utoipa::path(post, path = "/v1/runs/{id}/calls/{tool_call_id}/result", tag = "calls", request_body = ToolResult,
    params(("id" = String, Path), ("tool_call_id" = String, Path)),
    responses((status = OK, body = ResultForAgent)))]
async fn read_result(
    State(reader): State<Arc<Reader>>,
    Bearer(caller): Bearer,
    Path((id, call)): Path<(RunId, CallId)>,
    ResultBody(result): ResultBody<ToolResult>,
) -> Answer<ResultForAgent> {
    Ok(Json(reader.read_result(&caller, &id, &call, result).await?))
}
