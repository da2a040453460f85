//! Coding agents: `init`, the hook and confinement.

mod confinement;
mod decisions;
mod init;
mod programs;
mod results;
