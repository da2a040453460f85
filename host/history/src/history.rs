//! One run's history: takes entries, and answers questions.

use std::collections::BTreeSet;

use lockgate_gate::{Provenance, Question, Reason, ResultField, ValueOrigin, Verdict};
use lockgate_results::Returned;
use serde::Serialize;

use crate::{
    Entry,
    calls::Calls,
    corpus::{Occurrence, Seen},
    entry::ResultEntry,
    mentions,
    origins::{Origins, UNTRUSTED_SOURCES_MAX},
    private::PrivateValues,
    summary, walk,
    work::Work,
};

/// A history that takes more memory than this answers no more questions.
pub const MEMORY_BYTES_MAX: usize = 128 << 20;
const MENTIONS_MAX: usize = 1_000;
const PRIVATE_FIELDS_LISTED: usize = 100;
/// How much of a value an answer repeats.
const VALUE_CHARS_MAX: usize = 2_048;

#[derive(Clone, Default)]
pub struct History {
    length: usize,
    calls: Calls,
    origins: Origins,
    private: PrivateValues,
    /// The first entry that is missing, and why. An answer that went past it could be wrong.
    gap: Option<(usize, String)>,
}

impl History {
    pub fn push(&mut self, entry: Entry) {
        if self.memory_bytes() > MEMORY_BYTES_MAX {
            let megabytes = MEMORY_BYTES_MAX >> 20;
            return self
                .push_gap(&format!("is past its limit of {megabytes} MiB: start a new run"));
        }
        let position = self.length;
        self.length += 1;
        match entry {
            _ if self.gap.is_some() => {}
            Entry::Intent { text } => self.origins.add_intent(position, text),
            Entry::Call(call) => {
                let Ok(arguments) = serde_json::from_str(&call.arguments) else {
                    self.gap =
                        Some((position, "has a call whose arguments nest too deeply".into()));
                    return;
                };
                let is_write = call.verdict == Verdict::Allow && !call.declared.read_only;
                let call = self.calls.add(position, call, &arguments);
                if is_write {
                    self.origins.add_write(Seen { entry: position, call }, &arguments);
                }
            }
            Entry::Result(result) => self.add_result(position, result),
        }
    }

    /// Stands for an entry that cannot be had. `why` ends the sentence "the run's history …".
    pub fn push_gap(&mut self, why: &str) {
        self.gap.get_or_insert_with(|| (self.length, why.into()));
        self.length += 1;
    }

    /// How many entries it has.
    pub fn length(&self) -> usize {
        self.length
    }

    /// An estimate, which is the same on every machine.
    pub fn memory_bytes(&self) -> usize {
        self.calls.memory_bytes() + self.origins.memory_bytes() + self.private.memory_bytes()
    }

    /// The JSON that a policy is given, or why the policy fails.
    pub fn answer(&self, question: Question<'_>, now_ms: u64) -> Result<String, Reason> {
        self.answer_as_of(self.length, question, now_ms)
    }

    /// Answers as the history did when it had only `length` entries.
    pub fn answer_as_of(
        &self,
        length: usize,
        question: Question<'_>,
        now_ms: u64,
    ) -> Result<String, Reason> {
        if let Some((_, why)) = self.gap.as_ref().filter(|(entry, _)| *entry < length) {
            return Err(unavailable(format!("needs the run's history, which {why}")));
        }
        let work = &mut Work::default();
        match question {
            Question::Calls(query) => to_json(&self.calls.search(query, length, now_ms, work)?),
            Question::Origin(value) => to_json(&self.provenance(value, length, work)?),
            Question::OriginsIn(text) => {
                let mentioned = mentions_in(text)?;
                let all = mentioned.iter().map(|value| self.provenance(value, length, work));
                to_json(&all.collect::<Result<Vec<_>, _>>()?)
            }
            Question::PrivateValues(text) => {
                let found = self.private.find(&walk::text_or_document(text), length, work)?;
                to_json(&self.fields(&found, PRIVATE_FIELDS_LISTED))
            }
        }
    }

    fn add_result(&mut self, entry: usize, result: ResultEntry) {
        let Some(call) = self.calls.awaiting_result(&result.call) else { return };
        let returned = result.shown.map(|text| Returned::new(&text, result.failed));
        let failed = result.failed || returned.as_ref().is_some_and(Returned::failed);
        if result.is_vouched {
            self.calls.end(entry, call, returned.as_ref().map(Returned::value), failed);
        }
        let Some(returned) = returned else { return };
        let (seen, call) = (Seen { entry, call }, self.calls.get(call));
        self.origins.add_result(seen, &returned);
        if result.is_vouched && !failed {
            self.origins.add_trusted(seen, call, &returned);
        }
        self.private.add(seen, &call.declared.private_fields, &returned);
    }

    fn provenance(
        &self,
        value: &str,
        length: usize,
        work: &mut Work,
    ) -> Result<Provenance, Reason> {
        let found = self.origins.find(value, length, work)?;
        // A policy may accept only some trusted fields, so it is told of each.
        let is_trusted = found.origin == ValueOrigin::Trusted;
        let limit = if is_trusted { usize::MAX } else { UNTRUSTED_SOURCES_MAX };
        let mut shown: String = value.chars().take(VALUE_CHARS_MAX).collect();
        shown.extend((shown.len() < value.len()).then_some('…'));
        Ok(Provenance {
            value: shown,
            origin: found.origin,
            sources: self.fields(&found.sources, limit),
            summary: summary::of(&found, &self.calls),
        })
    }

    fn fields(&self, occurrences: &[Occurrence], limit: usize) -> Vec<ResultField> {
        let field = |Occurrence { seen, field }: &Occurrence| {
            let call = self.calls.get(seen.call);
            let (tool, field) = (call.tool.to_string(), field.to_string());
            ResultField { tool, call: call.id.clone(), field }
        };
        occurrences.iter().take(limit).map(field).collect()
    }
}

fn mentions_in(text: &str) -> Result<BTreeSet<String>, Reason> {
    let mut all = BTreeSet::new();
    walk::each_text(&walk::text_or_document(text), &mut |text| {
        all.extend(mentions::find(text).map(str::to_owned));
    });
    if all.len() > MENTIONS_MAX {
        let what = "addresses, links and accounts";
        return Err(unavailable(format!(
            "asked about a text with more than {MENTIONS_MAX} {what}"
        )));
    }
    Ok(all)
}

fn to_json(answer: &impl Serialize) -> Result<String, Reason> {
    serde_json::to_string(answer).map_err(|error| unavailable(error.to_string()))
}

fn unavailable(message: String) -> Reason {
    Reason::new("history_unavailable", message)
}
