//! Console sessions. Each stands for a token or an identity, which is checked again at every request.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use lockgate_gate::{Digest, Name};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    Caller, Error, Lockgate, Member, Result, Role,
    access::{Action, Identity},
    auth::{SignedIn, random_secret},
};

pub const SESSION_LIFE: Duration = Duration::from_secs(12 * 3600);
/// Short, because the link is in the server's log.
const LINK_LIFE: Duration = Duration::from_secs(15 * 60);

/// Two secrets, each useless alone. A browser sends a cookie to every port of its host, where an
/// agent's own server may listen, so the key is kept where only the console's pages can read it.
#[derive(Clone)]
pub struct Session {
    pub cookie: String,
    pub key: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Me {
    pub tenant: Name,
    pub name: Name,
    /// Whether it is the admin token, which holds every role and is in every group and tenant.
    pub admin: bool,
    pub roles: BTreeSet<Role>,
    pub groups: BTreeSet<Name>,
}

/// What a session or a link stands for.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Proof {
    AdminToken(Digest),
    MemberToken { tenant: Name, name: Name, digest: Digest },
    Oidc { tenant: Name, name: Name, member_id: Name, provider: Digest, identity: String },
}

impl Session {
    fn digest(&self) -> Digest {
        Digest::of_parts(&[b"session", self.cookie.as_bytes(), self.key.as_bytes()])
    }
}

fn digest_of_link(link: &str) -> Digest {
    Digest::of_parts(&[b"link", link.as_bytes()])
}

impl Caller {
    pub fn me(&self) -> Result<Me> {
        let (name, _) = self.person().ok_or_else(not_a_person)?;
        let member = self.member().map(|own| &own.member);
        Ok(Me {
            tenant: self.tenant.clone(),
            name: name.clone(),
            admin: member.is_none(),
            roles: member.map_or([Role::Owner].into(), |member| member.roles.clone()),
            groups: member.map(|member| member.groups.clone()).unwrap_or_default(),
        })
    }
}

impl Lockgate {
    /// The session ends when its token does.
    pub async fn sign_in_with_token(&self, token: &str) -> Result<Session> {
        self.open_session(&self.proof_of(&self.admit(token, None).await?)?).await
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
        if !self.0.store.add_session(Digest::of("the first link"), u64::MAX, b"").await? {
            return Ok(None);
        }
        self.one_time_link(caller).await.map(Some)
    }

    pub async fn sign_in_with_link(&self, link: &str) -> Result<Session> {
        let digest = digest_of_link(link);
        match self.kept_proof(digest).await? {
            Some(proof) if self.0.store.remove_session(digest).await? => {
                self.open_session(&proof).await
            }
            _ => Err(Error::Forbidden(
                "this link was used, or has expired; sign in with a token".into(),
            )),
        }
    }

    pub async fn sign_out(&self, caller: &Caller) -> Result<()> {
        if let Some(session) = caller.session {
            self.0.store.remove_session(session).await?;
        }
        Ok(())
    }

    /// As [`Lockgate::admit`] does for a token.
    pub async fn admit_session(&self, session: &Session, tenant: Option<Name>) -> Result<Caller> {
        self.admit_as(self.caller_of_session(session.digest()), tenant).await
    }

    pub(crate) async fn caller_of_session(&self, digest: Digest) -> Result<Caller> {
        let proof = self.kept_proof(digest).await?.ok_or(Error::Unauthenticated)?;
        Ok(Caller { session: Some(digest), ..self.caller_with(&proof).await? })
    }

    pub(super) async fn open_session(&self, proof: &Proof) -> Result<Session> {
        self.caller_with(proof).await?;
        let session = Session { cookie: random_secret(), key: random_secret() };
        self.keep_proof(session.digest(), proof, SESSION_LIFE).await?;
        Ok(session)
    }

    fn proof_of(&self, caller: &Caller) -> Result<Proof> {
        caller.person().ok_or_else(not_a_person)?;
        let proof = match caller.member() {
            None => self.0.config.admin_token.map(Proof::AdminToken),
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
            Proof::AdminToken(digest) if self.0.config.admin_token == Some(*digest) => {
                Ok(Caller::admin())
            }
            Proof::MemberToken { tenant, name, digest } => {
                self.member_with_token(tenant.clone(), name.clone(), *digest).await
            }
            Proof::Oidc { tenant, name, member_id, provider, identity }
                if self.0.config.oidc.as_ref().is_some_and(|now| now.digest() == *provider) =>
            {
                let is_the_same = |member: &Member| {
                    member.id == *member_id && member.oidc.as_ref() == Some(identity)
                };
                let member = self.object(tenant, name).await?.filter(is_the_same);
                let member = member.ok_or(Error::Unauthenticated)?;
                let signed_in = SignedIn { name: name.clone(), member, profile: None, token: None };
                Ok(Caller::new(tenant.clone(), Identity::Member(Arc::new(signed_in))))
            }
            _ => Err(Error::Unauthenticated),
        }
    }

    /// Sealed, so that writing to the database is not enough to become the admin.
    async fn keep_proof(&self, digest: Digest, proof: &Proof, life: Duration) -> Result<()> {
        let plain = serde_json::to_vec(proof).map_err(Error::damaged)?;
        let sealed = self.0.keys.seal(digest.as_bytes(), &plain)?;
        self.0.store.add_session(digest, self.now_ms() + life.as_millis() as u64, &sealed).await?;
        Ok(())
    }

    async fn kept_proof(&self, digest: Digest) -> Result<Option<Proof>> {
        let Some(sealed) = self.0.store.session(digest, self.now_ms()).await? else {
            return Ok(None);
        };
        serde_json::from_slice(&self.0.keys.unseal(digest.as_bytes(), &sealed)?)
            .map_err(Error::damaged)
    }
}

fn not_a_person() -> Error {
    Error::Forbidden("this token is a run's or a hook's, and not a person's".into())
}
