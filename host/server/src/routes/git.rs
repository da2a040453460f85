//! Git's smart HTTP, for fetching only. Its errors are plain text, which git shows.

use axum::{
    extract::{Request, State},
    http::{HeaderMap, StatusCode, header, request::Parts},
    response::{IntoResponse, Response},
};
use base64::{Engine, prelude::BASE64_STANDARD};
use lockgate_api::Error;
use lockgate_broker::GitRequest;
use lockgate_gate::{Name, RunId};
use serde::Deserialize;
use utoipa::IntoParams;

use super::relayed;
use crate::{
    App,
    body::read_large,
    extract::{Path, Query, admit, token},
    problem::Problem,
};

/// A fetch only lists the commits that it wants and has.
const REQUEST_BYTES_MAX: usize = 16 << 20;
const FETCH: &str = "git-upload-pack";

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Wanted {
    /// Only `git-upload-pack` is served.
    service: Option<String>,
}

/// The start of a clone or a fetch. The password is the run's token.
#[utoipa::path(get, path = "/v1/runs/{id}/git/{connection}/info/refs", tag = "git",
    params(("id" = String, Path), ("connection" = String, Path), Wanted),
    responses((status = OK, body = String, content_type = "application/x-git-upload-pack-advertisement")))]
pub async fn advertise_refs(
    State(app): State<App>,
    Path((id, connection)): Path<(RunId, Name)>,
    Query(Wanted { service }): Query<Wanted>,
    parts: Parts,
) -> Response {
    let headers = &parts.headers;
    let answer = async {
        let caller = admit(&app, &parts, &password(headers)?).await?;
        require_fetch(service.as_deref())?;
        Ok(relayed(
            app.git_proxy
                .relay_git(&caller, &id, &connection, GitRequest::Advertise, headers)
                .await?,
        ))
    };
    answer.await.unwrap_or_else(as_text)
}

/// The rest of it. Any service but `git-upload-pack` is refused.
#[utoipa::path(post, path = "/v1/runs/{id}/git/{connection}/{service}", tag = "git",
    params(("id" = String, Path), ("connection" = String, Path), ("service" = String, Path)),
    request_body(content = String, content_type = "application/x-git-upload-pack-request"),
    responses((status = OK, body = String, content_type = "application/x-git-upload-pack-result")))]
pub async fn upload_pack(
    State(app): State<App>,
    Path((id, connection, service)): Path<(RunId, Name, String)>,
    request: Request,
) -> Response {
    let (parts, body) = request.into_parts();
    let answer = async {
        let caller = admit(&app, &parts, &password(&parts.headers)?).await?;
        require_fetch(Some(&service))?;
        let body = read_large(&app, &caller, body, REQUEST_BYTES_MAX, 0).await?;
        let request = GitRequest::UploadPack(body.into());
        Ok(relayed(
            app.git_proxy.relay_git(&caller, &id, &connection, request, &parts.headers).await?,
        ))
    };
    answer.await.unwrap_or_else(as_text)
}

fn require_fetch(service: Option<&str>) -> Result<(), Error> {
    if service == Some(FETCH) {
        return Ok(());
    }
    Err(Error::Forbidden(
        "a run can only clone and fetch, over smart HTTP; pushing is refused".into(),
    ))
}

/// A bearer token, or the password of basic authentication, or its user if there is no password.
fn password(headers: &HeaderMap) -> Result<String, Error> {
    let basic = || {
        let (scheme, encoded) =
            headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
        let decoded = String::from_utf8(BASE64_STANDARD.decode(encoded.trim()).ok()?).ok()?;
        let (user, password) =
            decoded.split_once(':').filter(|_| scheme.eq_ignore_ascii_case("basic"))?;
        Some(if password.is_empty() { user } else { password }.to_owned())
    };
    basic().map_or_else(|| token(headers).map(Into::into), Ok)
}

fn as_text(problem: Problem) -> Response {
    let challenge = (problem.status() == StatusCode::UNAUTHORIZED)
        .then_some([(header::WWW_AUTHENTICATE, r#"Basic realm="Lockgate""#)]);
    (problem.status(), challenge, format!("Lockgate: {}\n", problem.detail)).into_response()
}
