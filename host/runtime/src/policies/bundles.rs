//! Finds and reads the bundles that a tenant has pushed.

use std::sync::Arc;

use lockgate_api::{Error, Result};
use lockgate_engine::{Package, Tests, Urgency};
use lockgate_gate::{BundleRef, Digest, Limits, Name};
use lockgate_store::{BundleRecord, Store};

use super::{
    catalog::Catalog,
    checks::BundleChecks,
    names::Pointer,
    replicas::Replicas,
    usable::{signatures_of, usable},
};
use crate::{
    clock::Clock,
    identity::{Action, Caller},
    metrics::Metrics,
    objects::Objects,
    tasks::spawn_blocking,
};

/// Pushes, activates, rolls back and revokes a tenant's bundles.
pub struct Bundles {
    pub(super) store: Arc<Store>,
    pub(super) clock: Clock,
    pub(super) metrics: Arc<Metrics>,
    pub(super) objects: Arc<Objects>,
    pub(super) catalog: Arc<Catalog>,
    pub(super) checks: Arc<dyn BundleChecks>,
    pub(super) replicas: Arc<Replicas>,
    pub(super) is_in_memory: bool,
    pub(super) limits: Limits,
}

impl Bundles {
    #[expect(clippy::too_many_arguments, reason = "one for each field")]
    pub(crate) fn new(
        store: &Arc<Store>,
        clock: &Clock,
        metrics: &Arc<Metrics>,
        objects: &Arc<Objects>,
        catalog: &Arc<Catalog>,
        checks: &Arc<dyn BundleChecks>,
        replicas: &Arc<Replicas>,
        is_in_memory: bool,
        limits: Limits,
    ) -> Arc<Self> {
        Arc::new(Self {
            store: Arc::clone(store),
            clock: clock.clone(),
            metrics: Arc::clone(metrics),
            objects: Arc::clone(objects),
            catalog: Arc::clone(catalog),
            checks: Arc::clone(checks),
            replicas: Arc::clone(replicas),
            is_in_memory,
            limits,
        })
    }

    /// The packed bundle with this digest, or the one that this name points to.
    pub async fn pull(&self, caller: &Caller, name_or_digest: &str) -> Result<Vec<u8>> {
        caller.may(Action::ReadBundles)?;
        let record = self.find_bundle(&caller.tenant, name_or_digest).await?;
        let package = self.stored_package(&caller.tenant, &record).await?;
        spawn_blocking(move || package.pack().map_err(Error::damaged)).await?
    }

    pub async fn bundle_reference(
        &self,
        caller: &Caller,
        name_or_digest: &str,
    ) -> Result<BundleRef> {
        caller.may(Action::ListBundles)?;
        Ok(self.find_bundle(&caller.tenant, name_or_digest).await?.bundle)
    }

    pub async fn find_bundle(&self, tenant: &Name, name_or_digest: &str) -> Result<BundleRecord> {
        let digest = match (name_or_digest.parse::<Digest>(), name_or_digest.parse::<Name>()) {
            (Ok(digest), _) => digest,
            (_, Ok(name)) => match self.objects.object::<Pointer>(tenant, &name).await? {
                Some(pointer) => pointer.digest,
                None if self.store.bundles_named(tenant, &name, 1).await?.is_empty() => {
                    return Err(Error::NotFound("bundle"));
                }
                None => {
                    return Err(Error::NotFound("active bundle: it was pushed, but not activated"));
                }
            },
            _ => {
                return Err(Error::invalid(
                    "bundle",
                    "expected a name, or `sha256:` and 64 hex digits",
                ));
            }
        };
        self.version(tenant, digest).await
    }

    /// Fails unless the digest is a version of `name`, since a publisher may be limited to it.
    pub async fn version_of(
        &self,
        tenant: &Name,
        name: &Name,
        digest: Digest,
    ) -> Result<BundleRecord> {
        let record = self.version(tenant, digest).await?;
        if record.bundle.name != *name {
            return Err(Error::invalid(
                "digest",
                format!("that bundle is named `{}`", record.bundle.name),
            ));
        }
        Ok(record)
    }

    pub async fn stored_package(&self, tenant: &Name, record: &BundleRecord) -> Result<Package> {
        let bundle = self.catalog.stored_bundle(tenant, record.bundle.digest).await?;
        let contract = self.catalog.stored_contract(tenant, record.contract).await?;
        let mut package = Package::from(bundle.with_contract(contract.as_deref()));
        package.signatures = signatures_of(record)?;
        package.tests = self.stored_tests(tenant, record).await?;
        Ok(package)
    }

    pub async fn stored_tests(
        &self,
        tenant: &Name,
        record: &BundleRecord,
    ) -> Result<Option<Tests>> {
        let Some(digest) = record.tests else { return Ok(None) };
        serde_json::from_slice(&self.store.blob(tenant, digest).await?).map_err(Error::damaged)
    }

    /// Compiles what each name points to, so that the first runs after a start need not wait.
    pub async fn warm_active_bundles(&self) -> Result<()> {
        for tenant in self.store.tenants().await? {
            let settings = self.objects.settings_of(&tenant).await?;
            for named in self.objects.page::<Pointer>(&tenant, None, u64::MAX).await?.items {
                let Ok(bundle) =
                    usable(&self.version(&tenant, named.value.digest).await?, &settings)
                else {
                    continue;
                };
                if let Err(error) = self
                    .catalog
                    .loaded(&tenant, bundle.digest, self.limits.guest, Urgency::Now)
                    .await
                {
                    tracing::error!(%tenant, bundle = %bundle.name, "an active bundle does not load: {error}");
                }
            }
        }
        Ok(())
    }

    pub(crate) async fn version(&self, tenant: &Name, digest: Digest) -> Result<BundleRecord> {
        self.store.bundle(tenant, digest).await?.ok_or(Error::NotFound("bundle"))
    }
}
