//! Lockgate's two sides of MCP. An [`Upstream`] is a server that it calls, and a [`Door`] is the
//! server that it is to an agent. Neither decides anything.

mod attach;
mod direct;
mod door;
mod fault;
mod http;
mod listing;
mod message;
mod posted;
mod upstream;

pub use attach::{Attached, Collision, FrozenTools, ToolOptions};
pub use door::{Door, Gateway, HOLD_SECONDS_DEFAULT, ToolCall};
pub use fault::Fault;
pub use listing::Listing;
pub use message::protect_arguments;
pub use posted::{Outgoing, PostedCall};
pub use upstream::{Delivery, MESSAGE_BYTES_MAX, Reply, Upstream};

fn identity() -> rmcp::model::Implementation {
    rmcp::model::Implementation::new("lockgate", env!("CARGO_PKG_VERSION"))
}
