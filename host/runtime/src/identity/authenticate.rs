//! Checks tokens, which are stored only as digests.

use std::sync::Arc;

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use lockgate_api::{Error, Member, Result, Settings, Token};
use lockgate_gate::{Digest, Name, RunId};
use lockgate_store::Store;

use super::{
    caller::{Caller, Identity, SignedIn},
    load::Load,
    shared_reads::SharedReads,
    tokens::{member_token_parts, run_of_token},
};
use crate::{
    clock::Clock,
    objects::{Object, Objects},
};

/// Finds the [`Caller`] that a token stands for.
pub struct Authenticator {
    store: Arc<Store>,
    clock: Clock,
    objects: Arc<Objects>,
    load: Arc<Load>,
    run_tokens: Arc<dyn RunTokens>,
    admin_token: Option<Digest>,
    /// By each token's digest, which covers its tenant and its id.
    member_reads: SharedReads<Digest, Result<Arc<SignedIn>>>,
}

/// Finds runs' tokens, which are stored with their runs.
#[async_trait]
pub(crate) trait RunTokens: Send + Sync {
    /// The run's tenant, and the digest of its token.
    async fn token_of(&self, run: &RunId) -> Result<Option<(Name, Digest)>>;
}

impl Authenticator {
    pub(crate) fn new(
        store: &Arc<Store>,
        clock: &Clock,
        objects: &Arc<Objects>,
        load: &Arc<Load>,
        run_tokens: &Arc<dyn RunTokens>,
        admin_token: Option<Digest>,
    ) -> Arc<Self> {
        Arc::new(Self {
            store: Arc::clone(store),
            clock: clock.clone(),
            objects: Arc::clone(objects),
            load: Arc::clone(load),
            run_tokens: Arc::clone(run_tokens),
            admin_token,
            member_reads: SharedReads::new(),
        })
    }

    /// A member's token is read after each request arrives, so a revocation holds at once on every replica.
    pub async fn authenticate(&self, token: &str) -> Result<Caller> {
        // Digests are compared, so the time that it takes tells nothing about a token.
        let digest = Digest::of(token);
        if self.admin_token == Some(digest) {
            return Ok(Caller::admin());
        }
        if let Some((tenant, id)) = member_token_parts(token) {
            return self.member_with_token(tenant, id, digest).await;
        }
        let id = run_of_token(token).ok_or(Error::Unauthenticated)?;
        match self.run_tokens.token_of(&id).await? {
            Some((tenant, known)) if known == digest => {
                Ok(Caller::new(tenant, Identity::Agent(id)))
            }
            _ => Err(Error::Unauthenticated),
        }
    }

    /// The same caller, acting in `tenant`. Only the admin belongs to more than one.
    pub async fn in_tenant(&self, mut caller: Caller, tenant: Name) -> Result<Caller> {
        let is_admin = matches!(caller.identity, Identity::Admin(_));
        if caller.tenant == tenant
            || (is_admin && self.objects.object::<Settings>(&tenant, &tenant).await?.is_some())
        {
            caller.tenant = tenant;
            return Ok(caller);
        }
        Err(Error::NotFound("tenant"))
    }

    /// Fails if the token has expired or was revoked, or its member was removed.
    #[inline(never)]
    pub fn member_with_token(
        &self,
        tenant: Name,
        token_id: Name,
        token_hash: Digest,
    ) -> BoxFuture<'_, Result<Caller>> {
        Box::pin(async move {
            let read = || self.read_member(&tenant, token_id, token_hash);
            let signed_in = self.member_reads.get(&token_hash, read).await?;
            Ok(Caller::new(tenant, Identity::Member(signed_in)))
        })
    }

    async fn read_member(&self, tenant: &Name, id: Name, hash: Digest) -> Result<Arc<SignedIn>> {
        let stored = self.store.token_and_member(tenant, &id).await?;
        let stored = stored.filter(|(token, _)| token.secret.as_deref() == Some(hash.as_bytes()));
        let (token, member) = stored.ok_or(Error::Unauthenticated)?;
        let (token, member) = (Token::read(&token.value)?, Member::read(&member)?);
        if member.id != token.member_id || self.clock.now_ms() >= token.expires_at_ms {
            return Err(Error::Unauthenticated);
        }
        let Token { member: name, profile, .. } = token;
        Ok(Arc::new(SignedIn { name, member, profile, token: Some((id, hash)) }))
    }

    /// Authenticates one request, which counts against the load limits until the caller is dropped.
    #[inline(never)]
    pub fn admit<'a>(
        &'a self,
        token: &'a str,
        tenant: Option<Name>,
    ) -> BoxFuture<'a, Result<Caller>> {
        Box::pin(self.admit_as(self.authenticate(token), tenant))
    }

    /// As [`Authenticator::admit`], for a request that has some other proof than a token.
    pub async fn admit_as(
        &self,
        authenticate: impl Future<Output = Result<Caller>>,
        tenant: Option<Name>,
    ) -> Result<Caller> {
        let in_tenant = async {
            let caller = authenticate.await?;
            match tenant {
                Some(tenant) => Box::pin(self.in_tenant(caller, tenant)).await,
                None => Ok(caller),
            }
        };
        self.load.admit_caller(in_tenant).await
    }

    /// Looks the caller up again, so that long-lived work notices a revocation or a change of role.
    pub(crate) async fn reauthenticate(&self, caller: &Caller) -> Result<Caller> {
        match (&caller.session, caller.member().and_then(|member| member.token.clone())) {
            (Some(session), _) => {
                self.in_tenant(session.caller().await?, caller.tenant.clone()).await
            }
            (None, Some((id, hash))) => {
                self.member_with_token(caller.tenant.clone(), id, hash).await
            }
            (None, None) => Ok(caller.clone()),
        }
    }
}
