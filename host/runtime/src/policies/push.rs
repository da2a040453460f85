//! Pushing a bundle. It is verified, compiled, checked and tested, and only then stored.

use std::{collections::BTreeSet, sync::Arc};

use lockgate_api::{Error, Result};
use lockgate_engine::{Bundle, Manifest, Package, SIGNATURES_MAX, Urgency, builtin};
use lockgate_gate::{BundleRef, Digest, Name};
use lockgate_store::BundleRecord;
use serde_json::json;

use super::{
    bundles::Bundles,
    catalog::load_bundle,
    names::Pointer,
    usable::{require_usable, signatures_of, usable},
};
use crate::{
    identity::{Action, Caller},
    tasks::spawn_blocking,
};

/// Whether a bundle is being pushed, or was stored earlier. Checks that have been added since must
/// not lock a stored one out.
#[derive(Clone, Copy, PartialEq)]
pub enum Arrival {
    New,
    Stored,
}

impl Bundles {
    /// Stores a bundle that loads, fits its `tools.json` and passes its tests. No name moves.
    pub async fn push(&self, caller: &Caller, package: impl Into<Package>) -> Result<BundleRef> {
        let package = package.into();
        let by = caller.may_publish(&package.bundle.manifest().name)?;
        // The admin token may read every tenant's bundles, so nothing needs hiding from it.
        let new = match caller.member() {
            Some(_) => self.new_blobs(&caller.tenant, &package.bundle).await?,
            None => BTreeSet::new(),
        };
        self.push_as(&caller.tenant, by, package, new).await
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

    /// The push takes as long as if nobody had the blobs in `new`.
    pub(super) async fn push_as(
        &self,
        tenant: &Name,
        by: &Name,
        package: Package,
        new: BTreeSet<Digest>,
    ) -> Result<BundleRef> {
        let bundle = package.bundle.reference();
        let mut signatures = package.valid_signatures();
        let earlier = self.store.bundle(tenant, bundle.digest).await?;
        let settings = self.objects.settings_of(tenant).await?;
        // This comes before any compiling. Only this package's signatures count, not earlier ones.
        require_usable(
            &bundle,
            earlier.is_some_and(|earlier| earlier.is_revoked),
            &signatures,
            &settings,
        )?;
        // An in-memory gate belongs to a one-off command, so it has no traffic to give way to.
        let urgency = if self.is_in_memory { Urgency::Now } else { Urgency::Background };
        self.load_and_check(tenant, package.clone(), Arrival::New, urgency, new).await?;

        for (digest, bytes) in package.bundle.blobs() {
            self.store.put_blob(tenant, digest, bytes).await?;
        }
        let mut tests = None;
        if let Some(text) =
            package.tests.as_ref().map(serde_json::to_vec).transpose().map_err(Error::damaged)?
        {
            self.store.put_blob(tenant, *tests.insert(Digest::of(&text)), &text).await?;
        }
        let mut contract = None;
        if let Some(text) = package.bundle.contract() {
            self.store
                .put_blob(tenant, *contract.insert(Digest::of(text)), text.as_bytes())
                .await?;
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
        // Trusted signatures go first, so that no number of others can crowd them out.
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
        let package = self.stored_package(tenant, record).await?;
        self.load_and_check(tenant, package, Arrival::Stored, urgency, BTreeSet::new()).await
    }

    /// The modules that the tenant has not had as modules, apart from those that every server has,
    /// and the settings that it has not had with their module. Merely storing a blob compiles nothing.
    async fn new_blobs(&self, tenant: &Name, bundle: &Bundle) -> Result<BTreeSet<Digest>> {
        let manifests = self.store.bundle_manifests(tenant).await?;
        let manifests = manifests.iter().filter_map(|blob| Manifest::from_blob(blob));
        let entries = manifests.flat_map(|manifest| manifest.policies);
        let had: BTreeSet<_> = entries.map(|entry| (entry.module, entry.settings)).collect();
        let mut new = BTreeSet::new();
        for entry in &bundle.manifest().policies {
            if !had.contains(&(entry.module, entry.settings)) {
                new.insert(entry.settings);
            }
            if had.iter().all(|(module, _)| *module != entry.module)
                && !builtin::is_module(&bundle.blob(&entry.module))
            {
                new.insert(entry.module);
            }
        }
        Ok(new)
    }

    async fn load_and_check(
        &self,
        tenant: &Name,
        package: Package,
        arrival: Arrival,
        urgency: Urgency,
        new: BTreeSet<Digest>,
    ) -> Result<()> {
        let tenant = tenant.clone();
        let (catalog, checks, limits) =
            (Arc::clone(&self.catalog), Arc::clone(&self.checks), self.limits.guest);
        let work = move |engine: &Arc<_>| {
            let Package { bundle, tests, .. } = package;
            let loaded = load_bundle(engine, &bundle, &limits, urgency, new)?;
            if arrival == Arrival::New {
                checks.check_contract(&bundle, &loaded)?;
            }
            if let Some(tests) = tests {
                checks.run_tests(&loaded, &tests, arrival)?;
            }
            catalog.cache_bundle(&tenant, &loaded);
            Ok(())
        };
        self.catalog.run_blocking(urgency, work).await
    }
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
