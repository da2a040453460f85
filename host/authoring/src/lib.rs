//! Finds the mistakes in a policy, runs its tests, and shows what a new version would change.

mod contract;
pub mod explore;
pub mod lint;
pub mod testing;
pub mod trials;

pub use contract::{Checks, refuse_mistakes, show_warning};
