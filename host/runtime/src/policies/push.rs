//! The one way in for a bundle: it is verified, compiled, checked and tested, and only then stored.

use std::sync::Arc;

use lockgate_api::{Error, Result, Settings};
use lockgate_engine::{Package, SIGNATURES_MAX, Tests, Urgency};
use lockgate_gate::{BundleRef, Digest, Limits, Name};
use lockgate_ledger::Signature;
use lockgate_store::{BundleRecord, Store};
use serde_json::json;

use super::{
    catalog::{Catalog, load_bundle},
    checks::BundleChecks,
    names::Pointer,
    replicas::Replicas,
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

/// A stored bundle is not held against its contract again, and only to what its tests expect.
#[derive(Clone, Copy, PartialEq)]
pub enum Arrival {
    New,
    Stored,
}

/// The bundle, if a new run may be given it.
pub fn usable(record: &BundleRecord, settings: &Settings) -> Result<BundleRef> {
    require_usable(&record.bundle, record.is_revoked, &signatures_of(record)?, settings)?;
    Ok(record.bundle.clone())
}

pub(super) fn signatures_of(record: &BundleRecord) -> Result<Vec<Signature>> {
    serde_json::from_str(&record.signatures).map_err(Error::damaged)
}

/// What the audit log shows of a version: its digest, and what a later push can change.
fn audit_value(record: &BundleRecord) -> Result<String> {
    let signed_by: Vec<_> = signatures_of(record)?.iter().map(|signature| signature.key).collect();
    let mut value =
        json!({"digest": record.bundle.digest, "signed_by": signed_by, "tests": record.tests});
    if let Some(contract) = record.contract {
        value["contract"] = json!(contract);
    }
    Ok(value.to_string())
}

/// `signatures` must be known to be this bundle's.
fn require_usable(
    bundle: &BundleRef,
    is_revoked: bool,
    signatures: &[Signature],
    settings: &Settings,
) -> Result<()> {
    let (BundleRef { name, digest }, trusted) = (bundle, &settings.trusted_keys);
    if is_revoked {
        return Err(Error::Conflict(format!("bundle `{name}` at {digest} was revoked").into()));
    }
    if !trusted.is_empty() && !signatures.iter().any(|signature| trusted.contains(&signature.key)) {
        return Err(Error::Forbidden(format!(
            "bundle `{name}` at {digest} has no valid signature by one of the tenant's trusted keys"
        )));
    }
    Ok(())
}

impl Bundles {
    #[expect(clippy::too_many_arguments, reason = "they are all that it can reach")]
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

    /// Stores a bundle that loads, fits its `tools.json` and passes its tests. No name moves.
    pub async fn push(&self, caller: &Caller, package: impl Into<Package>) -> Result<BundleRef> {
        let package = package.into();
        let by = caller.may_publish(&package.bundle.manifest().name)?;
        self.push_as(&caller.tenant, by, package).await
    }

    /// As [`Bundles::push`], from the bytes of a packed bundle.
    pub async fn push_packed(&self, caller: &Caller, archive: Vec<u8>) -> Result<BundleRef> {
        caller.may(Action::Publish)?;
        let limits = self.limits.guest;
        let package = spawn_blocking(move || {
            lockgate_engine::Source::archive("bundle", &archive, &limits)?.package()
        })
        .await?;
        self.push(caller, package.map_err(|error| Error::Invalid(error.to_string().into()))?).await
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

    pub(crate) async fn version(&self, tenant: &Name, digest: Digest) -> Result<BundleRecord> {
        self.store.bundle(tenant, digest).await?.ok_or(Error::NotFound("bundle"))
    }

    /// For a caller whose leave is for one name only.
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

    pub(super) async fn push_as(
        &self,
        tenant: &Name,
        by: &Name,
        package: Package,
    ) -> Result<BundleRef> {
        let (store, bundle) = (&self.store, package.bundle.reference());
        let mut signatures = package.valid_signatures();
        let earlier = store.bundle(tenant, bundle.digest).await?;
        let settings = self.objects.settings_of(tenant).await?;
        // Before any of its code is compiled. What it carries counts, not what an earlier push did.
        require_usable(
            &bundle,
            earlier.is_some_and(|earlier| earlier.is_revoked),
            &signatures,
            &settings,
        )?;
        // A gate that keeps nothing is a command's, which has no traffic to give way to.
        let urgency = if self.is_in_memory { Urgency::Now } else { Urgency::Background };
        self.load_and_check(package.clone(), Arrival::New, urgency).await?;

        for (digest, bytes) in package.bundle.blobs() {
            store.put_blob(tenant, digest, bytes).await?;
        }
        let mut tests = None;
        if let Some(text) =
            package.tests.as_ref().map(serde_json::to_vec).transpose().map_err(Error::damaged)?
        {
            store.put_blob(tenant, *tests.insert(Digest::of(&text)), &text).await?;
        }
        let mut contract = None;
        if let Some(text) = package.bundle.contract() {
            store.put_blob(tenant, *contract.insert(Digest::of(text)), text.as_bytes()).await?;
        }
        let mut edit = self.objects.edit(tenant, by).await?;
        let earlier = edit.tx.bundle(bundle.digest).await?;
        if let Some(earlier) = &earlier {
            let mut kept = signatures_of(earlier)?;
            kept.retain(|old| signatures.iter().all(|new| new.key != old.key));
            signatures = [kept, signatures].concat();
            tests = tests.or(earlier.tests);
            contract = contract.or(earlier.contract);
        }
        // So that no number of strangers' signatures can crowd out a trusted one.
        signatures.sort_by_key(|signature| !settings.trusted_keys.contains(&signature.key));
        signatures.truncate(SIGNATURES_MAX);
        let record = BundleRecord {
            bundle: bundle.clone(),
            pushed_at_ms: edit.now_ms,
            pushed_by: by.clone(),
            pushed_over: edit
                .get::<Pointer>(&bundle.name)
                .await?
                .map_or(0, |pointer| pointer.moves),
            signatures: serde_json::to_string(&signatures).map_err(Error::damaged)?,
            tests,
            contract,
            is_revoked: false,
        };
        edit.tx.put_bundle(&record).await?;
        let (old, new) = (earlier.as_ref().map(audit_value).transpose()?, audit_value(&record)?);
        let values = [old.as_deref(), Some(new.as_str())];
        edit.tx.add_audit_entry("push", bundle.name.as_str(), values, by, edit.now_ms).await?;
        edit.tx.commit().await?;
        Ok(bundle)
    }

    /// Checks a stored bundle as a push would now, since keys and limits change.
    pub(super) async fn check_again(
        &self,
        tenant: &Name,
        record: &BundleRecord,
        urgency: Urgency,
    ) -> Result<()> {
        usable(record, &self.objects.settings_of(tenant).await?)?;
        self.load_and_check(self.stored_package(tenant, record).await?, Arrival::Stored, urgency)
            .await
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

    async fn load_and_check(
        &self,
        package: Package,
        arrival: Arrival,
        urgency: Urgency,
    ) -> Result<()> {
        let (catalog, checks, limits) =
            (Arc::clone(&self.catalog), Arc::clone(&self.checks), self.limits.guest);
        let work = move |engine: &Arc<_>| {
            let Package { bundle, tests, .. } = package;
            let loaded = load_bundle(engine, &bundle, &limits, urgency)?;
            if arrival == Arrival::New {
                checks.check_contract(&bundle, &loaded)?;
            }
            if let Some(tests) = tests {
                checks.run_tests(&loaded, &tests, arrival)?;
            }
            catalog.keep(&bundle, &loaded);
            Ok(())
        };
        self.catalog.run_blocking(urgency, work).await
    }
}
