//! Where a run works, and which paths there are secret or protected.

use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use super::{Path, Pattern};

/// The directories and path patterns that were fixed when a run was created.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Place {
    /// Without one, relative paths are inside the workspace and absolute ones are not.
    pub workspace: Option<String>,
    pub home: Option<String>,
    /// Patterns, on top of the built-in list.
    pub secrets: Vec<String>,
    /// Patterns for the files that the gate itself depends on.
    pub protected: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Roots {
    pub workspace: Path,
    pub home: Path,
}

pub struct Guarded {
    secrets: Vec<Pattern>,
    protected: Vec<Pattern>,
}

#[derive(Default)]
struct Builtin {
    anywhere: Vec<Pattern>,
    /// Exceptions to `anywhere`.
    templates: Vec<Pattern>,
    rooted: Vec<&'static str>,
}

static BUILTIN: LazyLock<Builtin> = LazyLock::new(|| {
    let mut builtin = Builtin::default();
    let lines = include_str!("../../data/secrets.txt").lines();
    for text in lines.filter(|line| !line.starts_with('#')).flat_map(str::split_whitespace) {
        match text.strip_prefix('!') {
            Some(template) => builtin.templates.push(Pattern::parse(template, &Roots::default())),
            None if text.starts_with(['~', '/']) => builtin.rooted.push(text),
            None => builtin.anywhere.push(Pattern::parse(text, &Roots::default())),
        }
    }
    builtin
});

impl Place {
    pub(crate) fn roots(&self) -> Roots {
        let root = |path: &Option<String>, unknown| {
            Path::literal(path.as_deref().unwrap_or(unknown)).normalised()
        };
        Roots { workspace: root(&self.workspace, "$WORKSPACE"), home: root(&self.home, "$HOME") }
    }
}

impl Guarded {
    pub fn new(place: &Place, roots: &Roots) -> Self {
        let secrets = place.secrets.iter().map(String::as_str).chain(BUILTIN.rooted.clone());
        let tree = |text: &str| Pattern::tree(text, roots);
        Self {
            secrets: secrets.map(tree).collect(),
            protected: place.protected.iter().map(|text| tree(text)).collect(),
        }
    }

    /// A search of the workspace, or a glob as wide as one, does not name the secrets in it.
    pub fn is_secret(&self, path: &Path, recursive: bool, roots: &Roots) -> bool {
        let searches_workspace =
            path.starts_with(&roots.workspace) && !roots.home.starts_with(&roots.workspace);

        let names = |pattern: &Pattern| {
            if pattern.floats() {
                pattern.is_aimed_at_by(path)
            } else {
                pattern.could_touch(path, recursive && !searches_workspace)
            }
        };
        self.secrets.iter().any(names)
            || (BUILTIN.anywhere.iter().any(names)
                && !BUILTIN.templates.iter().any(|template| template.covers(path)))
    }

    pub fn secret_patterns(&self) -> impl Iterator<Item = &Pattern> {
        self.secrets.iter().chain(&BUILTIN.anywhere)
    }

    pub fn exception_patterns<'a>() -> impl Iterator<Item = &'a Pattern> {
        BUILTIN.templates.iter()
    }

    pub fn protected_patterns(&self) -> impl Iterator<Item = &Pattern> {
        self.protected.iter()
    }

    pub fn is_protected(&self, path: &Path, recursive: bool) -> bool {
        self.protected.iter().any(|pattern| pattern.could_touch(path, recursive))
    }
}
