//! Binds a new run to its connections, and puts every attached server's tools in its frozen set.

use std::{collections::BTreeSet, sync::Arc};

use lockgate_gate::{Binding, CapabilityRef, ConnectionKind, Name, ToolSet};
use lockgate_mcp::{Attached, FrozenTools, Listing};
use serde_json::value::RawValue;

use super::{CapabilityVersion, Connection};
use crate::{Caller, Error, Lockgate, NewRun, Result, access::Action};

const ATTACHMENTS_MAX: usize = 64;

pub(crate) struct Attachments {
    pub tools: Arc<ToolSet>,
    pub bindings: Vec<Binding>,
    pub capabilities: Vec<CapabilityRef>,
}

impl Lockgate {
    pub(crate) async fn attach(
        &self,
        caller: &Caller,
        new: &NewRun,
        own: Arc<ToolSet>,
    ) -> Result<Attachments> {
        if let Some(tool) = own.iter().find(|tool| tool.declaration.connection.is_some()) {
            let problem = format!(
                "`{}` declares a `connection`; name that in `connections` instead",
                tool.name
            );
            return Err(Error::invalid("tools", problem));
        }
        let mut attached =
            Attachments { tools: own, bindings: Vec::new(), capabilities: Vec::new() };
        let (connections, capabilities) =
            (new.connections.iter().flatten(), new.capabilities.iter().flatten());
        match connections.clone().count() + capabilities.clone().count() {
            0 => return Ok(attached),
            1..=ATTACHMENTS_MAX => {}
            _ => {
                return Err(Error::invalid(
                    "connections and capabilities",
                    format!("past the limit of {ATTACHMENTS_MAX}"),
                ));
            }
        }
        let (tenant, mut tools) = (&caller.tenant, FrozenTools::default());
        for tool in attached.tools.iter() {
            tools.add_own(&tool.name, attached.tools.entry(tool)).map_err(collides)?;
        }
        for name in connections {
            let connection = self.bindable(caller, new.invoker.as_ref(), name).await?;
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
        Ok(Attachments { tools: self.admit_tools(tenant, text).await?, ..attached })
    }

    /// The tools that these servers would add to a run. Nothing is bound, so a connection need not be usable.
    pub(crate) async fn tools_of_servers(
        &self,
        tenant: &Name,
        connections: &BTreeSet<Name>,
        capabilities: &BTreeSet<String>,
    ) -> Result<Arc<ToolSet>> {
        let mut tools = FrozenTools::default();
        for name in connections {
            let connection = self.connection_named(tenant, name).await?;
            self.add_tools_of_connection(tenant, name, &connection, &mut tools).await?;
        }
        for wanted in capabilities {
            self.add_tools_of_capability(tenant, wanted, &mut tools).await?;
        }
        self.admit_tools(tenant, RawValue::from_string(tools.text()).map_err(Error::damaged)?).await
    }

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
            Error::Conflict(format!("the connection `{name}` has no tools yet; refresh them"))
        })?;
        let (listing, curation) =
            (self.stored_listing(tenant, snapshot).await?, connection.curation());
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
        let found = self.find_capability(tenant, wanted).await.map_err(|error| match error {
            Error::NotFound(_) => {
                Error::invalid("capabilities", format!("there is no {wanted:.80?}"))
            }
            other => other,
        });
        let CapabilityVersion { name, version, digest, bundle } = found?;
        let listing = Listing::parse(bundle.tools.get()).map_err(Error::damaged)?;
        let curation = bundle.curation();
        tools
            .attach(Attached { server: &name, is_brokered: false, listing: &listing, curation })
            .map_err(collides)?;
        Ok(CapabilityRef { name, version, digest })
    }

    async fn connection_named(&self, tenant: &Name, name: &Name) -> Result<Connection> {
        let connection = self.object::<Connection>(tenant, name).await?;
        connection.ok_or_else(|| Error::invalid("connections", format!("there is no `{name}`")))
    }

    /// A personal connection is only for runs that its owner invokes.
    async fn bindable(
        &self,
        caller: &Caller,
        invoker: Option<&Name>,
        name: &Name,
    ) -> Result<Connection> {
        let connection = self.connection_named(&caller.tenant, name).await?;
        if let Some(owner) = &connection.owner {
            let is = |id: &Name| caller.member().is_some_and(|own| own.member.id == *id);
            let speaks_for_owner = caller.may(Action::RunServer).is_ok()
                || connection.delegates.iter().any(|each| is(&each.id));
            let is_invoked_by_owner = match invoker {
                Some(invoker) => *invoker == owner.name && (is(&owner.id) || speaks_for_owner),
                None => is(&owner.id),
            };
            if !is_invoked_by_owner {
                return Err(Error::Forbidden(format!(
                    "`{name}` is a personal connection: its owner must create the run, or be the \
                     `invoker` of one that a delegate creates"
                )));
            }
        }
        self.usable(&caller.tenant, name, Some(&connection), None).await?;
        Ok(connection)
    }
}

fn collides(collision: impl std::fmt::Display) -> Error {
    Error::invalid("tools", collision)
}
