//! What lets an auditor check the gate without trusting it, and how long evidence is kept.

mod export;
mod history;
mod log;
mod replay;
mod retention;
mod stream;

pub use export::{Export, Exports};
pub use history::CallHistory;
pub use log::AuditLog;
pub use replay::{Finding, Replay, Replayed};
pub use retention::Retention;
