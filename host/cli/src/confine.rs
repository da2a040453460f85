//! The hidden subcommands by which a coding agent's command is confined.

use std::{path::PathBuf, process::ExitCode};

use lockgate_hook::confinement::{State, Ticket, keep_namespaces};

use crate::terminal;

/// What a shell reports for a command that it cannot run.
const EXIT_NOT_RUN: u8 = 126;

#[derive(clap::Args)]
pub struct Args {
    tickets: PathBuf,
    name: String,
    /// The command, for people to read. What runs is the one in the ticket.
    #[arg(allow_hyphen_values = true)]
    _shown: Option<String>,
}

pub fn run(args: &Args) -> ExitCode {
    Ticket::redeem(&args.tickets, &args.name).unwrap_or_else(fail).into()
}

pub fn keep(state: PathBuf) -> ExitCode {
    keep_namespaces(&State(state)).map_or_else(fail, |()| 0).into()
}

fn fail(error: lockgate_hook::confinement::Error) -> u8 {
    terminal::report("Lockgate", error);
    EXIT_NOT_RUN
}
