//! When two spellings count as one value, and where a value begins and ends within a text.

use memchr::memmem;
use percent_encoding::percent_decode_str;

use crate::mentions;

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
        let starts_word = !is_in_path && !out.ends_with(char::is_alphanumeric);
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
        let ends_path = next.is_whitespace() || "<>\"[]".contains(next);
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
        let compact = own.replace(' ', "");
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

/// Only a text's letters and digits, in lower case, with any escapes of a link undone. A value can
/// be found in this form however it was broken up or punctuated.
pub fn squashed(text: &str) -> String {
    let decoded = percent_decode_str(text).decode_utf8_lossy();
    decoded.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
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
/// address or link.
pub fn find_whole(text: &str, value: &str) -> Option<usize> {
    memmem::find_iter(text.as_bytes(), value).find(|start| {
        let (before, after) = (&text[..*start], &text[start + value.len()..]);
        let possessive = after.strip_prefix("'s").filter(|rest| !rest.starts_with(is_in_word));
        !goes_on(value.chars().next(), before.chars().rev(), ".-_@/\\+'%~")
            && !goes_on(
                value.chars().last(),
                possessive.unwrap_or(after).chars(),
                ".-_@/\\+'%~?#&=",
            )
    })
}

/// Whether the text that lies `outward` from a value's `edge` belongs to the same value.
fn goes_on(edge: Option<char>, outward: impl Iterator<Item = char>, joiners: &str) -> bool {
    /// More in a row are a ruled line or an ellipsis.
    const JOINERS_MAX: usize = 2;
    let mut outward = outward.peekable();
    if outward.next_if(|c| matches!(c, ',' | ':')).is_some() {
        return [edge, outward.next()].iter().all(|c| c.is_some_and(|c| c.is_ascii_digit()));
    }
    outward.take(JOINERS_MAX + 1).find(|c| !joiners.contains(*c)).is_some_and(is_in_word)
}
