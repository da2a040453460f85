//! `lockgate policy`: from nothing to a tested bundle.

mod bench;
mod build;
mod cases;
mod coverage;
mod explore;
mod test;

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use lockgate_authoring::build::{Language, new_project};
use lockgate_engine::builtin;
use lockgate_files::{quoted, write};

use crate::terminal;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Start a policy in a new directory, with its SDK and passing tests.
    New {
        dir: PathBuf,
        #[arg(long, value_parser = language_parser())]
        lang: Language,
    },
    /// Build the policy in a directory with its language's own toolchain.
    Build(build::Args),
    /// Send the cases in tests.yaml through the real gate, and run any _test.rego.
    Test(test::Args),
    /// Show each module's time and fuel on those cases, against the limits.
    Bench(bench::Args),
    /// Make calls from the tools' schemas: show where each verdict begins and ends, and any failure.
    Explore(explore::Args),
    /// Copy a built-in bundle and its tool set into a new directory, to edit.
    Copy {
        #[arg(value_parser = ["builtin:coding"])]
        builtin: String,
        dir: PathBuf,
    },
}

pub async fn run(command: Command) -> Result<()> {
    match command {
        Command::New { dir, lang } => new(&dir, lang),
        Command::Build(args) => build::run(&args).await,
        Command::Test(args) => test::run(&args).await,
        Command::Bench(args) => bench::run(&args).await,
        Command::Explore(args) => explore::run(&args).await,
        Command::Copy { dir, .. } => {
            write::new_dir(&dir, builtin::CODING_FILES)?;
            let shown = dir.display();
            terminal::line(format_args!(
                "Edit {shown}/rules.yaml, and use it with `--bundle {shown}`."
            ))
        }
    }
}

fn language_parser() -> impl TypedValueParser<Value = Language> {
    PossibleValuesParser::new(Language::NAMED.map(|(name, _)| name)).try_map(|given| {
        let named = Language::NAMED.into_iter().find(|(name, _)| *name == given);
        named.map(|(_, language)| language).ok_or("no such language")
    })
}

fn new(dir: &Path, language: Language) -> Result<()> {
    let source = new_project(dir, language)?;
    let shown = quoted(&dir.to_string_lossy());
    terminal::line(format_args!("Your policy is {}. Next:", source.display()))?;
    ["build", "test"]
        .iter()
        .try_for_each(|step| terminal::line(format_args!("  lockgate policy {step} {shown}")))
}
