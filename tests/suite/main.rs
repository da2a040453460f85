//! The suites that cross crates. One binary, because each would link wasmtime again.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "test code")]

mod authoring;
mod broker;
mod cli;
mod clients;
mod compat;
mod engine;
mod gate;
mod hook;
mod judge;
mod layout;
mod ledger;
mod plugins;
mod promises;
mod public_data;
mod runtime;
mod server;
mod store;
mod support;
