//! A confined command's file system, and bubblewrap's options for it. What is not mounted is absent.

use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::{OsStr, OsString},
    fs,
    path::{Path, PathBuf},
};

#[derive(Clone, PartialEq)]
pub enum Mount {
    /// The machine's own file or tree.
    ReadOnly,
    Writable,
    /// Another file or tree in its place, which can be written.
    Private(PathBuf),
    /// Another file in its place, which cannot be written.
    Replaced(PathBuf),
    /// An empty directory that cannot be written.
    Empty,
    Link(PathBuf),
}

/// Sorted by path, so that a directory comes before what is in it.
#[derive(Default)]
pub struct Mounts(BTreeMap<PathBuf, Mount>);

impl Mounts {
    pub fn set(&mut self, path: impl Into<PathBuf>, mount: Mount) {
        self.0.insert(path.into(), mount);
    }

    fn holding(&self, path: &Path) -> Option<(&PathBuf, &Mount)> {
        path.ancestors().find_map(|up| self.0.get_key_value(up))
    }

    /// Whether the command finds the machine's own file at this path.
    pub fn shows(&self, path: &Path) -> bool {
        matches!(self.holding(path), Some((_, Mount::ReadOnly | Mount::Writable)))
    }

    pub fn is_writable(&self, path: &Path) -> bool {
        matches!(self.holding(path), Some((_, Mount::Writable)))
    }

    /// The mounts in a directory, relative to it.
    pub fn beneath<'a>(&'a self, directory: &'a Path) -> impl Iterator<Item = &'a Path> {
        self.0
            .keys()
            .filter_map(move |path| path.strip_prefix(directory).ok())
            .filter(|rest| *rest != Path::new(""))
    }

    /// The machine's own trees that the command finds at this path or beneath it.
    pub fn shown_parts(&self, path: &Path) -> Vec<PathBuf> {
        let parts = self.beneath(path).map(|rest| path.join(rest)).chain([path.into()]);
        parts.filter(|part| self.shows(part)).collect()
    }

    pub fn show(&mut self, path: &Path) {
        if !self.shows(path) {
            self.set(path, Mount::ReadOnly);
        }
    }

    /// Also what it leads to, and what the links in it lead to: a git hook is often one.
    pub fn protect(&mut self, path: &Path) {
        let listing = fs::read_dir(path).into_iter().flatten().flatten();
        let links = listing.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()));
        let paths = [path.to_owned()].into_iter().chain(links.map(|entry| entry.path()));
        for real in paths.filter_map(|path| path.canonicalize().ok()) {
            if self.is_writable(&real) && !self.0.contains_key(&real) {
                self.set(real, Mount::ReadOnly);
            }
        }
    }

    pub fn options(&self) -> Vec<OsString> {
        let mut words: Vec<OsString> = Vec::new();
        let mut add = |option: &str, operands: &[&Path]| {
            words.extend(
                [OsStr::new(option)]
                    .into_iter()
                    .chain(operands.iter().map(|p| p.as_os_str()))
                    .map(Into::into),
            );
        };
        add("--proc", &["/proc".as_ref()]);
        add("--dev", &["/dev".as_ref()]);
        // The agent's own terminal would take keystrokes for its prompts.
        add("--dev-bind", &["/dev/null".as_ref(), "/dev/tty".as_ref()]);
        let pinned = self.pinned();
        for (path, mount) in &self.0 {
            let source = match mount {
                Mount::ReadOnly => {
                    add("--ro-bind-try", &[path, path]);
                    continue;
                }
                Mount::Replaced(source) => {
                    add("--ro-bind", &[source, path]);
                    continue;
                }
                Mount::Empty => {
                    add("--tmpfs", &[path]);
                    continue;
                }
                Mount::Link(target) => {
                    add("--symlink", &[target, path]);
                    continue;
                }
                Mount::Writable => path,
                Mount::Private(source) => source,
            };
            if let Some(directories) = pinned.get(path) {
                add("--bind", &[source, path]);
                directories.iter().rev().for_each(|directory| add("--tmpfs", &[directory]));
            }
            add("--bind", &[source, path]);
        }
        words
    }

    /// Makes read-only what had to be writable while mount points were made in it.
    pub fn sealing_options(&self) -> Vec<OsString> {
        let empty = self.0.iter().filter(|(_, mount)| **mount == Mount::Empty);
        let paths = empty.map(|(path, _)| path.as_os_str()).chain(["/".as_ref()]);
        paths.flat_map(|path| ["--remount-ro".into(), path.into()]).collect()
    }

    /// For each writable tree, the directories between it and the mounts in it. Renaming one would
    /// carry a secret away from its pattern, or free a protected name. Linux renames no directory
    /// that has a mount on it, even one that a later mount covers, so each gets such a mount.
    fn pinned(&self) -> BTreeMap<&PathBuf, BTreeSet<&Path>> {
        let mut pinned: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
        for path in self.0.keys() {
            let outer = path.parent().and_then(|parent| self.holding(parent));
            if let Some((tree, Mount::Writable | Mount::Private(_))) = outer {
                for directory in path.ancestors().skip(1).take_while(|up| up != tree) {
                    pinned.entry(tree).or_default().insert(directory);
                }
            }
        }
        pinned
    }

    /// Bubblewrap would follow a link that an earlier command left where a mount point goes.
    pub fn clear_mount_points(&self) {
        for path in self.0.keys() {
            let outer = path.parent().and_then(|parent| self.holding(parent));
            let Some((tree, Mount::Private(source))) = outer else { continue };
            let mut point = source.clone();
            for part in path.strip_prefix(tree).into_iter().flatten() {
                point.push(part);
                if point.is_symlink() {
                    drop(fs::remove_file(&point));
                }
            }
        }
    }
}
