//! Binds a new run to its connections, and puts every attached server's tools in its frozen set.

use std::{collections::BTreeSet, sync::Arc};

use async_trait::async_trait;
use lockgate_api::{CapabilityVersion, Connection, Error, NewRun, Result};
use lockgate_gate::{Binding, CapabilityRef, ConnectionKind, Name, RunId, ToolSet};
use lockgate_mcp::{Attached, FrozenTools, Listing};
use lockgate_runtime::{
    Core,
    decide::Broker,
    identity::Caller,
    policies::Catalog,
    runs::{Attacher, Attachments, LiveRun},
};
use serde_json::value::RawValue;

use crate::{
    capabilities::{Capabilities, capability_curation},
    connections::{Connections, connection_curation},
    sessions::Sessions,
};

/// What the runtime asks of the broker: a new run's attached tools, and checks for drift.
pub struct ToolServers {
    capabilities: Arc<Capabilities>,
    catalog: Arc<Catalog>,
    connections: Arc<Connections>,
    sessions: Arc<Sessions>,
}

impl ToolServers {
    pub fn new(
        core: &Core,
        capabilities: &Arc<Capabilities>,
        connections: &Arc<Connections>,
        sessions: &Arc<Sessions>,
    ) -> Arc<Self> {
        Arc::new(Self {
            capabilities: Arc::clone(capabilities),
            catalog: Arc::clone(&core.catalog),
            connections: Arc::clone(connections),
            sessions: Arc::clone(sessions),
        })
    }
}

#[async_trait]
impl Attacher for ToolServers {
    async fn attach(
        &self,
        caller: &Caller,
        new: &NewRun,
        own: Arc<ToolSet>,
    ) -> Result<Attachments> {
        let mut attached =
            Attachments { tools: own, bindings: Vec::new(), capabilities: Vec::new() };
        let (connections, capabilities) =
            (new.connections.iter().flatten(), new.capabilities.iter().flatten());

        let (tenant, mut tools) = (&caller.tenant, FrozenTools::default());
        for tool in attached.tools.iter() {
            tools.add_own(&tool.name, attached.tools.entry(tool)).map_err(collides)?;
        }
        for name in connections {
            let connection =
                self.connections.find_bindable(caller, new.invoker.as_ref(), name).await?;
            self.add_tools_of_connection(tenant, name, &connection, &mut tools).await?;
            let Connection { id, kind, generation, snapshot, prefix, owner, .. } = connection;
            attached.bindings.push(Binding {
                connection: name.clone(),
                id,
                kind,
                generation,
                snapshot,
                prefix,
                owner,
            });
        }
        for wanted in capabilities {
            attached
                .capabilities
                .push(self.add_tools_of_capability(tenant, wanted, &mut tools).await?);
        }
        let text = RawValue::from_string(tools.text()).map_err(Error::damaged)?;
        Ok(Attachments { tools: self.catalog.store_tools(tenant, text).await?, ..attached })
    }

    async fn tools_of_servers(
        &self,
        tenant: &Name,
        connections: &BTreeSet<Name>,
        capabilities: &BTreeSet<String>,
    ) -> Result<Arc<ToolSet>> {
        // Nothing is bound here, so a connection need not be usable.
        let mut tools = FrozenTools::default();
        for name in connections {
            let connection = self.connections.find_connection(tenant, name).await?;
            self.add_tools_of_connection(tenant, name, &connection, &mut tools).await?;
        }
        for wanted in capabilities {
            self.add_tools_of_capability(tenant, wanted, &mut tools).await?;
        }
        self.catalog
            .store_tools(tenant, RawValue::from_string(tools.text()).map_err(Error::damaged)?)
            .await
    }

    fn detach(&self, run: &RunId) {
        self.sessions.close_all_of(run);
    }
}

#[async_trait]
impl Broker for ToolServers {
    async fn look_for_drift(&self, run: &LiveRun, binding: &Binding) -> Result<()> {
        // A server that cannot be reached changes no verdict.
        drop(self.sessions.checked_session(run, binding).await);
        Ok(())
    }
}

impl ToolServers {
    async fn add_tools_of_connection(
        &self,
        tenant: &Name,
        name: &Name,
        connection: &Connection,
        tools: &mut FrozenTools,
    ) -> Result<()> {
        if connection.kind != ConnectionKind::Mcp {
            return Ok(());
        }
        let snapshot = connection.snapshot_digest.ok_or_else(|| {
            Error::Conflict(
                format!("the connection `{name}` has no tools yet; refresh them").into(),
            )
        })?;
        let (listing, curation) = (
            self.connections.stored_listing(tenant, snapshot).await?,
            connection_curation(connection),
        );
        tools
            .attach(Attached { server: name, is_brokered: true, listing: &listing, curation })
            .map_err(collides)
    }

    async fn add_tools_of_capability(
        &self,
        tenant: &Name,
        wanted: &str,
        tools: &mut FrozenTools,
    ) -> Result<CapabilityRef> {
        let found =
            self.capabilities.find_capability(tenant, wanted).await.map_err(|error| match error {
                Error::NotFound(_) => {
                    Error::invalid("capabilities", format!("there is no {wanted:.80?}"))
                }
                other => other,
            });
        let CapabilityVersion { name, version, digest, bundle } = found?;
        let listing = Listing::parse(bundle.tools.get()).map_err(Error::damaged)?;
        let curation = capability_curation(&bundle);
        tools
            .attach(Attached { server: &name, is_brokered: false, listing: &listing, curation })
            .map_err(collides)?;
        Ok(CapabilityRef { name, version, digest })
    }
}

fn collides(collision: impl std::fmt::Display) -> Error {
    Error::invalid("tools", collision)
}
