//! Who is asking. Tokens are kept only as digests.

use std::sync::Arc;

use lockgate_gate::{Digest, Name, RunId};

use crate::{
    Error, Lockgate, Member, Result, Settings, Token,
    access::{Caller, Identity},
    admin::Object,
};

const RUN_TOKEN_PREFIX: &str = "lgr_";
const MEMBER_TOKEN_PREFIX: &str = "lgm_";
const ADMIN_TOKEN_PREFIX: &str = "lga_";
const SECRET_DIGITS: usize = 64;

impl Lockgate {
    /// A member's token is looked up each time, so a revocation holds at once on every replica.
    pub async fn authenticate(&self, token: &str) -> Result<Caller> {
        // Digests are compared, so the time that it takes tells nothing about a token.
        let digest = Digest::of(token);
        if self.0.config.admin_token == Some(digest) {
            return Ok(Caller::admin());
        }
        if let Some((tenant, id)) = member_token_parts(token) {
            return Box::pin(self.member_with_token(tenant, id, digest)).await;
        }
        let id = run_of_token(token).ok_or(Error::Unauthenticated)?;
        match self.live_run(&id).await? {
            Some(run) if run.token_hash == digest => {
                Ok(Caller::new(run.tenant.clone(), Identity::Agent(id)))
            }
            _ => Err(Error::Unauthenticated),
        }
    }

    /// The same caller, acting in `tenant`. Only the admin belongs to more than one.
    pub async fn in_tenant(&self, mut caller: Caller, tenant: Name) -> Result<Caller> {
        let is_admin = matches!(caller.identity, Identity::Admin(_));
        if caller.tenant == tenant
            || (is_admin && self.object::<Settings>(&tenant, &tenant).await?.is_some())
        {
            caller.tenant = tenant;
            return Ok(caller);
        }
        Err(Error::NotFound("tenant"))
    }

    /// The caller as they stand now, for work that outlasts a request.
    pub(crate) async fn reauthenticate(&self, caller: &Caller) -> Result<Caller> {
        match (caller.session, caller.member().and_then(|member| member.token.clone())) {
            (Some(session), _) => {
                self.in_tenant(self.caller_of_session(session).await?, caller.tenant.clone()).await
            }
            (None, Some((id, hash))) => {
                self.member_with_token(caller.tenant.clone(), id, hash).await
            }
            (None, None) => Ok(caller.clone()),
        }
    }

    pub(crate) async fn member_with_token(
        &self,
        tenant: Name,
        token_id: Name,
        token_hash: Digest,
    ) -> Result<Caller> {
        let stored = self.0.store.object(&tenant, Token::KIND, token_id.as_str()).await?;
        let stored =
            stored.filter(|stored| stored.secret.as_deref() == Some(token_hash.as_bytes()));
        let token = Token::read(&stored.ok_or(Error::Unauthenticated)?.value)?;
        let member = self.object::<Member>(&tenant, &token.member).await?;
        match member
            .filter(|member| member.id == token.member_id && self.now_ms() < token.expires_at_ms)
        {
            Some(member) => {
                let signed_in = SignedIn {
                    name: token.member,
                    member,
                    profile: token.profile,
                    token: Some((token_id, token_hash)),
                };
                Ok(Caller::new(tenant, Identity::Member(Arc::new(signed_in))))
            }
            None => Err(Error::Unauthenticated),
        }
    }
}

/// A member, through one of their tokens or through OpenID Connect.
#[derive(Debug)]
pub(crate) struct SignedIn {
    pub name: Name,
    pub member: Member,
    pub profile: Option<Name>,
    /// Its name and its digest.
    pub token: Option<(Name, Digest)>,
}

/// Each token says where its digest is, so that checking it needs no index of tokens.
pub(crate) fn new_run_token(run: [u8; 16]) -> String {
    format!("{RUN_TOKEN_PREFIX}{}{}", hex::encode(run), random_secret())
}

pub(crate) fn new_member_token(tenant: &Name, id: &Name) -> String {
    format!("{MEMBER_TOKEN_PREFIX}{tenant}_{id}{}", random_secret())
}

pub(crate) fn new_admin_token() -> String {
    format!("{ADMIN_TOKEN_PREFIX}{}", random_secret())
}

pub(crate) fn random_secret() -> String {
    hex::encode(rand::random::<[u8; SECRET_DIGITS / 2]>())
}

fn run_of_token(token: &str) -> Option<RunId> {
    let mut run = [0; 16];
    hex::decode_to_slice(token.strip_prefix(RUN_TOKEN_PREFIX)?.get(..32)?, &mut run).ok()?;
    Some(RunId::from_bytes(run))
}

fn member_token_parts(token: &str) -> Option<(Name, Name)> {
    let (tenant, rest) = token.strip_prefix(MEMBER_TOKEN_PREFIX)?.rsplit_once('_')?;
    Some((tenant.parse().ok()?, rest.get(..rest.len().checked_sub(SECRET_DIGITS)?)?.parse().ok()?))
}
