//! Connections. Each has a server's URL, a credential for it, and perhaps an owner.

mod access;
mod credential;
mod oauth;
mod put;
mod snapshots;
mod verify;

use std::sync::{Arc, OnceLock};

use lockgate_api::{Auth, Connection, Error, Named, Page, Reconnection, Result};
use lockgate_gate::{ConnectionStatus, Limits, Name};
use lockgate_mcp::ToolOptions;
use lockgate_runtime::{
    Clock, Core,
    identity::{Action, Caller},
    objects::{OBJECTS_IN_A_PAGE, Object, Objects},
    outbound::PrivateAddresses,
    secrets::Keys,
    tasks::Tasks,
};
use lockgate_store::Store;
use reqwest::Client;

use self::{
    access::{is_visible_to, may_manage},
    credential::Secret,
};
use crate::limits::BrokerLimits;

pub(crate) use access::may_use;
pub(crate) use credential::Credential;
pub(crate) use verify::require_live;

/// Stores connections, and unseals their credentials for use.
pub struct Connections {
    store: Arc<Store>,
    keys: Arc<Keys>,
    clock: Clock,
    tasks: Tasks,
    objects: Arc<Objects>,
    addresses: PrivateAddresses,
    broker_limits: BrokerLimits,
    limits: Limits,
    public_url: String,
    client: OnceLock<Client>,
}

impl Connections {
    pub fn new(
        core: &Core,
        addresses: PrivateAddresses,
        broker_limits: BrokerLimits,
        public_url: String,
    ) -> Arc<Self> {
        Arc::new(Self {
            store: Arc::clone(&core.store),
            keys: Arc::clone(&core.keys),
            clock: core.config.clock.clone(),
            tasks: core.tasks.clone(),
            objects: Arc::clone(&core.objects),
            addresses,
            broker_limits,
            limits: core.config.limits,
            public_url,
            client: OnceLock::new(),
        })
    }

    /// Returns a page of the connections that the caller may see.
    pub async fn connections(
        &self,
        caller: &Caller,
        after: Option<&Name>,
    ) -> Result<Page<Connection>> {
        caller.may(Action::SeeConnections)?;
        let mut page =
            self.objects.page::<Connection>(&caller.tenant, after, OBJECTS_IN_A_PAGE).await?;
        page.items.retain(|named| is_visible_to(&named.value, caller));
        Ok(page)
    }

    pub async fn connection(&self, caller: &Caller, name: &Name) -> Result<Named<Connection>> {
        caller.may(Action::SeeConnections)?;
        let row = self.store.object(&caller.tenant, Connection::KIND, name.as_str()).await?;
        let row = row.ok_or(Error::NotFound("connection"))?;
        let mut value = Connection::read(&row.value)?;
        if !is_visible_to(&value, caller) {
            return Err(Error::NotFound("connection"));
        }
        value.auth_settings = self.unseal_secret(&caller.tenant, name, &row)?.auth.settings();
        Ok(Named::new(name.clone(), value))
    }

    /// Removes a connection. Runs that are bound to it are refused from now on.
    pub async fn remove_connection(
        &self,
        caller: &Caller,
        name: &Name,
    ) -> Result<Named<Connection>> {
        let by = caller.may(Action::OwnConnections)?;
        let mut edit = self.objects.edit(&caller.tenant, by).await?;
        may_manage(caller, &edit.get(name).await?.ok_or(Error::NotFound("connection"))?)?;
        edit.remove(name).await
    }

    /// Enables or disables a connection. While it is disabled, runs that are bound to it are
    /// refused.
    pub async fn set_connection_enabled(
        &self,
        caller: &Caller,
        name: &Name,
        enabled: bool,
    ) -> Result<Named<Connection>> {
        let by = caller.may(Action::Administer)?;
        let status = if enabled { ConnectionStatus::Active } else { ConnectionStatus::Disabled };
        let change = |connection: &mut Connection, _: &mut Secret| {
            connection.status = status;
            Ok(())
        };
        Ok(self.change_connection(&caller.tenant, by, name, change).await?.0)
    }

    /// Replaces a static credential, and raises the generation.
    pub async fn reconnect(
        &self,
        caller: &Caller,
        name: &Name,
        new: Reconnection,
    ) -> Result<Named<Connection>> {
        let by = caller.may(Action::OwnConnections)?;
        let change = |connection: &mut Connection, secret: &mut Secret| {
            may_manage(caller, connection)?;
            let Auth::Static { credential, .. } = &mut secret.auth else {
                return Err(Error::Conflict("this connection has no static credential".into()));
            };
            *credential = new.credential;
            connection.generation += 1;
            secret.header(connection.kind).map(drop)
        };
        Ok(self.change_connection(&caller.tenant, by, name, change).await?.0)
    }

    /// Changes a connection under its tenant's lock. Only a change to its visible part is logged.
    async fn change_connection<T>(
        &self,
        tenant: &Name,
        by: &Name,
        name: &Name,
        change: impl FnOnce(&mut Connection, &mut Secret) -> Result<T>,
    ) -> Result<(Named<Connection>, T)> {
        let mut edit = self.objects.edit(tenant, by).await?;
        let row = edit.tx.object(Connection::KIND, name.as_str()).await?;
        let row = row.ok_or(Error::NotFound("connection"))?;
        let (earlier, mut secret) =
            (Connection::read(&row.value)?, self.unseal_secret(tenant, name, &row)?);
        let mut value = earlier.clone();
        let output = change(&mut value, &mut secret)?;
        if value.status != ConnectionStatus::Disabled {
            value.status = secret.status();
        }
        let sealed = self.seal_secret(tenant, name, &secret)?;
        if value == earlier {
            edit.tx.reseal(Connection::KIND, name.as_str(), sealed).await?;
        } else {
            edit.set(name, Some(&value), Some(sealed)).await?;
        }
        edit.tx.commit().await?;
        Ok((Named::new(name.clone(), value), output))
    }

    pub(crate) fn connection_client(&self) -> Result<&Client> {
        self.addresses.client_in(&self.client)
    }
}

pub(crate) fn connection_curation(connection: &Connection) -> ToolOptions<'_> {
    ToolOptions {
        prefix: &connection.prefix,
        declarations: &connection.declarations,
        trust_read_only_hints: connection.trust_read_only_hints,
        permission_policy: connection.permission_policy,
    }
}
