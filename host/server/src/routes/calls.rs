use std::{sync::Arc, time::Duration};

use axum::{Json, extract::State};
use lockgate_api::{CallRequest, Evidence, ResultForAgent, ToolResult, UserAnswer, WAIT_MAX};
use lockgate_gate::{CallId, Decision, RunId};
use lockgate_judge::{ModelJudge, Reader};
use lockgate_ledger::Receipt;
use lockgate_runtime::{approvals::UserAnswers, audit::CallHistory, decide::Decider};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::Answer;
use crate::{
    extract::{Bearer, Body, CallBody, Path, Query},
    problem::Problem,
};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct Waiting {
    /// Seconds to wait for a pending or paused call's final decision, 3600 at most. No waiting by default.
    wait: Option<f64>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Batch {
    /// 64 at most.
    calls: Vec<CallRequest>,
}

#[derive(Serialize, ToSchema)]
pub struct BatchDecided {
    /// In the order of the calls.
    outcomes: Vec<BatchOutcome>,
}

/// It has a decision or a problem. With a problem, the call must not run.
#[derive(Serialize, ToSchema)]
struct BatchOutcome {
    tool_call_id: CallId,
    #[serde(skip_serializing_if = "Option::is_none")]
    decision: Option<Decision>,
    #[serde(skip_serializing_if = "Option::is_none")]
    problem: Option<Problem>,
}

impl Waiting {
    pub fn or(&self, default_seconds: u64) -> Result<Duration, Problem> {
        let wait =
            self.wait.map_or(Ok(Duration::from_secs(default_seconds)), Duration::try_from_secs_f64);
        wait.map(|wait| wait.min(WAIT_MAX))
            .map_err(|_| Problem::invalid("wait: expected a number of seconds"))
    }
}

/// Decide a tool call. Run it only if the verdict is `allow`.
#[utoipa::path(post, path = "/v1/runs/{id}/calls", tag = "calls", request_body = CallRequest,
    params(("id" = String, Path), Waiting),
    responses(
        (status = OK, body = Decision, description = "A decision, on disk. A denial is one too."),
        (status = PAYMENT_REQUIRED, body = Problem, content_type = "application/problem+json",
            description = "Its thread is paused until the budget is raised. Send it again then."),
        (status = CONFLICT, body = Problem, content_type = "application/problem+json",
            description = "The id already names a call with other content."),
    ))]
pub async fn decide_call(
    State(decider): State<Arc<Decider>>,
    Bearer(caller): Bearer,
    Path(id): Path<RunId>,
    Query(waiting): Query<Waiting>,
    CallBody(call): CallBody<CallRequest>,
) -> Answer<Decision> {
    let (call, body) = (call.waiting(waiting.or(0)?), caller.take_body_reservation());
    Ok(Json(decider.decide_holding(&caller, &id, call, body).await?))
}

/// Record the user's answer to a call that was handed over. An approval books its counters.
#[utoipa::path(post, path = "/v1/runs/{id}/calls/{tool_call_id}/answer", tag = "calls", request_body = UserAnswer,
    params(("id" = String, Path), ("tool_call_id" = String, Path)),
    responses(
        (status = OK, body = UserAnswer, description = "The answer, on disk."),
        (status = CONFLICT, body = Problem, content_type = "application/problem+json",
            description = "The call was not handed over or has another answer, or its run has ended."),
    ))]
pub async fn answer_call(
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
pub async fn get_evidence(
    State(history): State<Arc<CallHistory>>,
    Bearer(caller): Bearer,
    Path((id, call)): Path<(RunId, CallId)>,
) -> Answer<Evidence> {
    Ok(Json(history.evidence(&caller, &id, &call).await?))
}

/// Decide several calls. Each keeps its own outcome.
#[utoipa::path(post, path = "/v1/runs/{id}/batches", tag = "calls", request_body = Batch,
    params(("id" = String, Path), Waiting), responses((status = OK, body = BatchDecided)))]
pub async fn decide_batch(
    State(decider): State<Arc<Decider>>,
    Bearer(caller): Bearer,
    Path(id): Path<RunId>,
    Query(waiting): Query<Waiting>,
    CallBody(batch): CallBody<Batch>,
) -> Answer<BatchDecided> {
    let (wait, reservation) = (waiting.or(0)?, caller.take_body_reservation());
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
pub async fn get_judgment(
    State(judge): State<Arc<ModelJudge>>,
    Bearer(caller): Bearer,
    Path((id, call)): Path<(RunId, CallId)>,
) -> Answer<Receipt> {
    Ok(Json(judge.judgment(&caller, &id, &call).await?))
}

/// Pass a tool's result through the reader, if it is quarantined. On any error, withhold the result.
#[utoipa::path(post, path = "/v1/runs/{id}/calls/{tool_call_id}/result", tag = "calls", request_body = ToolResult,
    params(("id" = String, Path), ("tool_call_id" = String, Path)),
    responses((status = OK, body = ResultForAgent)))]
pub async fn read_result(
    State(reader): State<Arc<Reader>>,
    Bearer(caller): Bearer,
    Path((id, call)): Path<(RunId, CallId)>,
    CallBody(result): CallBody<ToolResult>,
) -> Answer<ResultForAgent> {
    Ok(Json(reader.read_result(&caller, &id, &call, result).await?))
}
