//! Finds one token at a time, so that the parser can go back, or read a template's text itself.

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Word,
    Number,
    /// With its quotes.
    String,
    RawString,
    /// `$` and the opening quote.
    TemplateStart,
    Symbol,
    End,
    Invalid(&'static str),
}

#[derive(Clone, Copy)]
pub struct Token<'a> {
    pub kind: Kind,
    pub text: &'a str,
    pub start: usize,
    pub line: u32,
    /// Whether nothing, not even a space, parts it from the token before.
    pub is_adjacent: bool,
    pub starts_line: bool,
}

impl Token<'_> {
    pub fn end(&self) -> usize {
        self.start + self.text.len()
    }
}

pub fn newlines(text: &str) -> u32 {
    text.bytes().map(|byte| u32::from(byte == b'\n')).sum()
}

/// The first token at or after the offset `from`, which is on `from_line`.
pub fn scan(source: &str, from: usize, from_line: u32) -> Token<'_> {
    let bytes = source.as_bytes();
    let (mut start, mut line) = (from, from_line);
    loop {
        match bytes.get(start) {
            Some(b' ' | b'\t') => start += 1,
            Some(b'\n') => (start, line) = (start + 1, line + 1),
            Some(b'#') => start += count(&bytes[start..], |byte| byte != b'\n'),
            _ => break,
        }
    }
    let rest = &source[start..];
    let (kind, length) = match rest.as_bytes() {
        [] => (Kind::End, 0),
        [b'a'..=b'z' | b'A'..=b'Z' | b'_', ..] => (Kind::Word, count(rest.as_bytes(), is_in_word)),
        [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => number(rest.as_bytes()),
        [b'"', ..] => string(rest.as_bytes()),
        [b'`', ..] => match rest[1..].find('`') {
            Some(length) => (Kind::RawString, length + 2),
            None => (Kind::Invalid("a raw string that is never closed"), 1),
        },
        [b'$', b'"' | b'`', ..] => (Kind::TemplateStart, 2),
        [b':' | b'=' | b'!' | b'<' | b'>', b'=', ..] => (Kind::Symbol, 2),
        _ => (Kind::Symbol, rest.chars().next().map_or(0, char::len_utf8)),
    };
    let text = &rest[..length];
    Token { kind, text, start, line, is_adjacent: start == from, starts_line: line > from_line }
}

fn count(bytes: &[u8], accepts: impl Fn(u8) -> bool) -> usize {
    bytes.iter().take_while(|byte| accepts(**byte)).count()
}

fn is_in_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

fn number(bytes: &[u8]) -> (Kind, usize) {
    let digits = |from: usize| count(&bytes[from..], |byte| byte.is_ascii_digit());
    let mut end = digits(0);
    if end > 1 && bytes[0] == b'0' {
        return (Kind::Invalid("a number with a leading zero"), end);
    }
    if matches!(bytes[end..], [b'.', b'0'..=b'9', ..]) {
        end += 1 + digits(end + 1);
    }
    match bytes[end..] {
        [b'e' | b'E', b'0'..=b'9', ..] => end += 1 + digits(end + 1),
        [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] => end += 2 + digits(end + 2),
        _ => {}
    }
    match bytes.get(end) {
        Some(&next) if is_in_word(next) || next == b'.' => {
            (Kind::Invalid("a malformed number"), end)
        }
        _ => (Kind::Number, end),
    }
}

fn string(bytes: &[u8]) -> (Kind, usize) {
    let mut end = 1;
    loop {
        match bytes[end..] {
            [] | [b'\n', ..] => return (Kind::Invalid("a string that its line does not close"), 1),
            [b'"', ..] => return (Kind::String, end + 1),
            [b'\\', b'"' | b'\\', ..] => end += 2,
            _ => end += 1,
        }
    }
}
