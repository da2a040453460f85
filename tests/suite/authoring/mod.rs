//! Writing, testing, comparing and distributing policies.

mod backtest;
pub mod commands;
mod explore;
mod languages;
mod mistakes;
mod observing;
mod packing;
mod policy_tests;
mod registry;
mod watching;
