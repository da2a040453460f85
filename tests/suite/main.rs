//! The suites that cross crates. One binary, because each would link wasmtime again.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "test code")]

mod access;
mod alterations;
mod approvals;
mod auditing;
mod authoring;
mod authzen;
mod backtest;
mod broker;
mod budget;
mod bundles;
mod cli;
mod clients;
mod coding;
mod connections;
mod counters;
mod crash;
mod guests;
mod hooks;
mod http;
mod init;
mod judge;
mod languages;
mod loops;
mod mcp;
mod model;
mod operations;
mod permissions;
mod promises;
mod properties;
mod proxy;
mod public_data;
mod registry;
mod rego_and_cedar;
mod replicas;
mod rollout;
mod rules;
mod schemas;
mod shipping;
mod stages;
mod support;
mod tenants;
mod trust_marks;
mod watching;
mod webhooks;
