//! Connections, and the calls that Lockgate makes through them.

mod connections;
pub mod executions;
mod mcp;
pub mod model_proxy;
mod results;
mod streams;
mod wrapped_servers;
