//! Finds and redacts parts of tools' results. Nothing here does I/O.
//!
//! A policy names what to hide with a [`Selector`], and [`Screened::of`] applies all the policies'
//! selectors at once. It edits the result's own text, so whatever is not found stays byte for byte.

mod detectors;
mod edit;
mod escapes;
mod field_values;
mod mcp;
mod pairs;
mod parse;
mod plain;
mod repeats;
mod returned;
mod screened;
mod search;
mod selector;
#[cfg(test)]
mod tests;
mod text;
mod text_fields;

pub use detectors::find_ibans;
pub use field_values::field_values;
pub use lockgate_gate::ResultVerdict;
pub use returned::Returned;
pub use screened::Screened;
pub use selector::{InvalidSelector, Selector};

/// How each marker begins. A whole one is `[redacted: CODE]`.
pub const MARKER_PREFIX: &str = "[redacted";
