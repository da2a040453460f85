//! What lets an auditor check the gate without trusting it.

mod export;
mod log;
mod questions;
mod replay;
mod stream;

pub use export::{Export, ExportQuery};
pub use log::LogKeys;
pub use questions::{ActiveAt, RunPage, RunQuery, RunSummary};
pub use replay::{Finding, Replay, Replayed};
