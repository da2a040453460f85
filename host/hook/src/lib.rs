//! Gates a coding agent.
//!
//! [`init`] installs a hook in the agent's settings, [`Hook`] answers each event that the agent
//! sends it, [`confinement`] runs the allowed commands, and [`status`] tries all of that.

mod after;
mod agent;
mod agent_rules;
mod answer;
mod before;
mod bounds;
pub mod confinement;
mod conversation;
mod directories;
mod error;
mod event;
pub mod init;
mod level;
mod new_run;
mod options;
pub mod partner;
mod reply;
mod repository;
mod results;
mod searches;
mod state_files;
pub mod status;
mod tools;
mod transcript;
mod wrapper;

pub use self::{
    agent::Agent,
    answer::{Hook, HookKind},
    error::{Error, Result},
    options::{FlagParser, Options},
};
