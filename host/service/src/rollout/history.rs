//! Where each name points, where it has been, and who holds each version.

use std::collections::{BTreeMap, BTreeSet};

use lockgate_gate::{Digest, Name};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{
    Move, Revocation, WatcherStatus, Writer, names::Pointer, push::signatures_of, revoke, usable,
};
use crate::{Caller, Error, Lockgate, PublicKey, Result, access::Action};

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
    /// What a new run gets. Null until something is activated.
    pub digest: Option<Digest>,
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

impl Lockgate {
    pub async fn bundles(&self, caller: &Caller) -> Result<BundleList> {
        caller.may(Action::ListBundles)?;
        let pointers = self.page::<Pointer>(&caller.tenant, None, u64::MAX).await?.items;
        let active: BTreeMap<_, _> =
            pointers.into_iter().map(|named| (named.name, named.value.digest)).collect();
        let names = self.0.store.bundle_names(&caller.tenant).await?.into_iter();
        let bundles =
            names.map(|name| BundleName { digest: active.get(&name).copied(), name }).collect();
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
