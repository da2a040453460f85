//! What a connection keeps sealed, and how that goes on a request.

use std::sync::Arc;

use base64::{Engine as _, prelude::BASE64_STANDARD};
use lockgate_api::{Auth, Connection, Error, Named, Result};
use lockgate_gate::{ConnectionKind, ConnectionStatus, Name};
use lockgate_runtime::objects::{Edit, Object};
use lockgate_store::ObjectRecord;
use reqwest::{
    Method, RequestBuilder, Url,
    header::{AUTHORIZATION, HeaderName, HeaderValue},
};
use serde::{Deserialize, Serialize};

use super::{Connections, oauth::Grant};
use crate::scrub::{SECRET_BYTES_MIN, Scrubber};

/// What GitHub takes beside a token. Most other forges take any name.
const GIT_USERNAME: &str = "x-access-token";
/// Some MCP servers put their key in the URL. A part this long, of letters and digits, is taken for one.
const URL_SECRET_BYTES_MIN: usize = 20;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Secret {
    pub url: String,
    pub auth: Auth,
    pub grant: Grant,
}

/// A connection's secret, unsealed and ready to use.
pub(crate) struct Credential {
    pub connection: Named<Connection>,
    pub url: Url,
    pub header: Option<(HeaderName, HeaderValue)>,
    pub scrubber: Arc<Scrubber>,
    pub grant: Grant,
}

impl Secret {
    /// For a connection that is not disabled.
    pub fn status(&self) -> ConnectionStatus {
        match (&self.auth, &self.grant.tokens) {
            (Auth::Oauth(_), None) => ConnectionStatus::NeedsAuthorization,
            _ => ConnectionStatus::Active,
        }
    }

    pub fn header(&self, kind: ConnectionKind) -> Result<Option<(HeaderName, HeaderValue)>> {
        let (token, header, username) = match (&self.auth, &self.grant.tokens) {
            (Auth::Static { credential, header, username }, _) => {
                if credential.trim().len() < SECRET_BYTES_MIN {
                    let problem = format!(
                        "under {SECRET_BYTES_MIN} bytes, it could not be told from other text"
                    );
                    return Err(Error::invalid("auth.credential", problem));
                }
                let by_kind = (kind == ConnectionKind::Anthropic && username.is_none())
                    .then_some("x-api-key");
                (credential.trim(), header.as_deref().or(by_kind), username.as_deref())
            }
            (Auth::Oauth(_), Some(tokens)) => (tokens.access.as_str(), None, None),
            _ => return Ok(None),
        };
        let (name, value) =
            match (header, username.or((kind == ConnectionKind::Git).then_some(GIT_USERNAME))) {
                (Some(name), _) => (
                    name.parse().map_err(|error| Error::invalid("auth.header", error))?,
                    token.into(),
                ),
                (None, Some(user)) => (
                    AUTHORIZATION,
                    format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{token}"))),
                ),
                (None, None) => (AUTHORIZATION, format!("Bearer {token}")),
            };
        let mut value = HeaderValue::try_from(value)
            .map_err(|_| Error::invalid("auth.credential", "it holds a control character"))?;
        value.set_sensitive(true);
        Ok(Some((name, value)))
    }

    pub fn scrubber(&self, kind: ConnectionKind) -> Result<Scrubber> {
        let mut secrets: Vec<&str> = match &self.auth {
            Auth::None => Vec::new(),
            // A header's whole value may be a scheme and then the secret itself.
            Auth::Static { credential, .. } => [credential.trim()]
                .into_iter()
                .chain(credential.split_whitespace().last())
                .collect(),
            Auth::Oauth(client) => client.client_secret.as_deref().into_iter().collect(),
        };
        if let Some(tokens) = &self.grant.tokens {
            secrets.extend([&tokens.access].into_iter().chain(&tokens.refresh).map(String::as_str));
        }
        let parts = self.url.split(['/', '?', '&', '=']).skip(3);
        secrets.extend(parts.filter(|part| {
            kind == ConnectionKind::Mcp
                && part.len() >= URL_SECRET_BYTES_MIN
                && part.contains(|c: char| c.is_ascii_digit())
        }));
        Scrubber::new(secrets)
    }
}

impl Connections {
    /// A request to a path beneath the connection's URL.
    pub(crate) fn request_to(
        &self,
        credential: &Credential,
        method: Method,
        path: &[&str],
    ) -> Result<RequestBuilder> {
        let mut url = credential.url.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(path);
        }
        let timeout = std::time::Duration::from_secs(self.broker_limits.stream_seconds.into());
        let request = self.connection_client()?.request(method, url).timeout(timeout);
        Ok(request.headers(credential.header.clone().into_iter().collect()))
    }

    pub(super) fn ready(
        &self,
        connection: Named<Connection>,
        secret: Secret,
    ) -> Result<Credential> {
        let kind = connection.value.kind;
        // Again, since the operator may have withdrawn their leave.
        let url = self.addresses.checked_url(&secret.url);
        Ok(Credential {
            url: url.map_err(|why| Error::invalid("url", why))?,
            header: secret.header(kind)?,
            scrubber: Arc::new(secret.scrubber(kind)?),
            grant: secret.grant,
            connection,
        })
    }

    pub(super) fn seal_secret(
        &self,
        tenant: &Name,
        name: &Name,
        secret: &Secret,
    ) -> Result<Vec<u8>> {
        self.keys
            .seal(&seal_context(tenant, name), &serde_json::to_vec(secret).map_err(Error::damaged)?)
    }

    pub(super) fn unseal_secret(
        &self,
        tenant: &Name,
        name: &Name,
        row: &ObjectRecord,
    ) -> Result<Secret> {
        let plain = self
            .keys
            .unseal(&seal_context(tenant, name), row.secret.as_deref().unwrap_or_default())?;
        serde_json::from_slice(&plain)
            .map_err(|_| Error::damaged("a connection's secret cannot be read"))
    }

    /// Changes a connection under its tenant's lock. Only a change to its visible part is logged.
    pub(super) async fn change_connection<T>(
        &self,
        tenant: &Name,
        by: &Name,
        name: &Name,
        change: impl FnOnce(&mut Connection, &mut Secret) -> Result<T>,
    ) -> Result<(Named<Connection>, T)> {
        let mut edit: Edit = self.objects.edit(tenant, by).await?;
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
}

fn seal_context(tenant: &Name, name: &Name) -> Vec<u8> {
    format!("connection/{tenant}/{name}").into_bytes()
}
