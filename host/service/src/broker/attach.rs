//! Binds a new run to its connections, and puts every attached server's tools in its frozen set.

use std::sync::Arc;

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
        let collides = |collision| Error::invalid("tools", collision);
        for tool in attached.tools.iter() {
            tools.add_own(&tool.name, attached.tools.entry(tool)).map_err(collides)?;
        }
        for name in connections {
            let connection = self.bindable(caller, new.invoker.as_ref(), name).await?;
            if connection.kind == ConnectionKind::Mcp {
                let unlisted = || {
                    Error::Conflict(format!(
                        "the connection `{name}` has no tools yet; refresh them"
                    ))
                };
                let listing = self
                    .stored_listing(tenant, connection.snapshot_digest.ok_or_else(unlisted)?)
                    .await?;
                let curation = connection.curation();
                tools
                    .attach(Attached {
                        server: name,
                        is_brokered: true,
                        listing: &listing,
                        curation,
                    })
                    .map_err(collides)?;
            }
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
            attached.capabilities.push(CapabilityRef { name, version, digest });
        }
        let text = RawValue::from_string(tools.text()).map_err(Error::damaged)?;
        Ok(Attachments { tools: self.admit_tools(tenant, text).await?, ..attached })
    }

    /// A personal connection is only for runs that its owner invokes.
    async fn bindable(
        &self,
        caller: &Caller,
        invoker: Option<&Name>,
        name: &Name,
    ) -> Result<Connection> {
        let connection = self.object::<Connection>(&caller.tenant, name).await?;
        let connection = connection
            .ok_or_else(|| Error::invalid("connections", format!("there is no `{name}`")))?;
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
