//! Connections and capability bundles: what a run can have attached.

use std::sync::Arc;

use axum::{
    Json,
    extract::{Request, State},
};
use lockgate_api::{
    Authorization, Capability, CapabilityVersion, Connection, Named, NewCapability, NewConnection,
    Page, Reconnection, Snapshot,
};
use lockgate_broker::{Capabilities, Connections};
use lockgate_gate::{CapabilityRef, Name};
use lockgate_runtime::identity::Upload;
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{Answer, admin::After};
use crate::{
    App,
    extract::{Bearer, Body, Path, Query, upload},
    problem::Problem,
};

/// Providers add parameters of their own.
#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Callback {
    state: String,
    code: Option<String>,
}

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(list_connections))
        .routes(routes!(get_connection, put_connection, remove_connection))
        .routes(routes!(get_connection_tools))
        .routes(routes!(refresh_connection_tools))
        .routes(routes!(enable_connection))
        .routes(routes!(disable_connection))
        .routes(routes!(reconnect_connection))
        .routes(routes!(authorize_connection))
        .routes(routes!(finish_authorization))
        .routes(routes!(list_capabilities))
        .routes(routes!(get_capability, put_capability, remove_capability))
}

/// A page of the connections that the caller may see, without their secrets.
#[utoipa::path(get, path = "/v1/connections", tag = "connections", params(After), responses((status = OK, body = Page<Connection>)))]
async fn list_connections(
    State(connections): State<Arc<Connections>>,
    Bearer(caller): Bearer,
    Query(After { after }): Query<After>,
) -> Answer<Page<Connection>> {
    Ok(Json(connections.connections(&caller, after.as_ref()).await?))
}

/// A connection, with its status and any drift.
#[utoipa::path(get, path = "/v1/connections/{id}", tag = "connections", params(("id" = String, Path)),
    responses((status = OK, body = Named<Connection>)))]
async fn get_connection(
    State(connections): State<Arc<Connections>>,
    Bearer(caller): Bearer,
    Path(name): Path<Name>,
) -> Answer<Named<Connection>> {
    Ok(Json(connections.connection(&caller, &name).await?))
}

/// Add or replace a connection, under a name of your choosing. Another URL, credential or owner reconnects it.
#[utoipa::path(put, path = "/v1/connections/{id}", tag = "connections", request_body = NewConnection,
    params(("id" = String, Path)), responses((status = OK, body = Named<Connection>)))]
async fn put_connection(
    State(app): State<App>,
    Bearer(caller): Bearer,
    Path(name): Path<Name>,
    request: Request,
) -> Answer<Named<Connection>> {
    let new: NewConnection = upload(&app, &caller, Upload::Connection, request).await?;
    Ok(Json(app.connections.put_connection(&caller, &name, new).await?))
}

/// Remove a connection. Runs that are bound to it are refused.
#[utoipa::path(delete, path = "/v1/connections/{id}", tag = "connections", params(("id" = String, Path)),
    responses((status = OK, body = Named<Connection>)))]
async fn remove_connection(
    State(connections): State<Arc<Connections>>,
    Bearer(caller): Bearer,
    Path(name): Path<Name>,
) -> Answer<Named<Connection>> {
    Ok(Json(connections.remove_connection(&caller, &name).await?))
}

/// The snapshot of its tools that a new run would freeze.
#[utoipa::path(get, path = "/v1/connections/{id}/tools", tag = "connections", params(("id" = String, Path)),
    responses((status = OK, body = Snapshot)))]
async fn get_connection_tools(
    State(connections): State<Arc<Connections>>,
    Bearer(caller): Bearer,
    Path(name): Path<Name>,
) -> Answer<Snapshot> {
    Ok(Json(connections.connection_tools(&caller, &name).await?))
}

/// Take a new snapshot of its tools, for future runs. Existing runs keep theirs.
#[utoipa::path(post, path = "/v1/connections/{id}/tools/refresh", tag = "connections",
    params(("id" = String, Path)), responses((status = OK, body = Snapshot)))]
async fn refresh_connection_tools(
    State(connections): State<Arc<Connections>>,
    Bearer(caller): Bearer,
    Path(name): Path<Name>,
) -> Answer<Snapshot> {
    Ok(Json(connections.refresh_tools(&caller, &name).await?))
}

/// Let runs use it again.
#[utoipa::path(post, path = "/v1/connections/{id}/enable", tag = "connections", params(("id" = String, Path)),
    responses((status = OK, body = Named<Connection>)))]
