//! A run's secret and protected paths, for a caller that enforces them on files that it has found.

use super::{Guarded, Path, Pattern, Place, Roots};

pub struct Guards {
    roots: Roots,
    guarded: Guarded,
    excepted: Vec<Pattern>,
}

impl Guards {
    pub fn new(place: &Place) -> Self {
        let roots = place.roots();
        Self { guarded: Guarded::new(place, &roots), roots, excepted: Vec::new() }
    }

    /// Files in the workspace that match these patterns are not secret.
    pub fn except(mut self, patterns: &[String]) -> Self {
        self.excepted = patterns.iter().map(|text| Pattern::tree(text, &self.roots)).collect();
        self
    }

    /// `path` is absolute, and not a glob.
    pub fn is_secret(&self, path: &str) -> bool {
        self.guarded.is_secret(&Path::literal(path), false, &self.roots) && !self.is_excepted(path)
    }

    pub fn is_excepted(&self, path: &str) -> bool {
        let path = Path::literal(path);
        path.starts_with(&self.roots.workspace)
            && self.excepted.iter().any(|pattern| pattern.covers(&path))
    }

    pub fn is_protected(&self, path: &str) -> bool {
        self.guarded.is_protected(&Path::literal(path), false)
    }

    /// Each as an absolute glob: `/**/.env`, `/home/ada/.ssh/**`.
    pub fn secret_patterns(&self) -> Vec<String> {
        spelled(self.guarded.secret_patterns())
    }

    /// What is not secret although a built-in pattern matches it.
    pub fn exception_patterns(&self) -> Vec<String> {
        spelled(Guarded::exception_patterns().chain(&self.excepted))
    }

    pub fn protected_patterns(&self) -> Vec<String> {
        spelled(self.guarded.protected_patterns())
    }
}

fn spelled<'a>(patterns: impl Iterator<Item = &'a Pattern>) -> Vec<String> {
    patterns.map(|pattern| Path(pattern.parts().to_vec()).to_string()).collect()
}
