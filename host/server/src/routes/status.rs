//! The server's health, metrics and description, and the console's own queries.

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
use lockgate_store::Store;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::{router::OpenApiRouter, routes};

use super::Answer;
use crate::{
    App,
    console::{SignIn, Views, check_host},
    extract::{self, Bearer, Query},
    problem::Problem,
};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
struct SpanQuery {
    /// The last hour by default.
    span: Option<Span>,
}

#[derive(Serialize, ToSchema)]
struct SignInLink {
    /// The link's secret is in the fragment, which no proxy or preview ever sees.
    url: String,
}

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(health))
        .routes(routes!(get_openapi))
        .routes(routes!(ready))
        .routes(routes!(metrics))
        .routes(routes!(get_me))
        .routes(routes!(create_sign_in_link))
        .routes(routes!(get_overview))
}

/// Whether the server is alive, and its store answers.
#[utoipa::path(get, path = "/healthz", tag = "server", security(()), responses((status = OK, body = String)))]
async fn health(State(store): State<Arc<Store>>) -> Result<&'static str, Problem> {
    // Anyone may ask, so the cause stays in the log.
    store.ping().await.map_err(|error| {
        tracing::error!("{error}");
        Error::Unavailable("the store does not answer".into())
    })?;
    Ok("ok\n")
}

/// Whether to send this replica traffic: it can record a decision, and is not stopping.
#[utoipa::path(get, path = "/readyz", tag = "server", security(()), responses((status = OK, body = String)))]
async fn ready(State(app): State<App>) -> Result<&'static str, Problem> {
    if app.runtime.core.tasks.is_stopping() {
        return Err(Error::Unavailable("the server is stopping".into()).into());
    }
    health(State(Arc::clone(&app.runtime.core.store))).await?;
    app.runtime.core.store.check_writable().await.map_err(|error| {
        tracing::error!("{error}");
        Error::Unavailable("the store cannot be written to".into())
    })?;
    Ok("ok\n")
}

/// Metrics for Prometheus. It answers even under overload.
#[utoipa::path(get, path = "/metrics", tag = "server",
    responses((status = OK, body = String, content_type = "application/openmetrics-text")))]
async fn metrics(State(app): State<App>, headers: HeaderMap) -> Result<impl IntoResponse, Problem> {
    let (token, core) = (extract::token(&headers)?, &app.runtime.core);
    // The metrics span tenants, so only the admin's token or the scraper's own may read them.
    if app.metrics_token != Some(Digest::of(token)) {
        app.runtime.authenticator.authenticate(token).await?.may(Action::RunServer)?;
    }
    let text = core.render_metrics().await?;
    Ok((
        [(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")],
        text,
    ))
}

/// Who the caller is, if they are a person.
#[utoipa::path(get, path = "/v1/me", tag = "server", responses((status = OK, body = Me)))]
async fn get_me(Bearer(caller): Bearer) -> Answer<Me> {
    Ok(Json(caller.me()?))
}

/// A link that signs the admin in to the console. It works once, for 15 minutes.
#[utoipa::path(post, path = "/v1/sign-in-links", tag = "server", responses((status = OK, body = SignInLink)))]
async fn create_sign_in_link(
    State(sign_in): State<Arc<SignIn>>,
    Bearer(caller): Bearer,
    headers: HeaderMap,
) -> Answer<SignInLink> {
    let link = sign_in.one_time_link(&caller).await?;
    // A private server has no public URL, and is wherever its caller found it.
    let origin = match sign_in.public_url() {
        "" => check_host("", &headers)?.origin().ascii_serialization(),
        public => public.into(),
    };
    Ok(Json(SignInLink { url: format!("{origin}/#link={link}") }))
}

/// How the tenant's calls were first answered, and how fast. These counts are no part of the record.
#[utoipa::path(get, path = "/v1/overview", tag = "server", params(SpanQuery), responses((status = OK, body = Overview)))]
async fn get_overview(
    State(views): State<Arc<Views>>,
    Bearer(caller): Bearer,
    Query(SpanQuery { span }): Query<SpanQuery>,
) -> Answer<Overview> {
    Ok(Json(views.overview(&caller, span.unwrap_or_default()).await?))
}

/// This document.
#[utoipa::path(get, path = "/openapi.json", tag = "server", security(()), responses((status = OK, body = Object)))]
async fn get_openapi() -> Result<impl IntoResponse, Problem> {
    static DOCUMENT: LazyLock<serde_json::Result<String>> = LazyLock::new(crate::openapi);
    let document =
        DOCUMENT.as_deref().map_err(|error| Error::Unavailable(error.to_string().into()))?;
    Ok(([(header::CONTENT_TYPE, "application/json")], document))
}
