//! Records revocations. A run that holds a revoked bundle is ended, and never given another.

use lockgate_api::{Error, NewRevocation, Result, Revocation, Revoked};
use lockgate_gate::{Digest, Name};

use super::{bundles::Bundles, names::Pointer, shadow::stop_shadow_of};
use crate::identity::{Action, Caller};

impl Bundles {
    /// Marks a bundle as permanently revoked. The caller then ends its runs.
    pub(crate) async fn record_revocation(
        &self,
        caller: &Caller,
        new: NewRevocation,
    ) -> Result<Revoked> {
        let tenant = &caller.tenant;
        caller.may(Action::Publish)?;
        let bundle = self.version(tenant, new.digest).await?.bundle;
        let (by, name) = (caller.may_publish(&bundle.name)?, revocation_name(new.digest)?);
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
        stop_shadow_of(&mut edit, &bundle).await?;
        let revocation = edit.put(&name, revocation, None).await?.value;
        Ok(Revoked { revocation, runs_ended, active })
    }

    pub(crate) async fn revocation(&self, tenant: &Name, digest: Digest) -> Result<Revocation> {
        self.objects
            .object(tenant, &revocation_name(digest)?)
            .await?
            .ok_or_else(|| Error::damaged("a revocation is missing"))
    }
}

/// A revocation is stored under its digest's hex digits, since a name has no room for the prefix.
pub(super) fn revocation_name(digest: Digest) -> Result<Name> {
    hex::encode(digest.as_bytes()).parse().map_err(Error::damaged)
}
