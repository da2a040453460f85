//! Tells an agent when its command seems to have met the confinement, and what it can do.

use std::{borrow::Cow, collections::HashSet, path::Path};

use super::{
    environment,
    plan::{MASK, Plan},
};
use crate::confinement::OUTSIDE;

/// What programs print, in lower case.
const NETWORK: [&str; 16] = [
    "network is unreachable",
    "could not resolve",
    "couldn't resolve",
    "temporary failure in name resolution",
    "name or service not known",
    "failed to lookup address",
    "getaddrinfo",
    "enetunreach",
    "dial tcp",
    "unknownhostexception",
    "connection refused",
    "econnrefused",
    "failed to connect",
    "error connecting to",
    "cannot connect to",
    "could not connect",
];
const READ_ONLY: [&str; 6] = [
    "read-only file system",
    "erofs",
    "device or resource busy",
    "ebusy",
    "could not write config file",
    "could not lock config file",
];
const SIGNING: [&str; 3] = ["failed to sign", "couldn't load public key", "\"no new privileges\""];
const ABSENT: [&str; 5] = ["no such file", "not found", "enoent", "cannot find", "does not exist"];
const UNMASK: &str = "(if it holds none, the user can `lockgate init --unmask` it)";

pub struct Clues<'a> {
    pub command: &'a str,
    pub plan: &'a Plan,
    /// The variables that the command did not get.
    pub removed: &'a [String],
    pub directory: &'a Path,
    pub is_online: bool,
}

/// Errors count even without a failure, since a pipeline's exit code hides them.
pub fn explain(output: &str, has_failed: bool, clues: &Clues<'_>) -> Option<String> {
    let lower = output.to_ascii_lowercase();
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| lower.contains(phrase));
    let mut reasons = Vec::new();
    if !clues.is_online && says(&NETWORK) {
        reasons.push(
            "it has no network, and reaches only servers that confined commands started".into(),
        );
    }
    // Removing a branch works, though git cannot tidy its config afterwards.
    if says(&READ_ONLY) && (has_failed || !says(&["update of config-file failed"])) {
        reasons.push(
            "it can write only in the workspace, /tmp and toolchains' caches, and cannot change or move secrets, \
             agents' settings, or git's hooks and config".into(),
        );
    }
    if has_failed && words(clues.command).any(|word| matches!(word, "lsof" | "fuser")) {
        reasons.push(
            "it cannot tell which process holds a port, though `ps`, `kill` and `pkill -f` work"
                .into(),
        );
    }
    if says(&SIGNING) {
        reasons.push("it has no keys to sign with, and cannot act as another user".into());
    }
    let failure: HashSet<&str> = words(output).filter(|_| has_failed).collect();
    let is_named = |file: &Path| {
        failure.iter().any(|word| Path::new(word).file_name() == file.file_name())
            || environment::variables(file).iter().any(|(name, _)| {
                !name.contains(char::is_lowercase)
                    && name.contains('_')
                    && failure.contains(&**name)
            })
    };
    let named = clues.plan.masked.iter().find(|file| is_named(file)).map(|file| name_of(file));
    if let Some(name) = named.or(output.contains(MASK).then_some("a file".into())) {
        reasons.push(format!("{name} holds secrets, so it reads as blank {UNMASK}"));
    }
    // Test runners draw longer lines of stars, and draw them apart from other text.
    let is_starred = |line: &str| {
        line.contains("********")
            && line.contains(char::is_alphabetic)
            && !line.trim_start().starts_with('*')
    };
    let has_stars = has_failed && output.lines().any(is_starred);
    if let Some(file) = clues.plan.starred.iter().find(|file| has_stars || is_named(file)) {
        reasons
            .push(format!("{} holds a credential, which reads as stars {UNMASK}", name_of(file)));
    }
    if let Some(name) = clues.removed.iter().find(|name| has_failed && output.contains(*name)) {
        reasons.push(format!("${name} holds a secret, so it is not set"));
    }
    if let Some(path) = hidden_path(output, clues) {
        reasons.push(format!("{path:.200} is outside the workspace, so it is hidden"));
    }
    (!reasons.is_empty()).then(|| {
        format!(
            "Lockgate: this command ran confined: {}. If it needs more, send it again with `{OUTSIDE}` as its \
             first line, which asks the user.",
            reasons.join("; ")
        )
    })
}

fn name_of(file: &Path) -> Cow<'_, str> {
    file.file_name().unwrap_or_default().to_string_lossy()
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| c.is_whitespace() || "'\"`‘’:,()".contains(c))
}

/// A path that the command did not find, though the machine has it.
fn hidden_path<'a>(output: &'a str, clues: &Clues<'_>) -> Option<&'a str> {
    let is_miss =
        |line: &&str| ABSENT.iter().any(|phrase| line.to_ascii_lowercase().contains(phrase));
    let candidates = output.lines().filter(is_miss).flat_map(words);
    candidates.filter(|word| word.starts_with('/') || word.starts_with("../")).take(200).find(
        |word| {
            let real = clues.directory.join(word).canonicalize();
            real.is_ok_and(|real| {
                !clues.plan.mounts.shows(&real)
                    && !["/dev", "/proc"].iter().any(|own| real.starts_with(own))
                    && real.components().count() > 2
            })
        },
    )
}
