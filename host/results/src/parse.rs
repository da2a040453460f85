//! Finds the JSON in a text, and keeps each value's position.
//!
//! A strict parser would not do. Tools cut their output short, wrap it in prose and write `NaN`, and a
//! field must be found all the same. So this one keeps what it has read when it meets a mistake.

use memchr::{memchr2, memchr3};

use crate::{
    escapes::unescape,
    text::{Kind, Member, Node, Quoted, Text},
};

/// Every search recurses through objects and arrays.
pub const DEPTH_MAX: usize = 128;
/// Each string within a string is a copy of its text.
pub const STRING_DEPTH_MAX: usize = 16;

/// The text nests past one of the limits above.
#[derive(Debug)]
pub struct TooDeep;

#[derive(Clone, Copy, Default)]
struct Depth {
    containers: usize,
    strings: usize,
}

struct Parser<'a> {
    source: &'a str,
    at: usize,
    depth: Depth,
    /// The piece of JSON that is being read has a mistake at `at`.
    is_broken: bool,
}

pub fn parse(source: String) -> Result<Text, TooDeep> {
    parse_at(source, Depth::default())
}

fn parse_at(source: String, depth: Depth) -> Result<Text, TooDeep> {
    let mut parser = Parser { source: &source, at: 0, depth, is_broken: false };
    let (mut nodes, mut is_json) = (Vec::new(), true);
    while let Some(skipped) = memchr3(b'{', b'[', b'"', &source.as_bytes()[parser.at..]) {
        let start = parser.at + skipped;
        is_json = is_json && is_blank(&source[parser.at..start]);
        (parser.at, parser.is_broken) = (start, false);
        let is_quote = parser.peek() == Some(b'"');
        let node = if is_quote { parser.quotation()? } else { parser.value()? };
        is_json &= !parser.is_broken;
        if parser.is_broken && parser.at > start + 1 && source.as_bytes()[parser.at - 1] == b'"' {
            // In prose, the quote that seemed to close one string may open the next.
            parser.at -= 1;
        }
        nodes.extend(node);
    }
    is_json = is_json && !nodes.is_empty() && is_blank(&source[parser.at..]);
    Ok(Text { source, nodes, is_json })
}

fn is_blank(text: &str) -> bool {
    text.trim_start_matches('\u{feff}').trim_ascii().is_empty()
}

impl Parser<'_> {
    /// Reads a string outside any object or array. It matters if it is a key, or if it has escapes.
    fn quotation(&mut self) -> Result<Option<Node>, TooDeep> {
        let start = self.at;
        let quoted = self.string()?;
        let end = self.at;
        let kind = if self.take(b':') {
            self.value()?.map(|value| Kind::Object(vec![Member { key: quoted, value }]))
        } else if start == 0 && self.peek().is_none() {
            return Ok(Some(Node { span: start..end, kind: Kind::String(quoted) }));
        } else {
            self.at = end;
            quoted.unescaped.is_some().then_some(Kind::String(quoted))
        };
        self.is_broken = true;
        Ok(kind.map(|kind| Node { span: start..self.at, kind }))
    }

    fn value(&mut self) -> Result<Option<Node>, TooDeep> {
        let first = self.next_token();
        let start = self.at;
        let kind = match first {
            Some(b'{') => Some(Kind::Object(self.list(b'}', Self::member)?)),
            Some(b'[') => Some(Kind::Array(self.list(b']', Self::value)?)),
            Some(b'"') => Some(Kind::String(self.string()?)),
            _ => self.literal(),
        };
        self.is_broken |= kind.is_none();
        Ok(kind.map(|kind| Node { span: start..self.at, kind }))
    }

    fn member(&mut self) -> Result<Option<Member>, TooDeep> {
        if self.next_token() == Some(b'"') {
            let key = self.string()?;
            if self.take(b':') {
                return Ok(self.value()?.map(|value| Member { key, value }));
            }
        }
        self.is_broken = true;
        Ok(None)
    }

    fn list<T>(
        &mut self,
        close: u8,
        entry: fn(&mut Self) -> Result<Option<T>, TooDeep>,
    ) -> Result<Vec<T>, TooDeep> {
        if self.depth.containers == DEPTH_MAX {
            return Err(TooDeep);
        }
        self.depth.containers += 1;
        self.at += 1;
        let mut entries = Vec::new();
        while !self.is_broken && !self.take(close) {
            entries.extend(entry(self)?);
            self.is_broken = self.is_broken || !(self.take(b',') || self.peek() == Some(close));
        }
        self.depth.containers -= 1;
        Ok(entries)
    }

    /// A string that is never closed runs to the end of the text.
    fn string(&mut self) -> Result<Quoted, TooDeep> {
        let (bytes, start) = (self.source.as_bytes(), self.at + 1);
        let (mut end, mut has_escapes) = (start, false);
        loop {
            let next = bytes.get(end..).and_then(|rest| memchr2(b'"', b'\\', rest));
            end = next.map_or(bytes.len(), |skipped| end + skipped);
            if bytes.get(end) != Some(&b'\\') {
                break;
            }
            (end, has_escapes) = (end + 2, true);
        }
        self.is_broken |= end == bytes.len();
        self.at = bytes.len().min(end + 1);
        let escaped = &self.source[start..end];
        let unescaped = has_escapes.then(|| self.inner_text(escaped)).transpose()?;
        Ok(Quoted { content: start..end, unescaped })
    }

    fn inner_text(&self, escaped: &str) -> Result<Box<Text>, TooDeep> {
        if self.depth.strings == STRING_DEPTH_MAX {
            return Err(TooDeep);
        }
        let depth = Depth { strings: self.depth.strings + 1, ..self.depth };
        parse_at(unescape(escaped), depth).map(Box::new)
    }

    fn literal(&mut self) -> Option<Kind> {
        let rest = &self.source[self.at..];
        let is_part = |byte: &u8| byte.is_ascii_alphanumeric() || b"+-.".contains(byte);
        let word = &rest[..rest.bytes().take_while(is_part).count()];
        let kind = match word {
            "true" => Kind::Bool(true),
            "false" => Kind::Bool(false),
            "null" => Kind::Null,
            _ => word.parse::<f64>().map(|_| Kind::Number).ok()?,
        };
        self.at += word.len();
        Some(kind)
    }

    fn take(&mut self, mark: u8) -> bool {
        let is_next = self.next_token() == Some(mark);
        self.at += usize::from(is_next);
        is_next
    }

    fn next_token(&mut self) -> Option<u8> {
        while self.peek().is_some_and(|byte| byte.is_ascii_whitespace()) {
            self.at += 1;
        }
        self.peek()
    }

    fn peek(&self) -> Option<u8> {
        self.source.as_bytes().get(self.at).copied()
    }
}
