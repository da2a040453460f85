//! What a command would do that only its repository can tell. This git is not confined, so it is
//! asked only about commits and the index: comparing the checkout's files would run filters.

mod changes;
mod secrets;

use std::{
    path::Path,
    process::{self, Stdio},
};

use lockgate_facts::Command;

use crate::confinement::Layout;

pub use self::{changes::guarded_change, secrets::committed_secrets};

/// A checkout that is the workspace or one of its worktrees. One that is planted has a config of
/// the agent's own writing, so git is never run there.
struct Checkout<'a> {
    root: &'a Path,
    layout: &'a Layout,
}

/// Whether git, started in `directory`, finds no repository but the user's own.
pub fn is_own(directory: &str, layout: &Layout) -> bool {
    root_of(directory).is_none_or(|root| layout.checkouts.iter().any(|own| own == root))
}

fn root_of(directory: &str) -> Option<&Path> {
    Path::new(directory)
        .ancestors()
        .find(|dir| dir.join(".git").exists() || dir.join("HEAD").exists())
}

impl<'a> Checkout<'a> {
    fn all_of(command: &'a Command, layout: &'a Layout) -> impl Iterator<Item = Self> {
        let directories = command
            .directories
            .iter()
            .filter(|dir| command.program() == "git" && is_own(dir, layout));
        directories.filter_map(move |dir| Some(Self { root: root_of(dir)?, layout }))
    }

    /// The fields of its output, which end in zero bytes. Empty if it fails.
    fn git(&self, args: &[&str]) -> Vec<String> {
        let Some(program) = self.layout.trusted_program("git") else { return Vec::new() };
        let mut git = process::Command::new(program);
        let settings =
            ["core.fsmonitor=false", "core.hooksPath=/dev/null", "log.showSignature=false"];
        git.args(settings.iter().flat_map(|setting| ["-c", setting])).args(args);
        // A partial clone would fetch what it lacks.
        git.current_dir(self.root).env("GIT_ALLOW_PROTOCOL", "none").stdin(Stdio::null());
        let output =
            git.output().ok().filter(|output| output.status.success()).map(|output| output.stdout);
        let text = String::from_utf8_lossy(output.as_deref().unwrap_or_default());
        text.split('\0')
            .map(|field| field.trim_start_matches('\n'))
            .filter(|field| !field.is_empty())
            .map(Into::into)
            .collect()
    }

    /// Each file's name and hash.
    fn index(&self) -> Vec<(String, String)> {
        self.listing(&["ls-files", "-z", "--stage"], 1)
    }

    /// The name in each entry that git lists, and the hash in that column of its details.
    fn listing(&self, args: &[&str], hash_column: usize) -> Vec<(String, String)> {
        let parse = |entry: &String| {
            let (details, name) = entry.split_once('\t')?;
            Some((name.into(), details.split(' ').nth(hash_column)?.into()))
        };
        self.git(args).iter().filter_map(parse).collect()
    }
}
