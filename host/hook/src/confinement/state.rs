//! The files that the confined commands of one workspace have in common.

use std::{
    fs::{self, File},
    hash::{DefaultHasher, Hash, Hasher},
    io::Write,
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
    time::Duration,
};

use serde::{Deserialize, Serialize};

use crate::confinement::{At, Result};

const SWEEP_INTERVAL: Duration = Duration::from_secs(600);

/// A directory that no confined command can see, except for its private directories.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct State(pub PathBuf);

impl State {
    pub(crate) fn directory(&self, name: &str) -> Result<PathBuf> {
        let path = self.0.join(name);
        fs::create_dir_all(&path).at(&path)?;
        Ok(path)
    }

    /// Opens a file that is there to be locked.
    pub(crate) fn lock_file(&self, name: &str) -> Result<File> {
        let path = self.directory("")?.join(name);
        File::options().create(true).read(true).append(true).open(&path).at(path)
    }

    /// A file with this content and mode. It never changes, so commands can share it.
    pub(crate) fn store(&self, content: &[u8], mode: u32) -> Result<PathBuf> {
        let directory = self.directory("files")?;
        let path = directory.join(name_for((content, mode)));
        if !path.exists() {
            let mut draft = tempfile::NamedTempFile::new_in(&directory).at(&directory)?;
            draft.write_all(content).at(&path)?;
            draft.as_file().set_permissions(fs::Permissions::from_mode(mode)).at(&path)?;
            match draft.persist_noclobber(&path) {
                Err(failure) if !path.exists() => return Err(failure.error).at(path),
                _ => {}
            }
        }
        Ok(path)
    }
}

pub(crate) fn name_for(value: impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    format!("{:016x}", hasher.finish())
}

/// Sweeps at most once in ten minutes, so that a call does not pay for all the
/// calls before it. A file beside the directory has the time of the last sweep.
pub fn sweep_if_due(directory: &Path, age: Duration) {
    let stamp = directory.with_extension("swept");
    let since = stamp.metadata().and_then(|found| found.modified()).map(|time| time.elapsed());
    if !matches!(since, Ok(Ok(elapsed)) if elapsed < SWEEP_INTERVAL) {
        // Without the file, the next call just sweeps again.
        drop(File::create(stamp));
        sweep(directory, age);
    }
}

/// Removes what has not changed in `directory` for `age`. What stays is tried again next time.
pub(crate) fn sweep(directory: &Path, age: Duration) {
    for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
        let Ok(found) = entry.metadata() else { continue };
        let changed = std::time::UNIX_EPOCH + Duration::from_secs(found.ctime().unsigned_abs());
        if changed.elapsed().is_ok_and(|elapsed| elapsed > age) {
            let path = entry.path();
            drop(if found.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) });
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use super::*;

    #[test]
    fn a_directory_is_swept_again_only_after_the_interval() {
        let root = tempfile::tempdir().unwrap();
        let directory = root.path().join("claims");
        fs::create_dir(&directory).unwrap();
        let is_swept = || {
            fs::write(directory.join("old"), "").unwrap();
            sweep_if_due(&directory, Duration::ZERO);
            !directory.join("old").exists()
        };
        assert_eq!([is_swept(), is_swept()], [true, false]);
        let stamp = File::open(root.path().join("claims.swept")).unwrap();
        stamp.set_modified(SystemTime::now() - SWEEP_INTERVAL).unwrap();
        assert_eq!([is_swept(), is_swept()], [true, false]);
    }
}
