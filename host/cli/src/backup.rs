//! `lockgate backup`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use lockgate_runtime::DataDir;
use lockgate_store::Location;

use crate::{Failed, serve, terminal};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    state: serve::StateArgs,
    /// The new file.
    output: PathBuf,
}

pub async fn run(Args { state, output }: Args) -> Result<()> {
    let settings = state.settings()?;
    ensure!(settings.data.is_dir(), "{}: there is no data directory here", settings.data.display());
    let Location::Sqlite(database) = serve::location(&settings, &DataDir::open(&settings.data)?)?
    else {
        bail!("this copies only SQLite: back PostgreSQL up with pg_dump or a base backup");
    };
    ensure!(database.is_file(), "{}: there is no database here", database.display());
    ensure!(!output.exists(), "{}: it exists already", output.display());

    // The backup gets its name only once it is whole and on disk.
    let dir = output.parent().filter(|dir| *dir != Path::new("")).unwrap_or(Path::new("."));
    let draft = tempfile::NamedTempFile::new_in(dir).with_context(|| dir.display().to_string())?;
    let path = draft.path().to_str().context("the backup's path is not UTF-8")?;
    lockgate_store::copy_sqlite(&database, path)
        .await
        .map_err(|error| Failed(error.to_string()))?;
    draft.as_file().sync_all()?;
    draft.persist_noclobber(&output)?;
    std::fs::File::open(dir)?.sync_all()?;
    terminal::line(format_args!(
        "wrote {}; it opens only with the evidence key, which is not in it",
        output.display()
    ))
}
