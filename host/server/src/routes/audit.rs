use std::sync::Arc;

use axum::{Json, body::Body, extract::State, http::header, response::IntoResponse};
use lockgate_api::{ActiveAt, ExportQuery, LogKeys, RunPage, RunQuery};
use lockgate_runtime::{
    audit::{AuditLog, Exports},
    policies::Bundles,
};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::{router::OpenApiRouter, routes};

use super::Answer;
use crate::{
    App,
    extract::{Bearer, Query},
    problem::Problem,
};

const JSON_LINES: [(header::HeaderName, &str); 1] = [(header::CONTENT_TYPE, "application/jsonl")];

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
struct FromEntry {
    /// The first log entry to give: one past the `entry` of the last line read.
    from_entry: Option<u64>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
struct At {
    /// Now, by default.
    at_ms: Option<u64>,
}

#[derive(Serialize, ToSchema)]
struct Active {
    bundles: Vec<ActiveAt>,
}

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(get_log_keys, rotate_log_key))
        .routes(routes!(get_checkpoint))
        .routes(routes!(export_archive))
        .routes(routes!(read_stream))
        .routes(routes!(list_active))
        .routes(routes!(list_runs_using))
}

/// The key that verifies the tenant's checkpoints and archives, and the keys before it.
#[utoipa::path(get, path = "/v1/audit/key", tag = "audit", responses((status = OK, body = LogKeys)))]
async fn get_log_keys(State(log): State<Arc<AuditLog>>, Bearer(caller): Bearer) -> Answer<LogKeys> {
    Ok(Json(log.log_keys(&caller).await?))
}

/// Go on under a new key.
#[utoipa::path(post, path = "/v1/audit/key", tag = "audit", responses((status = OK, body = LogKeys)))]
async fn rotate_log_key(
    State(log): State<Arc<AuditLog>>,
    Bearer(caller): Bearer,
) -> Answer<LogKeys> {
    Ok(Json(log.rotate_log_key(&caller).await?))
}

/// The log's latest checkpoint, as a C2SP signed note.
#[utoipa::path(get, path = "/v1/audit/checkpoint", tag = "audit", responses((status = OK, body = String)))]
async fn get_checkpoint(
    State(log): State<Arc<AuditLog>>,
    Bearer(caller): Bearer,
) -> Result<String, Problem> {
    Ok(log.checkpoint(&caller).await?)
}

/// An archive of a run, a range of time or the whole tenant. If it fails midway, the connection is cut.
#[utoipa::path(get, path = "/v1/audit/export", tag = "audit", params(ExportQuery),
    responses((status = OK, body = String, content_type = "application/jsonl")))]
async fn export_archive(
    State(exports): State<Arc<Exports>>,
    Bearer(caller): Bearer,
    Query(query): Query<ExportQuery>,
) -> Result<impl IntoResponse, Problem> {
    let chunks = futures_util::stream::unfold(
        exports.export(&caller, query).await?,
        |mut export| async move {
            let chunk = export
                .next()
                .await?
                .inspect_err(|error| tracing::error!("an export failed: {error}"));
            Some((chunk, export))
        },
    );
    Ok((JSON_LINES, Body::from_stream(chunks)))
}

/// A page of every run's events and the audit log, in the order of the log. It is empty at the end.
#[utoipa::path(get, path = "/v1/audit/stream", tag = "audit", params(FromEntry),
    responses((status = OK, body = String, content_type = "application/jsonl")))]
async fn read_stream(
    State(log): State<Arc<AuditLog>>,
    Bearer(caller): Bearer,
    Query(FromEntry { from_entry }): Query<FromEntry>,
) -> Result<impl IntoResponse, Problem> {
    Ok((JSON_LINES, log.ledger_page(&caller, from_entry.unwrap_or(0)).await?))
}

/// Where each bundle's name pointed at a time, and who had moved it there.
#[utoipa::path(get, path = "/v1/audit/active", tag = "audit", params(At), responses((status = OK, body = Active)))]
async fn list_active(
    State(bundles): State<Arc<Bundles>>,
    Bearer(caller): Bearer,
    Query(At { at_ms }): Query<At>,
) -> Answer<Active> {
    Ok(Json(Active { bundles: bundles.active_at(&caller, at_ms).await? }))
}

/// A page of the runs that froze a bundle.
#[utoipa::path(get, path = "/v1/audit/runs", tag = "audit", params(RunQuery), responses((status = OK, body = RunPage)))]
async fn list_runs_using(
    State(bundles): State<Arc<Bundles>>,
    Bearer(caller): Bearer,
    Query(query): Query<RunQuery>,
) -> Answer<RunPage> {
    Ok(Json(bundles.runs_using(&caller, query).await?))
}
