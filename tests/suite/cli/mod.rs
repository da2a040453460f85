//! The command line.

mod commands;
mod partial_updates;
