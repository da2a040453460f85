use std::sync::Arc;

use axum::{Json, extract::State};
use lockgate_api::{IntentPage, Interrupt, Interrupted, NewIntent, NewTurn, Posted, ThreadMessage};
use lockgate_gate::{RunId, Turn};
use lockgate_runtime::runs::Messages;
use serde::Deserialize;
use utoipa::IntoParams;

use super::Answer;
use crate::extract::{Bearer, Body, CallBody, Path, Query};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct IntentQuery {
    /// The `next` of the page before.
    after: Option<u64>,
}

/// Say what the run is for. It takes the role `requester`, which no run's or hook's token has.
#[utoipa::path(post, path = "/v1/runs/{id}/intent", tag = "threads", request_body = NewIntent,
    params(("id" = String, Path)), responses((status = OK, body = Posted)))]
pub async fn post_intent(
    State(messages): State<Arc<Messages>>,
    Bearer(caller): Bearer,
    Path(id): Path<RunId>,
    CallBody(intent): CallBody<NewIntent>,
) -> Answer<Posted> {
    Ok(Json(messages.post_intent(&caller, &id, intent).await?))
}

/// The run's intent, unsealed.
#[utoipa::path(get, path = "/v1/runs/{id}/intent", tag = "threads",
    params(("id" = String, Path), IntentQuery), responses((status = OK, body = IntentPage)))]
pub async fn list_intent(
    State(messages): State<Arc<Messages>>,
    Bearer(caller): Bearer,
    Path(id): Path<RunId>,
    Query(query): Query<IntentQuery>,
) -> Answer<IntentPage> {
    Ok(Json(messages.intent(&caller, &id, query.after.unwrap_or(0)).await?))
}

/// Start work on a queued message, or another attempt at one.
#[utoipa::path(post, path = "/v1/runs/{id}/turns", tag = "threads", request_body = NewTurn,
    params(("id" = String, Path)), responses((status = OK, body = Turn)))]
pub async fn start_turn(
    State(messages): State<Arc<Messages>>,
    Bearer(caller): Bearer,
    Path(id): Path<RunId>,
    Body(turn): Body<NewTurn>,
) -> Answer<Turn> {
    Ok(Json(messages.start_turn(&caller, &id, turn).await?))
}

/// Delegate to a child thread, or report back to its parent.
#[utoipa::path(post, path = "/v1/runs/{id}/messages", tag = "threads", request_body = ThreadMessage,
    params(("id" = String, Path)), responses((status = OK, body = Posted)))]
pub async fn send_message(
    State(messages): State<Arc<Messages>>,
    Bearer(caller): Bearer,
    Path(id): Path<RunId>,
    CallBody(message): CallBody<ThreadMessage>,
) -> Answer<Posted> {
    Ok(Json(messages.send_message(&caller, &id, message).await?))
}

/// Stop a thread's turn, and the turns of all that work for it.
#[utoipa::path(post, path = "/v1/runs/{id}/interrupt", tag = "threads", request_body = Interrupt,
    params(("id" = String, Path)), responses((status = OK, body = Interrupted)))]
pub async fn interrupt_run(
    State(messages): State<Arc<Messages>>,
    Bearer(caller): Bearer,
    Path(id): Path<RunId>,
    Body(wanted): Body<Interrupt>,
) -> Answer<Interrupted> {
    Ok(Json(messages.interrupt(&caller, &id, wanted).await?))
}
