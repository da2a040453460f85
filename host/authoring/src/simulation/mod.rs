//! Sends calls through the gate with one bundle and no store, for tests, trials and the search.

mod call;
mod runs;
mod tables;

pub use call::SimulatedCall;
pub(crate) use call::{Counters, Simulator};
pub use runs::{Screening, SimulatedRuns, ToolOutput};
pub use tables::GivenTables;
