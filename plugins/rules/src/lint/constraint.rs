//! The values that pass a test. Those that it leaves in doubt, for their type, are left out.

use std::borrow::Cow;

use super::set::{Cut, Set, Side};
use crate::{
    literal::Literal,
    logic::Never,
    tools::Tools,
    value::{Check, CheckKind, Test},
};

/// A longer list of values is not tried against other rules' patterns, which would take too long.
const TRIED_MAX: usize = 32;

#[derive(Clone)]
pub struct Constraint<'r> {
    pub set: Set,
    /// A value must pass these too. No set can say which do, as for a regular expression.
    residue: Vec<&'r Check>,
}

impl From<Set> for Constraint<'_> {
    fn from(set: Set) -> Self {
        Self { set, residue: Vec::new() }
    }
}

impl<'r> Constraint<'r> {
    pub fn of_checks(checks: impl IntoIterator<Item = &'r Check>) -> Self {
        let mut all = Self::from(Set::all());
        for check in checks {
            all.narrow(&match passing(check) {
                Some(set) => set.into(),
                None => Self { set: fitting(check), residue: vec![check] },
            });
        }
        all
    }

    pub fn of_tools(tools: &'r Tools) -> Self {
        let around = |(name, _): &(String, usize)| match name.strip_suffix('*') {
            Some(prefix) => Cut::around_prefix(prefix),
            None => Cut::around(&Literal::Text(name.as_str().into())),
        };
        match tools {
            Tools::Named(names) => Set::of(names.iter().map(around)).into(),
            Tools::Passing(test) => Self::of_checks(&test.checks),
        }
    }

    pub fn is_exact(&self) -> bool {
        self.residue.is_empty()
    }

    pub fn narrow(&mut self, other: &Self) {
        self.set = self.set.intersection(&other.set);
        self.residue.extend(&other.residue);
        if self.is_exact() {
            return;
        }
        let is_negated = |check: &&Check| match &check.kind {
            CheckKind::Not(test) => test.checks.iter().all(|own| self.implies(own)),
            _ => false,
        };
        let is_contradicted =
            |check: &&Check| self.residue.iter().any(|other| contradict(check, other));
        if self.residue.iter().any(is_negated) || other.residue.iter().any(is_contradicted) {
            *self = Set::default().into();
        } else if let Some(set) = self.members_passing(&self.set) {
            *self = set.into();
        }
    }

    /// A set that says exactly which of `other`'s values pass this, if one can be found.
    pub fn exact_for(&self, other: &Self) -> Option<Cow<'_, Set>> {
        if self.residue.iter().all(|check| other.implies(check)) {
            return Some(Cow::Borrowed(&self.set));
        }
        if other.set.stretches().len() > TRIED_MAX {
            return None;
        }
        self.members_passing(&other.set.intersection(&self.set)).map(Cow::Owned)
    }

    /// Whether what is left to check of a value evidently includes `check`.
    fn implies(&self, check: &Check) -> bool {
        self.residue.iter().any(|own| match (&own.kind, &check.kind) {
            (CheckKind::Origin(own), CheckKind::Origin(wanted)) => own.implies(wanted),
            _ => *own == check,
        })
    }

    fn members_passing(&self, set: &Set) -> Option<Set> {
        if self.residue.iter().any(|check| check.asks_host()) {
            return None;
        }
        let passes = |member: &&Literal| {
            let value = member.to_json();
            self.residue.iter().all(|check| check.evaluate(Some(&value)) != Never)
        };
        Some(Set::of(set.members()?.iter().filter(passes).map(Cut::around)))
    }
}

/// Whether no value passes both of two checks that the host settles.
fn contradict(first: &Check, second: &Check) -> bool {
    use CheckKind::{All, Any, Origin, Private};
    match (&first.kind, &second.kind) {
        (Origin(first), Origin(second)) => first.is_disjoint(second),
        (Private(first), Private(second)) => first != second,
        (All(every), Any(some)) | (Any(some), All(every)) if every.asks_host && some.asks_host => {
            Constraint::of_checks(every.checks.iter().chain(&some.checks)).set.is_empty()
        }
        _ => false,
    }
}

/// `None` where no set can say.
fn passing(check: &Check) -> Option<Set> {
    Some(match &check.kind {
        CheckKind::OneOf(literals) => Set::of(literals.iter().map(Cut::around)),
        CheckKind::Compare(bound, _) => {
            let cut = |side| Cut::Number(bound.clone(), side);
            match check.key {
                "above" => Set::between(cut(Side::After), Cut::Texts),
                "at_least" => Set::between(cut(Side::Before), Cut::Texts),
                "below" => Set::between(Cut::Numbers, cut(Side::Before)),
                _ => Set::between(Cut::Numbers, cut(Side::After)),
            }
        }
        CheckKind::Text(prefix, _) if check.key == "starts_with" => {
            Set::of(Some(Cut::around_prefix(prefix)))
        }
        CheckKind::Exists(true) => Set::between(Cut::False, Cut::End),
        CheckKind::Exists(false) => Set::between(Cut::Missing, Cut::False),
        CheckKind::Not(test) => failing(test)?,
        _ => return None,
    })
}

fn failing(test: &Test) -> Option<Set> {
    let mut failing = Vec::new();
    for check in &test.checks {
        let absent = Cut::Missing..Cut::False;
        let evaluated = Set::of(fitting(check).stretches().iter().cloned().chain([absent]));
        failing
            .extend_from_slice(evaluated.intersection(&passing(check)?.complement()).stretches());
    }
    Some(Set::of(failing))
}

/// The values whose type suits the check.
fn fitting(check: &Check) -> Set {
    match check.kind {
        CheckKind::Compare(..) => Set::numbers(),
        CheckKind::Text(..) | CheckKind::Matches(_) => Set::texts(),
        CheckKind::Any(_) | CheckKind::All(_) | CheckKind::Fields(_) => {
            Set::between(Cut::Containers, Cut::End)
        }
        CheckKind::InTable(_) | CheckKind::Origin(_) => Set::between(Cut::Numbers, Cut::Containers),
        CheckKind::Mentions(_) | CheckKind::Private(true) => Set::between(Cut::False, Cut::End),
        CheckKind::OneOf(_)
        | CheckKind::Exists(_)
        | CheckKind::Not(_)
        | CheckKind::Private(false) => Set::all(),
    }
}
