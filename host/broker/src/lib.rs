//! Lockgate in the path: it holds the credentials, and calls tools, models and git for a run.

mod attach;
mod capabilities;
mod connections;
mod execute;
mod git;
mod http;
mod limits;
mod models;
mod scrub;
mod sessions;

pub use attach::ToolServers;
pub use capabilities::Capabilities;
pub use connections::Connections;
pub use execute::Executor;
pub use git::{GitProxy, GitRequest};
pub use http::{Guarded, Relayed};
pub use limits::BrokerLimits;
pub use models::ModelProxy;
pub use sessions::Sessions;
