//! What the agent has put into the world. A value that it reads back afterwards proves nothing.
//!
//! A server may tidy what it is given, so these searches ignore case, spaces and punctuation. Finding
//! too much only makes a value less trusted.

use std::collections::{HashMap, HashSet};

use lockgate_gate::Reason;
use memchr::memmem;
use serde_json::Value;

use crate::{
    corpus::{Corpus, Seen},
    spelling::{self, LOOSE_BYTES_MIN, SEPARATOR},
    walk,
    work::Work,
};

/// The arguments of the calls that may have changed something.
#[derive(Clone, Default)]
pub struct Writes {
    squashed: String,
    /// For each call, its entry and where it ends in `squashed`.
    ends: Vec<(usize, usize)>,
    /// For the values that are too short to look for in `squashed`.
    whole: Corpus,
    /// The first entry that has each of their short forms.
    short: HashMap<String, usize>,
}

/// One call's arguments, which its result may simply repeat.
#[derive(Clone)]
pub enum Echo {
    Of {
        squashed: Box<str>,
        folded: Box<str>,
        short: HashSet<String>,
    },
    /// They are too long to search for each value of a result, so each counts as repeated.
    Everything,
}

impl Writes {
    pub fn add(&mut self, seen: Seen, arguments: &Value) {
        self.squashed += &spelling::squashed_texts(arguments);
        self.squashed.push(SEPARATOR);
        self.ends.push((seen.entry, self.squashed.len()));
        self.whole.add(seen, [arguments]);
        for form in short_forms(arguments) {
            self.short.entry(form).or_insert(seen.entry);
        }
    }

    /// Whether the agent wrote the value before this entry.
    pub fn has_before(
        &self,
        entry: usize,
        spellings: &[String],
        work: &mut Work,
    ) -> Result<bool, Reason> {
        let Some(value) = loose_form(spellings) else {
            let first = |value: &String| self.short.get(&spelling::squashed(value));
            return Ok(spellings.iter().take(1).filter_map(first).any(|first| *first < entry)
                || !self.whole.find(spellings, 1, |seen| seen.entry < entry, work)?.is_empty());
        };
        let earlier = &self.ends[..self.ends.partition_point(|(own, _)| *own < entry)];
        let written = &self.squashed[..earlier.last().map_or(0, |(_, end)| *end)];
        work.spend(written.len())?;
        Ok(memmem::find(written.as_bytes(), value.as_bytes()).is_some())
    }

    pub fn memory_bytes(&self) -> usize {
        self.squashed.len()
            + 16 * self.ends.len()
            + 64 * self.short.len()
            + self.whole.memory_bytes()
    }
}

impl Echo {
    pub fn of(arguments: &Value) -> Self {
        const BYTES_MAX: usize = 16 << 10;
        let mut folded = String::new();
        walk::each_text(arguments, &mut |text| {
            spelling::push_folded(text, &mut folded);
            folded.push(SEPARATOR);
        });
        if folded.len() > BYTES_MAX {
            return Self::Everything;
        }
        Self::Of {
            squashed: spelling::squashed_texts(arguments).into(),
            folded: folded.into(),
            short: short_forms(arguments),
        }
    }

    pub fn has(&self, spellings: &[String]) -> bool {
        match (self, loose_form(spellings)) {
            (Self::Everything, _) => true,
            (Self::Of { squashed, .. }, Some(value)) => squashed.contains(&value),
            (Self::Of { folded, short, .. }, None) => {
                spellings.first().is_some_and(|value| short.contains(&spelling::squashed(value)))
                    || spellings.iter().any(|value| spelling::find_whole(folded, value).is_some())
            }
        }
    }

    pub fn memory_bytes(&self) -> usize {
        match self {
            Self::Of { squashed, folded, short } => {
                96 + squashed.len() + folded.len() + 64 * short.len()
            }
            Self::Everything => 48,
        }
    }
}

/// The shortest of a value's squashed spellings, which each of the others starts with.
fn loose_form(spellings: &[String]) -> Option<String> {
    let shortest = spellings.iter().map(|value| spelling::squashed(value)).min_by_key(String::len);
    shortest.filter(|value| value.len() >= LOOSE_BYTES_MIN)
}

/// Each text and each stretch between spaces that is short once squashed, such as `E.v.e`. Smaller
/// parts are left out, or every date would count as a write of the ids 1 to 31.
fn short_forms(arguments: &Value) -> HashSet<String> {
    let mut forms = HashSet::new();
    walk::each_text(arguments, &mut |text| {
        for reading in spelling::readings(text) {
            let all = reading.split_whitespace().chain([&*reading]).map(spelling::squashed);
            forms.extend(all.filter(|form| form.len() < LOOSE_BYTES_MIN));
        }
    });
    forms
}
