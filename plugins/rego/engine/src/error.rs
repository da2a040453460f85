//! Places in the source, and what went wrong there.

use std::fmt;

/// A line of a module.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Location {
    /// The index that was given to [`parse`](crate::parse).
    pub file: usize,
    pub line: u32,
}

impl Location {
    pub(crate) fn error(self, message: impl Into<String>) -> Error {
        Error { file: self.file, line: self.line, message: message.into() }
    }
}

/// Why a module was refused or an evaluation failed.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Error {
    /// The index that was given to [`parse`](crate::parse).
    pub file: usize,
    pub line: u32,
    pub message: String,
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "line {}: {}", self.line, self.message)
    }
}

impl std::error::Error for Error {}
