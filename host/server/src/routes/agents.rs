//! Roles, agents, loops and indexes, and the agent of a run.

use std::sync::Arc;

use axum::{
    Json,
    extract::{Request, State},
};
use lockgate_api::{
    AgentRole, AgentView, Applied, ApplyOptions, Definitions, Index, IndexChange, Loop,
    LoopVersion, Named, NewIndex, Page, Review, StoredAgent, Yolo,
};
use lockgate_gate::{Name, RunId, permissions::LoopRef};
use lockgate_runtime::{agents::Agents, identity::Upload, runs::RunAgents};
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{Answer, query::After};
use crate::{
    App,
    body::BodyReader,
    extract::{Bearer, Body, Path, Query, decoded},
};

#[derive(Serialize, ToSchema)]
struct PublishedLoop {
    #[serde(flatten)]
    reference: LoopRef,
    #[serde(flatten)]
    version: LoopVersion,
    /// The review that it was published with. `review` omits the trust that has been withdrawn since.
    published_review: Review,
}

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(apply_definitions))
        .routes(routes!(list_roles))
        .routes(routes!(remove_role))
        .routes(routes!(list_agents))
        .routes(routes!(review_agent))
        .routes(routes!(remove_agent))
        .routes(routes!(list_loops))
        .routes(routes!(get_loop, remove_loop))
        .routes(routes!(list_indexes))
        .routes(routes!(put_index, change_index, remove_index))
        .routes(routes!(get_run_agent))
        .routes(routes!(set_yolo))
}

/// Review a file of definitions, in YAML or JSON. Then publish its loop, or else store its roles and agents.
#[utoipa::path(post, path = "/v1/definitions", tag = "agents", params(ApplyOptions),
    request_body(content((Definitions = "application/json"), (Definitions = "application/yaml"))),
    responses((status = OK, body = Applied)))]
async fn apply_definitions(
    State(agents): State<Arc<Agents>>,
    State(body_reader): State<Arc<BodyReader>>,
    Bearer(caller): Bearer,
    Query(options): Query<ApplyOptions>,
    request: Request,
) -> Answer<Applied> {
    let file = body_reader.read_upload(&caller, Upload::Definitions, request).await?;
    let definitions = Definitions::parse(&decoded(&file)?).map_err(lockgate_api::Error::from)?;
    Ok(Json(agents.apply_definitions(&caller, definitions, options).await?))
}

/// A page of the roles that the tenant has defined.
#[utoipa::path(get, path = "/v1/roles", tag = "agents", params(After), responses((status = OK, body = Page<AgentRole>)))]
async fn list_roles(
    State(agents): State<Arc<Agents>>,
    Bearer(caller): Bearer,
    Query(After { after }): Query<After>,
) -> Answer<Page<AgentRole>> {
    Ok(Json(agents.definitions(&caller, after.as_ref()).await?))
}

/// Remove a role. Published versions and live runs keep it.
#[utoipa::path(delete, path = "/v1/roles/{name}", tag = "agents", params(("name" = String, Path)), responses((status = OK, body = Named<AgentRole>)))]
async fn remove_role(
    State(agents): State<Arc<Agents>>,
    Bearer(caller): Bearer,
    Path(name): Path<Name>,
) -> Answer<Named<AgentRole>> {
    Ok(Json(agents.remove_role(&caller, &name).await?))
}

/// A page of the agents for console runs.
#[utoipa::path(get, path = "/v1/agents", tag = "agents", params(After), responses((status = OK, body = Page<StoredAgent>)))]
async fn list_agents(
    State(agents): State<Arc<Agents>>,
    Bearer(caller): Bearer,
    Query(After { after }): Query<After>,
) -> Answer<Page<StoredAgent>> {
    Ok(Json(agents.definitions(&caller, after.as_ref()).await?))
}

/// The review of an agent, with its role and its indexes as they are now.
#[utoipa::path(get, path = "/v1/agents/{name}/review", tag = "agents", params(("name" = String, Path)), responses((status = OK, body = Review)))]
async fn review_agent(
    State(agents): State<Arc<Agents>>,
    Bearer(caller): Bearer,
    Path(name): Path<Name>,
) -> Answer<Review> {
    Ok(Json(agents.agent_review(&caller, &name).await?))
}

/// Remove an agent. Its live runs go on.
#[utoipa::path(delete, path = "/v1/agents/{name}", tag = "agents", params(("name" = String, Path)), responses((status = OK, body = Named<StoredAgent>)))]
async fn remove_agent(
    State(agents): State<Arc<Agents>>,
    Bearer(caller): Bearer,
    Path(name): Path<Name>,
) -> Answer<Named<StoredAgent>> {
    Ok(Json(agents.remove_agent(&caller, &name).await?))
}

