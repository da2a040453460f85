//! What an agent gets in place of a quarantined tool's own words.

use lockgate_gate::{Executed, ExecutionStatus};
use serde_json::{json, value::to_raw_value};

/// `reading` is the reader's extract or why there is none, if the tool gave a result.
pub fn quarantine(
    executed: &mut Executed,
    reading: Option<Result<String, String>>,
    status: ExecutionStatus,
) {
    // A problem can quote the server.
    executed.problem = executed.problem.take().map(|_| "the cause is quarantined".into());
    executed.result = reading.and_then(|reading| {
        let is_error = reading.is_err() || status != ExecutionStatus::Succeeded;
        let text = reading.unwrap_or_else(|why| format!("Lockgate: the tool ran, but {why}."));
        to_raw_value(&json!({"content": [{"type": "text", "text": text}], "isError": is_error}))
            .ok()
    });
}
