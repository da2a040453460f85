//! Brace expansion: `a{b,c}` is two words.

use crate::analysis::Analysis;

const WORDS_MAX: usize = 256;
const BRACES_MAX: usize = 32;

/// A character, and whether it is unquoted.
pub type Letter = (char, bool);

const OPEN: Letter = ('{', true);
const CLOSE: Letter = ('}', true);
const COMMA: Letter = (',', true);
const DOT: Letter = ('.', true);

/// For a pattern that a program expands by itself.
pub fn expand_braces(analysis: &mut Analysis<'_>, text: &str) -> Option<Vec<String>> {
    analysis.spend(text.len()).then_some(())?;
    let words = expand(analysis, text.chars().map(|c| (c, true)).collect());
    Some(words.iter().map(|word| word.iter().map(|(c, _)| c).collect()).collect())
}

/// Bash has rules of its own for braces that do not pair up plainly. Those are opaque.
pub fn expand(analysis: &mut Analysis<'_>, word: Vec<Letter>) -> Vec<Vec<Letter>> {
    if !may_expand(&word) {
        return vec![word];
    }
    let mut words = Vec::new();
    let is_small = word.iter().filter(|letter| **letter == OPEN).count() <= BRACES_MAX;
    if is_small && expand_into(analysis, &[], &word, &mut words).is_some() {
        return words;
    }
    analysis.opaque("its braces are unusual, or expand to too many words");
    words.push(word);
    words
}

fn may_expand(word: &[Letter]) -> bool {
    let first = word.iter().position(|letter| *letter == OPEN);
    let last = word.iter().rposition(|letter| *letter == CLOSE);
    let inside = first.zip(last).and_then(|(first, last)| word.get(first..last));
    inside.is_some_and(|inside| {
        inside.contains(&COMMA) || inside.windows(2).any(|pair| pair == [DOT, DOT])
    })
}

fn expand_into(
    analysis: &mut Analysis<'_>,
    done: &[Letter],
    rest: &[Letter],
    words: &mut Vec<Vec<Letter>>,
) -> Option<()> {
    (words.len() < WORDS_MAX && analysis.spend(done.len() + rest.len())).then_some(())?;
    let Some(open) = rest.iter().position(|letter| *letter == OPEN) else {
        words.push([done, rest].concat());
        return Some(());
    };
    let (mut depth, mut cuts) = (0, vec![open]);
    let close = (open..rest.len()).find(|at| {
        depth += i32::from(rest[*at] == OPEN) - i32::from(rest[*at] == CLOSE);
        if depth == 0 || (depth == 1 && rest[*at] == COMMA) {
            cuts.push(*at);
        }
        depth == 0
    })?;
    let choices = match cuts.len() {
        2 => sequence(&rest[open + 1..close])?,
        _ => cuts.windows(2).map(|cut| rest[cut[0] + 1..cut[1]].to_vec()).collect(),
    };
    let done = [done, &rest[..open]].concat();
    choices.iter().try_for_each(|choice| {
        expand_into(analysis, &done, &[choice, &rest[close + 1..]].concat(), words)
    })
}

fn sequence(inside: &[Letter]) -> Option<Vec<Vec<Letter>>> {
    let text: String = inside.iter().map(|(c, bare)| bare.then_some(*c)).collect::<Option<_>>()?;
    let (from, to) = text.split_once("..")?;
    let number = |text: &str| text.parse::<u8>().ok().filter(|number| number.to_string() == text);
    let (first, last, spell): (u8, u8, fn(u8) -> String) = match (from.as_bytes(), to.as_bytes()) {
        ([a @ b'a'..=b'z'], [b @ b'a'..=b'z']) | ([a @ b'A'..=b'Z'], [b @ b'A'..=b'Z']) => {
            (*a, *b, |letter| char::from(letter).into())
        }
        _ => (number(from)?, number(to)?, |number| number.to_string()),
    };
    let steps = 0..=first.abs_diff(last);
    let items = steps.map(|step| spell(if first <= last { first + step } else { first - step }));
    Some(items.map(|item| item.chars().map(|c| (c, true)).collect()).collect())
}
