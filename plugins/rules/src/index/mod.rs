//! Finds the few rules, or items of a long list, that could match, so that the rest are not tried.
//!
//! Each item says which keys a call must have for it to match. The index only narrows: what it
//! finds is still evaluated in full, and in the order of the file.

mod key;
mod subject;
mod table;
mod values;

use std::{
    collections::{BTreeMap, HashMap},
    ops::Deref,
};

pub use self::{
    key::{Key, Kind, Requirement, Root, Source, any_of},
    subject::Subject,
    table::Table,
    values::{of_test, of_tests},
};
use crate::fitted;

/// Trying this many items costs about as much as looking them up.
const TRIED_MAX: usize = 6;
/// An item with two lists would otherwise be filed under every pair of their values.
const COPIES_MAX: usize = 64;
/// A requirement with up to this many keys leaves room to file its item again beneath each.
const FEW_KEYS: usize = 8;
const DEPTH_MAX: usize = 6;

/// Items, by number. Those that share a key are told apart by another index beneath it.
#[derive(Default)]
pub struct Index {
    unfiled: Numbers,
    tables: Vec<(Source, Kind, Table<Index>)>,
}

/// Most keys have one item. Holding it in place spares the heap a scattered list for each key.
enum Numbers {
    One(usize),
    Many(Vec<usize>),
}

/// A list, with an index if it is long enough to gain by one.
pub struct Indexed<T> {
    items: Vec<T>,
    index: Option<Box<Index>>,
}

/// An item on its way to being filed.
#[derive(Clone)]
struct Entry<'k> {
    number: usize,
    /// How many keys it is filed under so far.
    copies: usize,
    unused: Vec<&'k Requirement>,
}

#[cfg(test)]
thread_local! {
    /// Has every item tried, which is what the tests hold the index against.
    pub static IS_OFF: std::cell::Cell<bool> = const { std::cell::Cell::new(false) };
}

impl Index {
    pub fn new(numbers: Vec<usize>, requirements: &dyn Fn(usize) -> Vec<Requirement>) -> Self {
        Self::if_above(TRIED_MAX, numbers, requirements)
    }

    fn if_above(
        tried_max: usize,
        numbers: Vec<usize>,
        requirements: &dyn Fn(usize) -> Vec<Requirement>,
    ) -> Self {
        #[cfg(test)]
        let tried_max = if IS_OFF.get() { usize::MAX } else { tried_max };
        if numbers.len() <= tried_max {
            return Self { unfiled: Numbers::Many(numbers), tables: Vec::new() };
        }
        let all: Vec<_> = numbers.iter().map(|number| requirements(*number)).collect();
        let entries = numbers.into_iter().zip(&all);
        let entries =
            entries.map(|(number, own)| Entry { number, copies: 1, unused: own.iter().collect() });
        Self::file(entries.collect(), 0)
    }

    fn file(entries: Vec<Entry<'_>>, depth: usize) -> Self {
        let mut index = Self::default();
        if depth == DEPTH_MAX || (depth > 0 && entries.len() <= TRIED_MAX) {
            index.unfiled = match &entries[..] {
                [only] => Numbers::One(only.number),
                all => Numbers::Many(all.iter().map(|entry| entry.number).collect()),
            };
            return index;
        }
        let mut sharers = HashMap::<&Key, usize>::new();
        for key in entries.iter().flat_map(|entry| &entry.unused).copied().flatten() {
            *sharers.entry(key).or_default() += 1;
        }
        let total = entries.len();
        let mut filed = BTreeMap::<&Key, Vec<Entry<'_>>>::new();
        let mut unfiled = Vec::new();
        for mut entry in entries {
            let Some(keys) = entry.take_best(&sharers, total) else {
                unfiled.push(entry.number);
                continue;
            };
            keys.iter().for_each(|key| filed.entry(key).or_default().push(entry.clone()));
        }
        index.unfiled = Numbers::Many(unfiled);
        for (Key { source, kind, bytes }, entries) in filed {
            if index.tables.last().is_none_or(|last| (&last.0, last.1) != (source, *kind)) {
                index.tables.push((source.clone(), *kind, Table::default()));
            }
            if let Some((.., table)) = index.tables.last_mut() {
                table.push(bytes, Self::file(entries, depth + 1));
            }
        }
        index
    }

