//! Where each name points, where it has been, and who holds each version.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use lockgate_gate::{Digest, Name};
use lockgate_store::BundleRecord;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{
    Move, Revocation, WatcherStatus, Writer, names::Pointer, push::signatures_of, revoke, usable,
};
use crate::{Caller, Error, Lockgate, PublicKey, Result, Settings, access::Action};

const MOVES_IN_A_PAGE: u64 = 100;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct BundleList {
    pub bundles: Vec<BundleName>,
    /// What each live replica watches. A client's token is shown none.
    pub watchers: Vec<WatcherStatus>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct BundleName {
    pub name: Name,
    /// Where it points. Null until something is activated.
    pub digest: Option<Digest>,
    /// Why no new run can be given that version. Null if one can.
    pub unusable: Option<Unusable>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Unusable {
    Revoked,
    /// None of the tenant's trusted keys signed it.
    Unsigned,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct BundleHistory {
    pub name: Name,
    pub digest: Option<Digest>,
    pub writer: Option<Writer>,
    /// The candidate that runs in shadow now.
    pub shadow: Option<Digest>,
    /// Newest first.
    pub moves: Vec<Move>,
    /// Those of these moves. The first page adds the latest pushed, and any that a live run holds.
    pub versions: Vec<BundleVersion>,
    /// The `before` for the next page of moves.
    pub next: Option<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct BundleVersion {
    pub digest: Digest,
    /// Of its first push, like `pushed_by`. The audit log has every push.
    pub pushed_at_ms: u64,
    pub pushed_by: Name,
    pub signed_by: Vec<PublicKey>,
    pub has_tests: bool,
    /// Runs that hold it and have not ended.
    pub live_runs: u64,
    /// False if it is revoked, or lacks a signature that the tenant requires.
    pub usable: bool,
    pub revocation: Option<Revocation>,
}

impl Unusable {
    fn of(record: &BundleRecord, settings: &Settings) -> Result<Option<Self>> {
        match usable(record, settings) {
            Ok(_) => Ok(None),
            Err(_) if record.is_revoked => Ok(Some(Self::Revoked)),
            Err(Error::Forbidden(_)) => Ok(Some(Self::Unsigned)),
            Err(error) => Err(error),
        }
    }
}

impl fmt::Display for Unusable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Revoked => "revoked",
            Self::Unsigned => "no trusted signature",
        })
    }
}

impl Lockgate {
    /// Why no new run can be given a version. For a time in the past, only a revocation is known.
    pub(crate) async fn unusable_at(
        &self,
        tenant: &Name,
        digest: Digest,
        at_ms: Option<u64>,
    ) -> Result<Option<Unusable>> {
        let Some(at_ms) = at_ms.filter(|at_ms| *at_ms < self.now_ms()) else {
            let settings = self.settings_of(tenant).await?;
            return Unusable::of(&self.version(tenant, digest).await?, &settings);
        };
        let revocation = self.object::<Revocation>(tenant, &revoke::name_of(digest)?).await?;
        Ok(revocation.filter(|revocation| revocation.at_ms <= at_ms).map(|_| Unusable::Revoked))
    }

    pub async fn bundles(&self, caller: &Caller) -> Result<BundleList> {
        caller.may(Action::ListBundles)?;
        let pointers = self.page::<Pointer>(&caller.tenant, None, u64::MAX).await?.items;
        let active: BTreeMap<_, _> =
            pointers.into_iter().map(|named| (named.name, named.value.digest)).collect();
        let (settings, mut bundles) = (self.settings_of(&caller.tenant).await?, Vec::new());
        for name in self.0.store.bundle_names(&caller.tenant).await? {
            let digest = active.get(&name).copied();
            let unusable = match digest {
                Some(digest) => {
                    Unusable::of(&self.version(&caller.tenant, digest).await?, &settings)?
                }
                None => None,
            };
            bundles.push(BundleName { name, digest, unusable });
        }
        let sees_watchers =
            caller.may(Action::ReadBundles).is_ok() && caller.tenant == Caller::admin().tenant;
        Ok(BundleList {
            bundles,
            watchers: if sees_watchers { self.watchers().await? } else { Vec::new() },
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
        let (store, tenant) = (&self.0.store, &caller.tenant);
        let latest = store.bundles_named(tenant, name, MOVES_IN_A_PAGE).await?;
        if latest.is_empty() {
            return Err(Error::NotFound("bundle"));
        }
        let (digest, writer) = self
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
        let (settings, mut versions) = (self.settings_of(tenant).await?, Vec::new());
        for digest in wanted {
            let record = self.version(tenant, digest).await?;
            versions.push(BundleVersion {
                digest,
                signed_by: signatures_of(&record)?.iter().map(|signature| signature.key).collect(),
                has_tests: record.tests.is_some(),
                live_runs: live.get(&digest).copied().unwrap_or(0),
                usable: usable(&record, &settings).is_ok(),
                revocation: self.object(tenant, &revoke::name_of(digest)?).await?,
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
