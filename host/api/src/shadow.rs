//! Shadow mode.

use lockgate_gate::{BundleRef, CallId, Name, RunId, ToolName};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{result_changes::ResultChange, standing::Standing};

/// A call, or a result, that the candidate answered differently. Like the ledger, it holds no arguments and no messages.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Disagreement {
    pub run_id: RunId,
    pub tool_call_id: CallId,
    pub at_ms: u64,
    /// The tool's name in the run's tool set, or the pattern that matched it.
    pub tool: Option<ToolName>,
    pub active: Standing,
    pub candidate: Standing,
    /// Present if they differ on the call's result. `active` and `candidate` are then both an allow.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub result: Option<ResultChange>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ShadowReport {
    pub candidate: BundleRef,
    pub running: bool,
    pub started_at_ms: u64,
    pub compared: u64,
    /// Calls that came faster than the candidate could be asked.
    pub skipped: u64,
    /// How many results were compared, besides the calls.
    #[serde(default)]
    pub results_compared: u64,
    /// Calls and results that need a missing table, or history or a result that the run does not keep.
    #[serde(default)]
    pub not_known: u64,
    /// The candidate's tables that are missing or too old now.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tables_lacking: Vec<Name>,
    /// On calls and on results.
    pub disagreed: u64,
    /// A page of the first 10,000, oldest first.
    pub disagreements: Vec<Disagreement>,
    /// The `after` for the next page.
    pub next: Option<u64>,
}
