//! Strings, raw strings and template strings.

use super::{
    lexer::{self, Kind},
    parser::{Parsed, Parser},
};
use crate::{
    Value,
    ast::{Term, TermKind},
    json,
};

impl Parser<'_> {
    pub fn string(&mut self) -> Parsed<Value> {
        let token = self.advance();
        let inner = &token.text[1..token.text.len() - 1];
        if token.kind == Kind::RawString {
            Ok(inner.into())
        } else {
            self.unescape(inner, token.line)
        }
    }

    fn unescape(&self, text: &str, line: u32) -> Parsed<Value> {
        if !text.contains('\\') {
            return Ok(text.into());
        }
        json::parse(&format!("\"{}\"", text.replace('\t', "\\t"))).map_err(|_| {
            let remedy = "double the backslash, or use a raw string in backticks";
            self.error(line, format!("this string has an escape that JSON lacks: {remedy}"))
        })
    }

    pub fn template(&mut self) -> Parsed<TermKind> {
        let is_raw = self.token.text.ends_with('`');
        let mut parts = Vec::new();
        loop {
            let line = self.token.line;
            let (text, is_last) = self.template_text(is_raw)?;
            let text = if is_raw { text.into() } else { self.unescape(&text, line)? };
            parts.push(Term { line, kind: TermKind::Constant(text) });
            if is_last {
                return Ok(TermKind::Template(parts));
            }
            parts.push(self.expression()?);
            if !self.is_at("}") {
                return Err(self.expected("`}`"));
            }
        }
    }

    /// The text from the current token to the next `{` or the closing quote, and whether it was the
    /// quote. The parser is left after either.
    fn template_text(&mut self, is_raw: bool) -> Parsed<(String, bool)> {
        let (start, line) = (self.token.end(), self.token.line);
        let quote = if is_raw { '`' } else { '"' };
        let mut text = String::new();
        let mut characters = self.source[start..].char_indices().peekable();
        while let Some((offset, character)) = characters.next() {
            match character {
                '\\' if characters.next_if(|(_, next)| *next == '{').is_some() => text.push('{'),
                '\\' if !is_raw => {
                    text.push('\\');
                    text.extend(characters.next().map(|(_, escaped)| escaped));
                }
                '\n' if !is_raw => break,
                _ if character == '{' || character == quote => {
                    let line = line + lexer::newlines(&text);
                    self.token = lexer::scan(self.source, start + offset + 1, line);
                    return Ok((text, character == quote));
                }
                _ => text.push(character),
            }
        }
        Err(self.error(line, "a template string is not closed"))
    }
}
