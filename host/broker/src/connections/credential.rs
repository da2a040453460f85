//! A connection's sealed secret, and how it is added to a request.

use std::{sync::Arc, time::Duration};

use base64::{Engine as _, prelude::BASE64_STANDARD};
use lockgate_api::{Auth, Connection, Error, Named, Result};
use lockgate_gate::{ConnectionKind, ConnectionStatus, Name};

use lockgate_store::ObjectRecord;
use reqwest::{
    Method, RequestBuilder, Url,
    header::{AUTHORIZATION, HeaderName, HeaderValue},
};
use serde::{Deserialize, Serialize};

use super::{Connections, oauth::Grant};
use crate::scrub::{SECRET_BYTES_MIN, Scrubber};

/// The user name that GitHub expects with a token. Most other git hosts accept any name.
const GIT_USERNAME: &str = "x-access-token";
/// Some MCP servers put their key in the URL. A part this long that has a digit is treated as one.
const URL_SECRET_BYTES_MIN: usize = 20;
const MCP_HEADERS: [&str; 3] = ["accept", "last-event-id", "mcp-session-id"];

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
    /// The status of a connection with this secret, unless it is disabled.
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
                (Some(name), _)
                    if kind == ConnectionKind::Mcp
                        && MCP_HEADERS.iter().any(|own| name.eq_ignore_ascii_case(own)) =>
                {
                    return Err(Error::invalid("auth.header", "MCP uses that header itself"));
                }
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
    /// Builds an authenticated request to a path beneath the connection's URL.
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
        let timeout = Duration::from_secs(self.broker_limits.stream_seconds.into());
        let request = self.connection_client()?.request(method, url).timeout(timeout);
        Ok(request.headers(credential.header.clone().into_iter().collect()))
    }

    pub(super) fn build_credential(
        &self,
        connection: Named<Connection>,
        secret: Secret,
    ) -> Result<Credential> {
        let kind = connection.value.kind;
        // The URL is checked again, since the operator may have stopped allowing private addresses.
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
        let sealed =
            row.secret.as_deref().ok_or_else(|| Error::damaged("a connection has no secret"))?;
        let plain = self.keys.unseal(&seal_context(tenant, name), sealed)?;
        serde_json::from_slice(&plain)
            .map_err(|_| Error::damaged("a connection's secret cannot be read"))
    }
}

fn seal_context(tenant: &Name, name: &Name) -> Vec<u8> {
    format!("connection/{tenant}/{name}").into_bytes()
}

#[cfg(test)]
mod tests {
    use lockgate_gate::ConnectionKind::*;

    use super::*;

    #[test]
    fn a_static_credential_goes_in_the_header_that_its_server_expects() {
        for (kind, credential, header, username, expected) in [
            (Mcp, " secret\n", None, None, Some("authorization: Bearer secret")),
            (Mcp, " short\n", None, None, None),
            (Mcp, "sec\nret", None, None, None),
            (Mcp, "secret", Some("Mcp-Session-Id"), None, None),
            (Anthropic, "secret", None, None, Some("x-api-key: secret")),
            (Anthropic, "secret", Some("Api-Key"), None, Some("api-key: secret")),
            (Anthropic, "secret", Some("api key"), None, None),
            (Anthropic, "secret", None, Some("me"), Some("authorization: Basic bWU6c2VjcmV0")),
            (Git, "secret", None, None, Some("authorization: Basic eC1hY2Nlc3MtdG9rZW46c2VjcmV0")),
        ] {
            let auth = Auth::Static {
                credential: credential.into(),
                header: header.map(Into::into),
                username: username.map(Into::into),
            };
            let secret = Secret { url: String::new(), auth, grant: Grant::default() };
            let line = secret.header(kind).ok().map(|header| {
                let (name, value) = header.unwrap();
                assert!(value.is_sensitive());
                format!("{name}: {}", value.to_str().unwrap())
            });
            assert_eq!(line.as_deref(), expected, "{kind:?} {credential:?}");
        }
    }

    #[test]
    fn a_long_part_of_an_mcp_url_with_a_digit_is_a_secret() {
        for (kind, part, is_secret) in [
            (Mcp, "abcdefghijklmnopqrs1", true),
            (Mcp, "abcdefghijklmnopqr1", false),
            (Mcp, "abcdefghijklmnopqrst", false),
            (Git, "abcdefghijklmnopqrs1", false),
        ] {
            let secret = Secret {
                url: format!("https://example.com/{part}/mcp"),
                auth: Auth::None,
                grant: Grant::default(),
            };
            assert_eq!(
                secret.scrubber(kind).unwrap().text(part) != part,
                is_secret,
                "{kind:?} {part}"
            );
        }
    }
}