/// A page of published loops.
#[utoipa::path(get, path = "/v1/loops", tag = "agents", params(After), responses((status = OK, body = Page<Loop>)))]
async fn list_loops(
    State(agents): State<Arc<Agents>>,
    Bearer(caller): Bearer,
    Query(After { after }): Query<After>,
) -> Answer<Page<Loop>> {
    Ok(Json(agents.definitions(&caller, after.as_ref()).await?))
}

/// A loop's latest version, or another with `NAME:VERSION`, reviewed against its indexes as they are now.
#[utoipa::path(get, path = "/v1/loops/{name}", tag = "agents", params(("name" = String, Path)), responses((status = OK, body = PublishedLoop)))]
async fn get_loop(
    State(agents): State<Arc<Agents>>,
    Bearer(caller): Bearer,
    Path(wanted): Path<String>,
) -> Answer<PublishedLoop> {
    let (reference, mut version) = agents.loop_version(&caller, &wanted).await?;
    let current = agents.loop_review(&caller, &version).await?;
    let published_review = std::mem::replace(&mut version.review, current);
    Ok(Json(PublishedLoop { reference, version, published_review }))
}

/// Remove all of a loop's versions. Its live runs go on.
#[utoipa::path(delete, path = "/v1/loops/{name}", tag = "agents", params(("name" = String, Path)), responses((status = OK, body = Named<Loop>)))]
async fn remove_loop(
    State(agents): State<Arc<Agents>>,
    Bearer(caller): Bearer,
    Path(name): Path<Name>,
) -> Answer<Named<Loop>> {
    Ok(Json(agents.remove_loop(&caller, &name).await?))
}

/// A page of indexes, with their marks.
#[utoipa::path(get, path = "/v1/indexes", tag = "agents", params(After), responses((status = OK, body = Page<Index>)))]
async fn list_indexes(
    State(agents): State<Arc<Agents>>,
    Bearer(caller): Bearer,
    Query(After { after }): Query<After>,
) -> Answer<Page<Index>> {
    Ok(Json(agents.definitions(&caller, after.as_ref()).await?))
}

/// Set all of an index's marks. Trusting counts from the next publish, and distrusting at once.
#[utoipa::path(put, path = "/v1/indexes/{name}", tag = "agents", request_body = NewIndex, params(("name" = String, Path)),
    responses((status = OK, body = Named<Index>)))]
async fn put_index(
    State(agents): State<Arc<Agents>>,
    Bearer(caller): Bearer,
    Path(name): Path<Name>,
    Body(new): Body<NewIndex>,
) -> Answer<Named<Index>> {
    Ok(Json(agents.put_index(&caller, &name, new).await?))
}

/// Mark an index, or change the marks that are given and keep the rest.
#[utoipa::path(patch, path = "/v1/indexes/{name}", tag = "agents", request_body = IndexChange, params(("name" = String, Path)),
    responses((status = OK, body = Named<Index>)))]
async fn change_index(
    State(agents): State<Arc<Agents>>,
    Bearer(caller): Bearer,
    Path(name): Path<Name>,
    Body(change): Body<IndexChange>,
) -> Answer<Named<Index>> {
    Ok(Json(agents.change_index(&caller, &name, change).await?))
}

/// Remove an index's marks, which makes it private and untrusted.
#[utoipa::path(delete, path = "/v1/indexes/{name}", tag = "agents", params(("name" = String, Path)), responses((status = OK, body = Named<Index>)))]
async fn remove_index(
    State(agents): State<Arc<Agents>>,
    Bearer(caller): Bearer,
    Path(name): Path<Name>,
) -> Answer<Named<Index>> {
    Ok(Json(agents.remove_index(&caller, &name).await?))
}

/// The run's agent: the tools and sources to tell its model of, and what it holds now.
#[utoipa::path(get, path = "/v1/runs/{id}/agent", tag = "agents", params(("id" = String, Path)), responses((status = OK, body = AgentView)))]
async fn get_run_agent(
    State(run_agents): State<Arc<RunAgents>>,
    Bearer(caller): Bearer,
    Path(id): Path<RunId>,
) -> Answer<AgentView> {
    Ok(Json(run_agents.run_agent(&caller, &id).await?))
}

/// Skip the cards for acting outside in your own console run, or stop skipping them.
#[utoipa::path(post, path = "/v1/runs/{id}/yolo", tag = "agents", request_body = Yolo, params(("id" = String, Path)), responses((status = OK, body = Yolo)))]
async fn set_yolo(
    State(run_agents): State<Arc<RunAgents>>,
    Bearer(caller): Bearer,
    Path(id): Path<RunId>,
    Body(choice): Body<Yolo>,
) -> Answer<Yolo> {
    Ok(Json(run_agents.set_yolo(&caller, &id, choice).await?))
}
