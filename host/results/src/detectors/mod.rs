//! The built-in detectors. Each takes time in proportion to the text's length.

mod card_number;
mod credential;
mod credential_key;
mod iban;
mod private_key;

use std::ops::Range;

use serde::Deserialize;

pub use self::{
    credential_key::holds as holds_credential, iban::find as find_ibans,
    private_key::Lines as KeyLines,
};

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Detector {
    CardNumber,
    Iban,
    Credential,
}

impl Detector {
    /// Adds what it finds in `text`, which may overlap.
    pub fn find(self, text: &str, found: &mut Vec<Range<usize>>) {
        match self {
            Self::CardNumber => card_number::find(text, found),
            Self::Iban => iban::find(text, found),
            Self::Credential => credential::find(text, found),
        }
    }
}

/// The length of the spaces or the mark at the start of `text` that may part two groups of a number.
fn separator_length(text: &str) -> Option<usize> {
    let first = text.chars().next()?;
    if text.starts_with(" - ") || text.starts_with("%20") {
        Some(3)
    } else if text.starts_with("&nbsp;") || text.starts_with("&#160;") {
        Some(6)
    } else if text.starts_with("  ") {
        Some(2)
    } else {
        let is_space =
            matches!(first, ' ' | '\t' | '\u{a0}' | '\u{2002}'..='\u{200b}' | '\u{202f}');
        let is_mark = matches!(first, '-' | '+' | '.' | '\u{2010}'..='\u{2015}' | '\u{2212}');
        (is_space || is_mark).then(|| first.len_utf8())
    }
}
