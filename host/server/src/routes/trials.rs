//! What a version of a bundle would do. None of it changes anything.

use std::sync::Arc;

use axum::{Json, extract::State};
use lockgate_api::{BacktestReport, BundleDifference, Error, NewBacktest, TrialCall, Tried};
use lockgate_authoring::trials::Trials;
use lockgate_gate::Name;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::{router::OpenApiRouter, routes};

use super::Answer;
use crate::{
    App,
    extract::{Bearer, Body, CallBody, Path, Query},
};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
struct Against {
    /// The old side: a name or a digest.
    against: String,
}

#[derive(Serialize, ToSchema)]
struct SampleTools {
    #[schema(value_type = Vec<Object>)]
    tools: Box<RawValue>,
}

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(diff_bundle))
        .routes(routes!(backtest_bundle))
        .routes(routes!(get_sample_tools))
        .routes(routes!(try_call))
}

/// How a bundle differs from another. A digest will do for the name.
#[utoipa::path(get, path = "/v1/bundles/{name}/diff", tag = "bundles", params(("name" = String, Path), Against),
    responses((status = OK, body = BundleDifference)))]
async fn diff_bundle(
    State(trials): State<Arc<Trials>>,
    Bearer(caller): Bearer,
    Path(new): Path<String>,
    Query(Against { against }): Query<Against>,
) -> Answer<BundleDifference> {
    Ok(Json(trials.bundle_difference(&caller, &against, &new).await?))
}

/// Judge the name's recorded calls again under a pushed digest, for 20 seconds at most.
#[utoipa::path(post, path = "/v1/bundles/{name}/backtest", tag = "bundles", request_body = NewBacktest,
    params(("name" = String, Path)), responses((status = OK, body = BacktestReport)))]
async fn backtest_bundle(
    State(trials): State<Arc<Trials>>,
    Bearer(caller): Bearer,
    Path(name): Path<Name>,
    Body(new): Body<NewBacktest>,
) -> Answer<BacktestReport> {
    Ok(Json(trials.backtest(&caller, &name, new).await?))
}

/// The tools of a bundle's tests, or else of its name's latest run. A digest will do for the name.
#[utoipa::path(get, path = "/v1/bundles/{name}/tools", tag = "bundles", params(("name" = String, Path)),
    responses((status = OK, body = SampleTools)))]
async fn get_sample_tools(
    State(trials): State<Arc<Trials>>,
    Bearer(caller): Bearer,
    Path(name): Path<String>,
) -> Answer<SampleTools> {
    let tools =
        RawValue::from_string(trials.sample_tools(&caller, &name).await?.canonical().into());
    Ok(Json(SampleTools {
        tools: tools.map_err(|error| Error::Unavailable(error.to_string().into()))?,
    }))
}

/// What each stage and policy would answer. It is no decision, and permits nothing. A digest will do for the name.
#[utoipa::path(post, path = "/v1/bundles/{name}/try", tag = "bundles", request_body = TrialCall,
    params(("name" = String, Path)), responses((status = OK, body = Tried)))]
async fn try_call(
    State(trials): State<Arc<Trials>>,
    Bearer(caller): Bearer,
    Path(name): Path<String>,
    CallBody(trial): CallBody<TrialCall>,
) -> Answer<Tried> {
    Ok(Json(trials.try_call(&caller, &name, trial).await?))
}
