//! Bundles: pushing, activating, shadowing and revoking them.

use std::sync::Arc;

use axum::{
    Json,
    extract::{Request, State},
    http::{StatusCode, header},
    response::IntoResponse,
};
use lockgate_api::{
    Activation, BundleContract, BundleHistory, BundleList, Expected, Moved, NewRevocation,
    RecordedPage, RecordedQuery, Revoked, ShadowReport,
};
use lockgate_gate::{BundleRef, Digest, Name};
use lockgate_runtime::{
    audit::RecordedCalls,
    identity::Upload,
    policies::{Bundles, Shadows},
    runs::RunEnder,
};
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{Answer, Created};
use crate::{
    App,
    body::BodyReader,
    extract::{Bearer, Body, Path, Query},
    problem::Problem,
};

/// What `lockgate bundle pack` writes.
#[derive(ToSchema)]
#[schema(value_type = String, format = Binary)]
struct Packed(Vec<u8>);

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
struct Before {
    /// The `next` of the page before.
    before: Option<u64>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
struct After {
    /// The `next` of the page before.
    after: Option<u64>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Rollback {
    expect: Option<Expected>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewShadow {
    digest: Digest,
}

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(list_bundles, push_bundle))
        .routes(routes!(get_bundle_history))
        .routes(routes!(get_bundle_reference))
        .routes(routes!(get_bundle_contract))
        .routes(routes!(pull_bundle))
        .routes(routes!(activate_bundle))
        .routes(routes!(roll_back_bundle))
        .routes(routes!(release_bundle))
        .routes(routes!(get_shadow, start_shadow, stop_shadow))
        .routes(routes!(list_recorded_calls))
        .routes(routes!(revoke_bundle))
}

/// Each bundle's name with the digest that a new run would get, and how each watcher is doing.
#[utoipa::path(get, path = "/v1/bundles", tag = "bundles", responses((status = OK, body = BundleList)))]
async fn list_bundles(
    State(bundles): State<Arc<Bundles>>,
    Bearer(caller): Bearer,
) -> Answer<BundleList> {
    Ok(Json(bundles.bundles(&caller).await?))
}

/// Store a packed bundle, if it is signed as required, loads and passes its tests. No name moves.
#[utoipa::path(post, path = "/v1/bundles", tag = "bundles",
    request_body(content = Packed, content_type = "application/x-tar"),
    responses((status = CREATED, body = BundleRef)))]
async fn push_bundle(
    State(bundles): State<Arc<Bundles>>,
    State(body_reader): State<Arc<BodyReader>>,
    Bearer(caller): Bearer,
    request: Request,
) -> Created<BundleRef> {
    let packed = Packed(body_reader.read_upload(&caller, Upload::Bundle, request).await?);
    Ok((StatusCode::CREATED, Json(bundles.push_packed(&caller, packed.0).await?)))
}

/// A name's moves, and its versions with the live runs that hold each.
#[utoipa::path(get, path = "/v1/bundles/{name}", tag = "bundles",
    params(("name" = String, Path), Before), responses((status = OK, body = BundleHistory)))]
async fn get_bundle_history(
    State(bundles): State<Arc<Bundles>>,
    Bearer(caller): Bearer,
    Path(name): Path<Name>,
    Query(Before { before }): Query<Before>,
) -> Answer<BundleHistory> {
    Ok(Json(bundles.bundle_history(&caller, &name, before).await?))
}

/// The name and the digest of a bundle that is given by either.
#[utoipa::path(get, path = "/v1/bundles/{name}/reference", tag = "bundles",
    params(("name" = String, Path)), responses((status = OK, body = BundleRef)))]
async fn get_bundle_reference(
    State(bundles): State<Arc<Bundles>>,
    Bearer(caller): Bearer,
    Path(name): Path<String>,
) -> Answer<BundleRef> {
    Ok(Json(bundles.bundle_reference(&caller, &name).await?))
}

/// The tools and declarations in a bundle's `tools.json`. A digest will do for the name.
#[utoipa::path(get, path = "/v1/bundles/{name}/contract", tag = "bundles",
    params(("name" = String, Path)), responses((status = OK, body = BundleContract)))]
async fn get_bundle_contract(
    State(bundles): State<Arc<Bundles>>,
    Bearer(caller): Bearer,
    Path(name): Path<String>,
) -> Answer<BundleContract> {
    Ok(Json(bundles.contract(&caller, &name).await?))
}

/// The packed bundle that a name points to. A digest will do for the name.
#[utoipa::path(get, path = "/v1/bundles/{name}/archive", tag = "bundles", params(("name" = String, Path)),
    responses((status = OK, body = Packed, content_type = "application/x-tar")))]
