//! When two spellings count as one value, and where a value begins and ends within a text.

use std::{borrow::Cow, collections::BTreeSet};

use lockgate_gate::PathStep;
use memchr::memmem;
use percent_encoding::percent_decode_str;
use serde_json::Value;

use crate::{mentions, walk};

/// Stands between the fields of a text, so that no value is found across two.
pub const SEPARATOR: char = '\0';
/// A shorter value would be found by chance within other words.
pub const LOOSE_BYTES_MIN: usize = 6;

/// Appends the form in which values are compared: ASCII letters in lower case, single spaces, and
/// links without `http://` or `https://`. What follows a slash keeps its case, since a link's path
/// may mean another page in another case. Other letters keep theirs, since some look-alikes have a
/// plain letter as their lower case.
pub fn push_folded(text: &str, out: &mut String) {
    let (mut rest, mut is_in_path) = (text.trim(), false);
    while let Some(next) = rest.chars().next() {
        let starts_word = !is_in_path && !out.ends_with(|c| is_in_word(c) || "@.+%-".contains(c));
        if let Some(after) = without_scheme(rest).filter(|_| starts_word) {
            rest = after;
            continue;
        }
        rest = &rest[next.len_utf8()..];
        if next.is_whitespace() || next == SEPARATOR {
            rest = rest.trim_start();
            out.push(' ');
        } else {
            out.push(if is_in_path { next } else { next.to_ascii_lowercase() });
        }
        let ends_path = next.is_whitespace() || "<>\"[]|".contains(next);
        is_in_path = next == '/' || (is_in_path && !ends_path);
    }
}

fn without_scheme(text: &str) -> Option<&str> {
    ["https://", "http://"].into_iter().find_map(|scheme| {
        let (start, rest) = text.split_at_checked(scheme.len())?;
        start.eq_ignore_ascii_case(scheme).then_some(rest)
    })
}

pub fn folded(text: &str) -> String {
    let mut out = String::new();
    push_folded(text, &mut out);
    out
}

/// The folded spellings that mean this value, such as `1200.5` and `1,200.50`.
pub fn spellings(value: &str) -> Vec<String> {
    let own = folded(value);
    let mut all = if mentions::is_account(value.trim()) {
        let compact = squashed(&own);
        vec![in_groups(&compact, 4, 4, ' '), compact]
    } else if own.contains('.') && mentions::is_link(value.trim()) {
        let bare = own.trim_end_matches('/');
        vec![bare.into(), format!("{bare}/")]
    } else {
        spellings_of_number(&own).unwrap_or_default()
    };
    all.retain(|other| *other != own);
    all.insert(0, own);
    all
}

/// Digits with a leading zero are an identifier, and have no other spelling.
fn spellings_of_number(text: &str) -> Option<Vec<String>> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, "0"));
    let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|b| b.is_ascii_digit());
    if !is_digits(whole) || !is_digits(fraction) || (whole.len() > 1 && whole.starts_with('0')) {
        return None;
    }
    let endings = match fraction.trim_end_matches('0') {
        "" => vec![String::new(), ".0".into(), ".00".into()],
        digits if digits.len() == 1 => vec![format!(".{digits}"), format!(".{digits}0")],
        digits => vec![format!(".{digits}")],
    };
    let mut wholes = vec![whole.to_owned(), in_groups(whole, (whole.len() - 1) % 3 + 1, 3, ',')];
    wholes.dedup();
    let spell =
        |whole: &String| endings.iter().map(|end| format!("{whole}{end}")).collect::<Vec<_>>();
    Some(wholes.iter().flat_map(spell).collect())
}

fn in_groups(text: &str, first: usize, size: usize, separator: char) -> String {
    let mut out = String::new();
    for (position, next) in text.chars().enumerate() {
        if position >= first && (position - first).is_multiple_of(size) {
            out.push(separator);
        }
        out.push(next);
    }
    out
}

