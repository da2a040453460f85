//! An interpreter of Rego that follows OPA, but for numbers, which are exact decimals.

pub mod builtins;
pub mod json;
mod number;
mod value;

pub use number::Number;
pub use value::Value;
