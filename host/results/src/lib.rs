//! Finds and redacts parts of tools' results. Nothing here does I/O.
//!
//! A policy names what to hide with a [`Selector`], and [`Screened::of`] applies all the policies'
//! selectors at once. It edits the result's own text, so whatever is not found stays byte for byte.

mod detectors;
mod edit;
mod escapes;
mod mcp;
mod parse;
mod repeats;
mod returned;
mod screened;
mod search;
mod selector;
#[cfg(test)]
mod tests;
mod text;

pub use lockgate_gate::ResultVerdict;
pub use returned::Returned;
pub use screened::Screened;
pub use selector::{InvalidSelector, Selector};

/// How each marker begins. A whole one is `[redacted: CODE]`.
pub const MARKER_PREFIX: &str = "[redacted";
