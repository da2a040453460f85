use lockgate_policy::{Decimal, ToolPolicy, Tools, Verdict};
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Refunds {
    ask_above: Decimal,
    limit: Decimal,
}

#[derive(Deserialize)]
struct Refund {
    amount: Decimal,
}

impl ToolPolicy for Refunds {
    // A tool that is not named here is denied.
    fn tools(&self, tools: &mut Tools) {
        tools.allow("find_order");
        tools.on("refund", |Refund { amount }, _context| {
            Ok(if amount > self.limit {
                Verdict::deny("refund_limit", format!("a refund may be {} at most", self.limit))
            } else if amount > self.ask_above {
                Verdict::ask("large_refund", format!("a refund of {amount}"))
            } else {
                Verdict::Allow
            })
        });
    }
}

lockgate_policy::export!(Refunds);
