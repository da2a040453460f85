//! The built-in policy modules, through the real gate.

mod cedar;
pub mod coding;
mod observing;
mod observing_rules;
mod offered_rules;
mod rego;
mod rules;
