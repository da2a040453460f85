//! What lets an auditor check the gate without trusting it, and how long evidence is kept.

mod export;
mod log;
mod recorded;
mod replay;
mod retention;
mod stream;

pub use export::{Export, Exports};
pub use log::AuditLog;
pub use recorded::RecordedCalls;
pub use replay::{Finding, Replay, Replayed};
pub use retention::Retention;
