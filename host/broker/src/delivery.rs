//! What becomes of a tool's answer, whether a connection's server or a sandbox server gave it.

use lockgate_api::{Error, ExecutionReport, Result, ResultForAgent};
use lockgate_gate::{Executed, ExecutionStatus, ResultVerdict};
use lockgate_mcp::Delivery;
use serde_json::{
    json,
    value::{RawValue, to_raw_value},
};

/// Puts the answer into `executed` as the agent may see it, and returns what the ledger is to say
/// of it. If the decision asks for that, `screen` is given the result, and whether it is an error.
pub(crate) async fn accept_delivery<F>(
    executed: &mut Executed,
    delivery: Delivery,
    screen: impl FnOnce(String, bool) -> F,
) -> Result<ExecutionReport>
where
    F: Future<Output = Result<ResultForAgent, String>>,
{
    let is_quarantined = executed.decision.quarantined;
    executed.execution = delivery.status();
    let (mut result, may_have_run) = match delivery.0 {
        Ok(reply) => (to_raw_value(&reply.result).map_err(Error::damaged)?, reply.may_have_run),
        Err(fault) => {
            // A fault can quote the server.
            let cause =
                if is_quarantined { "the cause is quarantined".into() } else { fault.cause };
            executed.problem = Some(cause);
            return Ok(ExecutionReport::new(executed.execution, None));
        }
    };
    let mut report = ExecutionReport::new(executed.execution, Some(result.get()));
    report.may_have_run = may_have_run;
    if is_quarantined || executed.decision.wants_result {
        let failed = executed.execution == ExecutionStatus::Failed;
        let screened = Box::pin(screen(result.get().into(), failed)).await;
        if is_quarantined {
            result = shown(result, failed, screened).map_err(Error::damaged)?;
        }
    }
    executed.result = Some(result);
    Ok(report)
}

/// The MCP result that the agent gets for a quarantined one.
fn shown(
    original: Box<RawValue>,
    failed: bool,
    screened: Result<ResultForAgent, String>,
) -> serde_json::Result<Box<RawValue>> {
    let (text, is_error) = match screened {
        Err(why) => (format!("Lockgate: the tool ran, but {why}."), true),
        Ok(answer) => match (answer.verdict, answer.quarantined) {
            (ResultVerdict::Pass, false) => return Ok(original),
            (ResultVerdict::Redact, false) => return RawValue::from_string(answer.text),
            (ResultVerdict::Pass | ResultVerdict::Redact, true) => (answer.text, failed),
            (ResultVerdict::Withhold, _) => (answer.text, true),
        },
    };
    to_raw_value(&json!({"content": [{"type": "text", "text": text}], "isError": is_error}))
}
