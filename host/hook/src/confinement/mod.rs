//! Confines a coding agent's shell commands, with bubblewrap.
//!
//! The hook issues a [`Ticket`] for a command, and has the agent run `lockgate confine` with it.
//! That works out what the command may see from the ticket's [`Layout`], and starts bubblewrap.
#![cfg_attr(not(target_os = "linux"), allow(dead_code))]

mod credentials;
mod git;
mod layout;
#[cfg(target_os = "linux")]
mod linux;
mod scan;
mod shield;
mod state;
mod temporary;
mod ticket;
mod view;

use std::{io, path::Path};

#[cfg(target_os = "linux")]
pub use linux::keep_namespaces;

pub use self::{
    git::checkouts,
    layout::Layout,
    scan::Names,
    shield::Shield,
    state::{State, sweep_if_due},
    ticket::{Level, Ticket},
};

/// The first line by which an agent asks to run a command outside the confinement.
pub const OUTSIDE: &str = "# lockgate: outside";
/// The hidden subcommand that runs a ticket.
pub const RUN_SUBCOMMAND: &str = "confine";
/// The hidden subcommand that calls [`keep_namespaces`].
pub const KEEPER_SUBCOMMAND: &str = "confinement-keeper";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{what}: {cause}")]
    Io { what: String, cause: io::Error },
    #[error("{0}")]
    Unavailable(String),
    #[error("this command's ticket has been used; send the command itself again")]
    NoTicket,
    #[error("{0} holds too many files to look through for secrets")]
    TooManyFiles(String),
}

pub type Result<T> = std::result::Result<T, Error>;

trait At<T> {
    /// Says which file the error is about.
    fn at(self, what: impl AsRef<Path>) -> Result<T>;
}

impl<T, E: Into<io::Error>> At<T> for std::result::Result<T, E> {
    fn at(self, what: impl AsRef<Path>) -> Result<T> {
        self.map_err(|e| Error::Io { what: what.as_ref().display().to_string(), cause: e.into() })
    }
}

/// The words of one of the lists in `data`.
fn entries(list: &'static str) -> impl Iterator<Item = &'static str> {
    list.lines().filter(|line| !line.starts_with('#')).flat_map(str::split_whitespace)
}

#[cfg(not(target_os = "linux"))]
pub fn keep_namespaces(_: &State) -> Result<()> {
    Err(Error::Unavailable("commands are confined only on Linux".into()))
}
