//! The built-in policy modules, through the real gate.

mod cedar;
pub mod coding;
mod offered_rules;
mod rego;
mod rules;
