//! Finds the items that may have a term, such as the texts that have a word.

use std::{
    collections::HashMap,
    hash::{BuildHasher, RandomState},
};

/// Terms are kept only as hashes, so each item that is found must be checked.
#[derive(Clone, Default)]
pub struct Postings {
    hasher: RandomState,
    lists: HashMap<u32, List>,
    /// Every list's items, each with the position of the one added before it. Most lists have a
    /// single item, so a vector for each would take several times the memory.
    links: Vec<(u32, u32)>,
}

#[derive(Clone, Copy, Default)]
struct List {
    last: u32,
    length: u32,
}

impl Postings {
    /// An item's terms are added together, and then it is listed once for each.
    pub fn add(&mut self, term: &str, item: usize) {
        let list = self.lists.entry(self.hasher.hash_one(term) as u32).or_default();
        if list.length == 0 || self.links[list.last as usize].0 != item as u32 {
            self.links.push((item as u32, list.last));
            *list = List { last: self.links.len() as u32 - 1, length: list.length + 1 };
        }
    }

    /// The items that have the rarest of these terms, latest first. With no terms there are none.
    pub fn candidates<'a, T: AsRef<str>>(
        &'a self,
        terms: impl IntoIterator<Item = T>,
    ) -> impl Iterator<Item = usize> + 'a {
        let list_of = |term: T| {
            let hash = self.hasher.hash_one(term.as_ref()) as u32;
            self.lists.get(&hash).copied().unwrap_or_default()
        };
        let rarest = terms.into_iter().map(list_of).min_by_key(|list| list.length);
        let List { mut last, length } = rarest.unwrap_or_default();
        (0..length).map(move |_| {
            let (item, before) = self.links[last as usize];
            last = before;
            item as usize
        })
    }

    pub fn memory_bytes(&self) -> usize {
        24 * self.lists.len() + 12 * self.links.len()
    }
}
