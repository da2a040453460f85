//! Looks through directories for what must be hidden or kept as it is.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    ffi::OsStr,
    fs,
    path::{Path, PathBuf},
};

use aho_corasick::AhoCorasick;
use lockgate_facts::Guards;
use rustix::fs::Access;

use crate::confinement::{Error, Result, credentials, entries};

/// As much as can be scanned in a few seconds.
const ENTRIES_MAX: usize = 5_000_000;

#[derive(Default)]
pub struct Found {
    /// Files, with links resolved.
    pub secrets: BTreeSet<PathBuf>,
    /// The links by which some of them were found.
    pub links: BTreeSet<PathBuf>,
    /// Settings files that hold a credential, each with its text without that.
    pub mixed: BTreeMap<PathBuf, String>,
    /// Directories that cannot be looked through, though their owner could open them again.
    pub closed: BTreeSet<PathBuf>,
    pub protected: BTreeSet<PathBuf>,
    /// Each `.git`, whether a directory or a file.
    pub repositories: BTreeSet<PathBuf>,
}

/// A quick test that spares most names the patterns themselves.
pub struct Names {
    whole: HashSet<String>,
    fragments: Option<AhoCorasick>,
}

/// The built-in settings files, and whether each is reserved even where it is absent.
pub fn settings() -> impl Iterator<Item = (&'static str, bool)> {
    let entries = entries(include_str!("../../data/settings.txt"));
    entries.map(|entry| (entry.trim_end_matches('+'), entry.ends_with('+')))
}

pub fn scan(trees: &[PathBuf], guards: &Guards) -> Result<Found> {
    scan_to_depth(&Vec::from_iter(trees.iter().map(|tree| (tree.as_path(), usize::MAX))), guards)
}

/// Each tree comes with how deep to look. Its own entries are at depth 1.
pub fn scan_to_depth(trees: &[(&Path, usize)], guards: &Guards) -> Result<Found> {
    // Most calls search nothing, and need no table of names.
    if trees.is_empty() {
        return Ok(Found::default());
    }
    let (names, mut found, mut count) = (Names::of(guards), Found::default(), 0);
    let is_inner = |tree: &Path| trees.iter().any(|(up, _)| *up != tree && tree.starts_with(up));
    for &(tree, depth_max) in
        trees.iter().filter(|(tree, _)| !is_inner(tree)).collect::<BTreeSet<_>>()
    {
        if !tree.is_dir() {
            found.note(tree, guards);
            continue;
        }
        let mut pending = vec![(tree.to_owned(), holds_secrets(tree, guards), 1)];
        while let Some((directory, is_secret, depth)) = pending.pop() {
            let is_open = rustix::fs::access(&directory, Access::EXEC_OK).is_ok();
            let Some(listing) = fs::read_dir(&directory).ok().filter(|_| is_open) else {
                found.closed.extend(directory.symlink_metadata().is_ok().then_some(directory));
                continue;
            };
            for entry in listing.flatten() {
                count += 1;
                if count > ENTRIES_MAX {
                    return Err(Error::TooManyFiles(tree.display().to_string()));
                }
                let name = entry.file_name();
                let is_directory = entry.file_type().is_ok_and(|kind| kind.is_dir());
                let is_candidate = is_secret || names.could_match(&name.to_string_lossy());
                if name == ".git" {
                    found.repositories.insert(entry.path());
                    continue;
                }
                if is_candidate {
                    found.note(&entry.path(), guards);
                }
                if is_directory && depth < depth_max && !holds_dependencies(&name) {
                    let path = entry.path();
                    let is_secret = is_candidate && holds_secrets(&path, guards);
                    pending.push((path, is_secret, depth + 1));
                }
            }
        }
    }
    Ok(found)
}

/// Dependencies are most of many workspaces, and what they ship is no secret.
pub fn holds_dependencies(name: &OsStr) -> bool {
    name == "node_modules" || name == "site-packages"
}

/// Whether any file in it would be a secret. A directory that is named `.env` is not one.
pub fn holds_secrets(directory: &Path, guards: &Guards) -> bool {
    guards.is_secret(&directory.join("a").to_string_lossy())
}

impl Found {
    /// Each path by which a credential can be read.
    pub fn files(&self) -> impl Iterator<Item = &PathBuf> {
        self.secrets.iter().chain(&self.links).chain(self.mixed.keys())
    }

    pub fn note(&mut self, path: &Path, guards: &Guards) {
        let text = path.to_string_lossy();
        if guards.is_secret(&text) {
            self.secrets.extend(path.canonicalize().ok().filter(|real| real.is_file()));
            self.links.extend((path.is_symlink() && path.is_file()).then(|| path.into()));
        } else if let Some(text) = credentials::starred_out(path, guards) {
            self.mixed.extend(path.canonicalize().map(|real| (real, text)));
        }
        if guards.is_protected(&text) || settings().any(|(name, _)| path.ends_with(name)) {
            self.protected.insert(path.into());
        }
    }
}

impl Names {
    pub fn of(guards: &Guards) -> Self {
        let patterns = [guards.secret_patterns(), guards.protected_patterns()].concat();
        let patterns = patterns.iter().map(|pattern| pattern.trim_end_matches("/**"));
        let last = patterns.chain(
            settings()
                .map(|(name, _)| name)
                .chain(credentials::mixed_files())
                .map(|name| name as &str),
        );
        let last = last.filter_map(|pattern| pattern.rsplit('/').next());
        let (globs, whole): (Vec<&str>, Vec<&str>) =
            last.partition(|name| name.contains(['*', '?']));
        let longest =
            globs.iter().filter_map(|glob| glob.split(['*', '?']).max_by_key(|f| f.len()));
        Self {
            whole: whole.iter().map(|name| name.to_ascii_lowercase()).collect(),
            fragments: AhoCorasick::builder().ascii_case_insensitive(true).build(longest).ok(),
        }
    }

    pub fn could_match(&self, name: &str) -> bool {
        self.fragments.as_ref().is_none_or(|fragments| fragments.is_match(name))
            || self.whole.contains(&name.to_ascii_lowercase())
    }
}
