//! Whether a command would change a file that confinement guards.

use std::{
    cell::LazyCell,
    path::{Path, PathBuf},
};

use lockgate_facts::{Access, Command, Facts};

use super::Checkout;
use crate::confinement::{Layout, Names};

const OPERANDS_MAX: usize = 8;

/// What the call would change, and a confined command cannot. Git and `rm` would stop half way, so
/// such a call asks to run outside before it starts.
pub fn guarded_change(facts: &Facts, layout: &Layout) -> Option<String> {
    let guards = LazyCell::new(|| layout.guards());
    for (index, command) in facts.commands.iter().enumerate() {
        let sets_upstream = command.has_flag(&["-t", "--track"]);
        match command.name.as_str() {
            "git checkout" | "git switch" if sets_upstream => return Some("git's config".into()),
            "git branch"
                if sets_upstream
                    || command.has_flag(&[
                        "--move",
                        "-u",
                        "--set-upstream-to",
                        "--unset-upstream",
                    ]) =>
            {
                return Some("git's config".into());
            }
            "rm" | "mv" | "git rm" | "git mv" => {
                let own =
                    facts.paths.iter().filter(|path| path.command == Some(index) && path.workspace);
                let changed: Vec<_> =
                    own.filter(|path| path.recursive && path.access != Access::Read).collect();
                // The last operand of a move is where it leads.
                let target = command.operands.last().filter(|_| command.name.ends_with("mv"));
                let targets =
                    command.directories.iter().filter_map(|dir| Some(Path::new(dir).join(target?)));
                let targets: Vec<PathBuf> =
                    targets.map(|path| path.canonicalize().unwrap_or(path)).collect();
                let is_target =
                    |path: &str| targets.iter().any(|target| Path::new(path).starts_with(target));
                for path in changed.iter().filter(|path| !is_target(&path.path) && !path.root) {
                    let beneath = layout.guarded_beneath(path.fixed_part().as_ref());
                    if let Some(file) =
                        beneath.iter().find(|file| path.could_name(&file.to_string_lossy()))
                    {
                        return Some(file.display().to_string());
                    }
                }
            }
            _ => {}
        }
        for checkout in Checkout::all_of(command, layout) {
            let is_guarded =
                |name: &String| layout.is_guarded(&guards, checkout.root, name.as_ref());
            if let Some(name) = checkout.files_written_by(command).into_iter().find(is_guarded) {
                return Some(name);
            }
        }
    }
    None
}

impl Checkout<'_> {
    /// The files that are staged, and the guarded ones whose bytes are not those in the index.
    fn uncommitted(&self) -> Vec<String> {
        let guards = self.layout.guards();
        let (names, mut tracked) = (Names::of(&guards), self.index());
        tracked.retain(|(name, _)| {
            name.split('/').any(|part| names.could_match(part))
                && self.layout.is_guarded(&guards, self.root, name.as_ref())
                && !self.root.join(name).is_symlink()
        });
        let (present, gone): (Vec<_>, Vec<_>) =
            tracked.into_iter().partition(|(name, _)| self.root.join(name).is_file());
        let args = ["hash-object", "--no-filters", "--"]
            .into_iter()
            .chain(present.iter().map(|(name, _)| name.as_str()));
        let hashes = self.git(&args.collect::<Vec<_>>()).concat();
        let changed =
            present.iter().zip(hashes.lines()).filter(|((_, indexed), now)| indexed != now);
        let changed = changed.map(|(entry, _)| entry).chain(&gone).map(|(name, _)| name.clone());
        changed.chain(self.names(&["diff-index", "--cached"], &["HEAD"])).collect()
    }

    fn names(&self, subcommand: &[&str], revisions: &[&str]) -> Vec<String> {
        let options =
            ["-z", "--name-only", "--no-renames", "--ignore-submodules=all", "--end-of-options"];
        self.git(&[subcommand, &options, revisions, &["--"]].concat())
    }

    /// The files that the command would replace in the checkout.
    fn files_written_by(&self, command: &Command) -> Vec<String> {
        let given = command
            .operands
            .iter()
            .take(OPERANDS_MAX)
            .map(|word| if word == "-" { "@{-1}" } else { word });
        let given: Vec<&str> = given.collect();
        let or_upstream = if given.is_empty() { vec!["@{upstream}"] } else { given.clone() };
        let differing = |from: &str, to: &str| self.names(&["diff-tree", "-r"], &[from, to]);
        let since_fork =
            |from: &str, to: &str| self.names(&["diff-tree", "-r", "--merge-base"], &[from, to]);
        let has_paths = command.words.iter().any(|word| word == "--");
        match (command.name.as_str(), given.first().copied()) {
            ("git checkout" | "git switch", Some(target)) if !has_paths && given.len() == 1 => {
                let is_known =
                    !self.git(&["rev-parse", "--verify", "--end-of-options", target]).is_empty();
                differing(
                    "HEAD",
                    &if is_known { target.into() } else { format!("origin/{target}") },
                )
            }
            _ if command.has_flag(&["--abort", "--continue", "--skip", "--quit"]) => Vec::new(),
            ("git merge", _) => {
                or_upstream.iter().flat_map(|other| since_fork("HEAD", other)).collect()
            }
            ("git rebase", _) => {
                or_upstream.iter().flat_map(|other| differing("HEAD", other)).collect()
            }
            ("git cherry-pick" | "git revert", Some(_)) => {
                self.names(&["log", "--format=", "--no-walk"], &given)
            }
            ("git stash", Some("pop" | "apply")) => {
                let stash = given.get(1).unwrap_or(&"stash");
                differing(&format!("{stash}^"), stash)
            }
            ("git stash", None | Some("push" | "save"))
                if !has_paths && (given.len() < 2 || given[0] == "save") =>
            {
                self.uncommitted()
            }
            // What comes from upstream is the user's, but a pull also writes the agent's own commits.
            ("git pull", _) => [since_fork("@{upstream}", "HEAD"), self.uncommitted()].concat(),
            _ => Vec::new(),
        }
    }
}
