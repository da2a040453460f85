//! Notices that files have changed and come to rest. It compares their metadata by path, because
//! file events miss a link that is swapped above the bundle, and any change on a network file system.

use std::{
    fs,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::{Duration, Instant, SystemTime},
};

use lockgate_engine::is_settings_file;

use super::writers::Writers;

/// How long files must stay unchanged before they are read.
const QUIET_PERIOD: Duration = Duration::from_millis(200);

/// A file's size and modification time, its inode, and the time of its last change of any kind.
type Stamp = Option<(u64, Option<SystemTime>, [i64; 3])>;

#[derive(Default)]
pub struct Changes {
    files: Vec<PathBuf>,
    stamps: Vec<Stamp>,
    /// When a change that has not been read yet was last seen.
    changed_at: Option<Instant>,
    writers: Writers,
}

impl Changes {
    /// True once after each change, when the files are at rest and nobody is still writing one.
    pub fn have_settled(&mut self) -> bool {
        self.look();
        self.writers.catch_up();
        self.changed_at
            .take_if(|at| at.elapsed() >= QUIET_PERIOD && !self.writers.are_busy(&self.files))
            .is_some()
    }

    /// Watches the files that a reading used, and says whether they were at rest throughout.
    /// One that was not watched before has yet to show that.
    pub fn held_still(&mut self, files: Vec<PathBuf>) -> bool {
        self.look();
        if !files.iter().all(|file| self.files.contains(file)) {
            self.changed_at = Some(Instant::now());
        }
        if files != self.files {
            self.stamps = files.iter().map(|file| stamp(file)).collect();
            self.files = files;
        }
        self.writers.follow(&self.files);
        if self.writers.are_busy(&self.files) {
            self.changed_at = Some(Instant::now());
        }
        self.changed_at.is_none()
    }

    fn look(&mut self) {
        let stamps: Vec<_> = self.files.iter().map(|file| stamp(file)).collect();
        if stamps != self.stamps {
            (self.stamps, self.changed_at) = (stamps, Some(Instant::now()));
        }
    }
}

fn stamp(file: &Path) -> Stamp {
    let metadata = fs::metadata(file).ok()?;
    if metadata.is_dir() {
        return Some((listing(file), None, [0; 3]));
    }
    let identity = [metadata.ino().cast_signed(), metadata.ctime(), metadata.ctime_nsec()];
    Some((metadata.len(), metadata.modified().ok(), identity))
}

/// A directory changes with every stray file in it, so only what could be settings counts.
fn listing(dir: &Path) -> u64 {
    let counts = |entry: &fs::DirEntry| {
        let name = entry.file_name().to_string_lossy().into_owned();
        !name.starts_with('.') && (is_settings_file(&name) || entry.path().is_dir())
    };
    let entries = fs::read_dir(dir).into_iter().flatten().flatten().filter(counts);
    let hasher = BuildHasherDefault::<DefaultHasher>::default();
    entries.map(|entry| hasher.hash_one(entry.file_name())).fold(0, u64::wrapping_add)
}
