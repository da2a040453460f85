//! The broker holds credentials, and calls tools, models and git servers on a run's behalf.

mod attach;
mod capabilities;
mod connections;
mod delivery;
mod execute;
mod git;
mod http;
mod limits;
mod models;
mod oauth_http;
mod results;
pub mod sandbox;
mod scrub;
mod sessions;
mod tool_set;

pub use attach::ToolServers;
pub use capabilities::Capabilities;
pub use connections::Connections;
pub use execute::{BrokeredGateway, Executor};
pub use git::{GitProxy, GitRequest};
pub use http::Relayed;
pub use limits::BrokerLimits;
pub use models::ModelProxy;
pub use oauth_http::OAuthHttpClient;
pub use sessions::Sessions;
