//! An interpreter of Rego that follows OPA, but for numbers, which are exact decimals.
//!
//! [`parse`] each file, [`Program::compile`] them once, and make an [`Evaluator`] for each input.

pub mod ast;
pub mod builtins;
mod bytes;
mod compile;
mod error;
mod eval;
mod index;
mod ir;
pub mod json;
mod number;
mod program;
mod syntax;
mod tree;
mod value;
pub mod yaml;

pub use error::{Error, Location};
pub use eval::{Environment, Evaluator, Input, Outcome, TestResult};
pub use number::Number;
pub use program::Program;
pub use syntax::parse;
pub use value::Value;