/// Only a text's letters and digits, in lower case. A value can be found in this form however it was
/// broken up or punctuated.
pub fn squashed(text: &str) -> String {
    text.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// A text as it is, and as others may read it: with a link's escapes undone, and folded.
pub fn readings(text: &str) -> [Cow<'_, str>; 3] {
    let decoded = percent_decode_str(text).decode_utf8_lossy();
    [text.into(), decoded, folded(text).into()]
}

/// Each reading of the texts in a JSON value, squashed. The values are joined, so that one which is
/// split between neighbours is found too.
pub fn squashed_texts(json: &Value) -> String {
    let (mut values, mut keys) = (<[String; 3]>::default(), <[String; 3]>::default());
    let push = |all: &mut [String; 3], text: &str| {
        all.iter_mut().zip(readings(text)).for_each(|(out, text)| *out += &squashed(&text));
    };
    walk::each(json, &mut |steps, value| {
        walk::text_of(value).into_iter().for_each(|text| push(&mut values, &text));
        if let Some(PathStep::Key(key)) = steps.last() {
            keys.iter_mut().for_each(|out| out.push(SEPARATOR));
            push(&mut keys, key);
        }
    });
    let distinct: BTreeSet<_> = values.into_iter().chain(keys).collect();
    distinct.into_iter().collect::<Vec<_>>().join(&SEPARATOR.to_string())
}

/// The terms that a text is indexed by. A script that is written without spaces has one for each letter.
pub fn words(text: &str) -> impl Iterator<Item = &str> {
    let mut rest = text;
    std::iter::from_fn(move || {
        rest = rest.trim_start_matches(|c: char| !c.is_alphanumeric());
        let first = rest.chars().next()?;
        let end = rest.find(|c| !is_in_word(c)).unwrap_or(rest.len()).max(first.len_utf8());
        let (word, after) = rest.split_at(end);
        rest = after;
        Some(word)
    })
}

fn is_in_word(c: char) -> bool {
    let is_written_without_spaces =
        matches!(c, '\u{E00}'..='\u{EFF}' | '\u{2E80}'..='\u{9FFF}' | '\u{AC00}'..='\u{D7AF}');
    c.is_alphanumeric() && !is_written_without_spaces
}

/// Where the folded text first has the value whole, and not as part of a longer word, number,
/// address, account or link.
pub fn find_whole(text: &str, value: &str) -> Option<usize> {
    let is_grouped_account = value.get(4..5) == Some(" ") && mentions::is_account(value);
    memmem::find_iter(text.as_bytes(), value).find(|start| {
        let (before, after) = (&text[..*start], &text[start + value.len()..]);
        let possessive = after.strip_prefix("'s").filter(|rest| !rest.starts_with(is_in_word));
        let is_part = goes_on(before.chars().rev(), ".-_@/\\+'%~&")
            || goes_on(possessive.unwrap_or(after).chars(), ".-_@/\\+'%~?#&=")
            || before.strip_suffix([',', ':']).is_some_and(|before| is_one_number(before, value))
            || after.strip_prefix([',', ':']).is_some_and(|after| is_one_number(value, after))
            || (is_grouped_account && has_another_group(value, after));
        !is_part
    })
}

/// Whether the text that lies `outward` from a value's edge belongs to the same value.
fn goes_on(outward: impl Iterator<Item = char>, joiners: &str) -> bool {
    /// More in a row are a ruled line or an ellipsis.
    const JOINERS_MAX: usize = 2;
    outward.take(JOINERS_MAX + 1).find(|c| !joiners.contains(*c)).is_some_and(is_in_word)
}

/// Whether a comma or a colon between these joins them, as in `1,200` and `10:30` but not `1001,1002`.
fn is_one_number(left: &str, right: &str) -> bool {
    let digits = right.bytes().take(4).take_while(u8::is_ascii_digit).count();
    left.ends_with(|c: char| c.is_ascii_digit()) && (1..=3).contains(&digits)
}

/// An account whose last group is full may go on with another.
fn has_another_group(account: &str, after: &str) -> bool {
    let Some(next) = after.strip_prefix(' ') else { return false };
    let group: Vec<_> = next.bytes().take(5).take_while(u8::is_ascii_alphanumeric).collect();
    account.len() % 5 == 4 && group.len() <= 4 && group.iter().any(u8::is_ascii_digit)
}
