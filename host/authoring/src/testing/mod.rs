//! A bundle's tests: the cases in its `tests.yaml`, and its `_test.rego` files.

pub mod cases;
pub mod coverage;
#[cfg(feature = "tooling")]
pub mod junit;
mod push;
#[cfg(feature = "tooling")]
pub mod rego;
mod reports;
mod results;
mod runner;
mod tables;

use std::time::Duration;

pub(crate) use push::require_cases_pass;
pub use push::{cases_of_tests, tools_of_tests};
pub use reports::Reports;
pub use runner::{CallOutcome, CaseError, CaseRun, Runner};
pub use tables::ReadFile;

/// How one case or one Rego test went, as lines to show.
pub struct TestResult {
    pub name: String,
    pub time: Duration,
    /// Why the test failed. It is empty if the test passed.
    pub failure: Vec<String>,
    /// What the policies printed.
    pub output: Vec<String>,
}
