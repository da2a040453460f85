//! What a run has done and seen: its calls, their results, and the user's words.
//!
//! A [`History`] grows by one [`Entry`] at a time, and answers policies' questions about earlier calls
//! and about where a value came from. Each answer comes from an index, so that it costs about the same
//! in a long run as in a short one. Nothing here does I/O.

mod calls;
mod corpus;
mod entry;
mod history;
mod mentions;
mod origins;
mod postings;
mod private;
mod spelling;
mod summary;
#[cfg(test)]
mod tests;
mod trusted_part;
mod walk;
mod work;
mod writes;

pub use entry::Entry;
pub use history::{History, MEMORY_BYTES_MAX};
