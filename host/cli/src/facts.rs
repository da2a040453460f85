//! `lockgate facts`.

use std::path::PathBuf;

use anyhow::Result;
use lockgate_facts::{Place, Request, Site};

use crate::terminal;

/// Where the calls are taken to run.
#[derive(clap::Args)]
pub struct PlaceArgs {
    /// The workspace, which is never opened [default: the current directory].
    #[arg(long, value_name = "DIR")]
    workspace: Option<PathBuf>,
    /// The home directory, which is never opened [default: yours].
    #[arg(long, value_name = "DIR")]
    home: Option<PathBuf>,
    /// A pattern for more secret paths. May be given several times.
    #[arg(long = "secret", value_name = "PATTERN")]
    secrets: Vec<String>,
}

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    place: PlaceArgs,
    /// A bash command line. It is not run.
    command: String,
}

impl PlaceArgs {
    pub fn place(&self) -> Result<Place> {
        let home = self.home.clone().or_else(lockgate_files::home_dir);
        Ok(Place {
            workspace: Some(lockgate_files::absolute_text(
                self.workspace.as_deref().unwrap_or(".".as_ref()),
            )?),
            home: home.as_deref().map(lockgate_files::absolute_text).transpose()?,
            secrets: self.secrets.clone(),
            protected: Vec::new(),
        })
    }
}

pub fn run(args: Args) -> Result<()> {
    let facts = Request::shell(&args.command, args.place.place()?, Site::default()).facts();
    serde_json::to_string_pretty(&facts)?.lines().try_for_each(terminal::line)
}
