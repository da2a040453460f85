//! Finds the mistakes in a policy, and the calls that its tests missed.
pub mod explore;
pub mod lint;
