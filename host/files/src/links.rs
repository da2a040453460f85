//! Finds the symbolic links on the way to a call's paths. The gate opens no file, so it is told.

use std::{
    cell::{Cell, RefCell},
    fs,
    io::{self, ErrorKind},
    path::Path,
};

use lockgate_facts::{Links, Place, Request, Site, Touches};
use serde_json::Value;

const ENTRIES_MAX: usize = 100_000;
/// Half of the server's limit on a call's `site`.
const LINK_BYTES_MAX: usize = 32 << 10;

struct Disk {
    seen: RefCell<Site>,
    entries: Cell<usize>,
    link_bytes: Cell<usize>,
}

/// Works out the call's facts against the disk, and keeps each link that they met.
pub fn look(
    directory: Option<&Path>,
    touches: Option<&Touches>,
    arguments: &Value,
    place: Place,
) -> Site {
    let mut site = Site::default();
    site.directory = directory.and_then(Path::to_str).map(Into::into);
    let Some(touches) = touches else { return site };
    site.root_is_bare_repository = !touches.commands.is_empty()
        && place.workspace.as_ref().is_some_and(|root| is_in_bare_repository(Path::new(root)));
    let request = Request::new(touches, arguments, place, site.clone());
    let disk = Disk { seen: site.into(), entries: 0.into(), link_bytes: 0.into() };
    let finished = request.visit(&disk);
    let mut site = disk.seen.into_inner();
    // The gate sees only the links that were kept, so it cannot tell by itself that the search gave up.
    site.incomplete |= !finished;
    site
}

/// Whether git, started in `directory`, takes it or one above it for a repository before it comes to a `.git`.
fn is_in_bare_repository(directory: &Path) -> bool {
    let has = |directory: &Path, name| directory.join(name).symlink_metadata().is_ok();
    let real = fs::canonicalize(directory).unwrap_or_else(|_| directory.into());
    let mut below_checkout = real.ancestors().take_while(|directory| !has(directory, ".git"));
    below_checkout.any(|up| has(up, "HEAD") && (has(up, "objects") || has(up, "commondir")))
}

impl Disk {
    fn found<T>(&self, result: io::Result<T>) -> Option<T> {
        use ErrorKind::{InvalidFilename, InvalidInput, NotADirectory, NotFound, PermissionDenied};
        // What is closed to the hook is closed to the agent, which runs as the same user.
        let is_absent = |error: &io::Error| {
            matches!(
                error.kind(),
                NotFound | NotADirectory | InvalidInput | InvalidFilename | PermissionDenied
            )
        };
        self.seen.borrow_mut().incomplete |= result.as_ref().is_err_and(|error| !is_absent(error));
        result.ok()
    }

    fn within(&self, count: &Cell<usize>, more: usize, most: usize) -> Option<()> {
        count.set(count.get() + more);
        self.found(if count.get() <= most { Ok(()) } else { Err(io::Error::other("too many")) })
    }
}

/// Links there, such as `/proc/self/cwd`, lead elsewhere for the hook than for the agent.
fn differs_by_process(path: &str) -> bool {
    matches!(path.split('/').nth(1), Some("proc" | "dev"))
}

fn text(name: std::ffi::OsString) -> io::Result<String> {
    name.into_string().map_err(|_| io::Error::other("not UTF-8"))
}

impl Links for Disk {
    fn target(&self, path: &str) -> Option<String> {
        if let Some(known) = self.seen.borrow().target(path) {
            return Some(known);
        }
        (!differs_by_process(path)).then_some(())?;
        let target = self.found(fs::read_link(path).and_then(|target| text(target.into())))?;
        self.within(&self.link_bytes, path.len() + target.len(), LINK_BYTES_MAX)?;
        self.seen.borrow_mut().links.insert(path.into(), target.clone());
        Some(target)
    }

    fn children(&self, directory: &str) -> Vec<String> {
        let is_open = !differs_by_process(directory) && self.entries.get() <= ENTRIES_MAX;
        let entries = is_open.then(|| self.found(fs::read_dir(directory))).flatten();
        let entries = entries.into_iter().flatten().map_while(|entry| {
            self.within(&self.entries, 1, ENTRIES_MAX)?;
            self.found(entry)
        });
        let leads_on = |entry: &fs::DirEntry| entry.file_type().is_ok_and(|kind| !kind.is_file());
        entries.filter(leads_on).filter_map(|entry| self.found(text(entry.file_name()))).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_planted_repository_counts_anywhere_between_the_workspace_and_its_checkout() {
        for (planted, expected) in
            [("repo/a/b", true), ("repo/a", true), ("repo", false), ("repo/c", false)]
        {
            let root = tempfile::tempdir().unwrap();
            for made in ["repo/.git", "repo/a/b", &format!("{planted}/objects")] {
                fs::create_dir_all(root.path().join(made)).unwrap();
            }
            fs::write(root.path().join(planted).join("HEAD"), "ref: refs/heads/main").unwrap();
            assert_eq!(is_in_bare_repository(&root.path().join("repo/a/b")), expected, "{planted}");
        }
    }
}
