//! Starting and stopping a candidate in shadow, and reading where it disagreed.

use lockgate_api::{Error, Result, ShadowReport};
use lockgate_engine::Urgency;
use lockgate_gate::{BundleRef, Digest, Name};
use serde::{Deserialize, Serialize};

use super::{names::Pointer, shadow_worker::Shadows};
use crate::{
    identity::{Action, Caller},
    objects::{Edit, Object},
};

const DISAGREEMENTS_IN_A_PAGE: u64 = 1_000;

/// The candidate is also stored as an object, so that the audit log shows it start and stop.
#[derive(Serialize, Deserialize)]
struct Candidate {
    digest: Digest,
}

impl Object for Candidate {
    const KIND: &str = "shadow";
}

impl Shadows {
    /// Has a pushed bundle evaluate each call that the name's active bundle does. It replaces the
    /// name's earlier candidate, and discards that one's report.
    pub async fn start_shadow(
        &self,
        caller: &Caller,
        name: &Name,
        digest: Digest,
    ) -> Result<ShadowReport> {
        let (by, tenant) = (caller.may_publish(name)?, &caller.tenant);
        let record = self.bundles.version_of(tenant, name, digest).await?;
        self.objects
            .object::<Pointer>(tenant, name)
            .await?
            .ok_or(Error::NotFound("active bundle to compare it with"))?;
        self.bundles.check_again(tenant, &record, Urgency::Background).await?;
        self.replicas.warm_replicas(tenant, &record.bundle).await?;
        let mut edit = self.objects.edit(tenant, by).await?;
        edit.tx.start_shadow(&record.bundle, rand::random::<u64>() >> 1, edit.now_ms).await?;
        edit.put(name, Candidate { digest }, None).await?;
        self.refresh_shadows().await?;
        self.shadow_report(caller, name, 0).await
    }

    /// Stops the name's candidate, and keeps its report.
    pub async fn stop_shadow(&self, caller: &Caller, name: &Name) -> Result<ShadowReport> {
        let mut edit = self.objects.edit(&caller.tenant, caller.may_publish(name)?).await?;
        stop(&mut edit, name).await?;
        edit.tx.commit().await?;
        self.refresh_shadows().await?;
        self.shadow_report(caller, name, 0).await
    }

    pub async fn shadow_report(
        &self,
        caller: &Caller,
        name: &Name,
        after: u64,
    ) -> Result<ShadowReport> {
        caller.may(Action::ReadBundles)?;
        self.record_shadows().await?;
        let shadow =
            self.store.shadow(&caller.tenant, name).await?.ok_or(Error::NotFound("shadow"))?;
        let rows =
            self.store.disagreements(&caller.tenant, name, after, DISAGREEMENTS_IN_A_PAGE).await?;
        let disagreements =
            rows.iter().map(|(_, body)| serde_json::from_str(body).map_err(Error::damaged));
        let (tenant, digest) = (&caller.tenant, shadow.candidate.digest);
        let tables_lacking = self.bundles.tables_lacking(tenant, digest).await?;
        Ok(ShadowReport {
            tables_lacking,
            candidate: shadow.candidate,
            running: shadow.is_running,
            started_at_ms: shadow.started_at_ms,
            compared: shadow.totals.compared,
            skipped: shadow.totals.skipped,
            results_compared: shadow.totals.results_compared,
            not_known: shadow.totals.not_known,
            disagreed: shadow.totals.disagreed,
            disagreements: disagreements.collect::<Result<_>>()?,
            next: rows
                .last()
                .filter(|_| rows.len() as u64 == DISAGREEMENTS_IN_A_PAGE)
                .map(|(number, _)| *number),
        })
    }
}

/// Stops the shadow if `bundle` is its candidate. Activating and revoking both call this.
pub(super) async fn stop_shadow_of(edit: &mut Edit, bundle: &BundleRef) -> Result<()> {
    if edit
        .get::<Candidate>(&bundle.name)
        .await?
        .is_some_and(|candidate| candidate.digest == bundle.digest)
    {
        stop(edit, &bundle.name).await?;
    }
    Ok(())
}

async fn stop(edit: &mut Edit, name: &Name) -> Result<()> {
    edit.tx.stop_shadow(name).await?;
    edit.set::<Candidate>(name, None, None).await
}
