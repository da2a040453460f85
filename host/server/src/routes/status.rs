use std::sync::LazyLock;

use axum::{
    extract::State,
    http::{HeaderMap, header},
    response::IntoResponse,
};
use lockgate_service::{Error, Lockgate};

use crate::{extract, problem::Problem};

/// Whether the gate can decide.
#[utoipa::path(get, path = "/healthz", tag = "server", security(()), responses((status = OK, body = String)))]
pub async fn health(State(gate): State<Lockgate>) -> Result<&'static str, Problem> {
    // Anyone may ask, so the cause stays in the log.
    gate.check_health().await.map_err(|error| {
        tracing::error!("{error}");
        Error::Unavailable("the store does not answer".into())
    })?;
    Ok("ok\n")
}

/// Whether to send this replica traffic: it can decide, and is not stopping.
#[utoipa::path(get, path = "/readyz", tag = "server", security(()), responses((status = OK, body = String)))]
pub async fn ready(State(gate): State<Lockgate>) -> Result<&'static str, Problem> {
    if gate.is_stopping() {
        return Err(Error::Unavailable("the server is stopping".into()).into());
    }
    health(State(gate)).await
}

/// Metrics for Prometheus. It answers even under overload.
#[utoipa::path(get, path = "/metrics", tag = "server", responses((status = OK, body = String)))]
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

/// This document.
#[utoipa::path(get, path = "/openapi.json", tag = "server", security(()), responses((status = OK, body = Object)))]
pub async fn document() -> impl IntoResponse {
    static DOCUMENT: LazyLock<String> = LazyLock::new(super::openapi);
    ([(header::CONTENT_TYPE, "application/json")], DOCUMENT.as_str())
}
