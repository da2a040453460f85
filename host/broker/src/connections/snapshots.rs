//! Snapshots of an MCP server's tools, which new runs freeze.

use std::sync::Arc;

use lockgate_api::{Connection, Error, Named, Result, Snapshot, Uncallable};
use lockgate_gate::{Binding, ConnectionKind, Digest, Name, ToolSet};
use lockgate_mcp::{Attached, Fault, FrozenTools, Listing, Upstream};
use lockgate_runtime::{
    identity::{Action, Caller, ITSELF},
    tasks::spawn_blocking,
};
use serde_json::value::RawValue;

use super::{
    Connections, connection_curation,
    credential::{Credential, Secret},
    may_manage,
};
use crate::http::upstream_failed;

impl Connections {
    pub async fn connection_tools(&self, caller: &Caller, name: &Name) -> Result<Snapshot> {
        self.snapshot_of(&caller.tenant, self.connection(caller, name).await?).await
    }

    /// Takes a new snapshot, for future runs. Existing runs keep theirs.
    pub async fn refresh_tools(self: &Arc<Self>, caller: &Caller, name: &Name) -> Result<Snapshot> {
        let by = caller.may(Action::OwnConnections)?;
        may_manage(caller, &self.connection(caller, name).await?.value)?;
        self.snapshot_of(&caller.tenant, self.refresh_as(&caller.tenant, by, name).await?).await
    }

    pub(super) async fn refresh_as(
        self: &Arc<Self>,
        tenant: &Name,
        by: &Name,
        name: &Name,
    ) -> Result<Named<Connection>> {
        let credential = self.credential(tenant, name, None).await?;
        let before = &credential.connection.value;
        let listing = self.list_tools(tenant, &credential).await?;
        let digest = self.store_listing(tenant, &listing).await?;
        let change = match before.snapshot_digest {
            Some(earlier) => self.stored_listing(tenant, earlier).await?.change_to(&listing),
            None => None,
        };
        let take = |connection: &mut Connection, _: &mut Secret| {
            let version = |each: &Connection| (each.id.clone(), each.generation, each.snapshot);
            if version(connection) != version(before) {
                return Err(Error::Changed("connection"));
            }
            // Even if the server has changed back, the runs that saw it drift stay refused.
            if change.is_some() || connection.drifted || connection.snapshot_digest.is_none() {
                connection.snapshot += 1;
                (connection.snapshot_digest, connection.drifted) = (Some(digest), false);
                connection.change = change.or(connection.change.take());
            }
            Ok(())
        };
        Ok(self.change_connection(tenant, by, name, take).await?.0)
    }

    /// Takes the first snapshot if there is none, and holds the declarations against it.
    pub(super) async fn settle_snapshot(
        &self,
        tenant: &Name,
        name: &Name,
        connection: &mut Connection,
        secret: &Secret,
    ) -> Result<()> {
        let named = |connection: &Connection| Named::new(name.clone(), connection.clone());
        let listing = match connection.snapshot_digest {
            Some(digest) => self.stored_listing(tenant, digest).await?,
            None => {
                let listing = self
                    .list_tools(tenant, &self.ready(named(connection), secret.clone())?)
                    .await?;
                connection.snapshot += 1;
                connection.snapshot_digest = Some(self.store_listing(tenant, &listing).await?);
                listing
            }
        };
        connection_curation(connection)
            .unmatched(&listing)
            .map_or(Ok(()), |why| Err(Error::Invalid(why.into())))?;
        self.snapshot_of(tenant, named(connection)).await.map(drop)
    }

    /// On the record, so that it holds for every run and replica, and outlasts a change back.
    pub(crate) async fn record_drift(
        &self,
        tenant: &Name,
        binding: &Binding,
        change: String,
    ) -> Result<()> {
        let mark = |connection: &mut Connection, _: &mut Secret| {
            if (&connection.id, connection.snapshot, connection.drifted)
                == (&binding.id, binding.snapshot, false)
            {
                tracing::warn!(%tenant, connection = %binding.connection, "a server's tools have drifted");
                (connection.drifted, connection.change) = (true, Some(change));
            }
            Ok(())
        };
        self.change_connection(tenant, &Name::constant(ITSELF), &binding.connection, mark)
            .await
            .map(drop)
    }

    pub(crate) async fn connect(
        &self,
        tenant: &Name,
        credential: &Credential,
    ) -> Result<Upstream, Fault> {
        let client = self.connection_client().map_err(Fault::new)?.clone();
        let opened =
            Upstream::over_http(client, credential.url.as_str(), credential.header.clone());
        match opened.await {
            Ok(upstream) => Ok(upstream),
            Err(fault) => Err(self.note_fault(tenant, credential, fault).await),
        }
    }

    async fn list_tools(&self, tenant: &Name, credential: &Credential) -> Result<Listing> {
        let name = &credential.connection.name;
        if credential.connection.value.kind != ConnectionKind::Mcp {
            return Err(Error::Conflict(
                format!("`{name}` is not an MCP server, and has no tools").into(),
            ));
        }
        let upstream =
            self.connect(tenant, credential).await.map_err(|fault| upstream_failed(name, fault))?;
        let listed = upstream.list().await;
        let mut tools =
            listed.map_err(|fault| upstream_failed(name, credential.scrubber.fault(fault)))?;
        for tool in &mut tools {
            credential.scrubber.value(tool);
        }
        Listing::new(tools).map_err(|why| upstream_failed(name, why))
    }

    async fn store_listing(&self, tenant: &Name, listing: &Listing) -> Result<Digest> {
        let text = listing.text();
        self.store.put_blob(tenant, Digest::of(&text), text.as_bytes()).await?;
        Ok(Digest::of(text))
    }

    pub(crate) async fn stored_listing(&self, tenant: &Name, digest: Digest) -> Result<Listing> {
        let bytes = self.store.blob(tenant, digest).await?;
        let parse = move || Listing::parse(&String::from_utf8_lossy(&bytes));
        spawn_blocking(parse).await?.map_err(Error::damaged)
    }

    async fn snapshot_of(
        &self,
        tenant: &Name,
        Named { name, value, .. }: Named<Connection>,
    ) -> Result<Snapshot> {
        let listing = self
            .stored_listing(tenant, value.snapshot_digest.ok_or(Error::NotFound("snapshot"))?)
            .await?;
        let attached = Attached {
            server: &name,
            is_brokered: true,
            listing: &listing,
            curation: connection_curation(&value),
        };
        let tools = self.compiled(attached).await?;
        Ok(Snapshot {
            snapshot: value.snapshot,
            change: value.change,
            tools: RawValue::from_string(tools.canonical().into()).map_err(Error::damaged)?,
            uncallable: Uncallable::of(&tools),
        })
    }

    /// One server's tools, as a run would have them.
    pub(crate) async fn compiled(&self, attached: Attached<'_>) -> Result<ToolSet> {
        let (mut tools, limits) = (FrozenTools::default(), self.limits);
        tools.attach(attached).map_err(|collision| Error::invalid("tools", collision))?;
        let parsed = spawn_blocking(move || ToolSet::parse(&tools.text(), &limits));
        parsed.await?.map_err(|error| Error::Invalid(error.to_string().into()))
    }
}
