//! Shadow mode.

use lockgate_gate::{BundleRef, CallId, RunId, ToolName};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::standing::Standing;

/// Like the ledger, it holds no arguments and no messages.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Disagreement {
    pub run_id: RunId,
    pub tool_call_id: CallId,
    pub at_ms: u64,
    /// Its name in the run's tool set, or the pattern that admitted it.
    pub tool: Option<ToolName>,
    pub active: Standing,
    pub candidate: Standing,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ShadowReport {
    pub candidate: BundleRef,
    pub running: bool,
    pub started_at_ms: u64,
    pub compared: u64,
    /// Calls that came faster than the candidate could be asked.
    pub skipped: u64,
    pub disagreed: u64,
    /// A page of the first 10,000, oldest first.
    pub disagreements: Vec<Disagreement>,
    /// The `after` for the next page.
    pub next: Option<u64>,
}
