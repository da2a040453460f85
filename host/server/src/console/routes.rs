//! Opening and closing a session. These routes are the console's own, and no part of the API.

use std::sync::Arc;

use axum::{
    Json,
    extract::State,
    http::HeaderMap,
    response::{IntoResponse, Response},
};
use lockgate_gate::Name;
use serde::Deserialize;
use serde_json::{Value, json};

use super::browser::{SESSION, Site, session_of};
use crate::{
    console::{OidcAnswer, SESSION_LIFE, SignIn},
    extract::{Bearer, Body},
    problem::Problem,
};

const FLOW: &str = "sign-in";
const FLOW_SECONDS: u64 = 600;

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Credential {
    Token(String),
    Link(String),
    Oidc(OidcAnswer),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OidcRequest {
    tenant: Option<Name>,
}

pub async fn methods(State(sign_in): State<Arc<SignIn>>) -> Json<Value> {
    Json(json!({"oidc": sign_in.offers_oidc(), "public_url": sign_in.public_url()}))
}

pub async fn sign_in(
    State(sign_in): State<Arc<SignIn>>,
    headers: HeaderMap,
    Body(credential): Body<Credential>,
) -> Result<Response, Problem> {
    let site = Site::of(sign_in.public_url(), &headers)?;
    let session = match credential {
        Credential::Token(token) => sign_in.sign_in_with_token(token.trim()).await?,
        Credential::Link(link) => sign_in.sign_in_with_link(&link).await?,
        Credential::Oidc(answer) => {
            sign_in
                .sign_in_with_oidc(site.cookie(&headers, FLOW).unwrap_or_default(), answer)
                .await?
        }
    };
    let cookie = site.set_cookie(SESSION, &session.cookie, SESSION_LIFE.as_secs());
    Ok(([cookie], Json(json!({"key": session.key}))).into_response())
}

pub async fn start_oidc(
    State(sign_in): State<Arc<SignIn>>,
    headers: HeaderMap,
    Body(OidcRequest { tenant }): Body<OidcRequest>,
) -> Result<Response, Problem> {
    let site = Site::of(sign_in.public_url(), &headers)?;
    let start = sign_in.start_oidc(tenant).await?;
    Ok(([site.set_cookie(FLOW, &start.flow, FLOW_SECONDS)], Json(json!({"url": start.url})))
        .into_response())
}

pub async fn sign_out(
    State(sign_in): State<Arc<SignIn>>,
    _: Bearer,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    let site = Site::of(sign_in.public_url(), &headers)?;
    if let Some(session) = session_of(sign_in.public_url(), &headers)? {
        sign_in.sign_out(&session).await?;
    }
    Ok(([site.set_cookie(SESSION, "", 0)], Json(json!({}))).into_response())
}
