//! Connections: a server, the credential for it, and whose that is.

mod credential;
mod oauth;
mod snapshots;
mod verify;

use std::sync::{Arc, OnceLock};

use lockgate_api::{Auth, Connection, Error, Named, NewConnection, Page, Reconnection, Result};
use lockgate_gate::{ConnectionKind, ConnectionStatus, Limits, Name};
use lockgate_mcp::ToolOptions;
use lockgate_runtime::{
    Clock, Core,
    identity::{Action, Caller},
    objects::{OBJECTS_IN_A_PAGE, Object, Objects, new_name},
    outbound::PrivateAddresses,
    secrets::Keys,
    tasks::Tasks,
};
use lockgate_store::Store;
use reqwest::Client;

use self::{
    credential::Secret,
    oauth::{Grant, check_oauth_client},
};
use crate::limits::BrokerLimits;

pub(crate) use credential::Credential;
pub(crate) use verify::{may_use, require_live};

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

pub(crate) fn connection_curation(connection: &Connection) -> ToolOptions<'_> {
    ToolOptions {
        prefix: &connection.prefix,
        declarations: &connection.declarations,
        trust_read_only_hints: connection.trust_read_only_hints,
        permission_policy: connection.permission_policy,
    }
}

pub(super) fn is_owned_by(connection: &Connection, caller: &Caller) -> bool {
    connection.owner.as_ref().is_some_and(|owner| caller.is(&owner.id))
}

fn is_visible_to(connection: &Connection, caller: &Caller) -> bool {
    let is_offered =
        connection.owner.is_none() || connection.delegates.iter().any(|each| caller.is(&each.id));
    caller.may(Action::Audit).is_ok() || is_owned_by(connection, caller) || is_offered
}

/// Whether it has any setting that only the tenant's owners may choose.
fn is_curated(connection: &Connection, name: &Name) -> bool {
    connection.prefix != ToolOptions::default_prefix(name)
        || !connection.declarations.is_empty()
        || connection.trust_read_only_hints
        || connection.permission_policy.is_some()
        || !connection.models.is_empty()
        || connection.provider_tools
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

    /// Adds or replaces a connection. Another URL, credential or owner reconnects it. A new MCP
    /// server must answer, and its tools are the first snapshot.
    pub async fn put_connection(
        &self,
        caller: &Caller,
        name: &Name,
        new: NewConnection,
    ) -> Result<Named<Connection>> {
        let (tenant, by) = (&caller.tenant, caller.may(Action::OwnConnections)?);
        let before = self.store.object(tenant, Connection::KIND, name.as_str()).await?;
        let earlier = before.as_ref().map(|row| Connection::read(&row.value)).transpose()?;
        if caller.may(Action::Administer).is_err() && new.owner.as_ref() != Some(by) {
            return Err(Error::Forbidden(format!(
                "this token can only set a connection whose `owner` is `{by}`"
            )));
        }
        let (mut connection, mut secret) = self.described(tenant, name, new).await?;
        let is_own = |each: &Connection| is_owned_by(each, caller) && !is_curated(each, name);
        if caller.may(Action::Administer).is_err()
            && !earlier.iter().chain([&connection]).all(is_own)
        {
            return Err(Error::Forbidden(
                "only the tenant's owners may set a prefix, declarations or prices, or replace a \
                 connection that has them or is someone else's"
                    .into(),
            ));
        }
        if let Some((earlier, row)) = earlier.zip(before.as_ref()) {
            carry_over(
                (earlier, self.unseal_secret(tenant, name, row)?),
                &mut connection,
                &mut secret,
            );
        }
        if connection.kind == ConnectionKind::Mcp && secret.status() == ConnectionStatus::Active {
            self.settle_snapshot(tenant, name, &mut connection, &secret).await?;
        }
        let mut edit = self.objects.edit(tenant, by).await?;
        if edit.tx.object(Connection::KIND, name.as_str()).await? != before {
            return Err(Error::Changed("connection"));
        }
        edit.put(name, connection, Some(self.seal_secret(tenant, name, &secret)?)).await
    }

    async fn described(
        &self,
        tenant: &Name,
        name: &Name,
        new: NewConnection,
    ) -> Result<(Connection, Secret)> {
        let addresses = self.addresses;
        let url =
            addresses.resolved_url(&new.url).await.map_err(|why| Error::invalid("url", why))?;
        if let Auth::Oauth(client) = &new.auth {
            check_oauth_client(client, addresses).await?;
        }
        let prefix = new.prefix.unwrap_or_else(|| ToolOptions::default_prefix(name));
        ToolOptions::check_prefix(&prefix).map_err(|rule| Error::invalid("prefix", rule))?;
        let secret = Secret { url: url.to_string(), auth: new.auth, grant: Grant::default() };
        secret.header(new.kind)?;
        let (mut owner, mut delegates) = (None, Vec::new());
        if let Some(member) = &new.owner {
            owner = Some(self.objects.person(tenant, "owner", member).await?);
        }
        for member in &new.delegates {
            delegates.push(self.objects.person(tenant, "delegates", member).await?);
        }
        let connection = Connection {
            id: new_name(self.clock.now_ms())?,
            kind: new.kind,
            origin: url.origin().ascii_serialization(),
            auth: secret.auth.kind(),
            auth_settings: Vec::new(),
            status: secret.status(),
            generation: 1,
            owner,
            delegates,
            prefix,
            declarations: new.declarations.0,
            trust_read_only_hints: new.trust_read_only_hints,
            permission_policy: new.permission_policy,
            models: new.models,
            provider_tools: new.provider_tools,
            needs_max_tokens: new.needs_max_tokens,
            snapshot: 0,
            snapshot_digest: None,
            drifted: false,
            change: None,
        };
        Ok((connection, secret))
    }

    /// A page of those that the caller may see: the tenant's, and their own.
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

    /// Runs that are bound to it are refused from now on.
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

    /// While it is disabled, runs that are bound to it are refused.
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

    pub(crate) fn connection_client(&self) -> Result<&Client> {
        self.addresses.client_in(&self.client)
    }
}

pub(super) fn may_manage(caller: &Caller, connection: &Connection) -> Result<()> {
    match caller.may(Action::Administer) {
        Err(_) if is_owned_by(connection, caller) => Ok(()),
        Err(_) if !is_visible_to(connection, caller) => Err(Error::NotFound("connection")),
        may => may.map(drop),
    }
}

/// Keeps what a replacement must not reset. A new snapshot of the same server takes a refresh.
fn carry_over(
    (earlier, earlier_secret): (Connection, Secret),
    connection: &mut Connection,
    secret: &mut Secret,
) {
    let is_same_server = (earlier.kind, &earlier_secret.url) == (connection.kind, &secret.url);
    let is_same_grant = is_same_server
        && (&earlier.owner, &earlier_secret.auth) == (&connection.owner, &secret.auth);
    if is_same_grant {
        secret.grant = earlier_secret.grant;
    }
    if is_same_server {
        (connection.snapshot_digest, connection.drifted, connection.change) =
            (earlier.snapshot_digest, earlier.drifted, earlier.change);
    }
    (connection.id, connection.snapshot) = (earlier.id, earlier.snapshot);
    connection.generation = earlier.generation + u64::from(!is_same_grant);
    connection.status = match earlier.status {
        ConnectionStatus::Disabled => earlier.status,
        _ => secret.status(),
    };
}
