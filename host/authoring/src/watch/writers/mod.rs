//! Tells whether a file is still being written. Half of a rules file can be a valid one that lacks
//! its denials, and its writer may pause for longer than files take to rest. Only Linux can tell.

mod events;
mod lease;

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use self::events::WriteEvents;

/// How long after its last write an open file is waited for. Setting a file's time or size by its
/// path is a write that no close follows.
const WRITER_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Writers {
    events: WriteEvents,
}

impl Writers {
    /// Watches the directories that these files are really in.
    pub fn follow(&mut self, files: &[PathBuf]) {
        self.events.watch_directories_of(files.iter().map(|file| real_path(file)));
    }

    /// Takes in the events that are waiting, so that they do not pile up.
    pub fn catch_up(&mut self) {
        self.events.catch_up();
    }

    /// Events show any user's writes, but only since the watch began. A lease shows earlier ones
    /// too, but only to the file's owner and to root.
    pub fn are_busy(&mut self, files: &[PathBuf]) -> bool {
        self.catch_up();
        let mut files = files.iter().map(|file| real_path(file));
        files.any(|file| self.events.is_unclosed(&file) || lease::has_writer(&file))
    }
}

/// A file that does not exist yet has only the path that it was given.
fn real_path(file: &Path) -> PathBuf {
    fs::canonicalize(file).unwrap_or_else(|_| file.into())
}
