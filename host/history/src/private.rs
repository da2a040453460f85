//! Finds the values of private fields in what the agent sends, whatever their case and punctuation.

use std::collections::{BTreeMap, HashMap};

use lockgate_gate::{FieldPath, PathStep, Reason};
use lockgate_results::MARKER_PREFIX;
use percent_encoding::percent_decode_str;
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
/// A result with JSON within more strings than this is withheld.
const NESTED_TEXTS_MAX: usize = 16;

#[derive(Clone, Default)]
pub struct PrivateValues {
    /// The first occurrence of each squashed value.
    values: HashMap<Box<[u8]>, Occurrence>,
    /// For the start of each long value, a bit for each length that such a value has.
    lengths: HashMap<[u8; LOOSE_BYTES_MIN], u64>,
    bytes: usize,
}

impl PrivateValues {
    pub fn add(&mut self, seen: Seen, fields: &[FieldPath], document: &Value) {
        if !fields.is_empty() {
            self.add_within(seen, fields, &[], document, 0);
        }
    }

    fn add_within(
        &mut self,
        seen: Seen,
        fields: &[FieldPath],
        outer: &[PathStep<'_>],
        document: &Value,
        depth: usize,
    ) {
        walk::each(document, &mut |steps, value| {
            let Some(text) = walk::text_of(value) else { return };
            let steps = [outer, steps].concat();
            if depth < NESTED_TEXTS_MAX
                && let Some(inner) = walk::document_in(&text)
            {
                self.add_within(seen, fields, &steps, &inner, depth + 1);
            } else if fields.iter().any(|path| path.covers(&steps)) {
                let occurrence = Occurrence { seen, field: walk::field_name(&steps).into() };
                for value in mentions::find(&text).chain([&*text]) {
                    self.insert(value, &occurrence);
                }
            }
        });
    }

    fn insert(&mut self, value: &str, occurrence: &Occurrence) {
        let is_only_a_marker = value.starts_with(MARKER_PREFIX) && value.ends_with(']');
        let mut value = spelling::squashed(&spelling::folded(value)).into_bytes();
        value.truncate(VALUE_BYTES_MAX);
        if is_only_a_marker || value.len() < VALUE_BYTES_MIN || self.values.contains_key(&*value) {
            return;
        }
        if let Some(start) = value.first_chunk() {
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
        // The values are joined, so that one which is split between neighbours is found too.
        let mut joined = String::new();
        walk::each(sent, &mut |_, value| {
            joined += &spelling::squashed(&walk::text_of(value).unwrap_or_default());
        });
        walk::each(sent, &mut |steps, value| {
            let text = walk::text_of(value).unwrap_or_default();
            let decoded = percent_decode_str(&text).decode_utf8_lossy();
            for word in spelling::words(&decoded).chain(decoded.split_whitespace()).chain([&*text])
            {
                look_up(spelling::squashed(word).as_bytes());
            }
            if let Some(PathStep::Key(key)) = steps.last() {
                joined.push(spelling::SEPARATOR);
                joined += &spelling::squashed(key);
            }
        });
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
