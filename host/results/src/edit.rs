//! Replacements of parts of a text.

use std::ops::Range;

use lockgate_gate::Code;

use crate::{MARKER_PREFIX, escapes::Positions};

#[derive(Debug)]
pub struct Edit {
    pub range: Range<usize>,
    pub replacement: String,
}

impl Edit {
    /// Hides part of a string or of prose. A marker has no letter that JSON escapes.
    pub fn of_text(range: Range<usize>, code: &Code) -> Self {
        Self { range, replacement: [MARKER_PREFIX, ": ", code.as_str(), "]"].concat() }
    }

    /// Hides a whole JSON value.
    pub fn of_value(range: Range<usize>, code: &Code) -> Self {
        Self { range, replacement: ["\"", MARKER_PREFIX, ": ", code.as_str(), "]\""].concat() }
    }
}

/// Sorts the edits, and joins those that overlap. The one that starts first gives the replacement.
pub fn merge(edits: &mut Vec<Edit>) {
    edits.sort_by_key(|edit| (edit.range.start, std::cmp::Reverse(edit.range.end)));
    edits.dedup_by(|next, kept| {
        let overlaps = next.range.start < kept.range.end;
        if overlaps {
            kept.range.end = kept.range.end.max(next.range.end);
        }
        overlaps
    });
}

/// Turns merged edits of a string's unescaped text into edits of the `source` that has its `content`.
pub fn escaped(
    edits: Vec<Edit>,
    source: &str,
    content: Range<usize>,
) -> impl Iterator<Item = Edit> {
    let (offset, mut positions) = (content.start, Positions::new(&source[content]));
    edits.into_iter().map(move |Edit { range, mut replacement }| {
        if replacement.contains('"') {
            replacement = replacement.replace('\\', "\\\\").replace('"', "\\\"");
        }
        let start = offset + positions.in_source(range.start);
        Edit { range: start..offset + positions.in_source(range.end), replacement }
    })
}

/// The text with its merged edits made.
pub fn apply(source: &str, edits: &[Edit]) -> String {
    let (mut text, mut at) = (String::with_capacity(source.len()), 0);
    for edit in edits {
        text.push_str(&source[at..edit.range.start]);
        text.push_str(&edit.replacement);
        at = edit.range.end;
    }
    text + &source[at..]
}
