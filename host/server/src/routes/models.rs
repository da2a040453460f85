//! The model proxy's two APIs. Its errors are in each provider's shape, which their SDKs read.

use axum::{
    Json,
    extract::{Request, State},
    http::StatusCode,
    response::{IntoResponse, Response},
};
use lockgate_judge::ModelApi;
use serde_json::json;

use super::relayed;
use crate::{
    App,
    body::read_large,
    extract::{admit, token},
    problem::Problem,
};

/// What the providers themselves take.
const REQUEST_BYTES_MAX: usize = 32 << 20;

/// The Anthropic Messages API. The API key is a run's token.
#[utoipa::path(post, path = "/v1/messages", tag = "models", request_body = Object,
    responses((status = OK, content((Object = "application/json"), (String = "text/event-stream")))))]
pub async fn create_message(State(app): State<App>, request: Request) -> Response {
    relay(&app, ModelApi::AnthropicMessages, request).await.unwrap_or_else(as_provider_error)
}

/// The OpenAI Chat Completions API. The API key is a run's token.
#[utoipa::path(post, path = "/v1/chat/completions", tag = "models", request_body = Object,
    responses((status = OK, content((Object = "application/json"), (String = "text/event-stream")))))]
pub async fn create_chat_completion(State(app): State<App>, request: Request) -> Response {
    relay(&app, ModelApi::OpenaiChatCompletions, request).await.unwrap_or_else(as_provider_error)
}

async fn relay(app: &App, api: ModelApi, request: Request) -> Result<Response, Problem> {
    let (parts, body) = request.into_parts();
    let key = parts.headers.get("x-api-key").and_then(|key| key.to_str().ok());
    let caller = admit(app, &parts, key.map_or_else(|| token(&parts.headers), Ok)?).await?;
    let body = read_large(app, &caller, body, REQUEST_BYTES_MAX, 0).await?;
    let answer = app.model_proxy.relay_model(&caller, api, &parts.headers, body).await?;
    // The provider has the body by now, and its answer may stream for minutes.
    drop(caller.take_body_reservation());
    Ok(relayed(answer))
}

/// One shape serves both.
fn as_provider_error(problem: Problem) -> Response {
    let status = problem.status();
    let kind = match status {
        StatusCode::UNAUTHORIZED => "authentication_error",
        StatusCode::PAYMENT_REQUIRED => "billing_error",
        StatusCode::FORBIDDEN | StatusCode::CONFLICT => "permission_error",
        StatusCode::PAYLOAD_TOO_LARGE => "request_too_large",
        StatusCode::TOO_MANY_REQUESTS => "rate_limit_error",
        _ if status.is_server_error() => "api_error",
        _ => "invalid_request_error",
    };
    let error = json!({"type": kind, "code": problem.r#type, "message": format!("Lockgate: {}", problem.detail)});
    let retries = status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS;
    (
        status,
        [("x-should-retry", retries.to_string())],
        Json(json!({"type": "error", "error": error})),
    )
        .into_response()
}