async fn pull_bundle(
    State(bundles): State<Arc<Bundles>>,
    Bearer(caller): Bearer,
    Path(name): Path<String>,
) -> Result<impl IntoResponse, Problem> {
    Ok(([(header::CONTENT_TYPE, "application/x-tar")], bundles.pull(&caller, &name).await?))
}

/// Point a name at a pushed digest, once every live replica has compiled it.
#[utoipa::path(post, path = "/v1/bundles/{name}/activate", tag = "bundles", request_body = Activation,
    params(("name" = String, Path)), responses((status = OK, body = Moved)))]
async fn activate_bundle(
    State(bundles): State<Arc<Bundles>>,
    Bearer(caller): Bearer,
    Path(name): Path<Name>,
    Body(wanted): Body<Activation>,
) -> Answer<Moved> {
    Ok(Json(bundles.activate(&caller, &name, wanted).await?))
}

/// Move a name back one version, and take it from its watcher if it has one.
#[utoipa::path(post, path = "/v1/bundles/{name}/rollback", tag = "bundles", request_body = Rollback,
    params(("name" = String, Path)), responses((status = OK, body = Moved)))]
async fn roll_back_bundle(
    State(bundles): State<Arc<Bundles>>,
    Bearer(caller): Bearer,
    Path(name): Path<Name>,
    Body(Rollback { expect }): Body<Rollback>,
) -> Answer<Moved> {
    Ok(Json(bundles.roll_back(&caller, &name, expect).await?))
}

/// Let a watcher write the name again.
#[utoipa::path(post, path = "/v1/bundles/{name}/release", tag = "bundles",
    params(("name" = String, Path)), responses((status = OK, body = Moved)))]
async fn release_bundle(
    State(bundles): State<Arc<Bundles>>,
    Bearer(caller): Bearer,
    Path(name): Path<Name>,
) -> Answer<Moved> {
    Ok(Json(bundles.release_name(&caller, &name).await?))
}

/// How the name's latest candidate has fared in shadow.
#[utoipa::path(get, path = "/v1/bundles/{name}/shadow", tag = "bundles",
    params(("name" = String, Path), After), responses((status = OK, body = ShadowReport)))]
async fn get_shadow(
    State(shadows): State<Arc<Shadows>>,
    Bearer(caller): Bearer,
    Path(name): Path<Name>,
    Query(After { after }): Query<After>,
) -> Answer<ShadowReport> {
    Ok(Json(shadows.shadow_report(&caller, &name, after.unwrap_or(0)).await?))
}

/// Evaluate a pushed digest beside the active one. It changes no verdict.
#[utoipa::path(put, path = "/v1/bundles/{name}/shadow", tag = "bundles", request_body = NewShadow,
    params(("name" = String, Path)), responses((status = OK, body = ShadowReport)))]
async fn start_shadow(
    State(shadows): State<Arc<Shadows>>,
    Bearer(caller): Bearer,
    Path(name): Path<Name>,
    Body(NewShadow { digest }): Body<NewShadow>,
) -> Answer<ShadowReport> {
    Ok(Json(shadows.start_shadow(&caller, &name, digest).await?))
}

/// Stop the name's candidate. Its record stays.
#[utoipa::path(delete, path = "/v1/bundles/{name}/shadow", tag = "bundles",
    params(("name" = String, Path)), responses((status = OK, body = ShadowReport)))]
async fn stop_shadow(
    State(shadows): State<Arc<Shadows>>,
    Bearer(caller): Bearer,
    Path(name): Path<Name>,
) -> Answer<ShadowReport> {
    Ok(Json(shadows.stop_shadow(&caller, &name).await?))
}

/// A page of the calls of the runs that hold any version of a name, with their evidence.
#[utoipa::path(get, path = "/v1/bundles/{name}/calls", tag = "bundles",
    params(("name" = String, Path), RecordedQuery), responses((status = OK, body = RecordedPage)))]
async fn list_recorded_calls(
    State(recorded): State<Arc<RecordedCalls>>,
    Bearer(caller): Bearer,
    Path(name): Path<Name>,
    Query(query): Query<RecordedQuery>,
) -> Answer<RecordedPage> {
    Ok(Json(recorded.recorded_calls(&caller, &name, query).await?))
}

/// Revoke a digest for good, and end every run that holds it.
#[utoipa::path(post, path = "/v1/revocations", tag = "bundles", request_body = NewRevocation,
    responses((status = OK, body = Revoked)))]
async fn revoke_bundle(
    State(run_ender): State<Arc<RunEnder>>,
    Bearer(caller): Bearer,
    Body(new): Body<NewRevocation>,
) -> Answer<Revoked> {
    Ok(Json(run_ender.revoke(&caller, new).await?))
}
