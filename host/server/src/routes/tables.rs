//! A tenant's tables: replacing, patching and reading them.

use std::sync::Arc;

use axum::{
    Extension, Json,
    extract::{Request, State},
    http::header,
};
use lockgate_api::{
    FoundRows, LoadProgress, Named, RowQuery, Table, TableList, TableLoad, TablePatch, TableStatus,
};
use lockgate_gate::Name;
use lockgate_runtime::{identity::Action, policies::Bundles};
use lockgate_tables::{DataTables, FILE_BYTES_MAX, Format, PATCH_BYTES_MAX};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::{router::OpenApiRouter, routes};

use super::Answer;
use crate::{
    App,
    answers::ReadOnly,
    body::BodyReader,
    extract::{Bearer, Body, Path, Query, decoded, parse_object},
    problem::Problem,
};

/// A table's rows, as CSV, JSON or JSON Lines.
#[derive(ToSchema)]
#[schema(value_type = String, format = Binary)]
struct TableFile(axum::body::Body);

#[derive(Serialize, ToSchema)]
struct Loading {
    /// Null unless a replacement is being stored.
    loading: Option<LoadProgress>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
struct Deletion {
    /// Deletes the table even if an active bundle declares it.
    #[serde(default)]
    force: bool,
}

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(list_tables))
        .routes(routes!(get_table, put_table, patch_table, delete_table))
        .routes(routes!(get_table_progress))
        .routes(routes!(look_up_rows))
}

/// Each table's current version.
#[utoipa::path(get, path = "/v1/tables", tag = "tables", responses((status = OK, body = TableList)))]
async fn list_tables(
    State(tables): State<Arc<DataTables>>,
    Bearer(caller): Bearer,
) -> Answer<TableList> {
    Ok(Json(tables.list(&caller).await?))
}

/// One table's current version.
#[utoipa::path(get, path = "/v1/tables/{name}", tag = "tables", params(("name" = String, Path)),
    responses((status = OK, body = Named<TableStatus>)))]
async fn get_table(
    State(tables): State<Arc<DataTables>>,
    Bearer(caller): Bearer,
    Path(name): Path<Name>,
) -> Answer<Named<TableStatus>> {
    Ok(Json(tables.table(&caller, &name).await?))
}

/// Create or replace a table. Once this answers, no verdict commits on an old row. A bad file changes nothing.
#[utoipa::path(put, path = "/v1/tables/{name}", tag = "tables", params(("name" = String, Path), TableLoad),
    request_body(content((TableFile = "text/csv"), (TableFile = "application/json"), (TableFile = "application/jsonl"))),
    responses((status = OK, body = Named<Table>)))]
async fn put_table(
    State(tables): State<Arc<DataTables>>,
    State(body_reader): State<Arc<BodyReader>>,
    Bearer(caller): Bearer,
    Path(name): Path<Name>,
    Query(load): Query<TableLoad>,
    request: Request,
) -> Answer<Named<Table>> {
    let media_type = request.headers().get(header::CONTENT_TYPE);
    let format = media_type.and_then(|value| Format::of_media_type(value.to_str().ok()?));
    let format = caller.may_on_table(Action::WriteTables, &name).and_then(|_| {
        let expected = "expected text/csv, application/json or application/jsonl";
        format.ok_or_else(|| lockgate_api::Error::invalid("Content-Type", expected))
    });
    let body = TableFile(request.into_body());
    let format = match format {
        Ok(format) => format,
        Err(refusal) => return Err(body_reader.refuse(body.0, refusal).await),
    };
    let put = |file| tables.put(&caller, &name, file, format, load);
    Ok(Json(body_reader.stream(body.0, FILE_BYTES_MAX, put).await?))
}

/// Set and delete some rows of a table, or change its `max_age`, in one commit.
#[utoipa::path(patch, path = "/v1/tables/{name}", tag = "tables", params(("name" = String, Path)),
    request_body = TablePatch, responses((status = OK, body = Named<Table>)))]
async fn patch_table(
    State(tables): State<Arc<DataTables>>,
    State(body_reader): State<Arc<BodyReader>>,
    Bearer(caller): Bearer,
    Path(name): Path<Name>,
    request: Request,
) -> Answer<Named<Table>> {
    caller.may_on_table(Action::WriteTables, &name)?;
    let body = body_reader.read_large(&caller, request.into_body(), PATCH_BYTES_MAX, 0).await?;
    let patch = parse_object(&decoded(&body)?)?;
    Ok(Json(tables.patch(&caller, &name, patch).await?))
}

/// Remove a table. Each call that then looks a key up in it is denied.
#[utoipa::path(delete, path = "/v1/tables/{name}", tag = "tables", params(("name" = String, Path), Deletion),
    responses((status = OK, body = Named<Table>)))]
async fn delete_table(
    State(bundles): State<Arc<Bundles>>,
    State(tables): State<Arc<DataTables>>,
    Bearer(caller): Bearer,
    Path(name): Path<Name>,
    Query(Deletion { force }): Query<Deletion>,
) -> Answer<Named<Table>> {
    if !force {
        bundles.require_table_unused(&caller, &name).await?;
    }
    Ok(Json(tables.delete(&caller, &name).await?))
}

/// How many rows of a replacement have been stored, while its request is still open.
#[utoipa::path(get, path = "/v1/tables/{name}/progress", tag = "tables", params(("name" = String, Path)),
    responses((status = OK, body = Loading)))]
async fn get_table_progress(
    State(tables): State<Arc<DataTables>>,
    Bearer(caller): Bearer,
    Path(name): Path<Name>,
) -> Answer<Loading> {
    Ok(Json(Loading { loading: tables.progress(&caller, &name).await? }))
}

/// The rows of some keys. They travel in the body, so that no log of URLs has them.
#[utoipa::path(post, path = "/v1/tables/{name}/lookup", tag = "tables", params(("name" = String, Path)),
    request_body = RowQuery, responses((status = OK, body = FoundRows)))]
async fn look_up_rows(
    State(tables): State<Arc<DataTables>>,
    Bearer(caller): Bearer,
    Path(name): Path<Name>,
    Body(query): Body<RowQuery>,
) -> Result<(Extension<ReadOnly>, Json<FoundRows>), Problem> {
    Ok((Extension(ReadOnly), Json(tables.rows(&caller, &name, query).await?)))
}
