//! Follows writes and closes through the system's file events.

use std::{
    collections::{BTreeSet, HashMap},
    path::{Path, PathBuf},
    sync::mpsc::{self, Receiver},
    time::Instant,
};

use notify::{
    Config, Event, EventKind, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher,
    event::{AccessKind, AccessMode, ModifyKind},
};

use super::WRITER_TIMEOUT;

pub struct WriteEvents {
    watcher: Option<RecommendedWatcher>,
    events: Receiver<notify::Result<Event>>,
    /// Each file that was written and not yet closed, with the time of its last write.
    unclosed: HashMap<PathBuf, Instant>,
}

impl Default for WriteEvents {
    fn default() -> Self {
        let kinds = EventKindMask::MODIFY_DATA
            | EventKindMask::ACCESS_CLOSE
            | EventKindMask::MODIFY_NAME
            | EventKindMask::REMOVE;
        let (sender, events) = mpsc::channel();
        let watcher = RecommendedWatcher::new(sender, Config::default().with_event_kinds(kinds));
        Self { watcher: watcher.inspect_err(warn).ok(), events, unclosed: HashMap::new() }
    }
}

impl WriteEvents {
    pub fn watch_directories_of(&mut self, files: impl Iterator<Item = PathBuf>) {
        let Some(watcher) = &mut self.watcher else { return };
        let files = files.filter(|file| !file.is_dir());
        let dirs: BTreeSet<_> =
            files.filter_map(|file| file.parent()?.canonicalize().ok()).collect();
        for dir in dirs {
            if let Err(error) = watcher.watch(&dir, RecursiveMode::NonRecursive) {
                warn(&error);
            }
        }
    }

    pub fn catch_up(&mut self) {
        for event in self.events.try_iter().filter_map(|event| event.inspect_err(warn).ok()) {
            for file in event.paths {
                match event.kind {
                    EventKind::Modify(ModifyKind::Data(_)) => {
                        self.unclosed.insert(file, Instant::now())
                    }
                    EventKind::Access(AccessKind::Close(AccessMode::Write))
                    | EventKind::Modify(ModifyKind::Name(_))
                    | EventKind::Remove(_) => self.unclosed.remove(&file),
                    _ => None,
                };
            }
        }
        self.unclosed.retain(|_, written| written.elapsed() < WRITER_TIMEOUT);
    }

    pub fn is_unclosed(&self, file: &Path) -> bool {
        self.unclosed.contains_key(file)
    }
}

fn warn(error: &notify::Error) {
    tracing::warn!("a half-written bundle file may be read: {error}");
}

#[cfg(test)]
mod tests {
    use std::{fs, io::Write, thread, time::Duration};

    use super::WriteEvents;

    #[test]
    fn a_file_is_unclosed_from_its_write_to_its_close_even_in_a_replaced_directory() {
        let root = tempfile::tempdir().unwrap();
        let dir = root.path().canonicalize().unwrap().join("bundle");
        let (path, mut events) = (dir.join("rules.yaml"), WriteEvents::default());
        let becomes = |events: &mut WriteEvents, expected| {
            (0..6_000).any(|_| {
                thread::sleep(Duration::from_millis(5));
                events.catch_up();
                events.is_unclosed(&path) == expected
            })
        };
        for old in ["first", "second"] {
            fs::create_dir(&dir).unwrap();
            events.watch_directories_of([path.clone()].into_iter());
            let mut file = fs::File::create(&path).unwrap();
            file.write_all(b"rules:").unwrap();
            assert!(becomes(&mut events, true), "{old}");
            drop(file);
            assert!(becomes(&mut events, false), "{old}");
            fs::rename(&dir, root.path().join(old)).unwrap();
        }
    }
}
