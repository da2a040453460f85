//! One component of a glob, and what two of them could have in common.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Token {
    Char(char),
    One,
    Star,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Glob {
    pub tokens: Vec<Token>,
    /// Whether a wildcard can stand for a leading dot. In the shell it cannot.
    pub dots: bool,
}

/// How much of a name must be spelled out for a glob to be aimed at it.
pub const AIMED: u8 = 2;

impl Glob {
    pub fn literal(name: &str) -> Self {
        Self { tokens: name.chars().map(Token::Char).collect(), dots: true }
    }

    /// Ignores case, as some file systems do.
    pub fn could_name(&self, name: &str) -> bool {
        let fits = |own, other| match (own, other) {
            (Token::Char(a), Token::Char(b)) => a.eq_ignore_ascii_case(&b),
            _ => true,
        };
        (self.may_start_with_dot() || !name.starts_with('.'))
            && !self.differs_at_an_end_from(name)
            && self.spans(name.chars().map(Token::Char), fits)
    }

    /// The cheapest way to see that a name is not one of this glob's, as most are not.
    pub fn differs_at_an_end_from(&self, name: &str) -> bool {
        let mut characters = name.chars().map(Token::Char);
        differ(self.tokens.first(), characters.clone().next().as_ref())
            || differ(self.tokens.last(), characters.next_back().as_ref())
    }

    /// Whether every name that `other` stands for is one of this glob's.
    pub fn covers(&self, other: impl Iterator<Item = Token> + Clone) -> bool {
        self.spans(other, |own, other| own == other || (own == Token::One && other != Token::Star))
    }

    pub fn may_start_with_dot(&self) -> bool {
        self.dots || self.must_start_with_dot()
    }

    pub fn must_start_with_dot(&self) -> bool {
        self.tokens.first() == Some(&Token::Char('.'))
    }

    /// `None` if no name fits both. Otherwise how many of `pattern`'s own characters this glob
    /// spells out, up to [`AIMED`]. A leading dot counts in full, since no wildcard of the shell's gives one.
    pub fn overlap(&self, pattern: &Glob) -> Option<u8> {
        if pattern.must_start_with_dot() && !self.may_start_with_dot() {
            return None;
        }
        let (own, theirs) = (&self.tokens, &pattern.tokens);
        if differ(own.first(), theirs.first()) || differ(own.last(), theirs.last()) {
            return None;
        }
        let width = theirs.len() + 1;
        let mut best: Vec<Option<u8>> = vec![None; (own.len() + 1) * width];
        best[0] = Some(0);
        for at in 0..best.len() {
            let Some(score) = best[at] else { continue };
            let (a, b) = (own.get(at / width).copied(), theirs.get(at % width).copied());
            let mut reach = |to: usize, gain: u8| {
                best[to] = best[to].max(Some((score + gain).min(AIMED)));
            };
            match (a, b) {
                (Some(Token::Star), _) | (_, Some(Token::Star)) => {
                    a.inspect(|_| reach(at + width, 0));
                    b.inspect(|_| reach(at + 1, 0));
                }
                (Some(Token::Char(a)), Some(Token::Char(b))) if !a.eq_ignore_ascii_case(&b) => {}
                (Some(a), Some(Token::Char('.'))) => {
                    reach(at + width + 1, if at == 0 && a != Token::One { AIMED } else { 1 });
                }
                (Some(_), Some(_)) => reach(at + width + 1, 1),
                _ => {}
            }
        }
        best.last().copied().flatten()
    }

    /// The usual wildcard match: on a mismatch, the last star takes one more.
    fn spans<I>(&self, mut rest: I, fits: impl Fn(Token, Token) -> bool) -> bool
    where
        I: Iterator<Item = Token> + Clone,
    {
        let (mut at, mut star) = (0, None);
        loop {
            if self.tokens.get(at) == Some(&Token::Star) {
                at += 1;
                star = Some((at, rest.clone()));
                continue;
            }
            match (self.tokens.get(at), rest.next(), &mut star) {
                (own, None, _) => return own.is_none(),
                (Some(own), Some(other), _) if fits(*own, other) => at += 1,
                (_, _, Some((after, taken))) => {
                    taken.next();
                    (at, rest) = (*after, taken.clone());
                }
                _ => return false,
            }
        }
    }
}

fn differ(own: Option<&Token>, other: Option<&Token>) -> bool {
    matches!((own, other), (Some(Token::Char(a)), Some(Token::Char(b))) if !a.eq_ignore_ascii_case(b))
}
