//! Says where a value came from, in words for an approver.

use lockgate_gate::ValueOrigin;
use serde_json::Value;

use crate::{
    calls::Calls,
    corpus::Occurrence,
    origins::{Found, UNTRUSTED_SOURCES_MAX},
};

const SUBJECT_CHARS_MAX: usize = 80;
/// An argument with one of these in its name says what a call read.
const SUBJECT_NAMES: [&str; 5] = ["path", "file", "url", "uri", "channel"];

/// The rest of a sentence whose subject is the value.
pub fn of(found: &Found, calls: &Calls) -> String {
    let named = found.sources.iter().take(UNTRUSTED_SOURCES_MAX);
    let mut places: Vec<_> = named.map(|source| describe(source, calls)).collect();
    places.dedup();
    let others =
        if found.sources.len() > UNTRUSTED_SOURCES_MAX { ", and in other results" } else { "" };
    let places = places.join(", and in ") + others;
    match found.origin {
        ValueOrigin::Intent => "appears in the user's own words".into(),
        ValueOrigin::Trusted => format!("comes from {places}, which the operator trusts"),
        ValueOrigin::Untrusted if found.was_written => {
            format!(
                "may have been written by the agent before it was read back, and appears in {places}"
            )
        }
        ValueOrigin::Untrusted => format!("appears only in {places}"),
        ValueOrigin::Nowhere => "appears in nothing that the user said or a tool returned".into(),
    }
}

fn describe(source: &Occurrence, calls: &Calls) -> String {
    let call = calls.get(source.seen.call);
    let part = match &*source.field {
        "" => "the text".into(),
        field => format!("the field {}", quoted_unless_plain(field)),
    };
    match subject(&call.parsed_arguments()) {
        Some(subject) => format!("{part} of {} ({})", quoted_unless_plain(subject), call.tool),
        None => format!("{part} that {} returned", call.tool),
    }
}

fn subject(arguments: &Value) -> Option<&str> {
    let names_it = |key: &str| SUBJECT_NAMES.iter().any(|name| key.to_lowercase().contains(name));
    let named = arguments.as_object()?.iter().filter(|(key, _)| names_it(key));
    let mut texts = named.filter_map(|(_, value)| value.as_str());
    texts.find(|text| (1..=SUBJECT_CHARS_MAX).contains(&text.chars().count()))
}

/// The agent or an outsider chose this text, so it must not read as a part of the sentence.
fn quoted_unless_plain(text: &str) -> String {
    let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || "./_-:#@~".contains(c));
    if is_plain { text.into() } else { format!("{text:?}") }
}
