//! Finds the values of private fields in what the agent sends, whatever their case and punctuation.

use std::collections::{BTreeMap, HashMap};

use lockgate_gate::{FieldPath, Reason};
use lockgate_results::{MARKER_PREFIX, Returned, field_values};
use serde_json::Value;

use crate::{
    corpus::{Occurrence, Seen},
    mentions,
    spelling::{self, LOOSE_BYTES_MIN},
    walk,
    work::{SLOW_STEPS, Work},
};

/// A shorter value is in nearly every text.
const VALUE_BYTES_MIN: usize = 3;
/// A longer value is known by this much of its start.
const VALUE_BYTES_MAX: usize = 64;
/// A shorter value with no digit is found only as whole words, or `Martin` would be in `smart inbox`.
const LOOSE_LETTERS_MIN: usize = 10;

#[derive(Clone, Default)]
pub struct PrivateValues {
    /// The first occurrence of each squashed value.
    values: HashMap<Box<[u8]>, Occurrence>,
    /// For the start of each value that is found anywhere, a bit for each length that such a value has.
    lengths: HashMap<[u8; LOOSE_BYTES_MIN], u64>,
    bytes: usize,
}

impl PrivateValues {
    pub fn add(&mut self, seen: Seen, fields: &[FieldPath], result: &Returned) {
        for path in fields {
            let occurrence = Occurrence { seen, field: path.to_string().into() };
            let mut add_text = |text: &str| {
                mentions::find(text).chain([text]).for_each(|own| self.insert(own, &occurrence));
            };
            for document in result.documents() {
                walk::each(document, &mut |steps, value| {
                    let text = walk::text_of(value).filter(|_| path.covers(steps));
                    text.into_iter().for_each(|text| add_text(&text));
                });
            }
            // These are the fields within text, such as JSON Lines or prose.
            field_values(result, path).iter().for_each(|text| add_text(text));
        }
    }

    fn insert(&mut self, value: &str, occurrence: &Occurrence) {
        let is_only_a_marker = value.starts_with(MARKER_PREFIX) && value.ends_with(']');
        let mut value = spelling::squashed(&spelling::folded(value)).into_bytes();
        value.truncate(VALUE_BYTES_MAX);
        if is_only_a_marker || value.len() < VALUE_BYTES_MIN || self.values.contains_key(&*value) {
            return;
        }
        let is_distinctive =
            value.len() >= LOOSE_LETTERS_MIN || value.iter().any(u8::is_ascii_digit);
        if let Some(start) = value.first_chunk().filter(|_| is_distinctive) {
            *self.lengths.entry(*start).or_default() |= 1 << (value.len() - 1);
        }
        self.bytes += 160 + value.len() + occurrence.field.len();
        self.values.insert(value.into(), occurrence.clone());
    }

    /// One occurrence for each call and field whose value `sent` carries, by the first `length` entries.
    pub fn find(
        &self,
        sent: &Value,
        length: usize,
        work: &mut Work,
    ) -> Result<Vec<Occurrence>, Reason> {
        if self.values.is_empty() {
            return Ok(Vec::new());
        }
        let mut found = BTreeMap::new();
        let mut look_up = |value: &[u8]| {
            if let Some(own) = self.values.get(value).filter(|own| own.seen.entry < length) {
                found.insert((own.seen.entry, &own.field), own);
            }
        };
        walk::each_text(sent, &mut |text| {
            spelling::readings(text).iter().for_each(|text| each_short_phrase(text, &mut look_up));
        });
        let joined = spelling::squashed_texts(sent);
        let mut rest = joined.as_bytes();
        while let Some(start) = rest.first_chunk::<LOOSE_BYTES_MIN>() {
            let mut lengths = self.lengths.get(start).copied().unwrap_or(0);
            work.spend(SLOW_STEPS * (1 + 4 * lengths.count_ones() as usize))?;
            while lengths != 0 {
                rest.get(..=lengths.trailing_zeros() as usize).into_iter().for_each(&mut look_up);
                lengths &= lengths - 1;
            }
            rest = &rest[1..];
        }
        Ok(found.into_values().cloned().collect())
    }

    pub fn memory_bytes(&self) -> usize {
        self.bytes
    }
}

/// Visits each run of neighbouring words, squashed, that is too short to be found anywhere.
fn each_short_phrase(text: &str, visit: &mut impl FnMut(&[u8])) {
    let mut phrases = Vec::<String>::new();
    for word in spelling::words(text).map(spelling::squashed) {
        phrases.push(String::new());
        phrases.retain(|phrase| phrase.len() + word.len() < LOOSE_LETTERS_MIN);
        for phrase in &mut phrases {
            *phrase += &word;
            visit(phrase.as_bytes());
        }
    }
}
