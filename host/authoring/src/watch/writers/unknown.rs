//! Systems other than Linux do not tell who is writing a file, so there it only has to be at rest.

use std::path::PathBuf;

#[derive(Default)]
pub struct Writers;

impl Writers {
    pub fn follow(&mut self, _: &[PathBuf]) {}

    pub fn catch_up(&mut self) {}

    pub fn are_busy(&mut self, _: &[PathBuf]) -> bool {
        false
    }
}
