//! Adds a connection, or replaces one and keeps what the replacement must not reset.

use lockgate_api::{Auth, Connection, Error, Named, NewConnection, Result};
use lockgate_gate::{ConnectionKind, ConnectionStatus, Name};
use lockgate_mcp::ToolOptions;
use lockgate_runtime::{
    identity::{Action, Caller},
    objects::{Object, new_name},
};

use super::{
    Connections,
    access::is_owned_by,
    credential::Secret,
    oauth::{Grant, check_oauth_client},
};

impl Connections {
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
        let (mut connection, mut secret) = self.build_connection(tenant, name, new).await?;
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
            self.ensure_snapshot(tenant, name, &mut connection, &secret).await?;
        }
        let mut edit = self.objects.edit(tenant, by).await?;
        if edit.tx.object(Connection::KIND, name.as_str()).await? != before {
            return Err(Error::Changed("connection"));
        }
        edit.put(name, connection, Some(self.seal_secret(tenant, name, &secret)?)).await
    }

    async fn build_connection(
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
}

/// Whether the connection has any setting that only the tenant's owners may choose.
fn is_curated(connection: &Connection, name: &Name) -> bool {
    connection.prefix != ToolOptions::default_prefix(name)
        || !connection.declarations.is_empty()
        || connection.trust_read_only_hints
        || connection.permission_policy.is_some()
        || !connection.models.is_empty()
        || connection.provider_tools
}

/// Copies what a replacement must not reset. The same server keeps its snapshot until a refresh.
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

#[cfg(test)]
mod tests {
    use lockgate_gate::{Digest, Person};
    use serde_json::json;

    use super::*;

    fn fresh() -> (Connection, Secret) {
        let connection = json!({
            "id": "new", "kind": "mcp", "origin": "", "auth": "none", "status": "active",
            "generation": 1, "delegates": [], "prefix": "", "declarations": {}, "models": {},
            "trust_read_only_hints": false, "provider_tools": false, "needs_max_tokens": false,
            "snapshot": 0, "drifted": false,
        });
        let secret = Secret {
            url: "https://example.com/".into(),
            auth: Auth::None,
            grant: Grant::default(),
        };
        (serde_json::from_value(connection).unwrap(), secret)
    }

    #[test]
    fn a_replacement_keeps_the_grant_and_the_snapshot_only_while_they_still_apply() {
        type Change = fn(&mut Connection, &mut Secret);
        let cases: [(&str, Change, bool, bool); 5] = [
            ("prefix", |new, _| new.prefix = "other_".into(), true, true),
            (
                "owner",
                |new, _| {
                    new.owner =
                        Some(Person { name: Name::constant("ada"), id: Name::constant("a1") })
                },
                false,
                true,
            ),
            (
                "auth",
                |_, new| {
                    new.auth =
                        Auth::Static { credential: "secret".into(), header: None, username: None }
                },
                false,
                true,
            ),
            ("url", |_, new| new.url.push('2'), false, false),
            ("kind", |new, _| new.kind = ConnectionKind::Git, false, false),
        ];
        for (changed, change, keeps_grant, keeps_snapshot) in cases {
            let (mut old, mut old_secret) = fresh();
            (old.id, old.generation, old.status) =
                (Name::constant("old"), 7, ConnectionStatus::Disabled);
            (old.snapshot, old.snapshot_digest, old.drifted) = (3, Some(Digest::of("tools")), true);
            old_secret.grant.tokens = serde_json::from_value(json!({"access": "token"})).unwrap();
            let (mut new, mut secret) = fresh();
            change(&mut new, &mut secret);
            carry_over((old, old_secret), &mut new, &mut secret);

            assert_eq!(
                (new.id.as_str(), new.snapshot, new.status),
                ("old", 3, ConnectionStatus::Disabled),
                "{changed}"
            );
            assert_eq!(secret.grant.tokens.is_some(), keeps_grant, "{changed}");
            assert_eq!(new.generation, if keeps_grant { 7 } else { 8 }, "{changed}");
            assert_eq!(
                [new.snapshot_digest.is_some(), new.drifted],
                [keeps_snapshot; 2],
                "{changed}"
            );
        }
    }
}
