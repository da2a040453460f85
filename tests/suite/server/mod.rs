//! The HTTP server and its console.

mod access;
mod authzen;
mod console;
mod http;
mod operations;
mod overload;
mod tls;
