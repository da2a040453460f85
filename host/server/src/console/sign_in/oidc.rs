//! Signing in with OpenID Connect: the code flow with PKCE. It finds a member, and never makes one.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use base64::{Engine as _, prelude::BASE64_URL_SAFE_NO_PAD};
use lockgate_api::{Error, Member, Result};
use lockgate_broker::Guarded;
use lockgate_gate::{Digest, Name};
use lockgate_runtime::{
    identity::Caller,
    outbound::{PrivateAddresses, REQUEST_TIMEOUT},
};
use openidconnect::{
    AuthType, AuthorizationCode, ClientId, ClientSecret, CsrfToken, EndpointMaybeSet,
    EndpointNotSet, EndpointSet, IssuerUrl, Nonce, OAuth2TokenResponse, PkceCodeChallenge,
    PkceCodeVerifier, RedirectUrl, Scope, TokenResponse,
    core::{
        CoreAuthenticationFlow, CoreClient, CoreClientAuthMethod, CoreProviderMetadata,
        CoreTokenResponse, CoreUserInfoClaims,
    },
};
use serde::{Deserialize, Serialize};
use tokio::{
    sync::{Mutex, Semaphore},
    time::timeout,
};
use url::{Host, Url};

use super::sessions::{Proof, Session, SignIn};

const FLOW_MS: u64 = 600_000;
const FLOW_CONTEXT: &[u8] = b"oidc/flow";
/// Anyone can start a sign-in, so that takes the provider's configuration from memory.
const CONFIGURATION_AGE: Duration = Duration::from_secs(60);
/// Finishing one asks the provider. The rest wait their turn.
const SIGN_INS_AT_ONCE: usize = 16;

type Client = CoreClient<
    EndpointSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointMaybeSet,
    EndpointMaybeSet,
>;

/// The claim that a member's `oidc` is held against.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OidcClaim {
    /// Only one that the provider says is verified.
    #[default]
    Email,
    Sub,
}

#[derive(Clone)]
pub struct OidcProvider {
    issuer: IssuerUrl,
    client_id: ClientId,
    client_secret: Option<ClientSecret>,
    claim: OidcClaim,
    http: reqwest::Client,
    recent: Arc<Mutex<Option<(Instant, Client)>>>,
    permits: Arc<Semaphore>,
}

pub struct OidcStart {
    /// Where to send the browser.
    pub url: String,
    /// For that browser alone to keep, and to bring back.
    pub flow: String,
}

/// What the provider sent the browser back with.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OidcAnswer {
    pub state: String,
    pub code: String,
}

#[derive(Serialize, Deserialize)]
struct Flow {
    tenant: Name,
    state: CsrfToken,
    nonce: Nonce,
    verifier: PkceCodeVerifier,
    expires_at_ms: u64,
}

impl OidcProvider {
    pub fn new(
        issuer: &str,
        client_id: &str,
        client_secret: Option<&str>,
        claim: OidcClaim,
    ) -> Result<Self> {
        let issuer = IssuerUrl::new(issuer.into()).ok().filter(|issuer| is_safe(issuer.url()));
        Ok(Self {
            issuer: issuer.ok_or_else(|| {
                Error::invalid("issuer", "expected an https:// URL, or http:// on loopback")
            })?,
            client_id: ClientId::new(client_id.into()),
            client_secret: client_secret.map(|secret| ClientSecret::new(secret.into())),
            claim,
            // The operator chose the address.
            http: PrivateAddresses::Allow.client()?,
            recent: Arc::default(),
            permits: Arc::new(Semaphore::new(SIGN_INS_AT_ONCE)),
        })
    }

    /// Under another issuer or claim, the same identity is someone else.
    pub(super) fn digest(&self) -> Digest {
        Digest::of_parts(&[self.issuer.as_bytes(), &[u8::from(self.claim == OidcClaim::Sub)]])
    }

    async fn recent_client(&self, public_url: &str) -> Result<Client> {
        let mut recent = timeout(REQUEST_TIMEOUT, self.recent.lock()).await.map_err(|_| busy())?;
        match recent.as_ref().filter(|(read, _)| read.elapsed() < CONFIGURATION_AGE) {
            Some((_, client)) => Ok(client.clone()),
            None => Ok(recent.insert((Instant::now(), self.client(public_url).await?)).1.clone()),
        }
    }

    /// With the provider's keys as they are now.
    async fn client(&self, public_url: &str) -> Result<Client> {
        let found =
            CoreProviderMetadata::discover_async(self.issuer.clone(), &Guarded(&self.http)).await;
        let found = found.map_err(|error| failed("its configuration cannot be read", &error))?;
        let endpoints = [
            Some(found.authorization_endpoint().url()),
            found.token_endpoint().map(|url| url.url()),
        ];
        if !endpoints.into_iter().flatten().all(is_safe) {
            return Err(Error::Upstream(
                "the identity provider has an endpoint without TLS".into(),
            ));
        }
        let takes_basic = found
            .token_endpoint_auth_methods_supported()
            .is_none_or(|methods| methods.contains(&CoreClientAuthMethod::ClientSecretBasic));
        let back = RedirectUrl::new(format!("{public_url}/"))
            .map_err(|why| Error::invalid("public_url", why))?;
        Ok(CoreClient::from_provider_metadata(
            found,
            self.client_id.clone(),
            self.client_secret.clone(),
        )
        .set_auth_type(if takes_basic { AuthType::BasicAuth } else { AuthType::RequestBody })
        .set_redirect_uri(back))
    }

