//! Reads the parts of a request, and refuses a bad one with a problem that names the field.

use std::sync::Arc;

use axum::{
    extract::{self, FromRequest, FromRequestParts, Request},
    http::{HeaderMap, header, request::Parts},
};
use lockgate_api::Error;
use lockgate_gate::text::decode_utf8;
use lockgate_runtime::identity::{Authenticator, Caller, Upload};
use serde::de::DeserializeOwned;

use crate::{
    App,
    body::{BESIDE_TOOLS_BYTES, BodyReader},
    console::session_of,
    problem::Problem,
    transport::Activity,
};

/// The caller, as given by a bearer token or a console session. It is extracted first, so that an
/// unauthenticated body is never read.
pub struct Bearer(pub Caller);

pub struct Path<T>(pub T);
pub struct Query<T>(pub T);

/// A small JSON object.
pub struct Body<T>(pub T);
/// A JSON object with a call's arguments in it. It must come after a [`Bearer`].
pub struct CallBody<T>(pub T);
/// As a [`CallBody`], with the call's result in it too.
pub struct ResultBody<T>(pub T);

impl FromRequestParts<App> for Bearer {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self, Problem> {
        let tenant = parts
            .headers
            .get("lockgate-tenant")
            .map(|value| value.to_str().unwrap_or_default().parse());
        let tenant = tenant
            .transpose()
            .map_err(|rule| Problem::invalid(format!("Lockgate-Tenant: {rule}")))?;
        let caller = match session_of(app.public_url(), &parts.headers)? {
            Some(session) => Box::pin(app.sign_in.admit_session(&session, tenant)).await?,
            None => app.runtime.authenticator.admit(token(&parts.headers)?, tenant).await?,
        };
        note_admitted(&caller, parts);
        // A `CallBody` is counted against this caller's limits.
        parts.extensions.insert(caller.clone());
        Ok(Self(caller))
    }
}

/// Authenticates and admits a request whose token is not in the header that [`Bearer`] reads.
pub async fn admit(
    authenticator: &Authenticator,
    parts: &Parts,
    token: &str,
) -> Result<Caller, Error> {
    authenticator.admit(token, None).await.inspect(|caller| note_admitted(caller, parts))
}

pub fn token(headers: &HeaderMap) -> Result<&str, Error> {
    let header = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok());
    match header.and_then(|value| value.split_once(' ')) {
        Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => Ok(token.trim()),
        _ => Err(Error::Unauthenticated),
    }
}

impl<T: DeserializeOwned + Send> FromRequestParts<App> for Path<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self, Problem> {
        // An id that is not well formed names nothing.
        let path = extract::Path::from_request_parts(parts, app).await;
        path.map(|path| Self(path.0)).map_err(|_| Error::NotFound("id").into())
    }
}

impl<T: DeserializeOwned> FromRequestParts<App> for Query<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &App) -> Result<Self, Problem> {
        let query = extract::Query::try_from_uri(&parts.uri);
        query
            .map(|query| Self(query.0))
            .map_err(|rejection| Problem::invalid(rejection.body_text()))
    }
}

impl<T: DeserializeOwned> FromRequest<App> for Body<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, app: &App) -> Result<Self, Problem> {
        parse_object(&decoded(&app.body_reader.read_small(request.into_body()).await?)?).map(Self)
    }
}

impl<T: DeserializeOwned> FromRequest<App> for CallBody<T> {
    type Rejection = Problem;

    async fn from_request(mut request: Request, app: &App) -> Result<Self, Problem> {
        let caller = request.extensions_mut().remove::<Caller>().ok_or(Error::Unauthenticated)?;
        let bytes = app.body_reader.read_call(&caller, request.into_body()).await?;
        parse_call(&decoded(&bytes)?).map(Self)
    }
}

impl<T: DeserializeOwned> FromRequest<App> for ResultBody<T> {
    type Rejection = Problem;

    async fn from_request(mut request: Request, app: &App) -> Result<Self, Problem> {
        let caller = request.extensions_mut().remove::<Caller>().ok_or(Error::Unauthenticated)?;
        let bytes = app.body_reader.read_result(&caller, request.into_body()).await?;
        parse_call(&decoded(&bytes)?).map(Self)
    }
}

/// Reads a JSON object that may hold tools, if the caller may upload one.
pub async fn upload<T: DeserializeOwned>(
    body_reader: &BodyReader,
    caller: &Caller,
    kind: Upload,
    request: Request,
) -> Result<T, Problem> {
    let bytes = body_reader.read_upload(caller, kind, request).await?;
    let body = decoded(&bytes)?;
    if body.len() > BESIDE_TOOLS_BYTES && bytes_beside_tools(&body) > BESIDE_TOOLS_BYTES {
        let problem = format!(
            "apart from its tools, the body is past the size limit of {BESIDE_TOOLS_BYTES} bytes"
        );
        return Err(Error::TooLarge(problem.into()).into());
    }
    parse_object(&body)
}

/// Tools stay text until they are compiled, but all else is decoded at once, to many times its
/// size.
fn bytes_beside_tools(body: &str) -> usize {
    #[derive(serde::Deserialize)]
    struct Tools<'a> {
        #[serde(borrow)]
        tools: &'a serde_json::value::RawValue,
    }
    body.len() - serde_json::from_str(body).map_or(0, |found: Tools<'_>| found.tools.get().len())
}

/// The body exactly as it was sent, as a signature covers it.
pub fn text(bytes: Vec<u8>) -> Result<String, Problem> {
    String::from_utf8(bytes)
        .map_err(|error| Problem::invalid(format!("the body is not UTF-8: {error}")))
}

/// The body for a parser. It may be a file as an editor saved it.
pub fn decoded(body: &[u8]) -> Result<std::borrow::Cow<'_, str>, Problem> {
    decode_utf8(body)
        .map_err(|error| Problem::invalid(format!("the body is not UTF-8, at line {}", error.line)))
}

pub fn parse_object<T: DeserializeOwned>(text: &str) -> Result<T, Problem> {
    require_object(text)?;
    let mut json = serde_json::Deserializer::from_str(text);
    let parsed = serde_path_to_error::deserialize(&mut json).map_err(Problem::invalid)?;
    json.end().map_err(Problem::invalid)?;
    Ok(parsed)
}

/// As [`parse_object`]. Tracking the path costs time, so it is done only for a body that is known to be bad.
fn parse_call<T: DeserializeOwned>(text: &str) -> Result<T, Problem> {
    require_object(text)?;
    serde_json::from_str(text).or_else(|_| parse_object(text))
}

/// serde would take an array for a struct, field by field.
fn require_object(text: &str) -> Result<(), Problem> {
    match text.trim_start().starts_with('{') {
        true => Ok(()),
        false => Err(Problem::invalid("the body must be a JSON object")),
    }
}

fn note_admitted(caller: &Caller, parts: &Parts) {
    if let Some(activity) = parts.extensions.get::<Arc<Activity>>() {
        activity.set_busy(caller.answer_limits());
    }
}
