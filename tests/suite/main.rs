//! The suites that cross crates. One binary, because each would link wasmtime again.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "test code")]

mod access;
mod approvals;
mod budget;
mod bundles;
mod cli;
mod counters;
mod crash;
mod guests;
mod http;
mod model;
mod operations;
mod promises;
mod properties;
mod public_data;
mod replicas;
mod schemas;
mod stages;
mod support;
mod tenants;
mod webhooks;
