//! Strings. Positions and lengths count code points.

use super::{Answer, Builtin, Operands, builtin, ok};
use crate::{Value, bytes};

pub const BUILTINS: &[Builtin] = &[
    builtin("concat", 2, |args, _| ok(args.at(1).strings()?.join(args.at(0).string()?))),
    builtin("contains", 2, |args, _| of_two(args, |text, part| text.contains(part).into())),
    builtin("startswith", 2, |args, _| of_two(args, |text, part| text.starts_with(part).into())),
    builtin("endswith", 2, |args, _| of_two(args, |text, part| text.ends_with(part).into())),
    builtin("strings.count", 2, |args, _| {
        of_two(args, |text, part| text.matches(part).count().into())
    }),
    builtin("indexof", 2, |args, _| {
        let (text, part) = (args.at(0).string()?, sought(args)?);
        ok(text.find(part).map_or(-1, |at| text[..at].chars().count() as i64))
    }),
    builtin("indexof_n", 2, |args, _| {
        let (text, part) = (args.at(0).string()?, sought(args)?);
        let starts = text.char_indices().enumerate();
        ok(Value::array(
            starts.filter(|(_, (at, _))| text[*at..].starts_with(part)).map(|(index, _)| index),
        ))
    }),
    builtin("substring", 3, |args, _| substring(args)),
    builtin("lower", 1, |args, _| ok(args.at(0).string()?.chars().map(lower).collect::<String>())),
    builtin("upper", 1, |args, _| ok(args.at(0).string()?.chars().map(upper).collect::<String>())),
    builtin("split", 2, |args, _| {
        of_two(args, |text, separator| match separator {
            "" => Value::array(text.chars().map(String::from)),
            _ => Value::array(text.split(separator)),
        })
    }),
    builtin("replace", 3, |args, _| match args.at(1).string()? {
        "" => replace(args.at(0).string()?, &[("", args.at(2).string()?)]),
        old => ok(args.at(0).string()?.replace(old, args.at(2).string()?)),
    }),
    builtin("strings.replace_n", 2, |args, _| {
        let string = |value| args.at(0).member(value).string();
        let pairs = args.at(0).object()?.iter().map(|(old, new)| Ok((string(old)?, string(new)?)));
        replace(args.at(1).string()?, &pairs.collect::<Result<Vec<_>, String>>()?)
    }),
    builtin("strings.reverse", 1, |args, _| {
        ok(args.at(0).string()?.chars().rev().collect::<String>())
    }),
    builtin("strings.any_prefix_match", 2, |args, _| {
        any_pair(args, |text, part| text.starts_with(part))
    }),
    builtin("strings.any_suffix_match", 2, |args, _| {
        any_pair(args, |text, part| text.ends_with(part))
    }),
    builtin("trim", 2, |args, _| {
        of_two(args, |text, cut| text.trim_matches(|c| cut.contains(c)).into())
    }),
    builtin("trim_left", 2, |args, _| {
        of_two(args, |text, cut| text.trim_start_matches(|c| cut.contains(c)).into())
    }),
    builtin("trim_right", 2, |args, _| {
        of_two(args, |text, cut| text.trim_end_matches(|c| cut.contains(c)).into())
    }),
    builtin("trim_prefix", 2, |args, _| {
        of_two(args, |text, cut| text.strip_prefix(cut).unwrap_or(text).into())
    }),
    builtin("trim_suffix", 2, |args, _| {
        of_two(args, |text, cut| text.strip_suffix(cut).unwrap_or(text).into())
    }),
    builtin("trim_space", 1, |args, _| ok(args.at(0).string()?.trim())),
];

fn of_two(args: &[Value], function: fn(&str, &str) -> Value) -> Answer {
    ok(function(args.at(0).string()?, args.at(1).string()?))
}

fn sought(args: &[Value]) -> Result<&str, String> {
    match args.at(1).string()? {
        "" => Err("the string to look for is empty".into()),
        part => Ok(part),
    }
}

fn substring(args: &[Value]) -> Answer {
    let (text, offset, length) = (args.at(0).string()?, args.at(1).index()?, args.at(2).index()?);
    if offset < 0 {
        return Err("the offset must not be negative".into());
    }
    let or_all = |count: i64| usize::try_from(count).unwrap_or(usize::MAX);
    ok(text.chars().skip(or_all(offset)).take(or_all(length)).collect::<String>())
}

/// Go maps one letter to one letter.
fn lower(letter: char) -> char {
    letter.to_lowercase().next().unwrap_or(letter)
}

fn upper(letter: char) -> char {
    let mut capitals = letter.to_uppercase();
    let shifted = |by| char::from_u32(u32::from(letter) + by).unwrap_or(letter);
    match (capitals.next(), capitals.next(), letter) {
        (Some(capital), None, _) => capital,
        // Greek with an iota beneath has a single capital as well as a pair.
        (.., '\u{1f80}'..='\u{1f87}' | '\u{1f90}'..='\u{1f97}' | '\u{1fa0}'..='\u{1fa7}') => {
            shifted(8)
        }
        (.., '\u{1fb3}' | '\u{1fc3}' | '\u{1ff3}') => shifted(9),
        _ => letter,
    }
}

/// In one pass, in which the first pair that matches at a byte wins.
fn replace(text: &str, pairs: &[(&str, &str)]) -> Answer {
    let (mut rest, mut out) = (text.as_bytes(), Vec::new());
    let between = pairs.iter().find(|(old, _)| old.is_empty()).map_or("", |(_, new)| new);
    loop {
        out.extend(between.bytes());
        let matches =
            |(old, _): &&(&str, &str)| !old.is_empty() && rest.starts_with(old.as_bytes());
        let (length, new) = match pairs.iter().find(matches) {
            Some((old, new)) => (old.len(), new.as_bytes()),
            None if rest.is_empty() => return ok(bytes::to_text(&out)),
            None => (1, &rest[..1]),
        };
        out.extend(new);
        rest = &rest[length..];
    }
}

fn any_pair(args: &[Value], holds: fn(&str, &str) -> bool) -> Answer {
    let strings = |index: usize| match args[index].as_str() {
        Some(only) => Ok(vec![only]),
        None => args.at(index).strings(),
    };
    let (texts, parts) = (strings(0)?, strings(1)?);
    ok(texts.iter().any(|text| parts.iter().any(|part| holds(text, part))))
}
