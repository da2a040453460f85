//! Lockgate's HTTP API and console. Each handler only reads its request and calls the service.

mod answers;
mod body;
mod cancellations;
mod console;
mod extract;
mod openapi;
mod problem;
mod routes;
mod transport;

pub use openapi::openapi;
pub use routes::router;
pub use transport::{Tls, serve};
