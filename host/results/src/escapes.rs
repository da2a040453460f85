//! The escapes of JSON strings, decoded so that a position can be traced back to its source.

use memchr::memchr;

/// An escape that JSON does not have stays as it is written.
pub fn unescape(escaped: &str) -> String {
    let (mut text, mut rest) = (String::with_capacity(escaped.len()), escaped);
    while let Some(at) = memchr(b'\\', rest.as_bytes()) {
        let (letter, length) = first_escape(&rest[at..]);
        text.push_str(&rest[..at]);
        text.push(letter);
        rest = &rest[at + length..];
    }
    text + rest
}

/// Turns rising positions in an unescaped text into those of the same letters in its source.
pub struct Positions<'a> {
    escaped: &'a str,
    escaped_at: usize,
    unescaped_at: usize,
}

impl<'a> Positions<'a> {
    pub fn new(escaped: &'a str) -> Self {
        Self { escaped, escaped_at: 0, unescaped_at: 0 }
    }

    pub fn in_source(&mut self, position: usize) -> usize {
        while self.unescaped_at < position {
            let rest = &self.escaped[self.escaped_at..];
            let ahead = &rest.as_bytes()[..position - self.unescaped_at];
            let (read, written) = match memchr(b'\\', ahead).unwrap_or(ahead.len()) {
                0 => {
                    let (letter, length) = first_escape(rest);
                    (length, letter.len_utf8())
                }
                plain => (plain, plain),
            };
            self.escaped_at += read;
            self.unescaped_at += written;
        }
        self.escaped_at
    }
}

/// The letter that the escape at the start of `text` stands for, and the escape's length.
fn first_escape(text: &str) -> (char, usize) {
    let letter = match text.as_bytes().get(1) {
        Some(&byte @ (b'"' | b'\\' | b'/')) => byte.into(),
        Some(b'b') => '\u{8}',
        Some(b'f') => '\u{c}',
        Some(b'n') => '\n',
        Some(b'r') => '\r',
        Some(b't') => '\t',
        _ => return unicode_escape(text).unwrap_or(('\\', 1)),
    };
    (letter, 2)
}

fn unicode_escape(text: &str) -> Option<(char, usize)> {
    let unit_at = |at| u16::from_str_radix(text.get(at..at + 6)?.strip_prefix("\\u")?, 16).ok();
    let units = [unit_at(0)?, unit_at(6).unwrap_or(0)];
    let letter = char::decode_utf16(units).next()?.unwrap_or(char::REPLACEMENT_CHARACTER);
    Some((letter, 6 * letter.len_utf16()))
}
