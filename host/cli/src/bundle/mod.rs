//! `lockgate bundle`.

mod backtest;
mod changes;
mod diff;
mod list;
pub mod location;
mod lock;
mod more_permissive;
mod names;
pub mod search;
mod server_tables;
mod shadow;
pub mod signing;
mod transfer;

use std::path::PathBuf;

use anyhow::Result;
use lockgate_gate::Name;

use self::location::BundleAccess;
pub use self::transfer::upload;
use crate::{client, settings::Settings, terminal};

#[derive(clap::Subcommand)]
#[command(
    after_help = "A BUNDLE is a directory, a packed file, builtin:coding, an oci:// reference, or a \
name or digest on the server.\nThe server's token comes from LOCKGATE_TOKEN."
)]
pub enum Command {
    /// Make one reproducible file of a bundle, with its tests and signatures.
    Pack(transfer::Pack),
    /// Pin this Lockgate's built-in modules in a directory's bundle.lock.
    Lock {
        #[arg(default_value = ".")]
        dir: PathBuf,
    },
    /// Make a key to sign bundles with, and its public half in FILE.pub.
    Keygen { file: PathBuf },
    /// Add a signature to a packed file, or to a directory's bundle.sig.
    Sign(signing::Sign),
    /// Check that one of the given keys signed a bundle.
    Verify(signing::Verify),
    /// Upload a bundle to the server, or to a registry. No name moves.
    Push(transfer::Push),
    /// Download a bundle from the server, or from a registry.
    Pull(transfer::Pull),
    /// Point a name at a pushed bundle. New runs get it, and existing runs keep theirs.
    Activate(names::Activate),
    /// Move a name back one version. If a watcher writes it, that stops.
    Rollback(names::Rollback),
    /// Let a watcher write a name again.
    Release { name: Name },
    /// Ban a digest for good, and end the runs that hold it.
    Revoke(names::Revoke),
    /// Show each name's history, and how many live runs hold each digest.
    List { name: Option<Name> },
    /// Show what changed between two bundles, and search for a call that became more permissive.
    Diff(diff::Args),
    /// Evaluate a candidate beside the active bundle, on live calls.
    #[command(subcommand)]
    Shadow(shadow::Command),
    /// Show which recorded verdicts a candidate would change.
    Backtest(backtest::Args),
}

impl Command {
    pub async fn run(self, server: client::Args) -> Result<()> {
        let config =
            std::env::var_os("LOCKGATE_CONFIG").filter(|file| !file.is_empty()).map(PathBuf::from);
        let access = &BundleAccess { settings: Settings::load(config.as_deref())?, server };
        match self {
            Self::Pack(args) => args.run(access).await,
            Self::Lock { dir } => lock::run(access, &dir),
            Self::Keygen { file } => signing::keygen(access, &file),
            Self::Sign(args) => args.run(access).await,
            Self::Verify(args) => args.run(access).await,
            Self::Push(args) => args.run(access).await,
            Self::Pull(args) => args.run(access).await,
            Self::Activate(args) => args.run(access).await,
            Self::Rollback(args) => args.run(access).await,
            Self::Release { name } => names::release(access, &name).await,
            Self::Revoke(args) => args.run(access).await,
            Self::List { name } => list::run(access, name).await,
            Self::Diff(args) => args.run(access).await,
            Self::Shadow(command) => command.run(access).await,
            Self::Backtest(args) => args.run(access).await,
        }
    }
}

impl BundleAccess {
    /// Prints `value` with `--json`, and otherwise the lines.
    fn print(
        &self,
        value: &impl serde::Serialize,
        lines: impl IntoIterator<Item = String>,
    ) -> Result<()> {
        if self.server.json {
            terminal::json(value)
        } else {
            lines.into_iter().try_for_each(terminal::line)
        }
    }
}
