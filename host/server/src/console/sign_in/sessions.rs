//! Console sessions. Each stands for a token or an identity, which is checked again at every request.

use std::{fmt, sync::Arc, time::Duration};

use async_trait::async_trait;
use lockgate_api::{Error, Member, Result};
use lockgate_gate::{Digest, Name};
use lockgate_runtime::{
    Clock, Runtime,
    identity::{Action, Authenticator, Caller, OpenSession, random_secret},
    objects::Objects,
    secrets::Keys,
};
use lockgate_store::Store;
use serde::{Deserialize, Serialize};

use super::oidc::OidcProvider;

pub const SESSION_LIFE: Duration = Duration::from_secs(12 * 3600);
/// Short, because the link is in the server's log.
const LINK_LIFE: Duration = Duration::from_secs(15 * 60);

/// Opens, checks and closes console sessions.
pub struct SignIn {
    pub(super) store: Arc<Store>,
    pub(super) keys: Arc<Keys>,
    pub(super) clock: Clock,
    pub(super) objects: Arc<Objects>,
    pub(super) authenticator: Arc<Authenticator>,
    pub(super) admin_token: Option<Digest>,
    pub(super) oidc: Option<OidcProvider>,
    pub(super) public_url: String,
}

/// Two secrets, each useless alone. A browser sends a cookie to every port of its host, where an
/// agent's own server may listen, so the key is kept where only the console's pages can read it.
#[derive(Clone)]
pub struct Session {
    pub cookie: String,
    pub key: String,
}

/// What a session or a link stands for.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Proof {
    AdminToken(Digest),
    MemberToken { tenant: Name, name: Name, digest: Digest },
    Oidc { tenant: Name, name: Name, member_id: Name, provider: Digest, identity: String },
}

struct StoredSession {
    sign_in: Arc<SignIn>,
    digest: Digest,
}

impl Session {
    fn digest(&self) -> Digest {
        Digest::of_parts(&[b"session", self.cookie.as_bytes(), self.key.as_bytes()])
    }
}

fn digest_of_link(link: &str) -> Digest {
    Digest::of_parts(&[b"link", link.as_bytes()])
}

impl SignIn {
    pub(crate) fn new(
        runtime: &Runtime,
        oidc: Option<OidcProvider>,
        public_url: String,
    ) -> Arc<Self> {
        Arc::new(Self {
            store: Arc::clone(&runtime.core.store),
            keys: Arc::clone(&runtime.core.keys),
            clock: runtime.core.config.clock.clone(),
            objects: Arc::clone(&runtime.core.objects),
            authenticator: Arc::clone(&runtime.authenticator),
            admin_token: runtime.core.config.admin_token,
            oidc,
            public_url,
        })
    }

    /// The session ends when its token does.
    pub async fn sign_in_with_token(&self, token: &str) -> Result<Session> {
        self.open_session(&self.proof_of(&self.authenticator.admit(token, None).await?)?).await
    }

    /// A secret that signs the admin in, once and soon.
    pub async fn one_time_link(&self, caller: &Caller) -> Result<String> {
        caller.may(Action::RunServer)?;
        let link = random_secret();
        self.keep_proof(digest_of_link(&link), &self.proof_of(caller)?, LINK_LIFE).await?;
        Ok(link)
    }

    /// The same, but only the first time that it is asked of this database.
    pub async fn first_link(&self, caller: &Caller) -> Result<Option<String>> {
        caller.may(Action::RunServer)?;
        if !self.store.add_session(Digest::of("the first link"), u64::MAX, b"").await? {
            return Ok(None);
        }
        self.one_time_link(caller).await.map(Some)
    }

    pub async fn sign_in_with_link(&self, link: &str) -> Result<Session> {
        let digest = digest_of_link(link);
        match self.kept_proof(digest).await? {
            Some(proof) if self.store.remove_session(digest).await? => {
                self.open_session(&proof).await
            }
            _ => Err(Error::Forbidden(
                "this link was used, or has expired; sign in with a token".into(),
            )),
        }
    }

