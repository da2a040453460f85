use std::sync::Arc;

use axum::{
    Json,
    extract::{Request, State},
};
use lockgate_api::{
    ApprovalQuery, Briefing, Card, CardDecided, CardDecision, CardPage, Error, ExternalAnswer,
    Inbox,
};
use lockgate_gate::ApprovalId;
use lockgate_runtime::approvals::{Approvals, Signed};

use super::Answer;
use crate::{
    App,
    body::read_small,
    console::Views,
    extract::{Bearer, Body, Path, Query, text},
    problem::Problem,
};

/// A page of cards, the pending ones by default.
#[utoipa::path(get, path = "/v1/approvals", tag = "approvals", params(ApprovalQuery),
    responses((status = OK, body = CardPage)))]
pub async fn list_approvals(
    State(approvals): State<Arc<Approvals>>,
    Bearer(caller): Bearer,
    Query(query): Query<ApprovalQuery>,
) -> Answer<CardPage> {
    Ok(Json(approvals.approvals(&caller, query).await?))
}

/// One card, with the call's whole arguments.
#[utoipa::path(get, path = "/v1/approvals/{id}", tag = "approvals", params(("id" = String, Path)),
    responses((status = OK, body = Card)))]
pub async fn get_approval(
    State(approvals): State<Arc<Approvals>>,
    Bearer(caller): Bearer,
    Path(id): Path<ApprovalId>,
) -> Answer<Card> {
    Ok(Json(approvals.approval(&caller, &id).await?))
}

/// The ids of the pending cards that the caller may see.
#[utoipa::path(get, path = "/v1/inbox", tag = "approvals", responses((status = OK, body = Inbox)))]
pub async fn get_inbox(State(views): State<Arc<Views>>, Bearer(caller): Bearer) -> Answer<Inbox> {
    Ok(Json(views.inbox(&caller).await?))
}

/// A card laid out for a person: its arguments as text, its edits, what it touches, and whether the caller can decide it.
#[utoipa::path(get, path = "/v1/approvals/{id}/briefing", tag = "approvals", params(("id" = String, Path)),
    responses((status = OK, body = Briefing)))]
pub async fn get_briefing(
    State(views): State<Arc<Views>>,
    Bearer(caller): Bearer,
    Path(id): Path<ApprovalId>,
) -> Answer<Briefing> {
    Ok(Json(views.briefing(&caller, &id).await?))
}

/// Approve or deny a card. On approval the whole gate runs again.
#[utoipa::path(post, path = "/v1/approvals/{id}/decision", tag = "approvals", request_body = CardDecision,
    params(("id" = String, Path)),
    responses(
        (status = OK, body = CardDecided),
        (status = CONFLICT, body = Problem, content_type = "application/problem+json",
            description = "The card was already decided, or has expired."),
    ))]
pub async fn decide_approval(
    State(approvals): State<Arc<Approvals>>,
    Bearer(caller): Bearer,
    Path(id): Path<ApprovalId>,
    Body(decision): Body<CardDecision>,
) -> Answer<CardDecided> {
    Ok(Json(approvals.decide_approval(&caller, &id, decision).await?))
}

/// An external system's answer to a card that is for it, signed with its webhook's secret.
#[utoipa::path(post, path = "/v1/approvals/{id}/callback", tag = "approvals", request_body = ExternalAnswer, security(()),
    params(("id" = String, Path), ("webhook-id" = String, Header), ("webhook-timestamp" = String, Header), ("webhook-signature" = String, Header)),
    responses((status = OK, body = CardDecided)))]
pub async fn answer_externally(
    State(app): State<App>,
    Path(id): Path<ApprovalId>,
    request: Request,
) -> Answer<CardDecided> {
    let (parts, body) = request.into_parts();
    let header = |name: &str| {
        parts.headers.get(name).and_then(|value| value.to_str().ok()).ok_or(Error::Unauthenticated)
    };
    let (message_id, timestamp, signature) =
        (header("webhook-id")?, header("webhook-timestamp")?, header("webhook-signature")?);
    let body = text(read_small(&app, body).await?)?;
    Ok(Json(
        app.runtime
            .approvals
            .answer_externally(&id, Signed { id: message_id, timestamp, signature, body: &body })
            .await?,
    ))
}
