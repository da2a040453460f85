//! Cards, votes, notifications and remembered rules.

mod cards;
mod quorum;
pub mod remembering;
mod webhooks;
