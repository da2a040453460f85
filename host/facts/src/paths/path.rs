//! An absolute path, whose components may be globs.

use std::fmt;

use super::glob::{Glob, Token};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Part {
    Name(String),
    Glob(Glob),
    /// `**`: any number of components.
    Deep,
}

/// It may hold `..` until it is resolved or normalised.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Path(pub Vec<Part>);

impl Part {
    pub fn parent() -> Self {
        Self::Name("..".into())
    }

    pub fn is_parent(&self) -> bool {
        matches!(self, Self::Name(name) if name == "..")
    }

    /// Whether it is a glob such as `*`, `.*` or `*.*`, which picks out no name.
    pub fn is_everything(&self) -> bool {
        let picks = |token: &Token| matches!(token, Token::Char(c) if *c != '.');
        match self {
            Self::Name(_) => false,
            Self::Glob(glob) => !glob.tokens.iter().any(picks),
            Self::Deep => true,
        }
    }

    /// `is_wild` says whether the character at an offset has its meaning in a glob.
    fn parse(text: &str, dots: bool, is_wild: impl Fn(usize) -> bool) -> Self {
        if text == "**" && is_wild(0) && is_wild(1) {
            return Self::Deep;
        }
        if !text.match_indices(['*', '?', '[']).any(|(at, _)| is_wild(at)) {
            return Self::Name(text.into());
        }
        let class_end = text.rmatch_indices(']').map(|(at, _)| at).find(|at| is_wild(*at));
        let (mut tokens, mut skip_to) = (Vec::new(), 0);
        for (at, c) in text.char_indices() {
            match (c, class_end) {
                _ if at < skip_to => {}
                ('*', _) if is_wild(at) => tokens.push(Token::Star),
                ('?', _) if is_wild(at) => tokens.push(Token::One),
                // Wide enough for any class in any locale, and for the brackets themselves,
                // which stay if nothing matches.
                ('[', Some(end)) if is_wild(at) && end > at + 1 => {
                    let plain_end =
                        text[at + 1..].find(|c: char| !c.is_alphanumeric() && !"-_.".contains(c));
                    let plain_end = plain_end.map(|length| at + 1 + length).filter(|close| {
                        *close > at + 1 && text.as_bytes()[*close] == b']' && is_wild(*close)
                    });
                    tokens.extend([Token::One, Token::Star]);
                    skip_to = plain_end.unwrap_or(end) + 1;
                }
                _ => tokens.push(Token::Char(c)),
            }
        }
        if tokens.iter().all(|token| matches!(token, Token::Char(_))) {
            return Self::Name(text.into());
        }
        Self::Glob(Glob { tokens, dots })
    }
}

impl Path {
    pub fn literal(text: &str) -> Self {
        Self::default().join(text)
    }

    pub fn join(&self, text: &str) -> Self {
        self.join_glob(text, false, |_| false)
    }

    pub fn join_glob(&self, text: &str, dots: bool, is_wild: impl Fn(usize) -> bool) -> Self {
        let mut parts = if text.starts_with('/') { Vec::new() } else { self.0.clone() };
        let mut offset = 0;
        for component in text.split('/') {
            if !matches!(component, "" | ".") {
                parts.push(Part::parse(component, dots, |at| is_wild(offset + at)));
            }
            offset += component.len() + 1;
        }
        Self(parts)
    }

    pub fn with(mut self, part: Part) -> Self {
        self.0.push(part);
        self
    }

    /// Takes `..` by its spelling, as if there were no links.
    pub fn normalised(&self) -> Self {
        let mut path = Self::default();
        self.0.iter().for_each(|part| path.step(part.clone()));
        path
    }

    pub fn step(&mut self, part: Part) {
        if !part.is_parent() {
            if part != Part::Deep || self.0.last() != Some(&Part::Deep) {
                self.0.push(part);
            }
        } else if self.0.pop() == Some(Part::Deep) {
            // `**` may have stood for nothing.
            self.0.pop();
            self.step(Part::Deep);
        }
    }

    pub fn is_glob(&self) -> bool {
        self.0.iter().any(|part| !matches!(part, Part::Name(_)))
    }

    pub fn starts_with(&self, base: &Path) -> bool {
        self.0.starts_with(&base.0)
    }

    /// About its length as text.
    pub fn size(&self) -> usize {
        let size = |part: &Part| match part {
            Part::Name(name) => name.len() + 1,
            Part::Glob(glob) => glob.tokens.len() + 1,
            Part::Deep => 3,
        };
        self.0.iter().map(size).sum()
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_empty() {
            return f.write_str("/");
        }
        self.0.iter().try_for_each(|part| match part {
            Part::Name(name) => write!(f, "/{name}"),
            Part::Deep => f.write_str("/**"),
            Part::Glob(glob) => {
                let spell = |token: &Token| match token {
                    Token::Char(c) => *c,
                    Token::One => '?',
                    Token::Star => '*',
                };
                write!(f, "/{}", glob.tokens.iter().map(spell).collect::<String>())
            }
        })
    }
}
