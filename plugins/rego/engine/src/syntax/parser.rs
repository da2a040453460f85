//! The parser's place in the source, and what every part of the grammar needs.

use std::collections::BTreeMap;

use super::lexer::{self, Kind, Token};
use crate::{Error, Location};

/// Every later pass recurses over the tree, on a small stack.
const NESTING_MAX: usize = 100;

const KEYWORDS: [&str; 11] =
    ["as", "default", "else", "false", "import", "not", "null", "package", "some", "true", "with"];
/// In v0 these are keywords only once they are imported.
pub const V1_KEYWORDS: [&str; 4] = ["contains", "every", "if", "in"];

pub type Parsed<T> = Result<T, Error>;

pub struct Parser<'a> {
    pub file: usize,
    pub source: &'a str,
    pub token: Token<'a>,
    pub is_v0: bool,
    pub imported_keywords: Vec<&'static str>,
    pub has_future_not: bool,
    pub nesting: usize,
    /// First readings that failed, by offset. Trying them again would take exponential time.
    failures: BTreeMap<usize, Error>,
    /// Unions within unions are read exponentially often, so this is bounded too.
    rereads: usize,
}

impl<'a> Parser<'a> {
    pub fn new(file: usize, source: &'a str, is_v0: bool) -> Self {
        Self {
            file,
            source,
            token: lexer::scan(source, 0, 1),
            is_v0,
            imported_keywords: if is_v0 { Vec::new() } else { V1_KEYWORDS.to_vec() },
            has_future_not: false,
            nesting: 0,
            failures: BTreeMap::new(),
            rereads: 0,
        }
    }

    /// Moves on, and returns the token that was current.
    pub fn advance(&mut self) -> Token<'a> {
        let token = self.token;
        let inner_lines =
            if token.kind == Kind::RawString { lexer::newlines(token.text) } else { 0 };
        self.token = lexer::scan(self.source, token.end(), token.line + inner_lines);
        token
    }

    pub fn is_followed_by(&self, character: char) -> bool {
        self.source[self.token.end()..].starts_with(character)
    }

    /// A keyword that starts a reference, as in `default.limit`, is only a name.
    pub fn is_at_keyword(&self) -> bool {
        let word = &self.token.text;
        self.token.kind == Kind::Word
            && (KEYWORDS.contains(word) || self.imported_keywords.contains(word))
            && !self.is_followed_by('.')
    }

    /// Whether the current token is this symbol or keyword.
    pub fn is_at(&self, text: &str) -> bool {
        self.token.text == text && (self.token.kind == Kind::Symbol || self.is_at_keyword())
    }

    pub fn accept(&mut self, text: &str) -> bool {
        let is_there = self.is_at(text);
        if is_there {
            self.advance();
        }
        is_there
    }

    pub fn expect(&mut self, text: &str) -> Parsed<()> {
        if self.accept(text) { Ok(()) } else { Err(self.expected(&format!("`{text}`"))) }
    }

    pub fn name(&mut self, what: &str) -> Parsed<String> {
        let is_function = self.token.text == "contains" && self.is_followed_by('(');
        if self.token.kind != Kind::Word || (self.is_at_keyword() && !is_function) {
            return Err(self.expected(what));
        }
        Ok(self.advance().text.into())
    }

    pub fn error(&self, line: u32, message: impl Into<String>) -> Error {
        Location { file: self.file, line }.error(message)
    }

    pub fn expected(&self, what: &str) -> Error {
        let Token { kind, text, mut line, .. } = self.token;
        let found = match kind {
            Kind::End => {
                line = 1 + lexer::newlines(self.source.trim_end());
                "the end of the file".into()
            }
            Kind::Invalid(problem) => problem.into(),
            Kind::String | Kind::RawString | Kind::TemplateStart => "a string".into(),
            Kind::Word if self.is_at_keyword() => format!("the keyword `{text}`"),
            Kind::Symbol if text == "'" => "`'`: strings take double quotes".into(),
            Kind::Symbol if !text.bytes().all(|byte| byte.is_ascii_graphic()) => {
                format!("the character {}", text.escape_unicode())
            }
            _ => format!("`{text}`"),
        };
        self.error(line, format!("expected {what}, but found {found}"))
    }

    /// Counts one more level of the tree. The caller restores `nesting`.
    pub fn deepen(&mut self) -> Parsed<()> {
        self.nesting += 1;
        if self.nesting > NESTING_MAX {
            let message = format!("an expression is nested more than {NESTING_MAX} deep");
            return Err(self.error(self.token.line, message));
        }
        Ok(())
    }

    /// Tries the first of two readings of what follows, and goes back if it fails.
    pub fn attempt<T>(&mut self, read: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        let (token, nesting) = (self.token, self.nesting);
        if let Some(error) = self.failures.get(&token.start) {
            return Err(error.clone());
        }
        read(self).inspect_err(|error| {
            (self.token, self.nesting) = (token, nesting);
            self.failures.insert(token.start, error.clone());
        })
    }

    /// Reads `[a | b, c]` from `start` as a list that holds a union, since it is no comprehension.
    /// If it is neither, the comprehension's `error` is the one to report.
    pub fn reread<T>(
        &mut self,
        start: Token<'a>,
        error: Error,
        read: impl FnOnce(&mut Self) -> Parsed<T>,
    ) -> Parsed<T> {
        self.rereads += 1;
        if self.rereads > self.source.len() {
            return Err(error);
        }
        self.token = start;
        read(self).map_err(|_| error)
    }
}
