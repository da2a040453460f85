//! What a running gate does, apart from reaching models and other servers.
//!
//! There is one module for each subject, and its structs hold only what they need. [`Core`] and
//! [`Runtime`] put them together. No two modules depend on each other.
//!
//! This crate is Lockgate's own, and may change in any release. Programs embed `lockgate-service`.

pub mod agents;
pub mod approvals;
pub mod audit;
pub mod calls;
mod clock;
mod config;
mod data_dir;
pub mod decide;
pub mod identity;
pub mod metrics;
pub mod objects;
pub mod outbound;
pub mod policies;
pub mod remembered;
pub mod runs;
mod runtime;
pub mod secrets;
pub mod sweeper;
pub mod tables;
pub mod tasks;
pub mod tenants;
#[cfg(test)]
mod test_run;

pub use clock::Clock;
pub use config::Config;
pub use data_dir::DataDir;
pub use runtime::{Core, Extensions, Runtime};
