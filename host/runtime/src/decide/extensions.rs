//! What a decision asks of the judge and of the broker, which other crates implement.

use std::{collections::BTreeSet, sync::Arc};

use async_trait::async_trait;
use lockgate_api::{Error, NewRun, Result};
use lockgate_gate::{Binding, Call, Limits, Name, RunId, ToolSet};
use lockgate_store::Claim;

use super::conversation::Conversation;
use crate::{
    identity::Caller,
    policies::parse_tools,
    runs::{Attacher, Attachments, LiveRun},
};

/// Rules on the calls that policies refer to a model.
#[async_trait]
pub trait Judge: Send + Sync {
    /// Returns once the call has a receipt, or its thread is paused or stopped.
    async fn consult(self: Arc<Self>, request: JudgmentRequest) -> Result<()>;
}

/// A call that waits for the judge.
pub struct JudgmentRequest {
    pub run: Arc<LiveRun>,
    pub call: Arc<Call>,
    pub conversation: Option<Arc<Conversation>>,
    pub claim: Claim,
}

/// Reaches the servers that runs are bound to.
#[async_trait]
pub trait Broker: Attacher {
    /// Records any change in the tools of the binding's server, so that the gate denies the call.
    async fn look_for_drift(&self, run: &LiveRun, binding: &Binding) -> Result<()>;
}

/// For a runtime without a broker. It creates no run that names a server, and decides no call to a
/// server's tool, since it could not tell whether that tool has changed.
pub struct NoBroker;

#[async_trait]
impl Attacher for NoBroker {
    async fn attach(&self, _: &Caller, new: &NewRun, _: Arc<ToolSet>) -> Result<Attachments> {
        Err(needs_a_server(new.connections.as_ref().is_some_and(|names| !names.is_empty())))
    }

    async fn tools_of_servers(
        &self,
        _: &Name,
        connections: &BTreeSet<Name>,
        capabilities: &BTreeSet<String>,
    ) -> Result<Arc<ToolSet>> {
        if connections.is_empty() && capabilities.is_empty() {
            parse_tools("[]", &Limits::default())
        } else {
            Err(needs_a_server(!connections.is_empty()))
        }
    }

    fn detach(&self, _: &RunId) {}
}

#[async_trait]
impl Broker for NoBroker {
    async fn look_for_drift(&self, _: &LiveRun, binding: &Binding) -> Result<()> {
        let why = format!(
            "only `lockgate serve` can check that `{}` still has this tool",
            binding.connection
        );
        Err(Error::invalid("tool", why))
    }
}

fn needs_a_server(has_connections: bool) -> Error {
    let field = if has_connections { "connections" } else { "capabilities" };
    Error::invalid(field, "only `lockgate serve` can attach them to a run")
}
