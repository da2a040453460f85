//! At most so much in refunds for each customer each day, across every run.

use lockgate_policy::{
    Approval, Call, Context, Counter, Result, Reviewer, ToolPolicy, Tools, Verdict,
};
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Refunds {
    daily_limit: u64,
    ask_above: u64,
}

#[derive(Deserialize)]
struct Refund {
    customer: String,
    amount: u64,
}

impl ToolPolicy for Refunds {
    fn tools(&self, tools: &mut Tools) {
        tools.on("refund", |refund, context| self.refund(refund, context));
    }

    /// This policy only limits refunds, and leaves other tools to other policies.
    fn otherwise(&self, _: &Call, _: &mut Context) -> Result<Verdict> {
        Ok(Verdict::Allow)
    }
}

impl Refunds {
    fn refund(&self, refund: Refund, context: &mut Context) -> Result<Verdict> {
        let Refund { customer, amount } = refund;
        let today = Counter::tenant(format!("{customer}/{}", context.day())).keep_days(2);
        let left = self.daily_limit.saturating_sub(context.total(&today));
        if amount > left {
            return Ok(Verdict::deny("daily_limit", format!("{customer} has {left} left today")));
        }
        // Booked only if the call is allowed in the end, by an approver too.
        context.add(&today, amount);
        if amount > self.ask_above {
            let ask = Approval::new("large_refund", format!("a refund of {amount} to {customer}"));
            return Ok(ask.reviewer(Reviewer::Group("finance".into())).into());
        }
        Ok(Verdict::Allow)
    }
}

lockgate_policy::export!(Refunds);

#[cfg(test)]
mod tests {
    use lockgate_policy::testing::Harness;
    use serde_json::json;

    use super::*;

    #[test]
    fn the_limit_is_for_each_customer_and_day_across_runs() {
        let mut gate = Harness::new(Refunds { daily_limit: 500, ask_above: 200 });
        for (day, customer, amount, code) in [
            (0, "a", 201, Some("large_refund")),
            (0, "a", 200, None),
            (0, "a", 200, None),
            (0, "a", 101, Some("daily_limit")),
            (0, "a", 100, None),
            (0, "b", 200, None),
            (1, "a", 200, None),
        ] {
            gate.start_new_run();
            gate.set_now_ms(day * 86_400_000);
            let verdict = gate.call("refund", &json!({"customer": customer, "amount": amount}));
            assert_eq!(verdict.code(), code, "day {day}: {amount} to {customer}");
        }
    }
}
