//! Opening and closing a session. These routes are the console's own, and no part of the API.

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
    App,
    console::{OidcAnswer, SESSION_LIFE},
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
pub struct Wanted {
    tenant: Option<Name>,
}

pub async fn methods(State(app): State<App>) -> Json<Value> {
    Json(json!({"oidc": app.sign_in.offers_oidc(), "public_url": app.public_url()}))
}

pub async fn sign_in(
    State(app): State<App>,
    headers: HeaderMap,
    Body(credential): Body<Credential>,
) -> Result<Response, Problem> {
    let site = Site::of(&app, &headers)?;
    let session = match credential {
        Credential::Token(token) => app.sign_in.sign_in_with_token(token.trim()).await?,
        Credential::Link(link) => app.sign_in.sign_in_with_link(&link).await?,
        Credential::Oidc(answer) => {
            app.sign_in
                .sign_in_with_oidc(site.cookie(&headers, FLOW).unwrap_or_default(), answer)
                .await?
        }
    };
    let cookie = site.set_cookie(SESSION, &session.cookie, SESSION_LIFE.as_secs());
    Ok(([cookie], Json(json!({"key": session.key}))).into_response())
}

pub async fn start_oidc(
    State(app): State<App>,
    headers: HeaderMap,
    Body(Wanted { tenant }): Body<Wanted>,
) -> Result<Response, Problem> {
    let site = Site::of(&app, &headers)?;
    let start = app.sign_in.start_oidc(tenant).await?;
    Ok(([site.set_cookie(FLOW, &start.flow, FLOW_SECONDS)], Json(json!({"url": start.url})))
        .into_response())
}

pub async fn sign_out(
    State(app): State<App>,
    _: Bearer,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    let site = Site::of(&app, &headers)?;
    if let Some(session) = session_of(&app, &headers)? {
        app.sign_in.sign_out(&session).await?;
    }
    Ok(([site.set_cookie(SESSION, "", 0)], Json(json!({}))).into_response())
}
