//! Rules that answer asks in an approver's stead.

mod key;
mod rules;

pub(crate) use key::RuleKey;
pub use rules::RememberedRules;
pub(crate) use rules::StoredRule;
