//! What creating and ending a run asks of the broker.

use std::{collections::BTreeSet, sync::Arc};

use async_trait::async_trait;
use lockgate_api::{Error, NewRun, Result};
use lockgate_gate::{Binding, CapabilityRef, Name, RunId, ToolSet};

use crate::identity::Caller;

const ATTACHMENTS_MAX: usize = 64;

pub struct Attachments {
    pub tools: Arc<ToolSet>,
    pub bindings: Vec<Binding>,
    pub capabilities: Vec<CapabilityRef>,
}

/// Binds runs to connections and capability bundles.
#[async_trait]
pub trait Attacher: Send + Sync {
    /// Binds a new run to what it names, and adds those servers' tools to its `own`.
    async fn attach(&self, caller: &Caller, new: &NewRun, own: Arc<ToolSet>)
    -> Result<Attachments>;

    /// The tools that these servers would add to a run. Nothing is bound.
    async fn tools_of_servers(
        &self,
        tenant: &Name,
        connections: &BTreeSet<Name>,
        capabilities: &BTreeSet<String>,
    ) -> Result<Arc<ToolSet>>;

    /// Closes whatever is held open for a run that is ending.
    fn detach(&self, run: &RunId);
}

/// A run that names no server never reaches the broker.
pub(super) async fn attach(
    attacher: &dyn Attacher,
    caller: &Caller,
    new: &NewRun,
    own: Arc<ToolSet>,
) -> Result<Attachments> {
    if let Some(tool) = own.iter().find(|tool| tool.declaration.connection.is_some()) {
        let problem =
            format!("`{}` declares a `connection`; name that in `connections` instead", tool.name);
        return Err(Error::invalid("tools", problem));
    }
    match new.connections.iter().flatten().count() + new.capabilities.iter().flatten().count() {
        0 => Ok(Attachments { tools: own, bindings: Vec::new(), capabilities: Vec::new() }),
        1..=ATTACHMENTS_MAX => attacher.attach(caller, new, own).await,
        _ => Err(Error::invalid(
            "connections and capabilities",
            format!("past the limit of {ATTACHMENTS_MAX}"),
        )),
    }
}
