//! Whether a git command would show a secret that was committed.

use std::{
    cell::LazyCell,
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use lockgate_facts::{Access, Command, Facts, PathFact};

use super::Checkout;
use crate::confinement::{Layout, Names};

/// The fewest digits by which git names an object.
const HASH_DIGITS_MIN: usize = 4;

/// The secrets that git has, and that the call would show from there. `attributes`
/// is the file by which an unconfined git takes them for binary.
pub fn committed_secrets(
    facts: &Facts,
    layout: &Layout,
    attributes: Option<&Path>,
) -> BTreeSet<PathBuf> {
    let (guards, mut shown) = (LazyCell::new(|| layout.guards()), BTreeSet::new());
    let is_search = |path: &PathFact| {
        path.access == Access::Read && !path.listed && (path.recursive || path.glob)
    };
    for command in &facts.commands {
        let subcommand = subcommand(command);
        let is_diff = prints_diff(command);
        let shows_all = (is_diff && command.has_flag(&["-a", "--text", "--binary"]))
            || subcommand == "archive"
            || (matches!(command.name.as_str(), "git worktree add" | "git clone")
                && facts.paths.iter().any(is_search));
        let objects =
            if matches!(subcommand, "show" | "cat-file") { &command.operands[..] } else { &[] };
        let attributes = attributes.filter(|_| is_diff);
        if !shows_all && attributes.is_none() && objects.is_empty() {
            continue;
        }
        let (names, is_secret) = (Names::of(&guards), layout.secret_test());
        for checkout in Checkout::all_of(command, layout) {
            let mut files = checkout.index();
            // A secret that was taken out of the index is still in the history.
            let trees = if shows_all { named_trees(command) } else { Some(Vec::new()) };
            if trees.is_none() || objects.iter().any(|object| checkout.is_blob(object)) {
                files.extend(checkout.changes(&[
                    "log",
                    "--all",
                    "--reflog",
                    "--root",
                    "--format=",
                ]));
            }
            files.extend(trees.iter().flatten().flat_map(|tree| checkout.tree(tree)));
            for (name, hash) in files {
                let file = checkout.root.join(&name);
                let is_named = |object: &String| match object.split_once(':') {
                    Some((_, path)) => file.ends_with(path.trim_start_matches("./")),
                    None => object.len() >= HASH_DIGITS_MIN && hash.starts_with(object.as_str()),
                };
                if name.split('/').any(|part| names.could_match(part))
                    && is_among_paths(&file, command)
                    && is_secret(&file)
                    && (shows_all
                        || objects.iter().any(is_named)
                        || attributes.is_some_and(|own| checkout.has_diff_attribute(&name, own)))
                {
                    shown.insert(file);
                }
            }
        }
    }
    shown
}

/// One that is not in the table is an operand.
fn subcommand(command: &Command) -> &str {
    command
        .name
        .split(' ')
        .nth(1)
        .or(command.operands.first().map(String::as_str))
        .unwrap_or_default()
}

fn prints_diff(command: &Command) -> bool {
    let asks = command.has_flag(&[
        "-p",
        "--patch",
        "--unified",
        "--word-diff",
        "--color-words",
        "--binary",
        "--verbose",
        "-L",
        "--cc",
        "-c",
    ]);
    match subcommand(command) {
        "grep" | "format-patch" => true,
        "diff" | "show" => {
            asks || !command.has_flag(&[
                "--stat",
                "--shortstat",
                "--numstat",
                "--name-only",
                "--name-status",
                "--quiet",
            ])
        }
        "log" | "whatchanged" | "reflog" | "stash" | "status" | "diff-tree" | "diff-index"
        | "diff-files" => asks,
        _ => false,
    }
}

/// `HEAD`, and each word that could name a tree that it shows. `None` if it could show any.
fn named_trees(command: &Command) -> Option<Vec<&str>> {
    let words = command.words.iter().take_while(|word| *word != "--");
    let operands: Vec<&str> =
        words.filter(|word| command.operands.contains(word)).map(String::as_str).collect();
    let is_open = |word: &&str| word.contains("...") || word.contains(['$', '`']);
    let is_bounded = match subcommand(command) {
        "diff" | "diff-files" | "diff-index" | "status" | "archive" => {
            !operands.iter().any(is_open)
        }
        // Its first operand is the pattern.
        "grep" => !operands.iter().skip(1).any(is_open),
        name => matches!(name, "clone" | "worktree"),
    };
    is_bounded.then(|| operands.iter().flat_map(|word| word.split("..")).chain(["HEAD"]).collect())
}

/// Whether the paths after `--`, if there are any, could take in the file.
fn is_among_paths(file: &Path, command: &Command) -> bool {
    let mut paths = command.words.iter().skip_while(|word| *word != "--").skip(1).peekable();
    let holds = |path: &String| {
        path.contains(['*', '?', '[', ':', '$'])
            || path.contains("..")
            || command.directories.iter().any(|dir| file.starts_with(Path::new(dir).join(path)))
    };
    paths.peek().is_none() || paths.any(holds)
}

impl Checkout<'_> {
    fn is_blob(&self, object: &str) -> bool {
        object.chars().all(|c| c.is_ascii_hexdigit())
            && self.git(&["cat-file", "-t", object]).concat().trim() == "blob"
    }

    /// Each file's name and hash. Empty if the word names no tree.
    fn tree(&self, word: &str) -> Vec<(String, String)> {
        self.listing(&["ls-tree", "-rz", "--", word], 2)
    }

    /// Each file that this command finds changed, with its hash before and with its hash after.
    fn changes(&self, command: &[&str]) -> Vec<(String, String)> {
        let options = ["-z", "--raw", "--no-abbrev", "--no-renames", "--"];
        let fields = self.git(&[command, &options].concat());
        let versions = fields.chunks_exact(2).flat_map(|pair| {
            pair[0].split(' ').skip(2).take(2).map(|hash| (pair[1].clone(), hash.to_owned()))
        });
        versions.collect()
    }

    /// The repository's own attributes overrule the file.
    fn has_diff_attribute(&self, name: &str, file: &Path) -> bool {
        let setting = format!("core.attributesFile={}", file.display());
        self.git(&["-c", &setting, "check-attr", "-z", "diff", "--", name])
            .last()
            .is_none_or(|value| value != "unset")
    }
}
