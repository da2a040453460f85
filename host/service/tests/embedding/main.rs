//! Uses the library as a program that embeds it would: through `lockgate_service` and no other
//! crate of Lockgate's.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "test code")]

mod approvals;
mod audit;
mod budget;
mod desk;
mod judge;
mod runs;
mod storage;
