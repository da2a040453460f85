use std::sync::LazyLock;

use axum::{extract::State, http::header, response::IntoResponse};
use lockgate_service::{Error, Lockgate};

use crate::problem::Problem;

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

/// This document.
#[utoipa::path(get, path = "/openapi.json", tag = "server", security(()), responses((status = OK, body = Object)))]
pub async fn document() -> impl IntoResponse {
    static DOCUMENT: LazyLock<String> = LazyLock::new(super::openapi);
    ([(header::CONTENT_TYPE, "application/json")], DOCUMENT.as_str())
}
