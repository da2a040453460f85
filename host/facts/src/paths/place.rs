//! Where a run works, and which paths there are secret or protected.

use std::sync::{LazyLock, OnceLock};

use serde::{Deserialize, Serialize};

use super::{Part, Path, Pattern};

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
    /// The run's own, on top of the built-in ones.
    secrets: Vec<Pattern>,
    home: Path,
    /// The built-in secrets in the home directory, from the root. Few paths need these.
    in_home: OnceLock<Vec<Pattern>>,
    protected: Vec<Pattern>,
}

#[derive(Default)]
struct Builtin {
    anywhere: Vec<Pattern>,
    /// Exceptions to `anywhere`.
    templates: Vec<Pattern>,
    absolute: Vec<Pattern>,
    /// As if the home directory were the root.
    in_home: Vec<Pattern>,
}

static BUILTIN: LazyLock<Builtin> = LazyLock::new(|| {
    let mut builtin = Builtin::default();
    let lines = include_str!("../../data/secrets.txt").lines();
    for text in lines.filter(|line| !line.starts_with('#')).flat_map(str::split_whitespace) {
        match text.strip_prefix('!') {
            Some(template) => builtin.templates.push(Pattern::parse(template, &Roots::default())),
            None if text.starts_with('/') => {
                builtin.absolute.push(Pattern::tree(text, &Roots::default()));
            }
            None if text.starts_with('~') => {
                builtin.in_home.push(Pattern::tree(text, &Roots::default()));
            }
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
        let tree = |text: &str| Pattern::tree(text, roots);
        Self {
            secrets: place.secrets.iter().map(|text| tree(text)).collect(),
            home: roots.home.clone(),
            in_home: OnceLock::new(),
            protected: place.protected.iter().map(|text| tree(text)).collect(),
        }
    }

    /// A search of the workspace, or a glob as wide as one, does not name the secrets in it.
    pub fn is_secret(&self, path: &Path, recursive: bool, roots: &Roots) -> bool {
        let searches_workspace =
            path.starts_with(&roots.workspace) && !roots.home.starts_with(&roots.workspace);
        let recursive = recursive && !searches_workspace;
        let names = |pattern: &Pattern| {
            if pattern.floats() {
                pattern.is_aimed_at_by(path)
            } else {
                pattern.could_touch(path, recursive)
            }
        };
        self.secrets.iter().chain(&BUILTIN.absolute).any(names)
            || self.is_secret_in_home(path, recursive)
            || (BUILTIN.anywhere.iter().any(names)
                && !BUILTIN.templates.iter().any(|template| template.covers(path)))
    }

    fn is_secret_in_home(&self, path: &Path, recursive: bool) -> bool {
        for (at, wanted) in self.home.0.iter().enumerate() {
            match (path.0.get(at), wanted) {
                (Some(Part::Name(name)), Part::Name(wanted))
                    if name.eq_ignore_ascii_case(wanted) => {}
                (Some(Part::Name(_)), _) => return false,
                _ => return self.in_home().iter().any(|own| own.could_touch(path, recursive)),
            }
        }
        let rest = &path.0[self.home.0.len()..];
        BUILTIN.in_home.iter().any(|own| own.could_touch_parts(rest, recursive))
    }

    fn in_home(&self) -> &[Pattern] {
        self.in_home
            .get_or_init(|| BUILTIN.in_home.iter().map(|own| own.beneath(&self.home)).collect())
    }

    pub fn secret_patterns(&self) -> impl Iterator<Item = &Pattern> {
        self.secrets.iter().chain(self.in_home()).chain(&BUILTIN.absolute).chain(&BUILTIN.anywhere)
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

#[cfg(test)]
mod tests {
    use super::{Guarded, Path, Pattern, Place};

    #[test]
    fn a_secret_in_the_home_directory_is_found_as_by_its_whole_pattern() {
        let place = Place { home: Some("/home/ada".into()), ..Place::default() };
        let roots = place.roots();
        let guarded = Guarded::new(&place, &roots);
        let listed = include_str!("../../data/secrets.txt").lines();
        let listed = listed.filter(|line| !line.starts_with('#')).flat_map(str::split_whitespace);
        let listed = listed.filter(|text| text.starts_with('~'));
        let whole: Vec<_> = listed.map(|text| Pattern::tree(text, &roots)).collect();
        let starts =
            ["", "/home", "/HOME/Ada", "/home/ada", "/home/eve", "/home/*", "/h*/ada", "/**"];
        let ends = ["", ".ssh", ".ssh/a", ".config", ".config/gh/a", ".c*/*", "*", "**", "src/a"];
        for (start, end) in starts.into_iter().flat_map(|start| ends.map(|end| (start, end))) {
            let path = Path::default().join_glob(&format!("{start}/{end}"), false, |_| true);
            for recursive in [false, true] {
                let expected = whole.iter().any(|own| own.could_touch(&path, recursive));
                assert_eq!(guarded.is_secret_in_home(&path, recursive), expected, "{path}");
            }
        }
    }
}
