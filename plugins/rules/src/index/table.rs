//! Sorted keys, searched by what a text equals, starts with, ends with or contains.

use std::{iter, ops::Range};

use super::key::{Kind, common_start};

/// Past both of these, a search at each of a text's bytes costs more than trying every item.
const SEARCHED_BYTES: usize = 4_096;
const SEARCHED_BYTES_FOR_A_KEY: usize = 16;
/// A table of up to this many keys is not worth questions about what they have in common.
const UNQUESTIONED_MAX: usize = 12;
/// Questions that rule nothing out must not use up the calls that the host allows.
const QUESTIONS_MAX: usize = 500;

#[derive(Default)]
pub struct Table<V> {
    rows: Vec<Row<V>>,
    /// Every key, end to end, so that a search reads few pages.
    keys: Vec<u8>,
    /// A bit for each byte that starts a key.
    first_bytes: [u32; 8],
}

struct Row<V> {
    key: Range<usize>,
    /// The position of the longest other key that this one starts with.
    parent: Option<usize>,
    value: V,
}

impl<V> Table<V> {
    /// Keys come in order, and each once.
    pub fn push(&mut self, key: &[u8], value: V) {
        let parent = self.starts_among(self.rows.len(), key).next();
        if let Some(byte) = key.first() {
            self.first_bytes[usize::from(byte / 32)] |= 1 << (byte % 32);
        }
        let start = self.keys.len();
        self.keys.extend_from_slice(key);
        self.rows.push(Row { key: start..self.keys.len(), parent, value });
    }

    fn key(&self, row: &Row<V>) -> &[u8] {
        &self.keys[row.key.clone()]
    }

    pub fn value(&self, position: usize) -> &V {
        &self.rows[position].value
    }

    pub fn positions(&self) -> Range<usize> {
        0..self.rows.len()
    }

    pub fn equal(&self, key: &[u8]) -> Option<usize> {
        self.rows.binary_search_by(|row| self.key(row).cmp(key)).ok()
    }

    /// Adds the position of each key that `text` has in that way.
    pub fn search(&self, kind: Kind, text: &[u8], found: &mut Vec<usize>) {
        match kind {
            Kind::Whole | Kind::Pattern => found.extend(self.equal(text)),
            Kind::Start | Kind::Number | Kind::Range => found.extend(self.starts_of(text)),
            Kind::End => {
                let reversed: Vec<_> = text.iter().rev().copied().collect();
                found.extend(self.starts_of(&reversed));
            }
            Kind::Part
                if text.len() > SEARCHED_BYTES.max(SEARCHED_BYTES_FOR_A_KEY * self.rows.len()) =>
            {
                found.extend(self.positions());
            }
            Kind::Part => {
                for (at, byte) in text.iter().enumerate() {
                    if self.first_bytes[usize::from(byte / 32)] & (1 << (byte % 32)) != 0 {
                        found.extend(self.starts_of(&text[at..]));
                    }
                }
            }
        }
    }

    /// Adds every position, but for the groups of keys whose common start `rules_out` all of them.
    pub fn narrow(&self, rules_out: impl Fn(&[u8]) -> bool, found: &mut Vec<usize>) {
        let (mut groups, mut questions) = (vec![self.positions()], 0);
        while let Some(Range { mut start, end }) = groups.pop() {
            if self.rows.len() <= UNQUESTIONED_MAX || end - start == 1 || questions == QUESTIONS_MAX
            {
                found.extend(start..end);
                continue;
            }
            let common = common_start(self.key(&self.rows[start]), self.key(&self.rows[end - 1]));
            questions += 1;
            if rules_out(common) {
                continue;
            }
            while start < end {
                let next = self.key(&self.rows[start]).get(common.len());
                let rest = &self.rows[start..end];
                let length = rest.partition_point(|row| self.key(row).get(common.len()) == next);
                groups.push(start..start + length);
                start += length;
            }
        }
    }

    fn starts_of(&self, text: &[u8]) -> impl Iterator<Item = usize> {
        self.starts_among(self.rows.partition_point(|row| self.key(row) <= text), text)
    }

    /// Any key that `text` starts with also starts the last of the `count` keys that sort before it.
    fn starts_among(&self, count: usize, text: &[u8]) -> impl Iterator<Item = usize> {
        iter::successors(count.checked_sub(1), |at| self.rows[*at].parent)
            .filter(|at| text.starts_with(self.key(&self.rows[*at])))
    }
}
