use lockgate_policy::{Call, Context, Policy, Result, Verdict};
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Refunds {
    ask_above: u64,
    limit: u64,
}

#[derive(Deserialize)]
struct Refund {
    amount: u64,
}

impl Policy for Refunds {
    fn evaluate(&self, call: &Call, _: &mut Context) -> Result<Verdict> {
        if call.tool() != "refund" {
            return Ok(Verdict::Allow);
        }
        let Refund { amount } = call.arguments()?;
        Ok(if amount > self.limit {
            Verdict::deny("refund_limit", format!("a refund may be {} at most", self.limit))
        } else if amount > self.ask_above {
            Verdict::ask("large_refund", format!("a refund of {amount}"))
        } else {
            Verdict::Allow
        })
    }
}

lockgate_policy::export!(Refunds);
