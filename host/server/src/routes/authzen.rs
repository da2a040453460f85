//! The AuthZEN 1.0 evaluation endpoint. That standard has unknown fields ignored.

use std::sync::Arc;

use axum::{
    Json,
    extract::{Request, State},
    http::HeaderName,
    middleware::Next,
    response::Response,
};
use lockgate_api::CallRequest;
use lockgate_gate::{CallId, Decision, Name, RunId, Verdict};
use lockgate_runtime::{decide::Decider, identity::Caller};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::Answer;
use crate::{
    App,
    extract::{Bearer, CallBody},
    problem::Problem,
};

const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");

#[derive(Deserialize, ToSchema)]
pub struct AccessRequest {
    /// With the type `run`, its id names the run.
    subject: AccessEntity,
    action: AccessAction,
    /// Its type is `tool`, and its id the tool's name.
    resource: AccessEntity,
    context: Option<AccessContext>,
}

#[derive(Deserialize, ToSchema)]
struct AccessEntity {
    r#type: String,
    id: String,
    properties: Option<AccessProperties>,
}

#[derive(Deserialize, ToSchema)]
struct AccessAction {
    /// `tools/call`.
    name: String,
    properties: Option<AccessProperties>,
}

#[derive(Deserialize, ToSchema)]
struct AccessProperties {
    /// The call's. They go with the action or with the resource.
    #[schema(value_type = Option<Object>)]
    arguments: Option<Box<RawValue>>,
}

#[derive(Default, Deserialize, ToSchema)]
struct AccessContext {
    /// Needed unless the subject or the token is the run's.
    run: Option<RunId>,
    /// Without one, each request is a new call. Send the answer's to ask about its card again.
    tool_call_id: Option<CallId>,
    thread: Option<Name>,
    turn: Option<u64>,
    /// The enforcement point will pass a quarantined result through the reader. Without this, such a call is denied.
    #[serde(default)]
    uses_reader: bool,
}

#[derive(Serialize, ToSchema)]
pub struct AccessDecision {
    /// True only for the verdict `allow`.
    decision: bool,
    context: Decision,
}

#[derive(Serialize, ToSchema)]
pub struct AuthzenConfiguration {
    policy_decision_point: String,
    access_evaluation_endpoint: String,
}

impl AccessRequest {
    fn into_call(self, caller: &Caller) -> Result<(RunId, CallRequest), Problem> {
        let Self { subject, action, resource, context } = self;
        let AccessContext { run, tool_call_id, thread, turn, uses_reader } =
            context.unwrap_or_default();
        if action.name != "tools/call" {
            return Err(Problem::invalid("action.name: expected `tools/call`"));
        }
        if resource.r#type != "tool" {
            return Err(Problem::invalid("resource.type: expected `tool`"));
        }
        let of_subject = (subject.r#type == "run").then(|| subject.id.parse::<RunId>()).transpose();
        let run = match (
            of_subject.map_err(|rule| Problem::invalid(format!("subject.id: {rule}")))?,
            run,
        ) {
            (Some(one), Some(other)) if one != other => {
                return Err(Problem::invalid("context.run: the subject is another run"));
            }
            (one, other) => one.or(other).or_else(|| caller.own_run().cloned()),
        };
        let run = run.ok_or_else(|| {
            Problem::invalid("context.run: is missing, and the subject is no run")
        })?;
        let arguments = match [action.properties, resource.properties]
            .map(|properties| properties?.arguments)
        {
            [Some(_), Some(_)] => {
                return Err(Problem::invalid(
                    "arguments: both the action and the resource have them",
                ));
            }
            [one, other] => one.or(other),
        };
        let id = tool_call_id.map_or_else(CallRequest::new_id, |id| id.to_string());
        let mut call = CallRequest::new(
            &id,
            &resource.id,
            arguments.as_deref().map_or("null", RawValue::get),
        )?;
        (call.thread, call.turn, call.lacks_reader) = (thread, turn, !uses_reader);
        Ok((run, call))
    }
}

/// Decide a tool call for an AuthZEN enforcement point. A pending call is `false`.
#[utoipa::path(post, path = "/access/v1/evaluation", tag = "authzen", request_body = AccessRequest,
    responses((status = OK, body = AccessDecision)))]
pub async fn evaluate_access(
    State(decider): State<Arc<Decider>>,
    Bearer(caller): Bearer,
    CallBody(request): CallBody<AccessRequest>,
) -> Answer<AccessDecision> {
    let (run, call) = request.into_call(&caller)?;
    let context = decider.decide(&caller, &run, call).await?;
    Ok(Json(AccessDecision { decision: context.verdict == Verdict::Allow, context }))
}

/// Where the AuthZEN endpoint is.
#[utoipa::path(get, path = "/.well-known/authzen-configuration", tag = "authzen", security(),
    responses((status = OK, body = AuthzenConfiguration)))]
pub async fn describe_authzen(State(app): State<App>) -> Json<AuthzenConfiguration> {
    let url = app.public_url();
    Json(AuthzenConfiguration {
        policy_decision_point: url.into(),
        access_evaluation_endpoint: format!("{url}/access/v1/evaluation"),
    })
}

/// On a refusal too.
pub async fn echo_request_id(request: Request, next: Next) -> Response {
    let id = request.headers().get(REQUEST_ID).cloned();
    let mut response = next.run(request).await;
    response.headers_mut().extend(id.map(|id| (REQUEST_ID, id)));
    response
}
