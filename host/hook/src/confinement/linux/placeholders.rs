//! A mount needs something to cover. So a path that a command must not create is created first,
//! empty, and removed when no confined process is left.

use std::{
    ffi::OsStr,
    fs::{self, File},
    io::{self, ErrorKind, Read, Write},
    os::unix::ffi::OsStrExt,
    path::Path,
};

use crate::confinement::{At, Result, State};

/// The placeholders' paths, each ended by a zero byte. Each running command has it locked.
const LIST: &str = "placeholders";
/// All that a placeholder file ever holds: as git's `commondir`, it changes nothing.
pub const OWN_DIRECTORY: &str = "./\n";

pub struct Placeholders {
    list: File,
    state: State,
}

impl Placeholders {
    pub fn hold(state: &State) -> Result<Self> {
        let list = state.lock_file(LIST)?;
        list.lock_shared().at(&state.0)?;
        Ok(Self { list, state: state.clone() })
    }

    /// Git does not see an empty directory, so one stands in for a file too where it can.
    pub fn directory(&self, path: &Path) -> Result<()> {
        self.create(path, || fs::create_dir(path))
    }

    pub fn file(&self, path: &Path, content: &str) -> Result<()> {
        self.create(path, || {
            // Git must never see this file while it is still empty.
            let draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
            draft.as_file().write_all(content.as_bytes())?;
            Ok(draft.persist_noclobber(path).map(drop)?)
        })
    }

    fn create(&self, path: &Path, make: impl FnOnce() -> io::Result<()>) -> Result<()> {
        if path.symlink_metadata().is_ok() {
            return Ok(());
        }
        path.parent().map_or(Ok(()), |parent| self.directory(parent))?;
        match make() {
            Ok(()) => {
                (&self.list).write_all(&[path.as_os_str().as_bytes(), b"\0"].concat()).at(path)
            }
            Err(error)
                if matches!(
                    error.kind(),
                    ErrorKind::AlreadyExists | ErrorKind::ReadOnlyFilesystem
                ) =>
            {
                Ok(())
            }
            // Nor can the command create it, unless it can change the directory's mode.
            Err(error)
                if error.kind() == ErrorKind::PermissionDenied && !is_in_own_directory(path) =>
            {
                Ok(())
            }
            Err(error) => Err(error).at(path),
        }
    }

    /// Called from inside the namespaces.
    pub fn release(self) {
        drop(self.list);
        remove_if_unused(&self.state);
    }
}

fn is_in_own_directory(path: &Path) -> bool {
    let parent = path.parent().and_then(|parent| rustix::fs::stat(parent).ok());
    parent.is_some_and(|parent| parent.st_uid == rustix::process::geteuid().as_raw())
}

/// Removing one would also take its mount from every running process. If none is left, this
/// returns the lock that keeps the next command waiting.
pub fn remove_if_unused(state: &State) -> Option<File> {
    let mut list = File::options().read(true).write(true).open(state.0.join(LIST)).ok()?;
    list.try_lock().ok()?;
    let names = fs::read_dir("/proc").ok()?.flatten().map(|entry| entry.file_name());
    let mut processes = names.filter_map(|name| name.to_str()?.parse::<u32>().ok());
    processes.all(|pid| pid == 1).then_some(())?;
    let mut paths = Vec::new();
    list.read_to_end(&mut paths).ok()?;
    for path in paths.rsplit(|byte| *byte == 0).map(|path| Path::new(OsStr::from_bytes(path))) {
        // One that has been put to use since is left alone.
        let is_unused = path.is_file()
            && ["", OWN_DIRECTORY].contains(&&*crate::confinement::git::read_text(path));
        drop(if is_unused { fs::remove_file(path) } else { fs::remove_dir(path) });
    }
    if !paths.is_empty() {
        list.set_len(0).ok()?;
    }
    Some(list)
}
