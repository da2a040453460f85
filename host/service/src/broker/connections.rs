//! Connections: a server, the credential for it, and whose that is.

use std::collections::{BTreeMap, BTreeSet};

use lockgate_gate::{
    ConnectionKind, ConnectionStatus, Declaration, Digest, Name, PermissionPolicy, Person, ToolName,
};
use lockgate_mcp::ToolOptions;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Auth, AuthKind, ModelPrices, Reconnection, credential::Secret, oauth::Grant};
use crate::{
    Caller, Error, Lockgate, Member, Named, Object, Page, Result,
    access::Action,
    admin::{OBJECTS_IN_A_PAGE, new_name},
};

#[derive(Clone, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct NewConnection {
    #[serde(default)]
    pub kind: ConnectionKind,
    /// An MCP endpoint, a model API's base URL as its SDK takes it, or a repository.
    pub url: String,
    #[serde(default)]
    pub auth: Auth,
    /// Makes it this member's personal connection. Members may set their own, without the fields
    /// from `prefix` on.
    pub owner: Option<Name>,
    /// The members who may create runs with it on its owner's behalf.
    #[serde(default)]
    pub delegates: BTreeSet<Name>,
    /// What a run puts before its tools' names: its own name and `__` by default.
    pub prefix: Option<String>,
    /// By the server's own names for its tools.
    #[serde(default)]
    #[schema(value_type = BTreeMap<String, Object>)]
    pub declarations: lockgate_gate::json::UniqueMap<Declaration>,
    /// Takes a tool with no declaration to only read if its `readOnlyHint` says so.
    #[serde(default)]
    pub trust_read_only_hints: bool,
    /// For each tool that has none of its own.
    pub permission_policy: Option<PermissionPolicy>,
    #[serde(default)]
    pub models: BTreeMap<ToolName, ModelPrices>,
    /// Lets a run with no cap on tokens or cost use tools that run inside the provider, past the gate.
    #[serde(default)]
    pub provider_tools: bool,
    /// For a Chat Completions server that ignores `max_completion_tokens`: sends `max_tokens` too.
    #[serde(default)]
    pub needs_max_tokens: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Connection {
    /// A later connection of the same name gets another.
    pub id: Name,
    pub kind: ConnectionKind,
    /// The scheme, host and port. The rest of a URL can be a secret, so it is sealed.
    pub origin: String,
    pub auth: AuthKind,
    /// The optional keys of `auth` that are set, without their values. Only reading one
    /// connection gives these.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub auth_settings: Vec<String>,
    pub status: ConnectionStatus,
    /// Reconnecting raises it, and runs that are bound to a lower one are then refused.
    pub generation: u64,
    pub owner: Option<Person>,
    pub delegates: Vec<Person>,
    pub prefix: String,
    #[schema(value_type = BTreeMap<String, Object>)]
    pub declarations: BTreeMap<String, Declaration>,
    pub trust_read_only_hints: bool,
    /// For each tool that has none of its own.
    pub permission_policy: Option<PermissionPolicy>,
    pub models: BTreeMap<ToolName, ModelPrices>,
    pub provider_tools: bool,
    pub needs_max_tokens: bool,
    /// Counts the snapshots of its tools. Zero before the first.
    pub snapshot: u64,
    pub snapshot_digest: Option<Digest>,
    /// Whether the server has been seen to differ from its snapshot. Only a refresh clears this.
    pub drifted: bool,
    /// The latest change seen in its tools.
    pub change: Option<String>,
}

impl Object for Connection {
    const KIND: &str = "connection";
}

impl Connection {
    pub(super) fn curation(&self) -> ToolOptions<'_> {
        ToolOptions {
            prefix: &self.prefix,
            declarations: &self.declarations,
            trust_read_only_hints: self.trust_read_only_hints,
            permission_policy: self.permission_policy,
        }
    }

    pub(super) fn is_owned_by(&self, caller: &Caller) -> bool {
        self.owner.as_ref().is_some_and(|owner| caller.is(&owner.id))
    }

    fn is_visible_to(&self, caller: &Caller) -> bool {
        let is_offered =
            self.owner.is_none() || self.delegates.iter().any(|each| caller.is(&each.id));
        caller.may(Action::Audit).is_ok() || self.is_owned_by(caller) || is_offered
    }

    /// Whether it has any setting that only the tenant's owners may choose.
    fn is_curated(&self, name: &Name) -> bool {
        self.prefix != ToolOptions::default_prefix(name)
            || !self.declarations.is_empty()
            || self.trust_read_only_hints
            || self.permission_policy.is_some()
            || !self.models.is_empty()
            || self.provider_tools
    }
}

