//! The ledger: each run's events, free of payloads and chained by hash.
//!
//! A [`Chain`] takes only a [`Redacted`] event, and only this crate's redactor builds one.
//!
//! ```
//! use lockgate_gate::RunId;
//! use lockgate_ledger::{Chain, Redacted};
//!
//! let run = RunId::from_bytes([1; 16]);
//! let event = Redacted::run_ended(&"admin".parse().unwrap(), None);
//! Chain::default().append(&run, 0, event).unwrap();
//! ```
//!
//! # Promise: the ledger holds no payloads
//!
//! The same program does not compile with a raw value,
//!
//! ```compile_fail,E0308
//! use lockgate_gate::RunId;
//! use lockgate_ledger::{Chain, Redacted};
//!
//! let run = RunId::from_bytes([1; 16]);
//! Chain::default().append(&run, 0, serde_json::json!({"password": "hunter2"}));
//! ```
//!
//! nor can a raw value be read into an event,
//!
//! ```compile_fail,E0277
//! let event: lockgate_ledger::Redacted = serde_json::from_str("{}").unwrap();
//! ```
//!
//! nor an event be put together by hand.
//!
//! ```compile_fail,E0423
//! use lockgate_ledger::Redacted;
//!
//! let event = Redacted(unreachable!());
//! ```

mod archive;
mod audit;
mod chain;
mod event;
mod note;
mod redact;
mod signature;
mod status;
mod tree;
pub mod verify;

pub use archive::{ARCHIVE_FORMAT, ArchiveWriter, Header, Scope, WHOLE_LOG_ENTRIES_MAX};
pub use audit::AuditEvent;
pub use chain::{BrokenChain, Chain, Entry, Rendered};
pub use event::{BudgetChange, CardEnd, Inference, ModelCall, Receipt, Tokens};
pub use note::{BadNote, Checkpoint, InvalidKey, LogKey, VerifierKey};
pub use redact::{Redacted, ResultDigests, Salt};
pub use signature::{KeyError, PublicKey, Signature, SigningKey};
pub use status::{ApprovalStatus, CastVote, ReservationStatus};
pub use tree::{BrokenTree, Frontier, LogEntry, subtrees};

/// An error of whatever keeps the ledger. It lets the API's error convert from the store's, though
/// neither crate depends on the other.
pub trait StorageFailure: std::error::Error {
    /// Whether stored data cannot be read, so that trying again will not help.
    fn is_damage(&self) -> bool;
}
