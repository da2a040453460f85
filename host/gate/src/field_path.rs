//! The path of a field in a tool's result, as a declaration or a policy writes it.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

/// Keys joined by dots, such as `sender.address`. `*` stands for any key, and `.` alone for the whole
/// value. A list needs no step of its own, but `*` or an index may name its items.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct FieldPath(Vec<String>);

/// One step from a JSON value to another within it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PathStep<'a> {
    Key(&'a str),
    Index(usize),
}

#[derive(Debug, thiserror::Error)]
#[error(
    "`{0:.64}` is not a path: write keys joined by dots, such as `orders.id`, or `.` for the whole"
)]
pub struct InvalidFieldPath(String);

impl FieldPath {
    pub(crate) fn keys(&self) -> &[String] {
        &self.0
    }

    /// Whether it names the value at the end of `steps`, or the list that has that value.
    pub fn names(&self, steps: &[PathStep<'_>]) -> bool {
        let mut keys = self.0.iter().peekable();
        for step in steps {
            let is_named = keys.next_if(|key| step.is(key)).is_some();
            if !is_named && matches!(step, PathStep::Key(_)) {
                return false;
            }
        }
        keys.next().is_none()
    }

    /// Whether the value at the end of `steps` is, or lies within, a field of this path at any depth.
    pub fn covers(&self, steps: &[PathStep<'_>]) -> bool {
        PathStep::either_way(steps, |steps| {
            (0..=steps.len()).any(|start| starts_with(&steps[start..], &self.0))
        })
    }

    /// Whether the value at the end of `steps` is itself a field of this path, at any depth.
    pub fn ends_at(&self, steps: &[PathStep<'_>]) -> bool {
        PathStep::either_way(steps, |steps| ends_with(steps, &self.0))
    }
}

fn ends_with(steps: &[PathStep<'_>], keys: &[String]) -> bool {
    match (steps, keys) {
        (_, []) => true,
        ([], _) => false,
        ([earlier @ .., step], [rest @ .., key]) => {
            (step.is(key) && ends_with(earlier, rest))
                || (matches!(step, PathStep::Index(_)) && ends_with(earlier, keys))
        }
    }
}

fn starts_with(steps: &[PathStep<'_>], keys: &[String]) -> bool {
    match (steps, keys) {
        (_, []) => true,
        ([], _) => false,
        ([step, later @ ..], [key, rest @ ..]) => {
            (step.is(key) && starts_with(later, rest))
                || (matches!(step, PathStep::Index(_)) && starts_with(later, keys))
        }
    }
}

impl PathStep<'_> {
    /// Whether `holds` for these steps, or with each key that has dots taken as a step for each part.
    /// Some tools flatten their objects, and have a key such as `card.number`.
    pub fn either_way(steps: &[Self], holds: impl Fn(&[Self]) -> bool) -> bool {
        let split = || {
            let mut parts = Vec::new();
            for step in steps {
                match step {
                    Self::Key(key) => parts.extend(key.split('.').map(Self::Key)),
                    Self::Index(_) => parts.push(*step),
                }
            }
            parts
        };
        let has_dots = |step: &Self| matches!(step, Self::Key(key) if key.contains('.'));
        holds(steps) || (steps.iter().any(has_dots) && holds(&split()))
    }

    fn is(self, key: &str) -> bool {
        key == "*"
            || match self {
                Self::Key(own) => own == key,
                Self::Index(index) => key.parse() == Ok(index),
            }
    }
}

impl FromStr for FieldPath {
    type Err = InvalidFieldPath;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        /// With more, the ways in which `*` can match lists would take too long to try.
        const KEYS_MAX: usize = 8;
        if text == "." {
            return Ok(Self(Vec::new()));
        }
        let keys: Vec<String> = text.split('.').map(str::to_owned).collect();
        // Other tools' syntax for paths would never match, and so would hide nothing.
        let is_mistake = |key: &String| {
            key.is_empty()
                || key == "$"
                || key.trim() != key
                || key.contains(['[', ']', ','])
                || (key.contains('*') && key != "*")
        };
        if keys.len() > KEYS_MAX || keys.iter().any(is_mistake) {
            return Err(InvalidFieldPath(text.into()));
        }
        Ok(Self(keys))
    }
}

impl TryFrom<String> for FieldPath {
    type Error = InvalidFieldPath;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<FieldPath> for String {
    fn from(path: FieldPath) -> Self {
        path.to_string()
    }
}

impl fmt::Display for FieldPath {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_empty() { out.write_str(".") } else { out.write_str(&self.0.join(".")) }
    }
}

#[cfg(test)]
mod tests {
    use super::{PathStep::*, *};

    #[test]
    fn a_path_names_one_field_and_covers_it_at_any_depth() {
        let cases: [(&str, &[PathStep], bool, bool); 11] = [
            ("sender", &[Key("sender")], true, true),
            ("sender", &[Index(3), Key("sender")], true, true),
            ("to", &[Key("to"), Index(0)], true, true),
            ("*.sender", &[Index(3), Key("sender")], true, true),
            ("items.0", &[Key("items"), Index(1)], false, false),
            ("sender", &[Key("quoted"), Key("sender")], false, true),
            ("sender", &[Key("sender"), Key("name")], false, true),
            ("*.sender", &[Index(3), Key("quoted"), Key("sender")], false, true),
            (".", &[Index(2)], true, true),
            ("card.number", &[Key("card.number")], false, true),
            ("a.b", &[Key("a"), Key("x"), Key("b")], false, false),
        ];
        for (text, steps, names, covers) in cases {
            let path: FieldPath = text.parse().unwrap();
            assert_eq!(
                (path.names(steps), path.covers(steps)),
                (names, covers),
                "{text} {steps:?}"
            );
            assert_eq!(path.to_string(), text);
        }
    }

    #[test]
    fn other_syntax_is_refused() {
        for text in ["", "$.a", "a[].b", "a[0]", "a..b", ".a", "a, b", "card*"] {
            assert!(text.parse::<FieldPath>().is_err(), "{text}");
        }
    }
}
