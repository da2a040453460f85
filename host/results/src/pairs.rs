//! Keys and their values in text that is not JSON, such as YAML, a `.env` file, a query string, a
//! program's printed object, or JSON with a mistake in it.

use std::ops::Range;

use memchr::{memchr, memchr2};

/// How far a key's surroundings are read, which bounds the work for each pair that is passed over.
const LOOK_BYTES_MAX: usize = 256;

/// A key, and the `:` or `=` after it.
pub struct Pair<'a> {
    text: &'a str,
    pub key: &'a str,
    /// The quote around the key.
    pub quote: Option<u8>,
    pub setting: Setting,
    /// Where the `:` or `=` is.
    pub mark: usize,
    pub is_colon: bool,
    /// Where the value starts, with any quote.
    start: usize,
}

/// What comes before a key, which says where a value with no quotes ends.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Setting {
    /// The start of a line, with this indent.
    Line(usize),
    /// A bracket, a comma or the like.
    List,
    /// A word in lower case, as in a sentence.
    Phrase,
    Other,
}

/// Visits each pair whose key `key_length` finds at the end of the text that it is given. A visit that
/// takes the value returns its end, so that no part of the text is read twice.
pub fn each<'a>(
    text: &'a str,
    key_length: impl Fn(&str) -> Option<usize>,
    mut visit: impl FnMut(&Pair<'a>) -> Option<usize>,
) {
    let mut at = 0;
    while let Some(skipped) = memchr2(b':', b'=', &text.as_bytes()[at..]) {
        let mark = at + skipped;
        let end = Pair::at(text, mark, &key_length).and_then(|pair| visit(&pair));
        at = end.unwrap_or(0).max(mark + 1);
    }
}

/// The word at the end of a text.
pub fn last_word(text: &str) -> &str {
    &text[text.len() - text.bytes().rev().take_while(is_of_word).count()..]
}

fn is_of_word(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-')
}

impl<'a> Pair<'a> {
    fn at(text: &'a str, mark: usize, key_length: impl Fn(&str) -> Option<usize>) -> Option<Self> {
        let (bytes, spaced) = (text.as_bytes(), text[..mark].trim_end_matches([' ', '\t']));
        let quote = spaced.bytes().last().filter(|byte| matches!(byte, b'"' | b'\''));
        let named = &spaced[..spaced.len() - usize::from(quote.is_some())];
        let (before, key) = named.split_at(named.len() - key_length(named)?);
        let is_joined = match before.as_bytes() {
            // A digit before a dash is a line's number, as `grep` writes it.
            [.., letter, b'-'] => letter.is_ascii_alphabetic(),
            _ => before.ends_with(|letter: char| letter.is_alphanumeric() || letter == '_'),
        };
        let is_colon = bytes[mark] == b':';
        let after = match &bytes[mark..] {
            _ if is_joined => return None,
            [b'=', b'=', ..] | [b':', b':', ..] | [b':', b'/', b'/', ..] => return None,
            [b'=', b'>', ..] | [b':', b'=', ..] => mark + 2,
            _ => mark + 1,
        };
        // The parts of a path, a URL or an ARN are no keys.
        if is_colon && quote.is_none() {
            let is_tight = bytes.get(after).is_some_and(u8::is_ascii_alphanumeric);
            match before.as_bytes() {
                [.., b'/'] => return None,
                [.., b':'] if is_tight => return None,
                _ => {}
            }
        }
        let is_space = |byte: &&u8| match quote {
            Some(_) => byte.is_ascii_whitespace(),
            None => matches!(byte, b' ' | b'\t') && (is_colon || spaced.len() < mark),
        };
        let start = after + bytes[after..].iter().take_while(is_space).count();
        let setting = if quote.is_some() { Setting::List } else { setting_after(before) };
        Some(Self { text, key, quote, setting, mark, is_colon, start })
    }

    /// Whether it is written as `key=value`, with no space.
    pub fn is_tight(&self) -> bool {
        !self.is_colon && self.start == self.mark + 1
    }

