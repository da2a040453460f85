//! Writes files, whole or not at all.

use std::{
    fs::{self, File},
    io::Write,
    path::Path,
};

use crate::{Error, Result};

/// Fills a directory that is new or empty.
pub fn new_dir<N: AsRef<Path>, T: AsRef<[u8]>>(
    dir: &Path,
    files: impl IntoIterator<Item = (N, T)>,
) -> Result<()> {
    if fs::read_dir(dir).is_ok_and(|mut entries| entries.next().is_some()) {
        return Err(Error::DirectoryNotEmpty(dir.into()));
    }
    files.into_iter().try_for_each(|(name, text)| replace(&dir.join(name), text.as_ref()))
}

/// The file changes whole or not at all. It keeps its permissions, and a link to it stays one.
pub fn replace(path: &Path, bytes: &[u8]) -> Result<()> {
    replace_entry(&fs::canonicalize(path).unwrap_or(path.into()), bytes)
}

/// As [`replace`], but a link is itself replaced, so that nothing is written where it leads.
pub fn replace_entry(path: &Path, bytes: &[u8]) -> Result<()> {
    let write = || {
        let target = std::path::absolute(path)?;
        let dir = target.parent().unwrap_or(&target);
        fs::create_dir_all(dir)?;
        let open = |draft: &Path| File::create_new(draft);
        let mut draft = tempfile::Builder::new().make_in(dir, open)?;
        if let Ok(existing) = fs::metadata(&target) {
            draft.as_file().set_permissions(existing.permissions())?;
        }
        draft.write_all(bytes)?;
        draft.as_file().sync_all()?;
        draft.persist(&target).map(drop).map_err(|failure| failure.error)
    };
    write().map_err(|cause| Error::io(path, cause))
}
