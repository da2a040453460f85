//! Cards and the votes on them, notifications, and suggestions for rules.

mod callback;
mod cards;
mod deliver;
mod quorum;
mod suggest;
mod user_answers;
mod votes;
mod webhooks;

pub use callback::Signed;
pub use cards::Approvals;
pub use suggest::Suggester;
pub use user_answers::UserAnswers;
pub use webhooks::Webhooks;