    /// The start of the value, with any quote, and of what follows it on its line.
    pub fn head(&self) -> &'a str {
        let rest = &self.text[self.start..];
        let rest = &rest[..rest.floor_char_boundary(LOOK_BYTES_MAX)];
        rest[..memchr(b'\n', rest.as_bytes()).unwrap_or(rest.len())].trim_ascii_end()
    }

    /// Whether the value is in brackets, or on the lines below.
    pub fn is_nested(&self) -> bool {
        self.head().is_empty() || self.head().starts_with(['{', '[', '('])
    }

    /// Whether YAML's mark for a text of several lines stands in place of the value.
    pub fn is_block(&self) -> bool {
        matches!(self.head(), "|" | "|-" | "|+" | ">" | ">-" | ">+")
    }

    /// Where the value lies, without its quotes. It may be empty. One that is never closed runs to the end.
    pub fn value(&self) -> Range<usize> {
        self.extent(!self.is_colon)
    }

    /// As [`Pair::value`], but within a sentence it is one word even after a colon.
    pub fn word(&self) -> Range<usize> {
        self.extent(true)
    }

    fn extent(&self, may_be_word: bool) -> Range<usize> {
        let (bytes, start) = (self.text.as_bytes(), self.start);
        match bytes[start..] {
            [quote @ (b'"' | b'\''), second, third, ..] if [second, third] == [quote; 2] => {
                let inner = &self.text[start + 3..];
                start + 3
                    ..start + 3 + inner.find(&self.text[start..start + 3]).unwrap_or(inner.len())
            }
            // This quote closes a string that the key is in, as in `input("password: ")`.
            [b'"' | b'\'', b' ' | b'\r' | b'\n', ..]
            | [b'"' | b'\'', b')' | b',' | b';' | b']' | b'}', ..=b'/' | b';', ..]
            | [b'"' | b'\'', _]
                if self.quote.is_none() =>
            {
                start..start
            }
            [b'"' | b'\'', ..] => start + 1..end_of_string(bytes, start, false),
            _ => {
                let end = match (self.end_of_bare(may_be_word), self.setting) {
                    (end, Setting::Line(indent)) if self.is_colon => self.end_of_block(end, indent),
                    (end, _) => end,
                };
                let value = self.text[start..end].trim_ascii_start();
                end - value.len()..end - value.len() + value.trim_ascii_end().len()
            }
        }
    }

    fn end_of_bare(&self, may_be_word: bool) -> usize {
        let bytes = self.text.as_bytes();
        let is_line = matches!(self.setting, Setting::Line(_));
        let is_word = may_be_word && matches!(self.setting, Setting::Phrase | Setting::Other);
        let (mut at, mut depth, mut spans_lines) = (self.start, 0_usize, false);
        while let Some(&byte) = bytes.get(at) {
            let (before, rest) = (bytes[at - 1], &bytes[at + 1..]);
            match byte {
                b'{' | b'[' | b'(' => {
                    if depth == 0 {
                        let ends_line = matches!(rest, [b'\r' | b'\n', ..]) && before != b':';
                        spans_lines = at == self.start || ends_line || self.quote.is_some();
                    }
                    depth += 1;
                }
                b'}' | b']' | b')' if depth > 0 => depth -= 1,
                b'\n' if depth == 0 || !spans_lines => break,
                // An apostrophe opens no string, but the `b` of Python's bytes does.
                b'"' | b'\'' if depth > 0 => {
                    let is_prefixed = before == b'b' && !is_of_word(&bytes[at.saturating_sub(2)]);
                    if byte == b'"' || !before.is_ascii_alphanumeric() || is_prefixed {
                        at = end_of_string(bytes, at, true);
                        if bytes.get(at) != Some(&byte) {
                            continue;
                        }
                    }
                }
                b'/' if depth > 0 && before.is_ascii_whitespace() && rest.starts_with(b"/") => {
                    at += memchr(b'\n', rest).unwrap_or(rest.len());
                }
                _ if depth > 0 => {}
                b'}' | b']' | b')' if !is_line => break,
                b'"' if !is_line && self.quote.is_none() => break,
                b' ' | b'\t' | b'&' | b'\'' | b'<' if is_word => break,
                b',' if self.quote.is_some() => break,
                b',' | b';' if !is_line && matches!(rest, [] | [b'\r' | b'\n', ..]) => break,
                b',' | b';' | b'&' if self.is_key_next(rest) => break,
                b' ' if !self.is_colon && before != b' ' && self.is_key_next(rest) => break,
                b'\\' if rest.starts_with(b"n") && !is_line => break,
                _ => {}
            }
            at += 1;
        }
        at
    }

    /// Whether `bytes` start with another pair of this kind.
    fn is_key_next(&self, bytes: &[u8]) -> bool {
        let bytes = bytes.strip_prefix(b" ").unwrap_or(bytes);
        let length = bytes.iter().take_while(|byte| is_of_word(byte)).count();
        length > 0 && bytes.get(length) == Some(&self.text.as_bytes()[self.mark])
    }

    /// The end of the lines after `end` that are indented under the key, or that are its list.
    fn end_of_block(&self, mut end: usize, indent: usize) -> usize {
        let Some(below) = self.text[end..].strip_prefix('\n') else { return end };
        let (may_be_list, mut at) = (self.head().is_empty(), end);
        for line in below.split('\n') {
            at += 1 + line.len();
            let line = without_number(line);
            let content = line.trim_ascii_start();
            let own = line.len() - content.len();
            if content.is_empty() {
                continue;
            }
            if own < indent || (own == indent && !(may_be_list && content.starts_with("- "))) {
                break;
            }
            end = at;
        }
        end
    }
}

fn setting_after(before: &str) -> Setting {
    let near = &before[before.ceil_char_boundary(before.len().saturating_sub(LOOK_BYTES_MAX))..];
    let line = without_number(near.rsplit('\n').next().unwrap_or(near));
    let line =
        line.trim_end_matches(|letter: char| letter.is_alphanumeric() || "._".contains(letter));
    if matches!(line.trim_start_matches([' ', '\t', '-', '+', '*', '#', '>']), "" | "export ") {
        return Setting::Line(line.len());
    }
    match line.trim_ascii_end().as_bytes() {
        [.., b'{' | b'[' | b'(' | b',' | b';' | b'|'] => Setting::List,
        [.., b'a'..=b'z'] => Setting::Phrase,
        _ => Setting::Other,
    }
}

/// A line without the number that `cat -n`, `grep -n` or an editor put before it.
fn without_number(line: &str) -> &str {
    let numbered = line.trim_start_matches(' ');
    let rest = numbered.trim_start_matches(|letter: char| letter.is_ascii_digit());
    let unnumbered = rest.strip_prefix(['\t', ':', '-', '|', '→']);
    unnumbered.filter(|_| rest.len() < numbered.len()).unwrap_or(line)
}

/// Where the quote is that closes the one at `open`, or else the end of the line or the text.
fn end_of_string(bytes: &[u8], open: usize, ends_with_line: bool) -> usize {
    let (quote, mut at) = (bytes[open], open + 1);
    loop {
        match bytes[at..] {
            [b'\\', _, ..] => at += 2,
            // YAML and SQL escape a quote by doubling it.
            [b'\'', b'\'', ..] if quote == b'\'' => at += 2,
            [byte, ..] if byte != quote && !(ends_with_line && byte == b'\n') => at += 1,
            _ => return at,
        }
    }
}
