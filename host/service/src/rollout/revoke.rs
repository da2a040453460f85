//! Revoking a bundle ends the runs that hold it. None is ever given another policy.

use futures_util::future::try_join_all;
use lockgate_gate::{BundleRef, Digest, FrozenRun, Name, RunId};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{names::Pointer, shadow, usable};
use crate::{Caller, Error, Lockgate, Object, Result, access::Action};

const RUNS_ENDED_AT_ONCE: u64 = 128;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct NewRevocation {
    pub digest: Digest,
    /// For the audit log.
    pub reason: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Revocation {
    pub bundle: BundleRef,
    pub by: Name,
    pub at_ms: u64,
    pub reason: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Revoked {
    pub revocation: Revocation,
    /// The runs that held it and had not ended.
    pub runs_ended: u64,
    /// If its name still points to it, no run can be created by that name until the name moves.
    pub active: bool,
}

impl Object for Revocation {
    const KIND: &str = "revocation";
}

impl NewRevocation {
    pub fn new(digest: Digest) -> Self {
        Self { digest, reason: None }
    }
}

/// A name has room for just the hex digits.
pub(super) fn name_of(digest: Digest) -> Result<Name> {
    hex::encode(digest.as_bytes()).parse().map_err(Error::damaged)
}

impl Lockgate {
    /// For good. Once this returns, no run that holds the bundle allows another call.
    pub async fn revoke(&self, caller: &Caller, new: NewRevocation) -> Result<Revoked> {
        let tenant = &caller.tenant;
        caller.may(Action::Publish)?;
        let bundle = self.version(tenant, new.digest).await?.bundle;
        let (by, name) = (caller.may_publish(&bundle.name)?, name_of(new.digest)?);
        let counts = self.0.store.count_live_runs(tenant, &bundle.name).await?;
        let runs_ended = counts
            .into_iter()
            .find(|(digest, _)| *digest == new.digest)
            .map_or(0, |(_, count)| count);

        let mut edit = self.edit_as(tenant, by).await?;
        let active = edit
            .get::<Pointer>(&bundle.name)
            .await?
            .is_some_and(|pointer| pointer.digest == new.digest);
        let first = Revocation {
            bundle: bundle.clone(),
            by: by.clone(),
            at_ms: edit.now_ms,
            reason: new.reason,
        };
        let revocation = edit.get(&name).await?.unwrap_or(first);
        edit.tx.start_revocation(new.digest).await?;
        shadow::stop_if_of(&mut edit, &bundle).await?;
        let revocation = edit.put(&name, revocation, None).await?.value;
        self.end_runs_holding(tenant, &bundle).await?;
        Ok(Revoked { revocation, runs_ended, active })
    }

    /// Takes up a revocation whose server stopped halfway.
    pub(crate) async fn finish_revocations(&self) -> Result<()> {
        for (tenant, bundle) in self.0.store.unfinished_revocations().await? {
            self.end_runs_holding(&tenant, &bundle).await?;
        }
        Ok(())
    }

    /// For a run just stored. Either a revocation finds it, or it finds the revocation here.
    pub(crate) async fn refuse_if_revoked_meanwhile(
        &self,
        tenant: &Name,
        run: &FrozenRun,
    ) -> Result<()> {
        for bundle in &run.bundles {
            let record = self.version(tenant, bundle.digest).await?;
            if record.is_revoked {
                self.end_for(&run.id, &self.revocation(tenant, bundle.digest).await?).await?;
                usable(&record, &Default::default())?;
            }
        }
        Ok(())
    }

    async fn end_runs_holding(&self, tenant: &Name, bundle: &BundleRef) -> Result<()> {
        let (store, revocation, mut after) =
            (&self.0.store, self.revocation(tenant, bundle.digest).await?, 0);
        loop {
            let runs = store.live_runs_holding(tenant, bundle, after, RUNS_ENDED_AT_ONCE).await?;
            let Some(last) = runs.last() else { break };
            after = last.number;
            try_join_all(runs.iter().map(|run| self.end_for(&run.id, &revocation))).await?;
        }
        Ok(store.finish_revocation(tenant, bundle.digest).await?)
    }

    async fn end_for(&self, id: &RunId, revocation: &Revocation) -> Result<()> {
        let run =
            self.live_run(id).await?.ok_or_else(|| Error::damaged("a bundle's run is missing"))?;
        self.end(&run, revocation.by.clone(), Some(revocation.bundle.digest)).await
    }

    async fn revocation(&self, tenant: &Name, digest: Digest) -> Result<Revocation> {
        self.object(tenant, &name_of(digest)?)
            .await?
            .ok_or_else(|| Error::damaged("a revocation is missing"))
    }
}
