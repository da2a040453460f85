//! Revoking a bundle ends the runs that hold it. None is ever given another policy.

use lockgate_api::{Error, NewRevocation, Result, Revocation, Revoked};
use lockgate_gate::{Digest, Name};

use super::{names::Pointer, push::Bundles, shadow::stop_if_of};
use crate::identity::{Action, Caller};

/// A name has room for just the hex digits.
pub(super) fn name_of(digest: Digest) -> Result<Name> {
    hex::encode(digest.as_bytes()).parse().map_err(Error::damaged)
}

impl Bundles {
    /// Marks a bundle as revoked, for good. Its runs are then still to be ended.
    pub(crate) async fn record_revocation(
        &self,
        caller: &Caller,
        new: NewRevocation,
    ) -> Result<Revoked> {
        let tenant = &caller.tenant;
        caller.may(Action::Publish)?;
        let bundle = self.version(tenant, new.digest).await?.bundle;
        let (by, name) = (caller.may_publish(&bundle.name)?, name_of(new.digest)?);
        let counts = self.store.count_live_runs(tenant, &bundle.name).await?;
        let runs_ended = counts
            .into_iter()
            .find(|(digest, _)| *digest == new.digest)
            .map_or(0, |(_, count)| count);

        let mut edit = self.objects.edit(tenant, by).await?;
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
        stop_if_of(&mut edit, &bundle).await?;
        let revocation = edit.put(&name, revocation, None).await?.value;
        Ok(Revoked { revocation, runs_ended, active })
    }

    pub(crate) async fn revocation(&self, tenant: &Name, digest: Digest) -> Result<Revocation> {
        self.objects
            .object(tenant, &name_of(digest)?)
            .await?
            .ok_or_else(|| Error::damaged("a revocation is missing"))
    }
}