    pub async fn sign_out(&self, session: &Session) -> Result<()> {
        self.store.remove_session(session.digest()).await?;
        Ok(())
    }

    /// As `Authenticator::admit` does for a token.
    pub async fn admit_session(
        self: &Arc<Self>,
        session: &Session,
        tenant: Option<Name>,
    ) -> Result<Caller> {
        self.authenticator.admit_as(self.caller_of_session(session.digest()), tenant).await
    }

    pub(crate) async fn caller_of_session(self: &Arc<Self>, digest: Digest) -> Result<Caller> {
        let proof = self.kept_proof(digest).await?.ok_or(Error::Unauthenticated)?;
        Ok(self
            .caller_with(&proof)
            .await?
            .during(Arc::new(StoredSession { sign_in: Arc::clone(self), digest })))
    }

    pub(super) async fn open_session(&self, proof: &Proof) -> Result<Session> {
        self.caller_with(proof).await?;
        let session = Session { cookie: random_secret(), key: random_secret() };
        self.keep_proof(session.digest(), proof, SESSION_LIFE).await?;
        Ok(session)
    }

    fn proof_of(&self, caller: &Caller) -> Result<Proof> {
        caller.me()?;
        let proof = match caller.member() {
            None => self.admin_token.map(Proof::AdminToken),
            Some(own) => own.token.clone().map(|(name, digest)| Proof::MemberToken {
                tenant: caller.tenant.clone(),
                name,
                digest,
            }),
        };
        proof.ok_or(Error::NotFound("token"))
    }

    async fn caller_with(&self, proof: &Proof) -> Result<Caller> {
        match proof {
            Proof::AdminToken(digest) if self.admin_token == Some(*digest) => Ok(Caller::admin()),
            Proof::MemberToken { tenant, name, digest } => {
                self.authenticator.member_with_token(tenant.clone(), name.clone(), *digest).await
            }
            Proof::Oidc { tenant, name, member_id, provider, identity }
                if self.oidc.as_ref().is_some_and(|now| now.digest() == *provider) =>
            {
                let is_the_same = |member: &Member| {
                    member.id == *member_id && member.oidc.as_ref() == Some(identity)
                };
                let member = self.objects.object(tenant, name).await?.filter(is_the_same);
                let member = member.ok_or(Error::Unauthenticated)?;
                Ok(Caller::of_member(tenant.clone(), name.clone(), member))
            }
            _ => Err(Error::Unauthenticated),
        }
    }

    /// Sealed, so that writing to the database is not enough to become the admin.
    async fn keep_proof(&self, digest: Digest, proof: &Proof, life: Duration) -> Result<()> {
        let plain = serde_json::to_vec(proof).map_err(Error::damaged)?;
        let sealed = self.keys.seal(digest.as_bytes(), &plain)?;
        self.store
            .add_session(digest, self.clock.now_ms() + life.as_millis() as u64, &sealed)
            .await?;
        Ok(())
    }

    async fn kept_proof(&self, digest: Digest) -> Result<Option<Proof>> {
        let Some(sealed) = self.store.session(digest, self.clock.now_ms()).await? else {
            return Ok(None);
        };
        serde_json::from_slice(&self.keys.unseal(digest.as_bytes(), &sealed)?)
            .map_err(Error::damaged)
    }

    pub(crate) async fn forget_expired(&self) -> Result<()> {
        self.store.forget_sessions(self.clock.now_ms()).await?;
        Ok(())
    }
}

#[async_trait]
impl OpenSession for StoredSession {
    async fn caller(&self) -> Result<Caller> {
        self.sign_in.caller_of_session(self.digest).await
    }
}

impl fmt::Debug for StoredSession {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StoredSession").finish_non_exhaustive()
    }
}