async fn enable_connection(
    State(connections): State<Arc<Connections>>,
    Bearer(caller): Bearer,
    Path(name): Path<Name>,
) -> Answer<Named<Connection>> {
    Ok(Json(connections.set_connection_enabled(&caller, &name, true).await?))
}

/// Refuse every use of it, at once.
#[utoipa::path(post, path = "/v1/connections/{id}/disable", tag = "connections", params(("id" = String, Path)),
    responses((status = OK, body = Named<Connection>)))]
async fn disable_connection(
    State(connections): State<Arc<Connections>>,
    Bearer(caller): Bearer,
    Path(name): Path<Name>,
) -> Answer<Named<Connection>> {
    Ok(Json(connections.set_connection_enabled(&caller, &name, false).await?))
}

/// Replace its static credential. Runs that are bound to it are refused.
#[utoipa::path(post, path = "/v1/connections/{id}/reconnect", tag = "connections", request_body = Reconnection,
    params(("id" = String, Path)), responses((status = OK, body = Named<Connection>)))]
async fn reconnect_connection(
    State(connections): State<Arc<Connections>>,
    Bearer(caller): Bearer,
    Path(name): Path<Name>,
    Body(new): Body<Reconnection>,
) -> Answer<Named<Connection>> {
    Ok(Json(connections.reconnect(&caller, &name, new).await?))
}

/// Start its OAuth flow. Finishing that reconnects it.
#[utoipa::path(post, path = "/v1/connections/{id}/authorize", tag = "connections",
    params(("id" = String, Path)), responses((status = OK, body = Authorization)))]
async fn authorize_connection(
    State(connections): State<Arc<Connections>>,
    Bearer(caller): Bearer,
    Path(name): Path<Name>,
) -> Answer<Authorization> {
    Ok(Json(connections.authorize(&caller, &name).await?))
}

/// Where an OAuth provider sends the browser back to.
#[utoipa::path(get, path = "/v1/oauth/callback", tag = "connections", params(Callback), security(()),
    responses((status = OK, body = String, content_type = "text/plain")))]
async fn finish_authorization(
    State(connections): State<Arc<Connections>>,
    Query(Callback { state, code }): Query<Callback>,
) -> Result<String, Problem> {
    let code =
        code.ok_or_else(|| Problem::invalid("the provider gave no code: access was not granted"))?;
    let Named { name, value, .. } = connections.finish_authorization(&state, &code).await?;
    let whose = value.owner.map_or("the organisation".into(), |owner| owner.name.to_string());
    Ok(format!("Lockgate has connected `{name}` for {whose}. You can close this page.\n"))
}

/// A page of capability bundles.
#[utoipa::path(get, path = "/v1/capabilities", tag = "connections", params(After), responses((status = OK, body = Page<Capability>)))]
async fn list_capabilities(
    State(capabilities): State<Arc<Capabilities>>,
    Bearer(caller): Bearer,
    Query(After { after }): Query<After>,
) -> Answer<Page<Capability>> {
    Ok(Json(capabilities.capabilities(&caller, after.as_ref()).await?))
}

/// Its latest version, or with `NAME:VERSION` another.
#[utoipa::path(get, path = "/v1/capabilities/{name}", tag = "connections", params(("name" = String, Path)),
    responses((status = OK, body = CapabilityVersion)))]
async fn get_capability(
    State(capabilities): State<Arc<Capabilities>>,
    Bearer(caller): Bearer,
    Path(wanted): Path<String>,
) -> Answer<CapabilityVersion> {
    Ok(Json(capabilities.capability(&caller, &wanted).await?))
}

/// Register a sandbox server's command and tools, as a new version unless the latest is the same.
#[utoipa::path(put, path = "/v1/capabilities/{name}", tag = "connections", request_body = NewCapability,
    params(("name" = String, Path)), responses((status = OK, body = CapabilityRef)))]
async fn put_capability(
    State(app): State<App>,
    Bearer(caller): Bearer,
    Path(name): Path<Name>,
    request: Request,
) -> Answer<CapabilityRef> {
    let new: NewCapability = upload(&app, &caller, Upload::Capability, request).await?;
    Ok(Json(app.capabilities.put_capability(&caller, &name, new).await?))
}

/// Remove all its versions. Runs that hold one keep it.
#[utoipa::path(delete, path = "/v1/capabilities/{name}", tag = "connections", params(("name" = String, Path)),
    responses((status = OK, body = Named<Capability>)))]
async fn remove_capability(
    State(capabilities): State<Arc<Capabilities>>,
    Bearer(caller): Bearer,
    Path(name): Path<Name>,
) -> Answer<Named<Capability>> {
    Ok(Json(capabilities.remove_capability(&caller, &name).await?))
}
