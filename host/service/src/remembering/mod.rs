//! Remembering: rules that answer asks in an approver's stead, and the answers that suggest them.

mod answers;
mod key;
mod recall;
mod rules;
mod suggest;

pub use answers::UserAnswer;
pub(crate) use answers::note_answer;
pub use key::Project;
pub(crate) use key::RuleKey;
pub use rules::{RememberedRule, RulePage};
pub use suggest::{Acceptance, Accepted, Suggestion, SuggestionQuery, Suggestions};
