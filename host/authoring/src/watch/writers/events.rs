//! Follows writes and closes through the system's file events.

use std::{
    collections::{BTreeSet, HashMap},
    path::{Path, PathBuf},
    sync::mpsc::{self, Receiver},
    time::Instant,
};

use notify::{
    Config, Event, EventKind, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher,
    event::{AccessKind, AccessMode, ModifyKind, RenameMode},
};

use super::WRITER_TIMEOUT;

pub struct WriteEvents {
    watcher: Option<RecommendedWatcher>,
    events: Receiver<notify::Result<Event>>,
    /// Each file that was written and not yet closed, with the time of its last write.
    unclosed: HashMap<PathBuf, Instant>,
    /// The same, for a file between the two events of its renaming.
    renamed: Option<(Option<usize>, Instant)>,
}

impl Default for WriteEvents {
    fn default() -> Self {
        let kinds = EventKindMask::MODIFY_DATA
            | EventKindMask::ACCESS_CLOSE
            | EventKindMask::MODIFY_NAME
            | EventKindMask::REMOVE;
        let (sender, events) = mpsc::channel();
        let watcher = RecommendedWatcher::new(sender, Config::default().with_event_kinds(kinds));
        Self {
            watcher: watcher.inspect_err(warn).ok(),
            events,
            unclosed: HashMap::new(),
            renamed: None,
        }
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
            let rename = event.tracker();
            let Ok([file]) = <[PathBuf; 1]>::try_from(event.paths) else { continue };
            let written = match event.kind {
                EventKind::Modify(ModifyKind::Data(_)) => Some(Instant::now()),
                EventKind::Modify(ModifyKind::Name(RenameMode::From)) => {
                    self.renamed = self.unclosed.get(&file).map(|written| (rename, *written));
                    None
                }
                EventKind::Modify(ModifyKind::Name(_)) => {
                    self.renamed.take_if(|(from, _)| *from == rename).map(|(_, written)| written)
                }
                EventKind::Access(AccessKind::Close(AccessMode::Write)) | EventKind::Remove(_) => {
                    None
                }
                _ => continue,
            };
            match written {
                Some(written) => self.unclosed.insert(file, written),
                None => self.unclosed.remove(&file),
            };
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
    fn a_file_is_unclosed_from_its_write_to_its_close_even_if_renamed_or_in_a_replaced_directory() {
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
        for (old, written_as) in
            [("first", "rules.yaml"), ("second", "rules.yaml"), ("third", "draft")]
        {
            fs::create_dir(&dir).unwrap();
            events.watch_directories_of([path.clone()].into_iter());
            let mut file = fs::File::create(dir.join(written_as)).unwrap();
            file.write_all(b"rules:").unwrap();
            fs::rename(dir.join(written_as), &path).unwrap();
            assert!(becomes(&mut events, true), "{old}");
            drop(file);
            assert!(becomes(&mut events, false), "{old}");
            fs::rename(&dir, root.path().join(old)).unwrap();
        }
    }
}
