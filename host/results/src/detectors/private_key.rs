//! Private keys in PEM's form. Source code has their first line too, so a key's body must follow it.

use std::ops::Range;

/// Headers, line numbers and quotes may stand between a key's lines.
const GAP_BYTES_MAX: usize = 160;
const LINE_BYTES_MIN: usize = 32;
/// How many other strings may stand between two lines of a key that JSON holds line by line.
const GAP_STRINGS_MAX: u8 = 8;

/// The key whose first line is at `begin`. One whose end was cut off is still most of a key.
pub fn block(text: &str, begin: Range<usize>) -> Option<Range<usize>> {
    let bytes = text.as_bytes();
    let run = |at: usize| bytes[at..].iter().take_while(|byte| is_base64(byte)).count();
    let (mut end, mut at) = (begin.end, begin.end);
    while at < bytes.len().min(end + GAP_BYTES_MAX) {
        let rest = &bytes[at..];
        let is_adjacent = || bytes[end..at].iter().all(u8::is_ascii_whitespace);
        if rest.starts_with(b"-----END ") && end > begin.end {
            let label = |byte: &&u8| matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b' ');
            let name = 5 + rest[5..].iter().take_while(label).count();
            end = at + name + rest[name..].iter().take(5).take_while(|byte| **byte == b'-').count();
            break;
        }
        if rest.starts_with(b"-----BEGIN ") {
            break;
        }
        let (word, after) = rest.split_at(run(at));
        // The last line is short, and so is one that was cut off.
        let is_last = || {
            let after = after.trim_ascii_start();
            let is_cut = after.is_empty() || after.starts_with(b"...");
            (after.starts_with(b"-----END ") || is_cut) && bytes[at - 1] == b'\n' && is_adjacent()
        };
        if is_line(word) || (!word.is_empty() && is_last()) {
            end = at + word.len();
        }
        at += word.len().max(1);
    }
    (end > begin.end).then_some(begin.start..end)
}

/// Follows a key whose lines are strings of their own, in order.
#[derive(Default)]
pub struct Lines {
    /// How many more strings may pass before the key counts as ended.
    patience: u8,
    has_body: bool,
}

impl Lines {
    /// Whether the next string is part of a key's body.
    pub fn is_body(&mut self, string: &str) -> bool {
        let line = string.trim_ascii();
        if line.ends_with("-----") {
            let opens = line
                .rsplit("-----")
                .nth(1)
                .is_some_and(|label| label.starts_with("BEGIN ") && label.contains("PRIVATE KEY"));
            *self = Self { patience: if opens { GAP_STRINGS_MAX } else { 0 }, has_body: false };
        }
        if self.patience == 0 {
            return false;
        }
        let is_last = self.has_body && !line.is_empty() && line.len().is_multiple_of(4);
        let is_body = (is_last && line.as_bytes().iter().all(is_base64))
            || line.as_bytes().split(|byte| !is_base64(byte)).any(is_line);
        self.has_body |= is_body;
        self.patience = if is_body { GAP_STRINGS_MAX } else { self.patience - 1 };
        is_body
    }
}

fn is_base64(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/' | b'=')
}

/// A long name or path has far fewer capitals and digits than base64 has.
fn is_line(word: &[u8]) -> bool {
    let rare = word.iter().filter(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit());
    word.len() >= LINE_BYTES_MIN && rare.count() * 4 > word.len()
}
