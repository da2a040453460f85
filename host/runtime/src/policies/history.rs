//! Where each name points, where it has been, and who holds each version.

use std::collections::{BTreeMap, BTreeSet};

use lockgate_api::{
    BundleHistory, BundleList, BundleName, BundleVersion, Error, Move, Result, Revocation,
    Settings, Unusable,
};
use lockgate_gate::{Digest, Name};
use lockgate_store::BundleRecord;

use super::{
    names::Pointer,
    push::{Bundles, signatures_of, usable},
    revoke::name_of,
};
use crate::identity::{Action, Caller};

const MOVES_IN_A_PAGE: u64 = 100;

fn why_unusable(record: &BundleRecord, settings: &Settings) -> Result<Option<Unusable>> {
    match usable(record, settings) {
        Ok(_) => Ok(None),
        Err(_) if record.is_revoked => Ok(Some(Unusable::Revoked)),
        Err(Error::Forbidden(_)) => Ok(Some(Unusable::Unsigned)),
        Err(error) => Err(error),
    }
}

impl Bundles {
    /// Why no new run can be given a version. For a time in the past, only a revocation is known.
    pub(crate) async fn unusable_at(
        &self,
        tenant: &Name,
        digest: Digest,
        at_ms: Option<u64>,
    ) -> Result<Option<Unusable>> {
        let Some(at_ms) = at_ms.filter(|at_ms| *at_ms < self.clock.now_ms()) else {
            let settings = self.objects.settings_of(tenant).await?;
            return why_unusable(&self.version(tenant, digest).await?, &settings);
        };
        let revocation = self.objects.object::<Revocation>(tenant, &name_of(digest)?).await?;
        Ok(revocation.filter(|revocation| revocation.at_ms <= at_ms).map(|_| Unusable::Revoked))
    }

    pub async fn bundles(&self, caller: &Caller) -> Result<BundleList> {
        caller.may(Action::ListBundles)?;
        let pointers = self.objects.page::<Pointer>(&caller.tenant, None, u64::MAX).await?.items;
        let active: BTreeMap<_, _> =
            pointers.into_iter().map(|named| (named.name, named.value.digest)).collect();
        let (settings, mut bundles) = (self.objects.settings_of(&caller.tenant).await?, Vec::new());
        for name in self.store.bundle_names(&caller.tenant).await? {
            let digest = active.get(&name).copied();
            let unusable = match digest {
                Some(digest) => {
                    why_unusable(&self.version(&caller.tenant, digest).await?, &settings)?
                }
                None => None,
            };
            bundles.push(BundleName { name, digest, unusable });
        }
        let sees_watchers =
            caller.may(Action::ReadBundles).is_ok() && caller.tenant == Caller::admin().tenant;
        Ok(BundleList {
            bundles,
            watchers: if sees_watchers { self.replicas.watchers().await? } else { Vec::new() },
        })
    }

    /// `before` is a move's number.
    pub async fn bundle_history(
        &self,
        caller: &Caller,
        name: &Name,
        before: Option<u64>,
    ) -> Result<BundleHistory> {
        caller.may(Action::ReadBundles)?;
        let (store, tenant) = (&self.store, &caller.tenant);
        let latest = store.bundles_named(tenant, name, MOVES_IN_A_PAGE).await?;
        if latest.is_empty() {
            return Err(Error::NotFound("bundle"));
        }
        let (digest, writer) = self
            .objects
            .object::<Pointer>(tenant, name)
            .await?
            .map(|found| (found.digest, found.writer))
            .unzip();
        let moves = store.moves(tenant, name, before.unwrap_or(u64::MAX), MOVES_IN_A_PAGE).await?;
        let moves = moves
            .iter()
            .map(|body| serde_json::from_str(body))
            .collect::<Result<Vec<Move>, _>>()
            .map_err(Error::damaged)?;
        let live: BTreeMap<_, _> = store.count_live_runs(tenant, name).await?.into_iter().collect();
        let mut wanted: BTreeSet<_> = moves.iter().map(|each| each.digest).collect();
        if before.is_none() {
            wanted.extend(
                latest.iter().map(|record| record.bundle.digest).chain(live.keys().copied()),
            );
        }
        let (settings, mut versions) = (self.objects.settings_of(tenant).await?, Vec::new());
        for digest in wanted {
            let record = self.version(tenant, digest).await?;
            versions.push(BundleVersion {
                digest,
                signed_by: signatures_of(&record)?.iter().map(|signature| signature.key).collect(),
                has_tests: record.tests.is_some(),
                live_runs: live.get(&digest).copied().unwrap_or(0),
                usable: usable(&record, &settings).is_ok(),
                revocation: self.objects.object(tenant, &name_of(digest)?).await?,
                pushed_at_ms: record.pushed_at_ms,
                pushed_by: record.pushed_by,
            });
        }
        versions.sort_by_key(|version| std::cmp::Reverse(version.pushed_at_ms));
        let shadow = store.shadow(tenant, name).await?.filter(|shadow| shadow.is_running);
        Ok(BundleHistory {
            name: name.clone(),
            digest,
            writer,
            shadow: shadow.map(|shadow| shadow.candidate.digest),
            next: moves.last().map(|oldest| oldest.number).filter(|number| *number > 1),
            moves,
            versions,
        })
    }
}
