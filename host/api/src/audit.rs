//! The log, exports and holds.

use lockgate_gate::{Digest, Name, RunId};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::{bundles::Unusable, moves::Move};

/// A request to keep evidence from being erased.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewHold {
    /// Why the evidence must be kept.
    pub reason: String,
}

/// A legal hold, which keeps evidence from being erased until it is released.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Hold {
    /// Why the evidence must be kept.
    pub reason: String,
    /// When the hold began, in Unix milliseconds.
    pub placed_at_ms: u64,
}

/// What an audit archive holds. With no `run` and no time, it holds the whole tenant.
#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ExportQuery {
    /// Only this run.
    pub run: Option<RunId>,
    /// The runs with an event at this time or later, in Unix milliseconds. Each is exported whole.
    pub from_ms: Option<u64>,
    /// The runs with an event before this time.
    pub to_ms: Option<u64>,
    /// Whether to include the calls' evidence. By default it is included if the caller may read it.
    pub evidence: Option<bool>,
    /// The size of an earlier checkpoint, which the archive will prove that the log grew from.
    pub since_size: Option<u64>,
}

/// The public keys that verify the log's checkpoints, and so an audit archive.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct LogKeys {
    /// The current key, as `lockgate audit verify --key` takes it.
    pub key: String,
    /// The keys of earlier checkpoints and archives, oldest first.
    pub retired: Vec<String>,
}

impl LogKeys {
    #[doc(hidden)]
    pub fn new(key: String, retired: Vec<String>) -> Self {
        Self { key, retired }
    }
}

/// The version that a bundle's name pointed to at some time.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ActiveAt {
    /// The bundle's name.
    pub name: Name,
    /// The last move at or before that time.
    #[serde(flatten)]
    pub since: Move,
    /// Why no new run could be given that version. For a time in the past, only a revocation is reported.
    pub unusable: Option<Unusable>,
}

/// Selects the runs that froze one version of a bundle.
#[derive(Clone, Debug, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct RunQuery {
    /// A bundle's digest.
    pub bundle: Digest,
    /// The `next` of the page before.
    pub after: Option<u64>,
}

/// One page of the runs that froze a bundle.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct RunPage {
    /// The runs, oldest first.
    pub runs: Vec<RunSummary>,
    /// The `after` of the next page. Null on the last page.
    pub next: Option<u64>,
}

/// A run that froze a bundle.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct RunSummary {
    /// The run's id.
    pub id: RunId,
    /// When the run was created, in Unix milliseconds.
    pub created_at_ms: u64,
    /// The member who created the run.
    pub created_by: Name,
    /// One digest for all the bundles that the run froze.
    pub policy_digest: Digest,
    /// Whether the run has ended.
    pub ended: bool,
}
