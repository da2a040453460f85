//! An interpreter of Rego that follows OPA, but for numbers, which are exact decimals.
//!
//! [`parse`] each file, [`Program::compile`] them once, and make an [`Evaluator`] for each input.

mod api;
pub mod ast;
pub mod builtins;
mod error;
pub mod json;
mod number;
mod value;

pub use api::{Environment, Evaluator, Input, Outcome, Program, TestResult, parse};
pub use error::{Error, Location};
pub use number::Number;
pub use value::Value;
