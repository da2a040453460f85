use std::sync::Arc;

use axum::{
    Json,
    extract::{Request, State},
    http::StatusCode,
};
use lockgate_api::{NewRun, Run, RunCreated, RunList, RunSearch};
use lockgate_gate::RunId;
use lockgate_runtime::{
    audit::Retention,
    identity::Upload,
    runs::{RunEnder, Runs},
};

use super::{Answer, Created};
use crate::{
    App,
    extract::{Bearer, Path, Query, upload},
};

/// A page of the tenant's runs, newest first.
#[utoipa::path(get, path = "/v1/runs", tag = "runs", params(RunSearch), responses((status = OK, body = RunList)))]
pub async fn list_runs(
    State(runs): State<Arc<Runs>>,
    Bearer(caller): Bearer,
    Query(query): Query<RunSearch>,
) -> Answer<RunList> {
    Ok(Json(runs.runs(&caller, query).await?))
}

/// Create a run, freezing its bundle, tools, tier and mode.
#[utoipa::path(post, path = "/v1/runs", tag = "runs", request_body = NewRun,
    responses((status = CREATED, body = RunCreated)))]
pub async fn create_run(
    State(app): State<App>,
    Bearer(caller): Bearer,
    request: Request,
) -> Created<RunCreated> {
    let new: NewRun = upload(&app, &caller, Upload::Run, request).await?;
    Ok((StatusCode::CREATED, Json(app.runtime.run_creator.create_run(&caller, new).await?)))
}

/// What a run froze, and where it stands.
#[utoipa::path(get, path = "/v1/runs/{id}", tag = "runs", params(("id" = String, Path)),
    responses((status = OK, body = Run)))]
pub async fn get_run(
    State(runs): State<Arc<Runs>>,
    Bearer(caller): Bearer,
    Path(id): Path<RunId>,
) -> Answer<Run> {
    Ok(Json(runs.run(&caller, &id).await?))
}

/// End a run: its cards close, and its later calls are denied.
#[utoipa::path(post, path = "/v1/runs/{id}/end", tag = "runs", params(("id" = String, Path)),
    responses((status = OK, body = Run)))]
pub async fn end_run(
    State(run_ender): State<Arc<RunEnder>>,
    Bearer(caller): Bearer,
    Path(id): Path<RunId>,
) -> Answer<Run> {
    Ok(Json(run_ender.end_run(&caller, &id).await?))
}

/// Erase an ended run's evidence, intent and receipts. Its ledger stays, and still verifies.
#[utoipa::path(delete, path = "/v1/runs/{id}/data", tag = "runs", params(("id" = String, Path)),
    responses((status = OK, body = Run)))]
pub async fn erase_run_data(
    State(retention): State<Arc<Retention>>,
    Bearer(caller): Bearer,
    Path(id): Path<RunId>,
) -> Answer<Run> {
    Ok(Json(retention.erase_run_data(&caller, &id).await?))
}
