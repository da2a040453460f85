//! Whether a git command would show a secret that was committed.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use lockgate_confinement::{Layout, Names, has_credential};
use lockgate_facts::{Access, Command, Facts, PathFact};

use super::Checkout;

/// The fewest digits by which git names an object.
const HASH_DIGITS_MIN: usize = 4;

/// The secrets that git has in its index, and that the call would show from there. `attributes`
/// is the file by which an unconfined git takes them for binary.
pub fn committed_secrets(
    facts: &Facts,
    layout: &Layout,
    attributes: Option<&Path>,
) -> BTreeSet<PathBuf> {
    let (guards, mut shown) = (layout.guards(), BTreeSet::new());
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
        let names = Names::of(&guards);
        let is_secret =
            |file: &Path| guards.is_secret(&file.to_string_lossy()) || has_credential(file);
        for checkout in Checkout::all_of(command, layout) {
            for (name, hash) in checkout.index() {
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
    /// The repository's own attributes overrule the file.
    fn has_diff_attribute(&self, name: &str, file: &Path) -> bool {
        let setting = format!("core.attributesFile={}", file.display());
        self.git(&["-c", &setting, "check-attr", "-z", "diff", "--", name])
            .last()
            .is_none_or(|value| value != "unset")
    }
}