impl Lockgate {
    /// Adds or replaces a connection. Another URL, credential or owner reconnects it. A new MCP
    /// server must answer, and its tools are the first snapshot.
    pub async fn put_connection(
        &self,
        caller: &Caller,
        name: &Name,
        new: NewConnection,
    ) -> Result<Named<Connection>> {
        let (tenant, by) = (&caller.tenant, caller.may(Action::OwnConnections)?);
        let before = self.0.store.object(tenant, Connection::KIND, name.as_str()).await?;
        let earlier = before.as_ref().map(|row| Connection::read(&row.value)).transpose()?;
        if caller.may(Action::Administer).is_err() && new.owner.as_ref() != Some(by) {
            return Err(Error::Forbidden(format!(
                "this token can only set a connection whose `owner` is `{by}`"
            )));
        }
        let (mut connection, mut secret) = self.described(tenant, name, new).await?;
        let is_own = |each: &Connection| each.is_owned_by(caller) && !each.is_curated(name);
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
        let mut edit = self.edit_as(tenant, by).await?;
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
        let leave = self.leave_for_connections();
        let url = leave.resolved_url(&new.url).await.map_err(|why| Error::invalid("url", why))?;
        if let Auth::Oauth(client) = &new.auth {
            client.check(leave).await?;
        }
        let prefix = new.prefix.unwrap_or_else(|| ToolOptions::default_prefix(name));
        ToolOptions::check_prefix(&prefix).map_err(|rule| Error::invalid("prefix", rule))?;
        let secret = Secret { url: url.to_string(), auth: new.auth, grant: Grant::default() };
        secret.header(new.kind)?;
        let (mut owner, mut delegates) = (None, Vec::new());
        if let Some(member) = &new.owner {
            owner = Some(self.person(tenant, "owner", member).await?);
        }
        for member in &new.delegates {
            delegates.push(self.person(tenant, "delegates", member).await?);
        }
        let connection = Connection {
            id: new_name(self.now_ms())?,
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

    pub(crate) async fn person(&self, tenant: &Name, field: &str, name: &Name) -> Result<Person> {
        let member = self.object::<Member>(tenant, name).await?;
        let member =
            member.ok_or_else(|| Error::invalid(field, format!("there is no member `{name}`")))?;
        Ok(Person { name: name.clone(), id: member.id })
    }

    /// A page of those that the caller may see: the tenant's, and their own.
    pub async fn connections(
        &self,
        caller: &Caller,
        after: Option<&Name>,
    ) -> Result<Page<Connection>> {
        caller.may(Action::SeeConnections)?;
        let mut page = self.page::<Connection>(&caller.tenant, after, OBJECTS_IN_A_PAGE).await?;
        page.items.retain(|named| named.value.is_visible_to(caller));
        Ok(page)
    }

    pub async fn connection(&self, caller: &Caller, name: &Name) -> Result<Named<Connection>> {
        caller.may(Action::SeeConnections)?;
        let row = self.0.store.object(&caller.tenant, Connection::KIND, name.as_str()).await?;
        let row = row.ok_or(Error::NotFound("connection"))?;
        let mut value = Connection::read(&row.value)?;
        if !value.is_visible_to(caller) {
            return Err(Error::NotFound("connection"));
        }
        value.auth_settings = self.unseal_secret(&caller.tenant, name, &row)?.auth.settings();
        Ok(Named { name: name.clone(), value })
    }

    /// Runs that are bound to it are refused from now on.
    pub async fn remove_connection(
        &self,
        caller: &Caller,
        name: &Name,
    ) -> Result<Named<Connection>> {
        let by = caller.may(Action::OwnConnections)?;
        let mut edit = self.edit_as(&caller.tenant, by).await?;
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
}

pub(super) fn may_manage(caller: &Caller, connection: &Connection) -> Result<()> {
    match caller.may(Action::Administer) {
        Err(_) if connection.is_owned_by(caller) => Ok(()),
        Err(_) if !connection.is_visible_to(caller) => Err(Error::NotFound("connection")),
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
