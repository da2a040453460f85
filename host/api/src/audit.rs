//! The log, exports and holds.

use lockgate_gate::{Digest, Name, RunId};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::{bundles::Unusable, moves::Move};

#[derive(Clone, Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewHold {
    pub reason: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Hold {
    pub reason: String,
    pub placed_at_ms: u64,
}

/// With no `run` and no time, the whole tenant.
#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ExportQuery {
    pub run: Option<RunId>,
    /// The runs with an event at this time or later. Each is exported whole.
    pub from_ms: Option<u64>,
    /// The runs with an event before this time.
    pub to_ms: Option<u64>,
    /// By default it is included if the caller may read it.
    pub evidence: Option<bool>,
    /// The size of an earlier checkpoint, which the archive will prove that the log grew from.
    pub since_size: Option<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct LogKeys {
    /// What `audit verify --key` takes.
    pub key: String,
    /// The keys of earlier checkpoints and archives, oldest first.
    pub retired: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ActiveAt {
    pub name: Name,
    /// The last move at or before that time.
    #[serde(flatten)]
    pub since: Move,
    /// Why no new run could be given that version. For a time in the past, only a revocation is told.
    pub unusable: Option<Unusable>,
}

#[derive(Clone, Debug, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct RunQuery {
    /// A bundle's digest.
    pub bundle: Digest,
    /// The `next` of the page before.
    pub after: Option<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct RunPage {
    /// Oldest first.
    pub runs: Vec<RunSummary>,
    pub next: Option<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct RunSummary {
    pub id: RunId,
    pub created_at_ms: u64,
    pub created_by: Name,
    pub policy_digest: Digest,
    pub ended: bool,
}

impl LogKeys {
    #[doc(hidden)]
    pub fn new(key: String, retired: Vec<String>) -> Self {
        Self { key, retired }
    }
}
