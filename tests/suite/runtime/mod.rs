//! The runtime, with one folder for each subject.

pub mod agents;
pub mod approvals;
pub mod audit;
mod decide;
mod identity;
mod policies;
pub mod results;
mod runs;
mod tables;