    async fn identity_in(
        &self,
        client: &Client,
        tokens: &CoreTokenResponse,
        nonce: &Nonce,
    ) -> Result<String> {
        let token = tokens
            .id_token()
            .ok_or_else(|| Error::Upstream("the identity provider gave no ID token".into()))?;
        let claims = token
            .claims(&client.id_token_verifier(), nonce)
            .map_err(|error| failed("its ID token is not valid", &error))?;
        if self.claim == OidcClaim::Sub {
            return Ok(claims.subject().to_string());
        }
        let (mut email, mut is_verified) = (claims.email().cloned(), claims.email_verified());
        if email.is_none()
            && let Ok(request) =
                client.user_info(tokens.access_token().clone(), Some(claims.subject().clone()))
        {
            let more: CoreUserInfoClaims = request
                .request_async(&Guarded(&self.http))
                .await
                .map_err(|error| failed("it did not say who this is", &error))?;
            (email, is_verified) = (more.email().cloned(), more.email_verified());
        }
        let email = email.filter(|_| is_verified == Some(true)).map(|email| email.to_string());
        email.ok_or_else(|| {
            Error::Forbidden("the identity provider gave no verified email address".into())
        })
    }
}

fn busy() -> Error {
    Error::Unavailable("too many sign-ins wait for the identity provider".into())
}

fn is_safe(url: &Url) -> bool {
    let is_loopback = match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    };
    url.scheme() == "https" || (url.scheme() == "http" && is_loopback)
}

/// Anyone may ask, so the cause stays in the log.
fn failed(what: &str, error: &dyn std::error::Error) -> Error {
    let causes = std::iter::successors(Some(error), |error| error.source());
    tracing::warn!(
        "OpenID Connect: {what}: {:?}",
        causes.map(|cause| cause.to_string()).collect::<Vec<_>>().join(": ")
    );
    Error::Upstream(format!("the identity provider failed: {what}; the server's log has more"))
}

impl SignIn {
    pub fn offers_oidc(&self) -> bool {
        self.oidc.is_some()
    }

    /// The tenant is named first, so that another's owner cannot draw a person into theirs.
    pub async fn start_oidc(&self, tenant: Option<Name>) -> Result<OidcStart> {
        let provider = self.provider()?;
        let (client, (challenge, verifier)) = (
            provider.recent_client(&self.public_url).await?,
            PkceCodeChallenge::new_random_sha256(),
        );
        let (url, state, nonce) = client
            .authorize_url(
                CoreAuthenticationFlow::AuthorizationCode,
                CsrfToken::new_random,
                Nonce::new_random,
            )
            .add_scopes((provider.claim == OidcClaim::Email).then(|| Scope::new("email".into())))
            .set_pkce_challenge(challenge)
            .url();
        let tenant = tenant.unwrap_or(Caller::admin().tenant);
        let flow =
            Flow { tenant, state, nonce, verifier, expires_at_ms: self.clock.now_ms() + FLOW_MS };
        let sealed =
            self.keys.seal(FLOW_CONTEXT, &serde_json::to_vec(&flow).map_err(Error::damaged)?)?;
        Ok(OidcStart { url: url.into(), flow: BASE64_URL_SAFE_NO_PAD.encode(sealed) })
    }

    pub async fn sign_in_with_oidc(&self, flow: &str, answer: OidcAnswer) -> Result<Session> {
        let provider = self.provider()?;
        let plain = BASE64_URL_SAFE_NO_PAD
            .decode(flow)
            .ok()
            .and_then(|sealed| self.keys.unseal(FLOW_CONTEXT, &sealed).ok());
        let flow =
            plain.and_then(|plain| serde_json::from_slice::<Flow>(&plain).ok()).filter(|flow| {
                Digest::of(flow.state.secret()) == Digest::of(&answer.state)
                    && self.clock.now_ms() < flow.expires_at_ms
            });
        let Flow { tenant, nonce, verifier, .. } = flow.ok_or_else(|| {
            Error::Forbidden(
                "this sign-in was not started in this browser, or took too long; start again"
                    .into(),
            )
        })?;
        let _permit =
            timeout(REQUEST_TIMEOUT, provider.permits.acquire()).await.map_err(|_| busy())?;
        let client = provider.client(&self.public_url).await?;
        let tokens = client
            .exchange_code(AuthorizationCode::new(answer.code))
            .map_err(|error| failed("it has no token endpoint", &error))?
            .set_pkce_verifier(verifier)
            .request_async(&Guarded(&provider.http))
            .await
            .map_err(|error| failed("it gave no token for the code", &error))?;
        let given = provider.identity_in(&client, &tokens, &nonce).await?;

        let is_theirs = |identity: &String| {
            *identity == given
                || (provider.claim == OidcClaim::Email && identity.eq_ignore_ascii_case(&given))
        };
        let members = self.objects.page::<Member>(&tenant, None, u64::MAX).await?.items;
        let found = members.into_iter().find_map(|member| {
            Some((member.name, member.value.id, member.value.oidc.filter(is_theirs)?))
        });
        let (name, member_id, identity) = found.ok_or_else(|| {
            Error::Forbidden(format!(
                "no member of `{tenant}` signs in as {given:.200}; ask an owner to add you"
            ))
        })?;
        self.open_session(&Proof::Oidc {
            tenant,
            name,
            member_id,
            provider: provider.digest(),
            identity,
        })
        .await
    }

    fn provider(&self) -> Result<&OidcProvider> {
        self.oidc.as_ref().ok_or(Error::NotFound("identity provider"))
    }
}
