//! The user's machine: reading and writing their files, and finding their directories.

mod environment;
pub mod links;
mod paths;
mod read;
mod shell;
pub mod write;

use std::{
    io,
    path::{Path, PathBuf},
};

pub use self::{
    environment::{home_dir, user_cache_dir, user_state_dir, variable},
    paths::{absolute_text, real_text},
    read::{cause, located, read_document, read_text, read_utf8},
    shell::{quoted, shell_line},
};

/// Each message names the file or the variable.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{}: {cause}", path.display())]
    Io { path: PathBuf, cause: io::Error },
    #[error("{}: past the size limit of {} bytes", .0.display(), read::TEXT_BYTES_MAX)]
    TooLarge(PathBuf),
    /// The file's content is wrong. The text names the file, and the line if it is known.
    #[error("{0}")]
    Malformed(String),
    #[error("{}: not UTF-8", .0.display())]
    PathNotUtf8(PathBuf),
    #[error("{0}: not UTF-8 text")]
    VariableNotUtf8(String),
    #[error("{}: the directory is not empty", .0.display())]
    DirectoryNotEmpty(PathBuf),
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub fn io(path: &Path, cause: io::Error) -> Self {
        Self::Io { path: path.into(), cause }
    }
}
