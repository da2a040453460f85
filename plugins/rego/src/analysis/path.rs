//! A place within `input`.

use std::fmt;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Step {
    Key(String),
    Index(i64),
    /// The item that the loop with this number has reached.
    Item(u32),
}

#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Path(pub Vec<Step>);

impl Step {
    /// Some item, which need not be the same one twice.
    pub const ANONYMOUS: Self = Self::Item(0);
}

impl Path {
    pub fn of(keys: &[&str]) -> Self {
        Self(keys.iter().map(|key| Step::Key((*key).into())).collect())
    }

    pub fn join(&self, step: Step) -> Self {
        Self([&self.0[..], &[step]].concat())
    }

    pub fn key(&self, position: usize) -> Option<&str> {
        if let Step::Key(key) = self.0.get(position)? { Some(key) } else { None }
    }

    pub fn is(&self, keys: &[&str]) -> bool {
        self.0.len() == keys.len() && self.starts_with(keys)
    }

    pub fn starts_with(&self, keys: &[&str]) -> bool {
        keys.iter().enumerate().all(|(position, key)| self.key(position) == Some(key))
    }

    pub fn has_loop(&self) -> bool {
        self.0.iter().any(|step| matches!(step, Step::Item(_)))
    }

    pub fn anonymous(&self) -> Self {
        let forget = |step: &Step| match step {
            Step::Item(_) => Step::ANONYMOUS,
            step => step.clone(),
        };
        Self(self.0.iter().map(forget).collect())
    }
}

impl fmt::Display for Path {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("input")?;
        self.0.iter().try_for_each(|step| match step {
            Step::Key(key) => write!(out, ".{key}"),
            Step::Index(index) => write!(out, "[{index}]"),
            Step::Item(_) => out.write_str("[_]"),
        })
    }
}
