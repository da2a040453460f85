use std::sync::{Arc, LazyLock};

use axum::{
    Json,
    extract::State,
    http::{HeaderMap, header},
    response::IntoResponse,
};
use lockgate_api::{Error, Me, Overview, Span};
use lockgate_gate::Digest;
use lockgate_runtime::identity::Action;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::Answer;
use crate::{
    App,
    console::{Views, check_host},
    extract::{self, Bearer, Query},
    problem::Problem,
};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct Spanning {
    /// The last hour by default.
    span: Option<Span>,
}

#[derive(Serialize, ToSchema)]
pub struct SignInLink {
    /// Its secret is in the fragment, which no proxy or preview ever sees.
    url: String,
}

/// Whether the server is alive, and its store answers.
#[utoipa::path(get, path = "/healthz", tag = "server", security(()), responses((status = OK, body = String)))]
pub async fn health(State(app): State<App>) -> Result<&'static str, Problem> {
    // Anyone may ask, so the cause stays in the log.
    app.runtime.core.store.ping().await.map_err(|error| {
        tracing::error!("{error}");
        Error::Unavailable("the store does not answer".into())
    })?;
    Ok("ok\n")
}

/// Whether to send this replica traffic: it can record a decision, and is not stopping.
#[utoipa::path(get, path = "/readyz", tag = "server", security(()), responses((status = OK, body = String)))]
pub async fn ready(State(app): State<App>) -> Result<&'static str, Problem> {
    if app.runtime.core.tasks.is_stopping() {
        return Err(Error::Unavailable("the server is stopping".into()).into());
    }
    health(State(app.clone())).await?;
    app.runtime.core.store.check_writable().await.map_err(|error| {
        tracing::error!("{error}");
        Error::Unavailable("the store cannot be written to".into())
    })?;
    Ok("ok\n")
}

/// Metrics for Prometheus. It answers even under overload.
#[utoipa::path(get, path = "/metrics", tag = "server",
    responses((status = OK, body = String, content_type = "application/openmetrics-text")))]
pub async fn metrics(
    State(app): State<App>,
    headers: HeaderMap,
) -> Result<impl IntoResponse, Problem> {
    let (token, core) = (extract::token(&headers)?, &app.runtime.core);
    // The metrics span tenants, so only the admin's token or the scraper's own may read them.
    if app.metrics_token != Some(Digest::of(token)) {
        app.runtime.authenticator.authenticate(token).await?.may(Action::RunServer)?;
    }
    let text = core.metrics.render(&core.store).await?;
    Ok((
        [(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")],
        text,
    ))
}

/// Who the caller is, if they are a person.
#[utoipa::path(get, path = "/v1/me", tag = "server", responses((status = OK, body = Me)))]
pub async fn get_me(Bearer(caller): Bearer) -> Answer<Me> {
    Ok(Json(caller.me()?))
}

/// A link that signs the admin in to the console. It works once, for 15 minutes.
#[utoipa::path(post, path = "/v1/sign-in-links", tag = "server", responses((status = OK, body = SignInLink)))]
pub async fn create_sign_in_link(
    State(app): State<App>,
    Bearer(caller): Bearer,
    headers: HeaderMap,
) -> Answer<SignInLink> {
    let link = app.sign_in.one_time_link(&caller).await?;
    // A private server has no public URL, and is wherever its caller found it.
    let origin = match app.public_url() {
        "" => check_host(&app, &headers)?.origin().ascii_serialization(),
        public => public.into(),
    };
    Ok(Json(SignInLink { url: format!("{origin}/#link={link}") }))
}

/// How the tenant's calls were first answered, and how fast. These counts are no part of the record.
#[utoipa::path(get, path = "/v1/overview", tag = "server", params(Spanning), responses((status = OK, body = Overview)))]
pub async fn get_overview(
    State(views): State<Arc<Views>>,
    Bearer(caller): Bearer,
    Query(Spanning { span }): Query<Spanning>,
) -> Answer<Overview> {
    Ok(Json(views.overview(&caller, span.unwrap_or_default()).await?))
}

/// This document.
#[utoipa::path(get, path = "/openapi.json", tag = "server", security(()), responses((status = OK, body = Object)))]
pub async fn get_openapi() -> impl IntoResponse {
    static DOCUMENT: LazyLock<String> = LazyLock::new(crate::openapi);
    ([(header::CONTENT_TYPE, "application/json")], DOCUMENT.as_str())
}
