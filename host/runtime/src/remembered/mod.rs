//! Remembered rules, which answer a policy's ask so that no approver has to.

mod key;
mod rules;

pub(crate) use key::RuleKey;
pub use rules::RememberedRules;
pub(crate) use rules::StoredRule;
