//! A mistake in a file, and the line that it is on.

use std::fmt::{self, Display};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    /// From 1.
    pub line: usize,
    pub problem: String,
}

impl Error {
    pub fn new(line: usize, problem: impl Display) -> Self {
        Self { line, problem: problem.to_string() }
    }

    /// Adds `advice` to the end of the problem. It brings its own punctuation.
    pub fn followed_by(self, advice: &str) -> Self {
        Self { line: self.line, problem: self.problem + advice }
    }
}

impl Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "line {}: {}", self.line, self.problem)
    }
}

impl std::error::Error for Error {}

/// The number of the line that holds the byte at `offset`.
pub fn line_at(text: &[u8], offset: usize) -> usize {
    1 + text.iter().take(offset).filter(|byte| **byte == b'\n').count()
}
