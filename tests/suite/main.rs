//! The suites that cross crates. One binary, because each would link wasmtime again.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "test code")]

mod approvals;
mod budget;
mod bundles;
mod cli;
mod counters;
mod guests;
mod http;
mod promises;
mod properties;
mod public_data;
mod schemas;
mod stages;
mod support;
