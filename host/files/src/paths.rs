//! Paths as the text that goes into a request or a settings file.

use std::{fs, io::ErrorKind, path::Path};

use crate::{Error, Result};

/// The absolute path. The file is not opened.
pub fn absolute_text(path: &Path) -> Result<String> {
    let absolute = std::path::absolute(path).map_err(|cause| Error::io(path, cause))?;
    absolute.into_os_string().into_string().map_err(|_| Error::PathNotUtf8(path.into()))
}

/// The absolute path, with its links resolved if the file exists.
pub fn real_text(path: &Path) -> Result<String> {
    match fs::canonicalize(path) {
        Ok(real) => absolute_text(&real),
        Err(cause) if cause.kind() == ErrorKind::NotFound => absolute_text(path),
        Err(cause) => Err(Error::io(path, cause)),
    }
}
