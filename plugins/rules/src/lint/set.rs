//! Sets of JSON values, as stretches of one line on which every value has a place.

use std::{ops::Range, rc::Rc};

use crate::{amount::Amount, literal::Literal};

/// A place between values. One that names a type is just before all of that type.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cut {
    Missing,
    Null,
    False,
    True,
    Numbers,
    Number(Amount, Side),
    Texts,
    Text(Rc<str>, Side),
    Containers,
    End,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Side {
    Before,
    After,
}

/// In order. No stretch is empty, and no two touch.
#[derive(Clone, Default)]
pub struct Set(Vec<Range<Cut>>);

/// Up to this many stretches are cut out in place, which spares copying a long list of values.
const SPLICES_MAX: usize = 16;

impl Set {
    pub fn of(stretches: impl IntoIterator<Item = Range<Cut>>) -> Self {
        let mut set: Vec<_> = stretches.into_iter().filter(|own| own.start < own.end).collect();
        set.sort_unstable_by(|a, b| a.start.cmp(&b.start));
        set.dedup_by(|next, kept| {
            let touches = next.start <= kept.end;
            if touches && next.end > kept.end {
                kept.end = next.end.clone();
            }
            touches
        });
        Self(set)
    }

    pub fn between(start: Cut, end: Cut) -> Self {
        Self::of(Some(start..end))
    }

    pub fn all() -> Self {
        Self::between(Cut::Missing, Cut::End)
    }

    pub fn numbers() -> Self {
        Self::between(Cut::Numbers, Cut::Texts)
    }

    pub fn texts() -> Self {
        Self::between(Cut::Texts, Cut::Containers)
    }

    pub fn at_least(whole: u32) -> Self {
        Self::between(Cut::before(whole), Cut::Texts)
    }

    pub fn stretches(&self) -> &[Range<Cut>] {
        &self.0
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn has_missing(&self) -> bool {
        self.0.first().is_some_and(|first| first.start == Cut::Missing)
    }

    /// Its members, if they are only so many numbers and texts.
    pub fn members(&self) -> Option<Vec<Literal>> {
        let member = |stretch: &Range<Cut>| match (&stretch.start, &stretch.end) {
            (Cut::Number(a, _), Cut::Number(b, _)) if a == b => Some(Literal::Number(a.clone())),
            (Cut::Text(a, _), Cut::Text(b, _)) if a == b => Some(Literal::Text((**a).into())),
            _ => None,
        };
        self.0.iter().map(member).collect()
    }

    pub fn is_subset(&self, other: &Self) -> bool {
        self.0.iter().all(|own| {
            let around = other.0.get(other.first_past(&own.start));
            around.is_some_and(|around| around.start <= own.start && own.end <= around.end)
        })
    }

    pub fn is_disjoint(&self, other: &Self) -> bool {
        let (short, long) = self.by_length(other);
        short.0.iter().all(|own| long.meeting(own).next().is_none())
    }

    pub fn intersection(&self, other: &Self) -> Self {
        let (short, long) = self.by_length(other);
        let common = short.0.iter().flat_map(|a| {
            long.meeting(a).map(|b| (&a.start).max(&b.start).clone()..(&a.end).min(&b.end).clone())
        });
        Self(common.collect())
    }

    pub fn complement(&self) -> Self {
        let starts = [Cut::Missing].into_iter().chain(self.0.iter().map(|own| own.end.clone()));
        let ends = self.0.iter().map(|own| own.start.clone()).chain([Cut::End]);
        Self(
            starts
                .zip(ends)
                .filter(|(start, end)| start < end)
                .map(|(start, end)| start..end)
                .collect(),
        )
    }

    pub fn remove(&mut self, other: &Self) {
        let common = self.intersection(other);
        if common.0.len() > SPLICES_MAX {
            *self = self.intersection(&common.complement());
            return;
        }
        for gone in common.0 {
            let index = self.first_past(&gone.start);
            let Range { start, end } = self.0[index].clone();
            let left = [start..gone.start, gone.end..end];
            self.0.splice(index..=index, left.into_iter().filter(|own| own.start < own.end));
        }
    }

    fn by_length<'s>(&'s self, other: &'s Self) -> (&'s Self, &'s Self) {
        if self.0.len() <= other.0.len() { (self, other) } else { (other, self) }
    }

    /// The index of the first stretch that ends after `cut`.
    fn first_past(&self, cut: &Cut) -> usize {
        self.0.partition_point(|own| own.end <= *cut)
    }

    fn meeting<'s>(&'s self, other: &'s Range<Cut>) -> impl Iterator<Item = &'s Range<Cut>> {
        self.0[self.first_past(&other.start)..].iter().take_while(|own| own.start < other.end)
    }
}

impl Cut {
    pub fn before(whole: u32) -> Self {
        Self::Number(whole.into(), Side::Before)
    }

    pub fn around(literal: &Literal) -> Range<Self> {
        let both = |cut: &dyn Fn(Side) -> Self| cut(Side::Before)..cut(Side::After);
        match literal {
            Literal::Null => Self::Null..Self::False,
            Literal::Boolean(false) => Self::False..Self::True,
            Literal::Boolean(true) => Self::True..Self::Numbers,
            Literal::Number(amount) => both(&|side| Self::Number(amount.clone(), side)),
            Literal::Text(text) => both(&|side| Self::Text((**text).into(), side)),
        }
    }

    /// Texts that start alike sort together.
    pub fn around_prefix(prefix: &str) -> Range<Self> {
        if prefix.is_empty() {
            return Self::Texts..Self::Containers;
        }
        let end = format!("{prefix}{}", char::MAX);
        Self::Text(prefix.into(), Side::Before)..Self::Text(end.into(), Side::Before)
    }

    pub fn amount(&self) -> Option<&Amount> {
        match self {
            Self::Number(amount, _) => Some(amount),
            _ => None,
        }
    }
}
