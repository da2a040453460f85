use std::time::Duration;

use axum::{Json, extract::State};
use lockgate_gate::{CallId, Decision, RunId};
use lockgate_service::{CallRequest, Evidence, Lockgate, WAIT_MAX};
use serde::Deserialize;
use utoipa::IntoParams;

use super::Answer;
use crate::{
    extract::{Bearer, CallBody, Path, Query},
    problem::Problem,
};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct Waiting {
    /// Seconds to wait for a pending call's final decision, 3600 at most. No waiting by default.
    wait: Option<f64>,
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
        (status = CONFLICT, body = Problem, content_type = "application/problem+json",
            description = "The id already names a call with other content."),
    ))]
pub async fn decide_call(
    State(gate): State<Lockgate>,
    Bearer(caller): Bearer,
    Path(id): Path<RunId>,
    Query(waiting): Query<Waiting>,
    CallBody(call): CallBody<CallRequest>,
) -> Answer<Decision> {
    Ok(Json(gate.decide(&caller, &id, call.waiting(waiting.or(0)?)).await?))
}

/// A call's arguments, messages and inputs, unsealed.
#[utoipa::path(get, path = "/v1/runs/{id}/calls/{tool_call_id}/evidence", tag = "calls",
    params(("id" = String, Path), ("tool_call_id" = String, Path)),
    responses((status = OK, body = Evidence)))]
pub async fn get_evidence(
    State(gate): State<Lockgate>,
    Bearer(caller): Bearer,
    Path((id, call)): Path<(RunId, CallId)>,
) -> Answer<Evidence> {
    Ok(Json(gate.evidence(&caller, &id, &call).await?))
}
