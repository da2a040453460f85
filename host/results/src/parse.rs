//! Finds the JSON in a text, and keeps each value's position.
//!
//! A strict parser would not do. Tools cut their output short, wrap it in prose and write `NaN`, and a
//! field must be found all the same. So this one keeps what it has read when it meets a mistake.

use std::ops::Range;

use memchr::{memchr2, memchr3};

use crate::{
    escapes::unescape,
    text::{Kind, Member, Node, Quoted, Text},
};

/// Every search recurses through objects and arrays.
pub const DEPTH_MAX: usize = 128;
/// Each string within a string is a copy of its text.
pub const STRING_DEPTH_MAX: usize = 16;

/// A value takes far more memory than the two bytes that it may be written in.
pub const VALUES_MAX: usize = 250_000;

/// The limit above that a text is past.
#[derive(Clone, Copy, Debug)]
pub enum Limit {
    Depth,
    Values,
}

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
    /// How many brackets that broken pieces opened have not been closed since.
    unclosed: usize,
    /// How many values the whole result has so far.
    values: &'a mut usize,
    /// The entries of the open lists, so that each list is allocated once and with no room to spare.
    members: Vec<Member>,
    items: Vec<Node>,
}

/// Adds the text's values to the count in `values`.
pub fn parse(source: String, values: &mut usize) -> Result<Text, Limit> {
    parse_at(source, Depth::default(), values)
}

fn parse_at(source: String, depth: Depth, values: &mut usize) -> Result<Text, Limit> {
    let mut parser = Parser {
        source: &source,
        at: 0,
        depth,
        is_broken: false,
        unclosed: 0,
        values,
        members: Vec::new(),
        items: Vec::new(),
    };
    let (mut nodes, mut is_json) = (Vec::new(), true);
    while let Some(skipped) = memchr3(b'{', b'[', b'"', &source.as_bytes()[parser.at..]) {
        let start = parser.at + skipped;
        is_json = is_json && is_blank(&source[parser.at..start]);
        if parser.unclosed > 0 {
            let closed = source[parser.at..start].matches(['}', ']']).count();
            parser.unclosed = parser.unclosed.saturating_sub(closed);
        }
        let is_within = parser.unclosed > 0;
        (parser.at, parser.is_broken) = (start, false);
        let is_quote = parser.peek() == Some(b'"');
        let node = if is_quote { parser.quotation()? } else { parser.value()? };
        is_json &= !parser.is_broken;
        if parser.is_broken && parser.at > start + 1 && source.as_bytes()[parser.at - 1] == b'"' {
            // In prose, the quote that seemed to close one string may open the next.
            parser.at -= 1;
        }
        nodes.extend(node.map(|node| Node { is_adrift: is_within || is_quote, ..node }));
    }
    is_json = is_json && !nodes.is_empty() && is_blank(&source[parser.at..]);
    nodes.shrink_to_fit();
    Ok(Text { source, nodes, is_json })
}

fn is_blank(text: &str) -> bool {
    text.trim_start_matches('\u{feff}').trim_ascii().is_empty()
}

impl Parser<'_> {
    /// Reads a string outside any object or array. It matters if it is a key, or if it has escapes.
    fn quotation(&mut self) -> Result<Option<Node>, Limit> {
        let start = self.at;
        let quoted = self.string()?;
        let end = self.at;
        let kind = if self.take(b':') {
            self.value()?.map(|value| Kind::Object(vec![Member { key: quoted, value }]))
        } else if start == 0 && self.peek().is_none() {
            return self.node(start..end, Some(Kind::String(quoted)));
        } else {
            self.at = end;
            quoted.unescaped.is_some().then_some(Kind::String(quoted))
        };
        self.is_broken = true;
        self.node(start..self.at, kind)
    }

    fn value(&mut self) -> Result<Option<Node>, Limit> {
        let first = self.next_token();
        let start = self.at;
        let kind = match first {
            Some(b'{') => {
                Some(Kind::Object(self.list(b'}', Self::member, |own| &mut own.members)?))
            }
            Some(b'[') => Some(Kind::Array(self.list(b']', Self::value, |own| &mut own.items)?)),
            Some(b'"') => Some(Kind::String(self.string()?)),
            _ => self.literal(),
        };
        self.is_broken |= kind.is_none();
        self.node(start..self.at, kind)
    }

    fn node(&mut self, span: Range<usize>, kind: Option<Kind>) -> Result<Option<Node>, Limit> {
        *self.values += usize::from(kind.is_some());
        if *self.values > VALUES_MAX {
            return Err(Limit::Values);
        }
        Ok(kind.map(|kind| Node { span, kind, is_broken: self.is_broken, is_adrift: false }))
    }

    fn member(&mut self) -> Result<Option<Member>, Limit> {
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
        entry: fn(&mut Self) -> Result<Option<T>, Limit>,
        open: fn(&mut Self) -> &mut Vec<T>,
    ) -> Result<Vec<T>, Limit> {
        if self.depth.containers == DEPTH_MAX {
            return Err(Limit::Depth);
        }
        self.depth.containers += 1;
        self.at += 1;
        let first = open(self).len();
        while !self.is_broken && !self.take(close) {
            let next = entry(self)?;
            open(self).extend(next);
            self.is_broken = self.is_broken || !(self.take(b',') || self.peek() == Some(close));
        }
        self.depth.containers -= 1;
        self.unclosed += usize::from(self.is_broken);
        Ok(open(self).drain(first..).collect())
    }

    /// A string that is never closed runs to the end of the text.
    fn string(&mut self) -> Result<Quoted, Limit> {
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

    fn inner_text(&mut self, escaped: &str) -> Result<Box<Text>, Limit> {
        if self.depth.strings == STRING_DEPTH_MAX {
            return Err(Limit::Depth);
        }
        let depth = Depth { strings: self.depth.strings + 1, ..self.depth };
        parse_at(unescape(escaped), depth, self.values).map(Box::new)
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
