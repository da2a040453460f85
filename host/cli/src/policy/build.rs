//! `lockgate policy build`.

use std::path::PathBuf;

use anyhow::Result;
use lockgate_authoring::build::{self, Language};

use crate::{offline::Offline, settings::Settings, terminal};

#[derive(clap::Args)]
pub struct Args {
    #[arg(default_value = ".")]
    dir: PathBuf,
    /// Leave out a Rust, Go or C module's function names, which the stack of a trap would show.
    #[arg(long)]
    strip: bool,
}

pub async fn run(Args { dir, strip }: &Args) -> Result<()> {
    let settings = Settings::load(None)?;
    let (digest, path) = match Language::of(dir) {
        Some(language) => build::compile(dir, language, *strip, settings.own_cache_dir())?,
        // A bundle of built-in policies has nothing to compile, but its settings can be wrong.
        None => {
            let offline = Offline::start(dir, &settings, |_| {}).await?;
            (offline.bundle.digest, dir.clone())
        }
    };
    terminal::line(format_args!("{digest}  {}", path.display()))
}
