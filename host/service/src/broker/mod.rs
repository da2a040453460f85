//! Lockgate in the path: it holds the credentials, and calls tools, models and git for a run.

mod attach;
mod capabilities;
mod connections;
mod credential;
mod errand;
mod executions;
mod git;
mod models;
mod oauth;
mod scrub;
mod sessions;
mod snapshots;
pub(crate) mod transitions;
mod verify;

use std::{io, sync::OnceLock};

use bytes::Bytes;
pub use capabilities::{Capability, CapabilityBundle, CapabilityVersion, NewCapability, RunTools};
pub use connections::{Connection, NewConnection};
pub use credential::{Auth, AuthKind, Reconnection};
pub use executions::{ExecutionReport, ExecutionRequest};
use futures_util::stream::BoxStream;
pub use git::GitRequest;
pub(crate) use models::{Meter, charge};
pub use models::{ModelApi, ModelPrices};
pub use oauth::{Authorization, OAuthClient};
use reqwest::{Client, StatusCode, header::HeaderMap};
use serde::{Deserialize, Serialize};
pub use snapshots::Snapshot;
use tokio_util::task::TaskTracker;
pub(crate) use verify::{observe, watched_keys};

use self::{executions::Results, sessions::Sessions};
use crate::{Error, Lockgate, Result, outbound::Leave};

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct BrokerLimits {
    /// A server's tools are listed again before a call, if the last list is this old.
    pub tools_age_seconds: u32,
    /// A tool that has not answered by then leaves its call ambiguous.
    pub tool_seconds: u32,
    /// For a model's whole answer, or a whole git response.
    pub stream_seconds: u32,
}

/// Another server's answer, on its way to the agent. No credential is in it.
#[non_exhaustive]
pub struct Relayed {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: BoxStream<'static, io::Result<Bytes>>,
}

#[derive(Default)]
pub(crate) struct Broker {
    client: OnceLock<Client>,
    pub sessions: Sessions,
    results: Results,
    /// Work that must be recorded even if its caller leaves.
    pub tasks: TaskTracker,
}

impl Default for BrokerLimits {
    fn default() -> Self {
        Self { tools_age_seconds: 30, tool_seconds: 300, stream_seconds: 1800 }
    }
}

impl Lockgate {
    fn leave_for_connections(&self) -> Leave {
        Leave {
            is_given: self.0.config.connections_to_private_addresses,
            setting: "connections_to_private_addresses",
        }
    }

    fn connection_client(&self) -> Result<&Client> {
        if let Some(client) = self.0.broker.client.get() {
            return Ok(client);
        }
        let client = self.leave_for_connections().client()?;
        Ok(self.0.broker.client.get_or_init(|| client))
    }
}

fn upstream_failed(connection: &lockgate_gate::Name, cause: impl std::fmt::Display) -> Error {
    Error::Upstream(format!("the server of `{connection}` failed: {cause}"))
}
