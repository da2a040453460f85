//! `regex.globs_match`: whether two patterns of characters, `.`, classes, `*` and `+` can match one
//! string. OPA's search misses some that can, such as `ab*` and `a`, and so does this.

use std::{iter::Peekable, ops::RangeInclusive, str::Chars};

struct Token {
    letters: Vec<RangeInclusive<char>>,
    repeat: Option<char>,
}

/// The search recurses once for each token.
const TOKENS_MAX: usize = 500;

pub fn overlap(left: &str, right: &str) -> Result<bool, String> {
    let invalid =
        "expected at most 500 characters, dots and classes, each with at most one `*` or `+`";
    let (left, right) = (parse(left).ok_or(invalid)?, parse(right).ok_or(invalid)?);
    let is_fixed =
        |(left, right): &(&Token, &Token)| left.repeat.is_none() && right.repeat.is_none();
    // Fixed ends are settled first, but for their innermost tokens.
    let start = left.iter().zip(&right).take_while(is_fixed).count().saturating_sub(1);
    let end =
        left[start..].iter().rev().zip(right[start..].iter().rev()).take_while(is_fixed).count();
    let fronts = left.iter().zip(&right).take(start);
    let backs = left.iter().rev().zip(right.iter().rev()).take(end);
    let cut = end.saturating_sub(1);
    Ok(fronts.chain(backs).all(|(left, right)| left.meets(right))
        && search(&left[start..left.len() - cut], &right[start..right.len() - cut]))
}

impl Token {
    fn meets(&self, other: &Self) -> bool {
        let is_any = |token: &Self| token.letters == ['\0'..=char::MAX];
        let meets = |own: &RangeInclusive<char>| {
            other
                .letters
                .iter()
                .any(|range| own.start() <= range.end() && range.start() <= own.end())
        };
        is_any(self) || is_any(other) || self.letters.iter().any(meets)
    }
}

fn search(left: &[Token], right: &[Token]) -> bool {
    let ([first, rest @ ..], [other, others @ ..]) = (left, right) else {
        return left.is_empty() && right.is_empty();
    };
    match (first.repeat, other.repeat) {
        (None, None) => first.meets(other) && search(rest, others),
        (None, Some(_)) => search(right, left),
        (Some('*'), _) => absorb(first, rest, right),
        _ => {
            first.meets(other)
                && (absorb(first, rest, others) || (other.repeat.is_some() && search(rest, right)))
        }
    }
}

/// Lets `repeated` take any number of `others`, before `rest` takes over.
fn absorb(repeated: &Token, rest: &[Token], others: &[Token]) -> bool {
    for (at, other) in others.iter().enumerate() {
        if rest.first().is_some_and(|next| next.meets(other)) && search(rest, &others[at..]) {
            return true;
        }
        if !repeated.meets(other) {
            return false;
        }
    }
    rest.is_empty()
}

fn parse(pattern: &str) -> Option<Vec<Token>> {
    let (mut source, mut tokens) = (pattern.chars().peekable(), Vec::<Token>::new());
    while let Some(letter) = source.next() {
        let letters = match letter {
            ']' | '*' | '+' => return None,
            '.' => vec!['\0'..=char::MAX],
            '[' => class(&mut source)?,
            _ => vec![unescaped(letter, &mut source).map(|letter| letter..=letter)?],
        };
        let repeat = source.next_if(|next| matches!(next, '*' | '+'));
        match tokens.last_mut() {
            // OPA takes `a+a+` for `a+`.
            Some(last) if last.letters == letters && last.repeat.and(repeat).is_some() => {
                last.repeat = last.repeat.max(repeat)
            }
            _ => tokens.push(Token { letters, repeat }),
        }
    }
    (tokens.len() <= TOKENS_MAX).then_some(tokens)
}

fn unescaped(letter: char, source: &mut Peekable<Chars>) -> Option<char> {
    if letter == '\\' { source.next() } else { Some(letter) }
}

fn class(source: &mut Peekable<Chars>) -> Option<Vec<RangeInclusive<char>>> {
    let member = |source: &mut Peekable<Chars>| {
        unescaped(source.next().filter(|letter| !matches!(letter, '-' | ']'))?, source)
    };
    let mut ranges = Vec::new();
    while source.next_if_eq(&']').is_none() {
        let first = member(source)?;
        let last = if source.next_if_eq(&'-').is_some() { member(source)? } else { first };
        ranges.push((first <= last).then_some(first..=last)?);
    }
    Some(ranges)
}
