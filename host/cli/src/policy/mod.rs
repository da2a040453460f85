//! `lockgate policy`: from nothing to a tested bundle.

mod bench;
mod build;
mod cases;
mod component;
mod coverage;
mod explore;
mod junit;
mod language;
mod python;
mod record;
mod rego_tests;
mod rust;
mod sources;
mod stale;
mod test;

use std::path::{Path, PathBuf};

use anyhow::Result;
use lockgate_confinement::quoted;
use lockgate_engine::builtin;
use lockgate_files::write;

use self::language::Language;
use crate::terminal;

pub use self::stale::refuse_stale;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Start a policy in a new directory, with its SDK and passing tests.
    New {
        dir: PathBuf,
        #[arg(long)]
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

fn new(dir: &Path, language: Language) -> Result<()> {
    let absolute = std::path::absolute(dir)?;
    let own_name = absolute.file_name().unwrap_or_default().to_string_lossy();
    let is_in_name = |c: char| c.is_ascii_alphanumeric() || "_.@-".contains(c);
    let name: String =
        own_name.chars().map(|c| if is_in_name(c) { c } else { '-' }).take(64).collect();
    let description = language.description(if name.is_empty() { "policy" } else { &name });
    write::new_dir(dir, [language.project(), vec![("bundle.toml", &description)]].concat())?;
    language.write_sdk(dir)?;

    let shown = quoted(&dir.to_string_lossy());
    terminal::line(format_args!(
        "Your policy is {}. Next:",
        dir.join(language.source()).display()
    ))?;
    ["build", "test"]
        .iter()
        .try_for_each(|step| terminal::line(format_args!("  lockgate policy {step} {shown}")))
}
