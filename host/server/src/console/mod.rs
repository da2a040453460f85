//! The console: its files, and signing in. All else that it does goes through the API.

mod browser;
mod files;
mod routes;
mod sign_in;
mod views;

use axum::{
    Router,
    extract::{Request, State},
    http::{HeaderValue, header},
    middleware::{self, Next},
    response::{IntoResponse, Response},
    routing::{get, post},
};

use crate::App;

pub use browser::{check_host, session_of};
pub use sign_in::{OidcAnswer, OidcClaim, OidcProvider, SESSION_LIFE, Session, SignIn};
pub use views::Views;

/// Trusted Types with no policy make it an error to parse any string as markup.
const CONTENT_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

const HEADERS: [(&str, &str); 5] = [
    ("content-security-policy", CONTENT_POLICY),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "no-referrer"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
];

pub fn routes(app: &App) -> Router<App> {
    Router::new()
        .route("/", get(files::page))
        .route("/console/{*path}", get(files::file))
        .route(
            "/console/session",
            get(routes::methods).post(routes::sign_in).delete(routes::sign_out),
        )
        .route("/console/oidc", post(routes::start_oidc))
        .route_layer(middleware::from_fn_with_state(app.clone(), guard))
}

async fn guard(State(app): State<App>, request: Request, next: Next) -> Response {
    let mut response = match browser::check_host(&app, request.headers()) {
        Ok(_) => next.run(request).await,
        Err(problem) => problem.into_response(),
    };
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
        .headers_mut()
        .entry(header::CACHE_CONTROL)
        .or_insert(HeaderValue::from_static("no-store"));
    response
}
