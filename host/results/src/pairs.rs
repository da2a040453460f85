//! Keys and their values in text that is not JSON, such as YAML, a `.env` file, a query string, a
//! program's printed object, or JSON with a mistake in it.

use std::ops::Range;

use memchr::{memchr, memchr2};

/// How far a key's surroundings are read, which bounds the work for each pair that is passed over.
const LOOK_BYTES_MAX: usize = 256;
/// What Markdown puts around a key.
const EMPHASIS: [char; 3] = ['*', '`', '_'];

/// A key, and the `:` or `=` after it.
pub struct Pair<'a> {
    text: &'a str,
    /// The text before the key.
    pub before: &'a str,
    pub key: &'a str,
    /// The quote around the key.
    pub quote: Option<u8>,
    pub setting: Setting,
    /// Where the `:` or `=` is.
    pub mark: usize,
    pub is_colon: bool,
    /// Where the value starts, with any quote.
    start: usize,
    /// Whether the quote at `start` closes a string that the key is in.
    ends_string: bool,
}

/// The quotes that are open on a line, the outer one first.
#[derive(Default)]
struct OpenQuotes {
    read: usize,
    quotes: Vec<u8>,
}

impl OpenQuotes {
    /// Whether the byte at `at` is a closing quote. It reads on from where it last stopped.
    fn is_closed_at(&mut self, text: &str, at: usize) -> bool {
        let bytes = text.as_bytes();
        // No code has a word right after a string, so there the quote opens a value.
        let [quote @ (b'"' | b'\''), ref rest @ ..] = bytes[at..] else { return false };
        if rest.first().is_some_and(|next| next.is_ascii_alphanumeric() || !next.is_ascii()) {
            return false;
        }
        while self.read < at {
            match bytes[self.read] {
                b'\n' => self.quotes.clear(),
                b'\\' if bytes[self.read + 1] != b'\n' => self.read += 1,
                byte @ (b'"' | b'\'') => match self.quotes.iter().position(|open| *open == byte) {
                    Some(depth) => self.quotes.truncate(depth),
                    None if may_open_string(&text[..self.read]) => self.quotes.push(byte),
                    None => {}
                },
                _ => {}
            }
            self.read += 1;
        }
        self.quotes.contains(&quote)
    }
}

