//! The files that the confined commands of one workspace have in common.

use std::{
    fs::{self, File},
    hash::{DefaultHasher, Hash, Hasher},
    io::{self, Write},
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
    time::Duration,
};

use cap_std::{ambient_authority, fs::Dir};
use serde::{Deserialize, Serialize};

use crate::{At, Result};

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

    /// Confined commands have a `/tmp` of their own, while an agent's file tools use the machine's.
    /// This brings a file that a call names up to date on the side that the call will use. A confined
    /// command gets only the files that an earlier call was let use on the machine.
    pub fn share_temporary_file(&self, path: &Path, is_confined: bool) -> io::Result<()> {
        let Ok(relative) = path.strip_prefix("/tmp") else { return Ok(()) };
        let marks = self.directory("shared").map_err(io::Error::other)?;
        let mark = marks.join(name_for(path));
        if !is_confined {
            fs::write(&mark, "")?;
        } else if !mark.exists() {
            return Ok(());
        }
        // Either side may hold links that lead out of it, which these do not follow.
        let own = self.directory("tmp").map_err(io::Error::other)?;
        let own = Dir::open_ambient_dir(own, ambient_authority())?;
        let machine = Dir::open_ambient_dir("/tmp", ambient_authority())?;
        let (from, to) = if is_confined { (&machine, &own) } else { (&own, &machine) };
        let is_own_file = |found: &cap_std::fs::Metadata| {
            found.is_file()
                && cap_std::fs::MetadataExt::uid(found) == rustix::process::geteuid().as_raw()
        };
        let Some(source) = from.symlink_metadata(relative).ok().filter(is_own_file) else {
            return Ok(());
        };
        let modified = source.modified()?;
        if let Ok(target) = to.symlink_metadata(relative)
            && (!is_own_file(&target) || target.modified()? >= modified)
        {
            return Ok(());
        }
        to.create_dir_all(relative.parent().unwrap_or(relative))?;
        from.copy(relative, to, relative)?;
        to.open(relative)?.into_std().set_modified(modified.into_std())
    }
}

fn name_for(value: impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    format!("{:016x}", hasher.finish())
}

/// Removes what has not changed in `directory` for `age`. What stays is tried again next time.
pub fn sweep(directory: &Path, age: Duration) {
    for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
        let Ok(found) = entry.metadata() else { continue };
        let changed = std::time::UNIX_EPOCH + Duration::from_secs(found.ctime().unsigned_abs());
        if changed.elapsed().is_ok_and(|elapsed| elapsed > age) {
            let path = entry.path();
            drop(if found.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) });
        }
    }
}
