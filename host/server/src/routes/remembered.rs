//! Remembered rules, and suggestions for more.

use std::sync::Arc;

use axum::{Json, extract::State};
use lockgate_api::{Acceptance, Accepted, RememberedRule, RulePage, SuggestionQuery, Suggestions};
use lockgate_gate::Name;
use lockgate_runtime::{approvals::Suggester, remembered::RememberedRules};
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{Answer, admin::After};
use crate::{
    App,
    extract::{Bearer, Body, Path, Query},
};

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(list_remembered))
        .routes(routes!(remove_remembered))
        .routes(routes!(list_suggestions))
        .routes(routes!(accept_suggestions))
}

/// A page of the rules that answer asks in an approver's stead.
#[utoipa::path(get, path = "/v1/remembered", tag = "approvals", params(After),
    responses((status = OK, body = RulePage)))]
async fn list_remembered(
    State(rules): State<Arc<RememberedRules>>,
    Bearer(caller): Bearer,
    Query(After { after }): Query<After>,
) -> Answer<RulePage> {
    Ok(Json(rules.remembered(&caller, after.as_ref()).await?))
}

/// Remove a rule. It stops counting at once, in live runs too.
#[utoipa::path(delete, path = "/v1/remembered/{id}", tag = "approvals", params(("id" = String, Path)),
    responses((status = OK, body = RememberedRule)))]
async fn remove_remembered(
    State(rules): State<Arc<RememberedRules>>,
    Bearer(caller): Bearer,
    Path(id): Path<Name>,
) -> Answer<RememberedRule> {
    Ok(Json(rules.remove_remembered(&caller, &id).await?))
}

/// The rules that recently approved asks offered, less any that was also denied or is remembered already.
#[utoipa::path(get, path = "/v1/suggestions", tag = "approvals", params(SuggestionQuery),
    responses((status = OK, body = Suggestions)))]
async fn list_suggestions(
    State(suggester): State<Arc<Suggester>>,
    Bearer(caller): Bearer,
    Query(query): Query<SuggestionQuery>,
) -> Answer<Suggestions> {
    Ok(Json(suggester.suggestions(&caller, query).await?))
}

/// Remember these suggestions: all of them, or none.
#[utoipa::path(post, path = "/v1/suggestions/accept", tag = "approvals", request_body = Acceptance,
    responses((status = OK, body = Accepted)))]
async fn accept_suggestions(
    State(suggester): State<Arc<Suggester>>,
    Bearer(caller): Bearer,
    Body(acceptance): Body<Acceptance>,
) -> Answer<Accepted> {
    Ok(Json(suggester.accept_suggestions(&caller, acceptance).await?))
}
