//! Finds a field in text that is not JSON. The keys around it are not known there, so its last key decides.

use std::ops::Range;

use crate::pairs::{self, Setting};

pub struct Field {
    pub value: Range<usize>,
    /// Whether it is in JSON and has no quotes, so that a marker needs them.
    pub needs_quotes: bool,
}

/// The values of `key`, except where `is_known` says that the JSON around that position has been read.
pub fn find(text: &str, key: &str, is_known: impl Fn(usize) -> bool) -> Vec<Field> {
    let mut fields = Vec::new();
    let key_length = |before: &str| before.ends_with(key).then_some(key.len());
    pairs::each(text, key_length, |pair| {
        let is_data = |first: char| first.is_ascii_digit() || "\"'{[".contains(first);
        let is_prose =
            pair.is_colon && pair.setting == Setting::Phrase && !pair.head().starts_with(is_data);
        if is_prose || is_known(pair.mark) {
            return None;
        }
        let value = pair.value();
        let (end, is_quoted) = (value.end, pair.head().starts_with(['"', '\'']));
        let is_null = !is_quoted && matches!(&text[value.clone()], "null" | "None" | "nil" | "~");
        if !value.is_empty() && !is_null {
            fields.push(Field { value, needs_quotes: pair.quote == Some(b'"') && !is_quoted });
        }
        Some(end)
    });
    fields
}

/// The values within a field's value, or else that value itself.
pub fn leaves(value: &str) -> Vec<&str> {
    let mut leaves = Vec::new();
    if value.starts_with(['{', '[']) || value.contains('\n') {
        let key_length = |before: &str| Some(pairs::last_word(before).len()).filter(|own| *own > 0);
        pairs::each(value, key_length, |pair| {
            let is_line_number = pair.key.bytes().all(|byte| byte.is_ascii_digit());
            let leaf = (!pair.is_nested() && !is_line_number).then(|| pair.value())?;
            leaves.push(&value[leaf.clone()]);
            Some(leaf.end)
        });
        if leaves.is_empty() {
            let is_mark = |letter: char| letter.is_whitespace() || "[]{}\"'-|>".contains(letter);
            leaves.extend(value.split([',', '\n']).map(|item| item.trim_matches(is_mark)));
        }
    }
    if leaves.is_empty() {
        leaves.push(value);
    }
    leaves.retain(|leaf| !leaf.is_empty());
    leaves.retain(|leaf| {
        !["true", "false", "null", "none", "undefined"]
            .iter()
            .any(|word| leaf.eq_ignore_ascii_case(word))
    });
    leaves
}