    /// Whether it finds every item, whatever it is asked.
    pub fn finds_all(&self) -> bool {
        self.tables.is_empty()
    }

    /// In order, and each once.
    pub fn find(&self, subject: &Subject<'_>) -> Vec<usize> {
        Self::find_in(&[self], subject)
    }

    pub fn find_in(indexes: &[&Self], subject: &Subject<'_>) -> Vec<usize> {
        let mut found = Vec::new();
        indexes.iter().for_each(|index| index.gather(subject, &mut found));
        found.sort_unstable();
        found.dedup();
        found
    }

    fn gather(&self, subject: &Subject<'_>, found: &mut Vec<usize>) {
        match &self.unfiled {
            Numbers::One(number) => found.push(*number),
            Numbers::Many(numbers) => found.extend(numbers),
        }
        for (source, kind, table) in &self.tables {
            // A call may have one key many times over.
            let mut positions = subject.look_up(source, *kind, table);
            positions.sort_unstable();
            positions.dedup();
            positions.into_iter().for_each(|at| table.value(at).gather(subject, found));
        }
    }
}

impl Default for Numbers {
    fn default() -> Self {
        Self::Many(Vec::new())
    }
}

impl<'k> Entry<'k> {
    /// The first requirement that sets it apart from half of the entries, or else the one that
    /// does best. The tool comes first, which keeps each tool's arguments out of the top index.
    fn take_best(
        &mut self,
        sharers: &HashMap<&Key, usize>,
        total: usize,
    ) -> Option<&'k Requirement> {
        let best = (0..self.unused.len()).min_by_key(|at| {
            let keys = self.unused[*at];
            let crowd = keys.iter().map(|key| sharers[key]).max().unwrap_or(0);
            if keys.len() <= FEW_KEYS && crowd <= total / 2 { 0 } else { crowd }
        })?;
        let keys = self.unused.remove(best);
        self.copies *= keys.len();
        let copies = self.copies;
        self.unused.retain(|own| copies == 1 || copies.saturating_mul(own.len()) <= COPIES_MAX);
        Some(keys)
    }
}

impl<T> Indexed<T> {
    pub fn new(items: Vec<T>, requirements: impl Fn(&T) -> Vec<Requirement>) -> Self {
        Self::if_above(TRIED_MAX, items, requirements)
    }

    /// With an index only if there are more than `tried_max` items.
    pub fn if_above(
        tried_max: usize,
        items: Vec<T>,
        requirements: impl Fn(&T) -> Vec<Requirement>,
    ) -> Self {
        let items = fitted(items);
        let index = (items.len() > tried_max).then(|| {
            let numbers = (0..items.len()).collect();
            Box::new(Index::if_above(tried_max, numbers, &|number| requirements(&items[number])))
        });
        Self { items, index }
    }

    /// In order, the items that could match.
    pub fn candidates<'s>(
        &'s self,
        subject: &Subject<'_>,
    ) -> impl Iterator<Item = &'s T> + use<'s, T> {
        self.picked(self.index.as_ref().map(|index| index.find(subject)))
    }

    /// In order, the items that require no more than another item does, and perhaps some others.
    pub fn alike(
        &self,
        requirements: impl FnOnce() -> Vec<Requirement>,
    ) -> impl Iterator<Item = &T> {
        let find = |index: &Index| index.find(&Subject::Keys(&requirements().concat()));
        self.picked(self.index.as_deref().map(find))
    }

    fn picked(&self, numbers: Option<Vec<usize>>) -> impl Iterator<Item = &T> {
        let all = if numbers.is_none() { &self.items[..] } else { &[] };
        all.iter().chain(numbers.unwrap_or_default().into_iter().map(|at| &self.items[at]))
    }
}

impl<T> Deref for Indexed<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.items
    }
}

impl<T: PartialEq> PartialEq for Indexed<T> {
    fn eq(&self, other: &Self) -> bool {
        self.items == other.items
    }
}
