//! OAuth for connections: the authorization code flow with PKCE, and refreshing.

use std::{sync::Arc, time::Duration};

use base64::{Engine as _, prelude::BASE64_URL_SAFE_NO_PAD};
use lockgate_api::{Auth, Authorization, Connection, Error, Member, Named, OAuthClient, Result};
use lockgate_gate::{ConnectionKind, Name};
use lockgate_mcp::Fault;
use lockgate_runtime::{
    identity::{Action, Caller, ITSELF},
    outbound::{PrivateAddresses, REQUEST_TIMEOUT},
};
use oauth2::{
    AuthType, AuthUrl, AuthorizationCode, ClientId, ClientSecret, CsrfToken, EndpointNotSet,
    EndpointSet, PkceCodeChallenge, PkceCodeVerifier, RedirectUrl, RefreshToken, RequestTokenError,
    Scope, TokenResponse, TokenUrl,
    basic::{BasicClient, BasicErrorResponseType, BasicRequestTokenError, BasicTokenResponse},
};
use serde::{Deserialize, Serialize};

use super::{
    Connections,
    credential::{Credential, Secret},
    is_owned_by, may_manage,
};
use crate::http::{Guarded, upstream_failed};

const CALLBACK_PATH: &str = "/v1/oauth/callback";
const AUTHORIZATION_MS: u64 = 600_000;
/// A token is renewed this long before it expires, or at half its life if that is later.
const EARLY_MS: u64 = 60_000;
/// Refresh tokens are often good for one use, so only one server may spend it.
const RENEWAL_LEASE_MS: u64 = 2 * REQUEST_TIMEOUT.as_millis() as u64;
const STATE_CONTEXT: &[u8] = b"oauth/state";

