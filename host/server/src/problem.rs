//! Errors, as RFC 9457 problems.

use axum::{
    Json,
    http::{HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use lockgate_api::Error;
use serde::Serialize;
use utoipa::ToSchema;

/// A parser's message can quote any amount of the request.
const DETAIL_BYTES_MAX: usize = 4_000;

#[derive(Debug, Serialize, ToSchema)]
pub struct Problem {
    /// `urn:lockgate:problem:` and the kind, which programs may rely on.
    pub r#type: String,
    title: &'static str,
    status: u16,
    /// The cause, for people.
    pub detail: String,
}

impl Problem {
    pub fn new(status: StatusCode, kind: &str, detail: impl ToString) -> Self {
        let mut detail = detail.to_string();
        detail.truncate(detail.floor_char_boundary(DETAIL_BYTES_MAX));
        Self {
            r#type: format!("urn:lockgate:problem:{kind}"),
            title: status.canonical_reason().unwrap_or_default(),
            status: status.as_u16(),
            detail,
        }
    }

    pub fn status(&self) -> StatusCode {
        StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR)
    }

    pub fn invalid(detail: impl ToString) -> Self {
        Error::Invalid(detail.to_string().into()).into()
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let (status, kind) = match error {
            Error::Invalid(_) => (StatusCode::BAD_REQUEST, "invalid"),
            Error::Unauthenticated => (StatusCode::UNAUTHORIZED, "unauthenticated"),
            Error::OverBudget(_) => (StatusCode::PAYMENT_REQUIRED, "over-budget"),
            Error::Paused(_) => (StatusCode::PAYMENT_REQUIRED, "paused"),
            Error::Unreadable(_) => (StatusCode::UNPROCESSABLE_ENTITY, "unreadable"),
            Error::Forbidden(_) => (StatusCode::FORBIDDEN, "forbidden"),
            Error::NotFound(_) => (StatusCode::NOT_FOUND, "not-found"),
            Error::Conflict(_) => (StatusCode::CONFLICT, "conflict"),
            Error::RunEnded => (StatusCode::CONFLICT, "run-ended"),
            Error::Changed(_) => (StatusCode::CONFLICT, "changed"),
            Error::TooLarge(_) => (StatusCode::PAYLOAD_TOO_LARGE, "too-large"),
            Error::TooMany(_) => (StatusCode::TOO_MANY_REQUESTS, "too-many"),
            Error::Upstream(_) => (StatusCode::BAD_GATEWAY, "upstream"),
            _ => (StatusCode::SERVICE_UNAVAILABLE, "unavailable"),
        };
        Self::new(status, kind, error)
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = self.status();
        let mut response = (status, Json(self)).into_response();
        let mut set =
            |name, value| response.headers_mut().insert(name, HeaderValue::from_static(value));
        set(header::CONTENT_TYPE, "application/problem+json");
        match status {
            StatusCode::UNAUTHORIZED => set(header::WWW_AUTHENTICATE, "Bearer"),
            StatusCode::SERVICE_UNAVAILABLE | StatusCode::TOO_MANY_REQUESTS => {
                set(header::RETRY_AFTER, "1")
            }
            _ => None,
        };
        response
    }
}
