//! Bundles' names, versions, revocations and watchers.

use std::fmt;

use lockgate_gate::{BundleRef, Digest, Name};
use lockgate_ledger::PublicKey;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;

use crate::moves::{Move, Writer};

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct BundleList {
    pub bundles: Vec<BundleName>,
    /// What each live replica watches. A client's token is shown none.
    pub watchers: Vec<WatcherStatus>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct BundleName {
    pub name: Name,
    /// Where it points. Null until something is activated.
    pub digest: Option<Digest>,
    /// Why no new run can be given that version. Null if one can.
    pub unusable: Option<Unusable>,
}

/// The tools that a bundle's policies are written for.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct BundleContract {
    /// Those in its `tools.json`, with their declarations. Null if it has no such file.
    #[schema(value_type = Option<Vec<Object>>)]
    pub tools: Option<Box<RawValue>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Unusable {
    Revoked,
    /// None of the tenant's trusted keys signed it.
    Unsigned,
}

impl fmt::Display for Unusable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Revoked => "revoked",
            Self::Unsigned => "no trusted signature",
        })
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct BundleHistory {
    pub name: Name,
    pub digest: Option<Digest>,
    pub writer: Option<Writer>,
    /// The candidate that runs in shadow now.
    pub shadow: Option<Digest>,
    /// Newest first.
    pub moves: Vec<Move>,
    /// The versions that these moves point to. The first page adds the latest pushed, and any that a live run
    /// holds.
    pub versions: Vec<BundleVersion>,
    /// The `before` for the next page of moves.
    pub next: Option<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct BundleVersion {
    pub digest: Digest,
    /// When it was first pushed. `pushed_by` is of that push too, and the audit log has every push.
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

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewRevocation {
    pub digest: Digest,
    /// For the audit log.
    pub reason: Option<String>,
}

impl NewRevocation {
    pub fn new(digest: Digest) -> Self {
        Self { digest, reason: None }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Revocation {
    pub bundle: BundleRef,
    pub by: Name,
    pub at_ms: u64,
    pub reason: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Revoked {
    pub revocation: Revocation,
    /// The runs that held it and had not ended.
    pub runs_ended: u64,
    /// If its name still points to it, no run can be created by that name until the name moves.
    pub active: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct WatcherStatus {
    pub host: String,
    pub source: String,
    /// The last bundle that it loaded.
    pub name: Option<Name>,
    pub digest: Option<Digest>,
    pub state: WatcherState,
    /// Why it is failing, or standing by.
    pub detail: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum WatcherState {
    Loading,
    Writing,
    /// The name has another writer.
    Standby,
    /// The source does not load. The last good bundle stays active.
    Failing,
}
