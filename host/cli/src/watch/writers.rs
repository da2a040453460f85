//! Which files have been written to and not yet closed. Half of a rules file can be a valid one that
//! lacks its denials, and its writer may pause for longer than files take to rest. Only Linux tells.

#[cfg(target_os = "linux")]
pub use linux::Writers;

#[cfg(not(target_os = "linux"))]
#[derive(Default)]
pub struct Writers;

#[cfg(not(target_os = "linux"))]
impl Writers {
    pub fn follow(&mut self, _: &[std::path::PathBuf]) {}

    pub fn are_busy(&mut self, _: &[std::path::PathBuf]) -> bool {
        false
    }
}

#[cfg(target_os = "linux")]
mod linux {
    use std::{
        collections::HashMap,
        ffi::OsStr,
        fs,
        mem::MaybeUninit,
        os::{fd::OwnedFd, unix::ffi::OsStrExt},
        path::{Path, PathBuf},
        time::{Duration, Instant},
    };

    use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};

    /// Setting a file's time or size by its path is a write that no close follows.
    const PATIENCE: Duration = Duration::from_secs(60);

    pub struct Writers {
        inotify: Option<OwnedFd>,
        dirs: HashMap<i32, PathBuf>,
        /// Each open file, and its last write.
        open: HashMap<PathBuf, Instant>,
    }

    impl Default for Writers {
        fn default() -> Self {
            let inotify =
                inotify::init(CreateFlags::NONBLOCK | CreateFlags::CLOEXEC).inspect_err(|error| {
                    tracing::warn!("a half-written bundle file may be read: {error}")
                });
            Self { inotify: inotify.ok(), dirs: HashMap::new(), open: HashMap::new() }
        }
    }

    /// For what was opened before the watch began. It sees only the processes that /proc shows this one.
    fn open_for_writing_in(dir: &Path) -> impl Iterator<Item = PathBuf> {
        let entries = |dir: PathBuf| {
            fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path())
        };
        entries("/proc".into()).flat_map(move |process| entries(process.join("fd"))).filter_map(
            move |link| {
                let file = fs::read_link(&link).ok().filter(|file| file.parent() == Some(dir))?;
                // Such a link has the permissions that its file was opened with.
                (!fs::symlink_metadata(link).ok()?.permissions().readonly()).then_some(file)
            },
        )
    }

    impl Writers {
        pub fn follow(&mut self, files: &[PathBuf]) {
            let Some(inotify) = &self.inotify else { return };
            let events = WatchFlags::MODIFY
                | WatchFlags::CLOSE_WRITE
                | WatchFlags::MOVE
                | WatchFlags::DELETE;
            for file in files {
                let real = fs::canonicalize(file).unwrap_or(file.clone());
                let Some(dir) = real.parent().and_then(|dir| fs::canonicalize(dir).ok()) else {
                    continue;
                };
                let Ok(watch) = inotify::add_watch(inotify, &dir, events) else { continue };
                if self.dirs.insert(watch, dir.clone()).is_none() {
                    self.open.extend(open_for_writing_in(&dir).map(|file| (file, Instant::now())));
                }
            }
        }

        pub fn are_busy(&mut self, files: &[PathBuf]) -> bool {
            let Some(inotify) = &self.inotify else { return false };
            let mut buffer = [MaybeUninit::uninit(); 4096];
            let mut events = inotify::Reader::new(inotify, &mut buffer);
            while let Ok(event) = events.next() {
                if event.events().contains(ReadFlags::IGNORED) {
                    self.dirs.remove(&event.wd());
                }
                let Some((dir, name)) = self.dirs.get(&event.wd()).zip(event.file_name()) else {
                    continue;
                };
                let file = dir.join(OsStr::from_bytes(name.to_bytes()));
                if event.events().contains(ReadFlags::MODIFY) {
                    self.open.insert(file, Instant::now());
                } else {
                    self.open.remove(&file);
                }
            }
            self.open.retain(|_, written| written.elapsed() < PATIENCE);
            !self.open.is_empty()
                && files.iter().any(|file| {
                    fs::canonicalize(file).is_ok_and(|real| self.open.contains_key(&real))
                })
        }
    }
}
