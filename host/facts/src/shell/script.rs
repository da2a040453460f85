//! A lexed script, and its syntax tree.

use std::{collections::BTreeMap, sync::Arc};

use brush_parser::{ParserOptions, SourcePosition, SourceSpan, Token, ast};

/// Bounds the grammar's recursion. The true nesting is checked on the tree.
const OPENERS_MAX: usize = 512;
const STACK_FOR_AN_OPENER: usize = 48 << 10;
/// The grammar reads the last branch of a `case` twice, so each nested one doubles its time.
const CASES_MAX: u32 = 6;
const OPENERS: [&str; 12] =
    ["(", "{", "!", "[[", "if", "for", "while", "until", "case", "coproc", "function", "elif"];

#[derive(Default)]
pub struct Script {
    pub tokens: Vec<Token>,
    /// The words, by start position. A token holds only as much of its word as the grammar needs.
    pub words: BTreeMap<usize, Word>,
    /// Why bash may read it differently.
    pub flaw: Option<&'static str>,
}

#[derive(Default)]
pub struct Word(pub Vec<Piece>);

pub enum Piece {
    Bare(String),
    Quoted(String),
    /// A variable or a sum, with the substitutions inside it.
    Unknown {
        spelling: String,
        inner: Word,
    },
    Substitution {
        spelling: String,
        script: Script,
        quoted: bool,
    },
    /// `<(…)`, or `>(…)` if it `reads` what the command writes.
    Process {
        script: Script,
        reads: bool,
    },
}

impl Script {
    pub fn push_operator(&mut self, text: &str, start: usize, end: usize) {
        self.tokens.push(Token::Operator(text.into(), span(start, end)));
    }

    pub fn push_word(&mut self, word: Word, start: usize, end: usize) {
        self.tokens.push(Token::Word(word.for_grammar(), span(start, end)));
        self.words.insert(start, word);
    }

    pub fn word(&self, word: &ast::Word) -> Option<&Word> {
        self.words.get(&word.loc.as_ref()?.start.index)
    }

    /// The work that parsing may take, or `None` if it is past the limits.
    pub fn parsing_work(&self) -> Option<usize> {
        let cases = self.count(&["case"]) as u32;
        (self.count(&OPENERS) <= OPENERS_MAX && cases <= CASES_MAX)
            .then(|| (self.tokens.len() * 8) << cases)
    }

    /// Gives `then` the tree, on a stack deep enough to build it and to drop it.
    pub fn parsed<T>(&self, then: impl FnOnce(Option<&ast::Program>) -> T) -> T {
        let stack = (self.count(&OPENERS) + 4) * STACK_FOR_AN_OPENER + self.tokens.len() * 256;
        stacker::maybe_grow(stack, 2 * stack, || {
            then(brush_parser::parse_tokens(&self.tokens, &ParserOptions::default()).ok().as_ref())
        })
    }

    fn count(&self, texts: &[&str]) -> usize {
        self.tokens.iter().filter(|token| texts.contains(&token.to_str())).count()
    }
}

impl Word {
    pub fn push_bare(&mut self, c: char) {
        match self.0.last_mut() {
            Some(Piece::Bare(text)) => text.push(c),
            _ => self.0.push(Piece::Bare(c.into())),
        }
    }

    pub fn push_quoted(&mut self, more: &str) {
        match self.0.last_mut() {
            Some(Piece::Quoted(text)) => text.push_str(more),
            _ => self.0.push(Piece::Quoted(more.into())),
        }
    }

    pub fn bare(&self) -> Option<&str> {
        match self.0.as_slice() {
            [Piece::Bare(text)] => Some(text),
            _ => None,
        }
    }

    /// Reserved words, tests and descriptors stay. Any other word is just a word or an assignment.
    fn for_grammar(&self) -> String {
        let assigns = match self.0.first() {
            Some(Piece::Bare(text)) => text
                .split_once('=')
                .is_some_and(|(name, _)| is_name(name.strip_suffix('+').unwrap_or(name))),
            _ => false,
        };
        match self.bare() {
            _ if assigns => "a=b".into(),
            // The grammar backtracks without bound over the brackets of a regular expression.
            Some("=~") => "==".into(),
            Some(text @ ("{" | "}" | "!" | "[[" | "]]" | "=" | "==" | "!=")) => text.into(),
            Some(text)
                if text.len() <= 8
                    && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '-') =>
            {
                text.into()
            }
            _ => "_".into(),
        }
    }
}

pub fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| !c.is_ascii_digit())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

fn span(start: usize, end: usize) -> SourceSpan {
    let at = |index| Arc::new(SourcePosition { index, line: 1, column: index + 1 });
    SourceSpan { start: at(start), end: at(end) }
}
