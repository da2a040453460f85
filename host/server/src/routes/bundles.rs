use axum::{
    Json,
    extract::{Request, State},
    http::StatusCode,
};
use base64::{Engine, prelude::BASE64_STANDARD};
use lockgate_gate::{BundleRef, Name};
use lockgate_service::{Bundle, Lockgate, PolicyFiles, Upload};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Answer, Created};
use crate::{
    extract::{Bearer, upload},
    problem::Problem,
};

#[derive(Serialize, ToSchema)]
pub struct Bundles {
    bundles: Vec<BundleRef>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewBundle {
    name: Name,
    policies: Vec<NewPolicy>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewPolicy {
    name: Name,
    /// The component, as base64.
    module: String,
    /// The settings file, as base64.
    #[serde(default)]
    settings: String,
}

/// Each bundle's name, and the digest that a new run would get for it.
#[utoipa::path(get, path = "/v1/bundles", tag = "bundles", responses((status = OK, body = Bundles)))]
pub async fn list_bundles(State(gate): State<Lockgate>, Bearer(caller): Bearer) -> Answer<Bundles> {
    Ok(Json(Bundles { bundles: gate.bundles(&caller).await? }))
}

/// Publish a bundle: if it loads, new runs get it by its name.
#[utoipa::path(post, path = "/v1/bundles", tag = "bundles", request_body = NewBundle,
    responses((status = CREATED, body = BundleRef)))]
pub async fn publish_bundle(
    State(gate): State<Lockgate>,
    Bearer(caller): Bearer,
    request: Request,
) -> Created<BundleRef> {
    let new: NewBundle = upload(&gate, &caller, Upload::Bundle, request).await?;
    let files = |NewPolicy { name, module, settings }| {
        let decode = |field, text| {
            BASE64_STANDARD
                .decode(text)
                .map_err(|_| Problem::invalid(format!("policy `{name}`: {field}: expected base64")))
        };
        Ok(PolicyFiles {
            module: decode("module", module)?,
            settings: decode("settings", settings)?,
            name,
        })
    };
    let policies = new.policies.into_iter().map(files).collect::<Result<_, Problem>>()?;
    let bundle = Bundle::new(new.name, policies).map_err(Problem::invalid)?;
    Ok((StatusCode::CREATED, Json(gate.publish(&caller, bundle).await?)))
}
