//! Lockgate's HTTP API and console. Each handler only reads its request and calls the part that it needs.

mod answers;
mod app;
mod body;
mod cancellations;
mod console;
mod extract;
mod openapi;
mod problem;
mod routes;
mod streamed_body;
mod transport;

pub use app::{App, Config};
pub use console::{OidcClaim, OidcProvider, Session};
pub use openapi::openapi;
pub use routes::router;
pub use transport::{Tls, serve};