type Endpoints =
    BasicClient<EndpointSet, EndpointNotSet, EndpointNotSet, EndpointNotSet, EndpointSet>;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Grant {
    pub tokens: Option<Tokens>,
    pending: Option<Pending>,
    renewing_until_ms: u64,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Tokens {
    pub access: String,
    pub refresh: Option<String>,
    due_at_ms: Option<u64>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Pending {
    state: String,
    verifier: String,
    by: Name,
    /// Absent if the admin token started it.
    member_id: Option<Name>,
    expires_at_ms: u64,
}

pub(super) async fn check_oauth_client(
    client: &OAuthClient,
    addresses: PrivateAddresses,
) -> Result<()> {
    addresses
        .resolved_url(&client.token_url)
        .await
        .map_err(|why| Error::invalid("auth.token_url", why))?;
    // Only a browser goes there.
    let anywhere = PrivateAddresses::Allow.checked_url(&client.authorization_url);
    anywhere.map(drop).map_err(|why| Error::invalid("auth.authorization_url", why))
}

impl Grant {
    pub fn is_due(&self, now_ms: u64) -> bool {
        self.tokens.as_ref().and_then(|tokens| tokens.due_at_ms).is_some_and(|due| now_ms >= due)
    }

    fn access_token(&self) -> Option<&str> {
        self.tokens.as_ref().map(|tokens| tokens.access.as_str())
    }
}

impl Tokens {
    fn of(answer: &BasicTokenResponse, earlier_refresh: Option<String>, now_ms: u64) -> Self {
        let life_ms = answer.expires_in().map(|life| life.as_secs().saturating_mul(1000));
        Self {
            access: answer.access_token().secret().clone(),
            refresh: answer.refresh_token().map(|token| token.secret().clone()).or(earlier_refresh),
            due_at_ms: life_ms.map(|life| now_ms.saturating_add(life - EARLY_MS.min(life / 2))),
        }
    }
}

/// Never the provider's own description, which could quote a token.
fn cause(error: &BasicRequestTokenError<Fault>) -> String {
    match error {
        RequestTokenError::Request(fault) => fault.to_string(),
        RequestTokenError::ServerResponse(answer) => match answer.error() {
            BasicErrorResponseType::Extension(_) => "it refused to issue a token".into(),
            known => format!("it refused to issue a token ({known})"),
        },
        _ => "its answer is not a token".into(),
    }
}

impl Connections {
    /// Starts authorizing a connection. A personal one is authorized by its owner alone.
    pub async fn authorize(&self, caller: &Caller, name: &Name) -> Result<Authorization> {
        let (tenant, by) = (&caller.tenant, caller.may(Action::OwnConnections)?);
        let subject = self.keys.seal(STATE_CONTEXT, format!("{tenant}/{name}").as_bytes())?;
        let (state, expires_at_ms) =
            (BASE64_URL_SAFE_NO_PAD.encode(subject), self.clock.now_ms() + AUTHORIZATION_MS);
        let start = |connection: &mut Connection, secret: &mut Secret| {
            may_manage(caller, connection)?;
            if connection.owner.is_some() && !is_owned_by(connection, caller) {
                return Err(Error::Forbidden(
                    "only its owner can authorize a personal connection".into(),
                ));
            }
            let (endpoints, client) = self.endpoints(secret)?;
            let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
            let mut request = endpoints
                .authorize_url(|| CsrfToken::new(state.clone()))
                .add_scopes(client.scopes.iter().cloned().map(Scope::new))
                .set_pkce_challenge(challenge);
            if let Some(resource) = resource(connection, secret) {
                request = request.add_extra_param("resource", resource);
            }
            let authorization_url = request.url().0.into();
            secret.grant.pending = Some(Pending {
                state,
                verifier: verifier.into_secret(),
                by: by.clone(),
                member_id: caller.member().map(|own| own.member.id.clone()),
                expires_at_ms,
            });
            Ok(Authorization { authorization_url, expires_at_ms })
        };
        Ok(self.change_connection(tenant, by, name, start).await?.1)
    }

    /// Takes what the provider sent the browser back with. `state` is the proof of who started it.
    pub async fn finish_authorization(
        self: &Arc<Self>,
        state: &str,
        code: &str,
    ) -> Result<Named<Connection>> {
        let unknown = || Error::invalid("state", "it is unknown, used or expired; start again");
        let subject = BASE64_URL_SAFE_NO_PAD.decode(state).ok();
        let subject = subject.and_then(|subject| {
            String::from_utf8(self.keys.unseal(STATE_CONTEXT, &subject).ok()?).ok()
        });
        let names = subject.as_ref().and_then(|subject| subject.split_once('/'));
        let names = names.and_then(|(tenant, name)| tenant.parse().ok().zip(name.parse().ok()));
        let (tenant, name): (Name, Name) = names.ok_or_else(unknown)?;
        let claim = |_: &mut Connection, secret: &mut Secret| {
            let is_it = |pending: &mut Pending| {
                pending.state == state && self.clock.now_ms() < pending.expires_at_ms
            };
            Ok((secret.grant.pending.take_if(is_it).ok_or_else(unknown)?, secret.clone()))
        };
        let (before, (pending, secret)) =
            self.change_connection(&tenant, &Name::constant(ITSELF), &name, claim).await?;
        self.require_starter_may_finish(&tenant, &pending, &before.value).await?;
        let (endpoints, http) = (self.endpoints(&secret)?.0, Guarded(self.connection_client()?));
        let mut request = endpoints
            .exchange_code(AuthorizationCode::new(code.into()))
            .set_pkce_verifier(PkceCodeVerifier::new(pending.verifier));
        if let Some(resource) = resource(&before.value, &secret) {
            request = request.add_extra_param("resource", resource);
        }
        let answer = request
            .request_async(&http)
            .await
            .map_err(|error| upstream_failed(&name, cause(&error)))?;
        let keep = |connection: &mut Connection, secret: &mut Secret| {
            if (&connection.id, connection.generation)
                != (&before.value.id, before.value.generation)
            {
                return Err(Error::Conflict(
                    "the connection changed meanwhile; start again".into(),
                ));
            }
            secret.grant = Grant {
                tokens: Some(Tokens::of(&answer, None, self.clock.now_ms())),
                ..Grant::default()
            };
            connection.generation += 1;
            Ok(())
        };
        let (connected, ()) = self.change_connection(&tenant, &pending.by, &name, keep).await?;
        if connected.value.kind == ConnectionKind::Mcp && connected.value.snapshot_digest.is_none()
        {
            return self.refresh_as(&tenant, &pending.by, &name).await;
        }
        Ok(connected)
    }

    /// A link stops working when the member who made it is removed, or loses the role for it.
    async fn require_starter_may_finish(
        &self,
        tenant: &Name,
        pending: &Pending,
        connection: &Connection,
    ) -> Result<()> {
        let Some(id) = &pending.member_id else { return Ok(()) };
        let member = self.objects.object::<Member>(tenant, &pending.by).await?;
        let may_finish = member.filter(|member| member.id == *id).is_some_and(|member| {
            let starter = Caller::of_member(tenant.clone(), pending.by.clone(), member);
            starter.may(Action::OwnConnections).is_ok() && may_manage(&starter, connection).is_ok()
        });
        may_finish.then_some(()).ok_or_else(|| {
            Error::Forbidden(format!("`{}` may not authorize this connection any more", pending.by))
        })
    }

    /// Replaces the tokens of `due`, unless another server does. It goes on if its caller leaves,
    /// or a new refresh token could be lost.
    pub(super) async fn renew_tokens(
        self: &Arc<Self>,
        tenant: &Name,
        name: &Name,
        due: Grant,
    ) -> Result<()> {
        let (this, tenant, name) = (Arc::clone(self), tenant.clone(), name.clone());
        self.tasks.spawn(async move { this.renew(&tenant, &name, &due).await }).await?
    }

    async fn renew(&self, tenant: &Name, name: &Name, due: &Grant) -> Result<()> {
        let itself = Name::constant(ITSELF);
        let (connection, secret) = loop {
            let lease = |_: &mut Connection, secret: &mut Secret| {
                let is_free = self.clock.now_ms() >= secret.grant.renewing_until_ms;
                let is_due = secret.grant.access_token() == due.access_token()
                    && secret.grant.is_due(self.clock.now_ms());
                if is_free && is_due {
                    secret.grant.renewing_until_ms = self.clock.now_ms() + RENEWAL_LEASE_MS;
                }
                Ok(is_due.then(|| is_free.then(|| secret.clone())))
            };
            match self.change_connection(tenant, &itself, name, lease).await? {
                (_, None) => return Ok(()),
                (_, Some(None)) => tokio::time::sleep(Duration::from_millis(100)).await,
                (connection, Some(Some(secret))) => break (connection.value, secret),
            }
        };
        let renewed = self.ask_for_tokens(name, &connection, &secret).await;
        let keep = |_: &mut Connection, secret: &mut Secret| {
            if secret.grant.access_token() == due.access_token() {
                secret.grant.renewing_until_ms = 0;
                if let Ok(tokens) = &renewed {
                    secret.grant.tokens.clone_from(tokens);
                }
            }
            Ok(())
        };
        self.change_connection(tenant, &itself, name, keep).await?;
        renewed.map(drop)
    }

    /// `None` if the grant is over, and a person must authorize again.
    async fn ask_for_tokens(
        &self,
        name: &Name,
        connection: &Connection,
        secret: &Secret,
    ) -> Result<Option<Tokens>> {
        let refresh = secret.grant.tokens.as_ref().and_then(|tokens| tokens.refresh.clone());
        let Some(token) = refresh.clone().map(RefreshToken::new) else { return Ok(None) };
        let (endpoints, http) = (self.endpoints(secret)?.0, Guarded(self.connection_client()?));
        let mut request = endpoints.exchange_refresh_token(&token);
        if let Some(resource) = resource(connection, secret) {
            request = request.add_extra_param("resource", resource);
        }
        match request.request_async(&http).await {
            Ok(answer) => Ok(Some(Tokens::of(&answer, refresh, self.clock.now_ms()))),
            Err(RequestTokenError::ServerResponse(answer))
                if *answer.error() == BasicErrorResponseType::InvalidGrant =>
            {
                Ok(None)
            }
            Err(error) => Err(upstream_failed(name, cause(&error))),
        }
    }

    /// Scrubs a server's fault. If it refused an OAuth token, that is due for renewal.
    pub(crate) async fn note_fault(
        &self,
        tenant: &Name,
        credential: &Credential,
        fault: Fault,
    ) -> Fault {
        if let Some(refused) = credential.grant.access_token().filter(|_| fault.is_unauthorized) {
            let expire = |_: &mut Connection, secret: &mut Secret| {
                if let Some(tokens) =
                    secret.grant.tokens.as_mut().filter(|tokens| tokens.access == refused)
                {
                    tokens.due_at_ms = Some(0);
                }
                Ok(())
            };
            // If this fails, the next refusal tries again.
            drop(
                self.change_connection(
                    tenant,
                    &Name::constant(ITSELF),
                    &credential.connection.name,
                    expire,
                )
                .await,
            );
        }
        credential.scrubber.fault(fault)
    }

    fn endpoints<'a>(&self, secret: &'a Secret) -> Result<(Endpoints, &'a OAuthClient)> {
        let Auth::Oauth(client) = &secret.auth else {
            return Err(Error::Conflict("this connection does not use OAuth".into()));
        };
        let token_url = self.addresses.checked_url(&client.token_url);
        let callback = format!("{}{CALLBACK_PATH}", self.public_url.trim_end_matches('/'));
        let mut endpoints = BasicClient::new(ClientId::new(client.client_id.clone()))
            .set_auth_uri(AuthUrl::new(client.authorization_url.clone()).map_err(Error::damaged)?)
            .set_token_uri(TokenUrl::from_url(
                token_url.map_err(|why| Error::invalid("auth.token_url", why))?,
            ))
            .set_redirect_uri(
                RedirectUrl::new(callback).map_err(|why| Error::invalid("public_url", why))?,
            )
            .set_auth_type(if client.client_secret_in_body {
                AuthType::RequestBody
            } else {
                AuthType::BasicAuth
            });
        if let Some(secret) = &client.client_secret {
            endpoints = endpoints.set_client_secret(ClientSecret::new(secret.clone()));
        }
        Ok((endpoints, client))
    }
}

/// MCP asks that a token be tied to its server (RFC 8707).
fn resource(connection: &Connection, secret: &Secret) -> Option<String> {
    let without_query = secret.url.split(['?', '#']).next()?;
    (connection.kind == ConnectionKind::Mcp).then(|| without_query.into())
}
