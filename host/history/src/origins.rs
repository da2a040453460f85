//! Where a value came from: the user's words, a trusted field, untrusted text, or nowhere.

use std::collections::{BTreeMap, HashMap};

use lockgate_gate::{Reason, ValueOrigin};
use lockgate_results::{MARKER_PREFIX, Returned};
use serde_json::Value;

use crate::{
    calls::Call,
    corpus::{Corpus, Occurrence, Seen},
    spelling, trusted_part, walk,
    work::Work,
    writes::{Echo, Writes},
};

/// How many untrusted results an answer names. One more is looked for, to know if there are others.
pub const UNTRUSTED_SOURCES_MAX: usize = 3;
/// A longer field is text, and nobody asks where the whole of it came from.
const TRUSTED_BYTES_MAX: usize = 2_048;

#[derive(Clone, Default)]
pub struct Origins {
    intent: Corpus,
    /// Every result.
    results: Corpus,
    /// For each folded value, its first occurrence in each trusted field of each tool.
    trusted_fields: HashMap<Box<str>, Vec<(Box<str>, Occurrence)>>,
    /// By tool, the results that are trusted throughout.
    trusted_texts: BTreeMap<Box<str>, Corpus>,
    /// The arguments of the calls that those results belong to.
    echoes: HashMap<usize, Echo>,
    writes: Writes,
    bytes: usize,
}

pub struct Found {
    pub origin: ValueOrigin,
    pub sources: Vec<Occurrence>,
    /// It is in a trusted field, but the agent had written it before.
    pub was_written: bool,
}

impl Origins {
    pub fn add_intent(&mut self, entry: usize, text: String) {
        self.intent.add(Seen { entry, call: 0 }, [&Value::String(text)]);
    }

    pub fn add_write(&mut self, seen: Seen, arguments: &Value) {
        self.writes.add(seen, arguments);
    }

    pub fn add_result(&mut self, seen: Seen, result: &Returned) {
        self.results.add(seen, result.documents());
    }

    /// Notes what the operator trusts of a result that the call really had, and that is no error.
    pub fn add_trusted(&mut self, seen: Seen, call: &Call, result: &Returned) {
        let declared = &call.declared;
        if !declared.trusted_output && declared.trusted_fields.is_empty() {
            return;
        }
        let echo = Echo::of(&call.parsed_arguments());
        for document in trusted_part::roots(result) {
            walk::each(&document, &mut |steps, value| {
                if declared.trusted_fields.iter().any(|path| path.names(steps))
                    && let Some(text) = walk::text_of(value)
                {
                    let occurrence = Occurrence { seen, field: walk::field_name(steps).into() };
                    for value in [Some(&*text), address_of_mailbox(&text)].into_iter().flatten() {
                        self.trust(value, &call.tool, &occurrence, &echo);
                    }
                }
            });
        }
        if declared.trusted_output {
            self.trusted_texts.entry(call.tool.clone()).or_default().add(seen, result.documents());
            self.bytes += echo.memory_bytes();
            self.echoes.insert(seen.call, echo);
        }
    }

    fn trust(&mut self, value: &str, tool: &str, occurrence: &Occurrence, echo: &Echo) {
        if value.len() > TRUSTED_BYTES_MAX || value.contains(MARKER_PREFIX) {
            return;
        }
        let spellings = spelling::spellings(value);
        if echo.has(&spellings) {
            return;
        }
        let Some(own) = spellings.into_iter().next() else { return };
        let bytes = 192 + own.len() + tool.len() + occurrence.field.len();
        let known = self.trusted_fields.entry(own.into()).or_default();
        if !known.iter().any(|(by, first)| **by == *tool && first.field == occurrence.field) {
            known.reserve_exact(1);
            known.push((tool.into(), occurrence.clone()));
            self.bytes += bytes;
        }
    }

    /// Goes by the first `length` entries of the history.
    pub fn find(&self, value: &str, length: usize, work: &mut Work) -> Result<Found, Reason> {
        let spellings = spelling::spellings(value);
        let is_past = |seen: Seen| seen.entry < length;
        let found = |origin, sources| Found { origin, sources, was_written: false };
        if spelling::words(value).next().is_none() {
            return Ok(found(ValueOrigin::Nowhere, Vec::new()));
        }
        if !self.intent.find(&spellings, 1, is_past, work)?.is_empty() {
            return Ok(found(ValueOrigin::Intent, Vec::new()));
        }

        let in_fields = spellings.iter().filter_map(|own| self.trusted_fields.get(own.as_str()));
        let in_fields = in_fields.flatten().map(|(_, occurrence)| occurrence);
        let mut trusted: Vec<_> = in_fields.filter(|own| is_past(own.seen)).cloned().collect();
        let is_echo =
            |seen: Seen| self.echoes.get(&seen.call).is_none_or(|own| own.has(&spellings));
        for texts in self.trusted_texts.values() {
            trusted.extend(texts.find_first(&spellings, |at| is_past(at) && !is_echo(at), work)?);
        }
        trusted.sort_by_key(|occurrence| occurrence.seen.entry);
        let mut unwritten = 0;
        while let Some(next) = trusted.get(unwritten)
            && !self.writes.has_before(next.seen.entry, &spellings, work)?
        {
            unwritten += 1;
        }
        let was_written = unwritten < trusted.len();
        if unwritten > 0 {
            trusted.truncate(unwritten);
            return Ok(found(ValueOrigin::Trusted, trusted));
        }

        let sources = self.results.find(&spellings, UNTRUSTED_SOURCES_MAX + 1, is_past, work)?;
        let origin = if sources.is_empty() { ValueOrigin::Nowhere } else { ValueOrigin::Untrusted };
        Ok(Found { origin, sources, was_written })
    }

    pub fn memory_bytes(&self) -> usize {
        let corpora = [&self.intent, &self.results].into_iter().chain(self.trusted_texts.values());
        self.bytes + self.writes.memory_bytes() + corpora.map(Corpus::memory_bytes).sum::<usize>()
    }
}

/// The address of `Ann Lee <ann@example.com>`. The name before it is the sender's own choice.
fn address_of_mailbox(text: &str) -> Option<&str> {
    let (_, address) = text.trim_end().strip_suffix('>')?.rsplit_once('<')?;
    address.contains('@').then_some(address)
}
