use std::sync::LazyLock;

use axum::{
    Json,
    extract::State,
    http::{HeaderMap, header},
    response::IntoResponse,
};
use lockgate_service::{Error, Lockgate, Me, Overview, Span};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::Answer;
use crate::{
    console::check_host,
    extract::{self, Bearer, Query},
    problem::Problem,
};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct Spanning {
    /// The last hour by default.
    span: Option<Span>,
}

#[derive(Serialize, ToSchema)]
pub struct SignInLink {
    /// Its secret is in the fragment, which no proxy or preview ever sees.
    url: String,
}

/// Whether the server is alive, and its store answers.
#[utoipa::path(get, path = "/healthz", tag = "server", security(()), responses((status = OK, body = String)))]
pub async fn health(State(gate): State<Lockgate>) -> Result<&'static str, Problem> {
    // Anyone may ask, so the cause stays in the log.
    gate.check_health().await.map_err(|error| {
        tracing::error!("{error}");
        Error::Unavailable("the store does not answer".into())
    })?;
    Ok("ok\n")
}

/// Whether to send this replica traffic: it can record a decision, and is not stopping.
#[utoipa::path(get, path = "/readyz", tag = "server", security(()), responses((status = OK, body = String)))]
pub async fn ready(State(gate): State<Lockgate>) -> Result<&'static str, Problem> {
    if gate.is_stopping() {
        return Err(Error::Unavailable("the server is stopping".into()).into());
    }
    health(State(gate.clone())).await?;
    gate.check_writable().await.map_err(|error| {
        tracing::error!("{error}");
        Error::Unavailable("the store cannot be written to".into())
    })?;
    Ok("ok\n")
}

/// Metrics for Prometheus. It answers even under overload.
#[utoipa::path(get, path = "/metrics", tag = "server",
    responses((status = OK, body = String, content_type = "application/openmetrics-text")))]
pub async fn metrics(
    State(gate): State<Lockgate>,
    headers: HeaderMap,
) -> Result<impl IntoResponse, Problem> {
    let text = gate.metrics(extract::token(&headers)?).await?;
    Ok((
        [(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")],
        text,
    ))
}

/// Who the caller is, if they are a person.
#[utoipa::path(get, path = "/v1/me", tag = "server", responses((status = OK, body = Me)))]
pub async fn get_me(Bearer(caller): Bearer) -> Answer<Me> {
    Ok(Json(caller.me()?))
}

/// A link that signs the admin in to the console. It works once, for 15 minutes.
#[utoipa::path(post, path = "/v1/sign-in-links", tag = "server", responses((status = OK, body = SignInLink)))]
pub async fn create_sign_in_link(
    State(gate): State<Lockgate>,
    Bearer(caller): Bearer,
    headers: HeaderMap,
) -> Answer<SignInLink> {
    let link = gate.one_time_link(&caller).await?;
    // A private server has no public URL, and is wherever its caller found it.
    let origin = match gate.public_url() {
        "" => check_host(&gate, &headers)?.origin().ascii_serialization(),
        public => public.into(),
    };
    Ok(Json(SignInLink { url: format!("{origin}/#link={link}") }))
}

/// How the tenant's calls were first answered, and how fast. These counts are no part of the record.
#[utoipa::path(get, path = "/v1/overview", tag = "server", params(Spanning), responses((status = OK, body = Overview)))]
pub async fn get_overview(
    State(gate): State<Lockgate>,
    Bearer(caller): Bearer,
    Query(Spanning { span }): Query<Spanning>,
) -> Answer<Overview> {
    Ok(Json(gate.overview(&caller, span.unwrap_or_default()).await?))
}

/// This document.
#[utoipa::path(get, path = "/openapi.json", tag = "server", security(()), responses((status = OK, body = Object)))]
pub async fn get_openapi() -> impl IntoResponse {
    static DOCUMENT: LazyLock<String> = LazyLock::new(crate::openapi);
    ([(header::CONTENT_TYPE, "application/json")], DOCUMENT.as_str())
}
