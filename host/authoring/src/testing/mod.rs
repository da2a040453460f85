//! A bundle's `tests.yaml`: reading its cases, and running them.

pub mod cases;
mod runner;

pub(crate) use runner::pass_cases;
pub use runner::tools_of_tests;
