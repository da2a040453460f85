//! What becomes of a tool's answer, whether a connection's server or a sandbox server gave it.

use lockgate_api::{Error, ExecutionReport, Result};
use lockgate_gate::Executed;
use lockgate_mcp::Delivery;
use serde_json::value::{RawValue, to_raw_value};

/// Puts the answer into `executed` as the agent may see it, and returns what the ledger is to say
/// of it. If the call is quarantined, the agent gets only what `extract` makes of the result.
pub(crate) async fn accept_delivery<F>(
    executed: &mut Executed,
    delivery: Delivery,
    extract: impl FnOnce(String) -> F,
) -> Result<ExecutionReport>
where
    F: Future<Output = Result<String, String>>,
{
    executed.execution = delivery.status();
    match delivery.0 {
        Ok(result) => executed.result = Some(to_raw_value(&result).map_err(Error::damaged)?),
        Err(fault) => executed.problem = Some(fault.cause),
    }
    let report =
        ExecutionReport::new(executed.execution, executed.result.as_deref().map(RawValue::get));
    if executed.decision.quarantined {
        let reading = match executed.result.take() {
            Some(result) => Some(Box::pin(extract(Box::<str>::from(result).into())).await),
            None => None,
        };
        lockgate_mcp::quarantine(executed, reading, report.execution);
    }
    Ok(report)
}