/// After a word a quote is an apostrophe or a mark for inches, unless the word is a string's prefix.
fn may_open_string(before: &str) -> bool {
    let word = &before[before.trim_end_matches(char::is_alphanumeric).len()..];
    ["", "b", "br", "f", "fr", "r", "rb", "rf", "u"].contains(&word)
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
    let (mut at, mut open) = (0, OpenQuotes::default());
    while let Some(skipped) = memchr2(b':', b'=', &text.as_bytes()[at..]) {
        let mark = at + skipped;
        let end = Pair::at(text, mark, &key_length, &mut open).and_then(|pair| visit(&pair));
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
    fn at(
        text: &'a str,
        mark: usize,
        key_length: impl Fn(&str) -> Option<usize>,
        open: &mut OpenQuotes,
    ) -> Option<Self> {
        let (bytes, spaced) = (text.as_bytes(), text[..mark].trim_end_matches([' ', '\t']));
        let quote = spaced.bytes().last().filter(|byte| matches!(byte, b'"' | b'\''));
        let named = &spaced[..spaced.len() - usize::from(quote.is_some())];
        let is_colon = bytes[mark] == b':';
        let split = |named: &'a str| Some(named.split_at(named.len() - key_length(named)?));
        let (before, key) = split(named).or_else(|| split(named.trim_end_matches(EMPHASIS)))?;
        let closing = &named[before.len() + key.len()..];
        let late_closing = if is_colon { emphasis_after(text, mark) } else { "" };
        // An underscore is part of a name unless there is one on each side.
        let is_underscored = is_colon
            && (before.ends_with('_') || key.starts_with('_'))
            && (closing.contains('_') || late_closing.contains('_'));
        let before = match is_underscored {
            true => before.trim_end_matches(EMPHASIS),
            false if closing.contains('_') => return None,
            false => before,
        };
        let is_joined = match before.as_bytes() {
            // A digit before a dash is a line's number, as `grep` writes it.
            [.., letter, b'-'] => letter.is_ascii_alphabetic(),
            _ => before.ends_with(|letter: char| letter.is_alphanumeric() || letter == '_'),
        };
        let after = match &bytes[mark..] {
            _ if is_joined => return None,
            [b'=', b'=', ..] | [b':', b':', ..] | [b':', b'/', b'/', ..] => return None,
            [b'=', b'>', ..] | [b':', b'=', ..] => mark + 2,
            _ => mark + 1 + late_closing.len(),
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
        let is_emphasised = !closing.is_empty() || !late_closing.is_empty();
        let before = if is_emphasised { before.trim_end_matches(EMPHASIS) } else { before };
        let setting = if quote.is_some() { Setting::List } else { setting_after(before) };
        let ends_string = bytes.get(start) != quote.as_ref() && open.is_closed_at(text, start);
        Some(Self { text, before, key, quote, setting, mark, is_colon, start, ends_string })
    }

    /// Whether it is written as `key=value`, with no space.
    pub fn is_tight(&self) -> bool {
        !self.is_colon && self.start == self.mark + 1
    }

    /// Whether it is in a connection string, a URL, a command's options or a properties file.
    pub fn cannot_be_code(&self) -> bool {
        let line = last_line(self.before);
        let path = line.rsplit([' ', '\t']).next().unwrap_or(line);
        let is_property = matches!(self.setting, Setting::Line(_))
            && path.ends_with('.')
            && !["self.", "this."].iter().any(|object| path.starts_with(object));
        let is_first_of_several = self.head().split_once(';').is_some_and(|(value, rest)| {
            !value.contains(' ') && starts_with_option(rest.as_bytes())
        });
        self.is_tight()
            && (is_property
                || is_first_of_several
                || line.ends_with(['?', '&'])
                || line.ends_with("--")
                || line.trim_ascii_end().ends_with(';'))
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
            _ if self.ends_string => start..start,
            [quote @ (b'"' | b'\''), second, third, ..] if [second, third] == [quote; 2] => {
                let inner = &self.text[start + 3..];
                start + 3
                    ..start + 3 + inner.find(&self.text[start..start + 3]).unwrap_or(inner.len())
            }
            // What follows this quote shows that it closes a string, perhaps from an earlier line.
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
                b';' if self.is_tight() && starts_with_option(rest) => break,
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

/// Whether `bytes` start with a connection string's next key, which may have spaces, as `User Id=` has.
fn starts_with_option(bytes: &[u8]) -> bool {
    let is_of_key = |byte: &&u8| byte.is_ascii_alphabetic() || **byte == b' ';
    let length = bytes.iter().take_while(is_of_key).count();
    length > 1 && bytes[length - 1] != b' ' && bytes.get(length) == Some(&b'=')
}

/// The marks that close an emphasis after the colon at `mark`, as in `**key:** value`.
fn emphasis_after(text: &str, mark: usize) -> &str {
    let after = &text[mark + 1..];
    let (marks, rest) = after.split_at(after.len() - after.trim_start_matches(EMPHASIS).len());
    let is_closing = marks.chars().next().is_some_and(|first| {
        let line = last_line(&text[..mark]);
        match rest.bytes().next().is_none_or(|next| next.is_ascii_whitespace()) {
            true => line.contains(first),
            false => marks == "**" && line.contains(marks),
        }
    });
    if is_closing { marks } else { "" }
}

/// The end of a text's last line, without its number.
fn last_line(text: &str) -> &str {
    let near = &text[text.ceil_char_boundary(text.len().saturating_sub(LOOK_BYTES_MAX))..];
    without_number(near.rsplit('\n').next().unwrap_or(near))
}

fn setting_after(before: &str) -> Setting {
    let line = last_line(before)
        .trim_end_matches(|letter: char| letter.is_alphanumeric() || "._".contains(letter));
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
