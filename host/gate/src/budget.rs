//! Stage 1: what a run may use, and what it has booked.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Reason;

/// The largest cap or amount: every JSON reader holds it exactly.
pub const AMOUNT_MAX: u64 = (1 << 53) - 1;

/// A run's caps. One that is absent does not apply.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Budget {
    /// The cap on tool calls. A call counts even if a later stage denies it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_calls: Option<u64>,
    /// The cap on model tokens, input and output together.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_tokens: Option<u64>,
    /// In whatever smallest unit the operator books, such as millionths of a dollar.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_cost: Option<u64>,
    /// Counted from the run's creation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_wall_seconds: Option<u64>,
}

/// What a run has used, or a booking asks for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Usage {
    /// Tool calls, which count against `max_calls`.
    pub calls: u64,
    /// Model tokens, which count against `max_tokens`.
    pub tokens: u64,
    /// In the same unit as `max_cost`.
    pub cost: u64,
}

impl Budget {
    /// With no other cap.
    pub fn of_calls(max_calls: u64) -> Self {
        Self { max_calls: Some(max_calls), ..Self::default() }
    }

    /// Each cap, under its field's name.
    pub fn caps(&self) -> [(&'static str, Option<u64>); 4] {
        [
            ("max_calls", self.max_calls),
            ("max_tokens", self.max_tokens),
            ("max_cost", self.max_cost),
            ("max_wall_seconds", self.max_wall_seconds),
        ]
    }

    /// Whether `booking` fits on top of `used`. Only what it asks for can stop it, and time.
    pub fn fits(&self, used: Usage, booking: Usage, elapsed_ms: u64) -> Result<(), Reason> {
        if let Some(cap) = self.max_wall_seconds
            && elapsed_ms >= cap.saturating_mul(1000)
        {
            let message = format!("the run is past its budget of {cap} seconds (max_wall_seconds)");
            return Err(Reason::new("max_wall_seconds", message));
        }
        for (code, cap, used, wanted) in [
            ("max_calls", self.max_calls, used.calls, booking.calls),
            ("max_tokens", self.max_tokens, used.tokens, booking.tokens),
            ("max_cost", self.max_cost, used.cost, booking.cost),
        ] {
            if let Some(cap) = cap
                && wanted > 0
                && used.saturating_add(wanted) > cap
            {
                let message = format!("the run's budget has too little left ({code} is {cap})");
                return Err(Reason::new(code, message));
            }
        }
        Ok(())
    }

    /// Takes each cap that `wanted` gives, or names the first that would not be a raise.
    pub fn raised_to(&self, wanted: &Budget) -> Result<Budget, &'static str> {
        for ((name, current), (_, wanted)) in self.caps().into_iter().zip(wanted.caps()) {
            if wanted.is_some_and(|wanted| current.is_none_or(|current| wanted < current)) {
                return Err(name);
            }
        }
        Ok(wanted.or(self))
    }

    /// These caps, with each that is absent taken from `other`.
    pub fn or(&self, other: &Budget) -> Budget {
        Budget {
            max_calls: self.max_calls.or(other.max_calls),
            max_tokens: self.max_tokens.or(other.max_tokens),
            max_cost: self.max_cost.or(other.max_cost),
            max_wall_seconds: self.max_wall_seconds.or(other.max_wall_seconds),
        }
    }
}

impl Usage {
    /// One tool call, with no tokens and no cost.
    pub const ONE_CALL: Self = Self { calls: 1, tokens: 0, cost: 0 };

    /// The sum, unless a part of it would pass [`AMOUNT_MAX`].
    pub fn plus(self, other: Self) -> Option<Self> {
        let add = |a: u64, b| a.checked_add(b).filter(|sum| *sum <= AMOUNT_MAX);
        Some(Self {
            calls: add(self.calls, other.calls)?,
            tokens: add(self.tokens, other.tokens)?,
            cost: add(self.cost, other.cost)?,
        })
    }

    /// Subtracts field by field, and stops at zero.
    pub fn minus(self, other: Self) -> Self {
        Self {
            calls: self.calls.saturating_sub(other.calls),
            tokens: self.tokens.saturating_sub(other.tokens),
            cost: self.cost.saturating_sub(other.cost),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_booking_may_reach_a_cap_but_not_pass_it() {
        let budget =
            Budget { max_tokens: Some(50), max_wall_seconds: Some(2), ..Budget::default() };
        let tokens = |tokens| Usage { tokens, ..Usage::default() };
        for (used, wanted, elapsed_ms, refusal) in [
            (43, 7, 0, None),
            (44, 7, 0, Some("max_tokens")),
            (1, u64::MAX, 0, Some("max_tokens")),
            (0, 1, 1999, None),
            (0, 1, 2000, Some("max_wall_seconds")),
        ] {
            let found = budget.fits(tokens(used), tokens(wanted), elapsed_ms).err();
            assert_eq!(found.as_ref().map(|r| r.code.as_str()), refusal, "{used} + {wanted}");
        }
    }

    #[test]
    fn a_budget_can_only_be_raised() {
        let calls = Budget::of_calls;
        assert_eq!(calls(5).raised_to(&calls(6)), Ok(calls(6)));
        assert_eq!(calls(5).raised_to(&Budget::default()), Ok(calls(5)));
        assert_eq!(calls(5).raised_to(&calls(4)), Err("max_calls"));
        assert_eq!(Budget::default().raised_to(&calls(4)), Err("max_calls"));
    }
}
