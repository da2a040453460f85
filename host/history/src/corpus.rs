//! Texts in which whole values can be found without reading them all.

use std::{collections::HashMap, sync::Arc};

use lockgate_gate::{PathStep, Reason};
use serde_json::Value;

use crate::{
    postings::Postings,
    spelling::{self, SEPARATOR},
    walk,
    work::Work,
};

#[derive(Clone, Default)]
pub struct Corpus {
    texts: Vec<Text>,
    words: Postings,
    bytes: usize,
}

/// Where something was seen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Seen {
    /// The position in the history of the entry that brought it.
    pub entry: usize,
    /// The position of its call among the run's calls. Intent has no call, and has zero.
    pub call: usize,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Occurrence {
    pub seen: Seen,
    pub field: Arc<str>,
}

#[derive(Clone)]
struct Text {
    seen: Seen,
    folded: Box<str>,
    /// Where each field starts in `folded`.
    fields: Vec<(usize, Arc<str>)>,
}

impl Corpus {
    /// Adds the keys, texts and numbers of these documents, as one text.
    pub fn add<'a>(&mut self, seen: Seen, documents: impl IntoIterator<Item = &'a Value>) {
        let (mut folded, mut fields) = (String::new(), Vec::new());
        let mut names = HashMap::<String, Arc<str>>::new();
        let mut add_field = |steps: &[PathStep<'_>], text: &str| {
            let name = names.entry(walk::field_name(steps));
            fields.push((folded.len(), Arc::clone(name.or_insert_with_key(|own| (**own).into()))));
            spelling::push_folded(text, &mut folded);
            folded.push(SEPARATOR);
        };
        for document in documents {
            walk::each(document, &mut |steps, value| {
                if let [outer @ .., PathStep::Key(key)] = steps {
                    add_field(outer, key);
                }
                if let Some(text) = walk::text_of(value) {
                    add_field(steps, &text);
                }
            });
        }
        fields.dedup_by(|later, earlier| later.1 == earlier.1);
        spelling::words(&folded).for_each(|word| self.words.add(word, self.texts.len()));
        let name_bytes: usize = names.keys().map(|name| 32 + name.len()).sum();
        self.bytes += size_of::<Text>() + folded.len() + 24 * fields.len() + name_bytes;
        self.texts.push(Text { seen, folded: folded.into(), fields });
    }

    /// Up to `limit` of the texts that have one of these spellings whole, from among those that
    /// `counts` accepts. The latest come first.
    pub fn find(
        &self,
        spellings: &[String],
        limit: usize,
        counts: impl Fn(Seen) -> bool,
        work: &mut Work,
    ) -> Result<Vec<Occurrence>, Reason> {
        let mut found = Vec::<Occurrence>::new();
        for value in spellings {
            for position in self.words.candidates(spelling::words(value)) {
                if found.len() == limit {
                    return Ok(found);
                }
                let text = &self.texts[position];
                work.spend(size_of::<Text>())?;
                if counts(text.seen) && !found.iter().any(|other| other.seen == text.seen) {
                    work.spend(text.folded.len())?;
                    found.extend(text.occurrence_of(value));
                }
            }
        }
        Ok(found)
    }

    /// The earliest text that has one of these spellings whole, from among those that `counts` accepts.
    pub fn find_first(
        &self,
        spellings: &[String],
        counts: impl Fn(Seen) -> bool,
        work: &mut Work,
    ) -> Result<Option<Occurrence>, Reason> {
        let mut candidates = Vec::new();
        for value in spellings {
            let positions = self.words.candidates(spelling::words(value));
            candidates.extend(positions.map(|position| (position, value)));
        }
        work.spend(candidates.len() * size_of::<Text>())?;
        candidates.sort_by_key(|(position, _)| *position);
        for (position, value) in candidates {
            let text = &self.texts[position];
            work.spend(text.folded.len())?;
            if let Some(found) = text.occurrence_of(value).filter(|found| counts(found.seen)) {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    pub fn memory_bytes(&self) -> usize {
        self.bytes + self.words.memory_bytes()
    }
}

impl Text {
    fn occurrence_of(&self, value: &str) -> Option<Occurrence> {
        let start = spelling::find_whole(&self.folded, value)?;
        let after = self.fields.partition_point(|(field_start, _)| *field_start <= start);
        let (_, field) = self.fields.get(after.checked_sub(1)?)?;
        Some(Occurrence { seen: self.seen, field: Arc::clone(field) })
    }
}
