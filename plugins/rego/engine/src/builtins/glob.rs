//! `glob.*`. A glob is matched as a regular expression, so that none takes exponential time.

use std::{iter::Peekable, rc::Rc, str::Chars};

use super::{
    Builtin, Operand, Operands, builtin, ok,
    regex::{self, Pattern, literal},
};
use crate::Value;

pub const BUILTINS: &[Builtin] = &[
    builtin("glob.match", 3, |args, _| {
        ok(compile(args.at(0).string()?, args.at(1))?.is_match(args.at(2).string()?))
    }),
    builtin("glob.quote_meta", 1, |args, _| {
        let mut quoted = String::new();
        for letter in args.at(0).string()?.chars() {
            quoted.extend("*?\\[]{}".contains(letter).then_some('\\').into_iter().chain([letter]));
        }
        ok(quoted)
    }),
];

pub fn compile(glob: &str, delimiters: Operand) -> Result<Rc<Pattern>, String> {
    let any_letter = not_delimiter(delimiters)?;
    let (mut letters, mut source, mut depth) = (glob.chars().peekable(), String::new(), 0);
    while let Some(letter) = letters.next() {
        source += &match letter {
            '\\' => letters.next().map(literal).unwrap_or_default(),
            '*' if letters.next_if_eq(&'*').is_some() => ".*".into(),
            '*' => format!("{any_letter}*"),
            '?' => any_letter.clone(),
            '[' => class(&mut letters).ok_or(
                "the glob is not valid: a class is one range, as `[a-z]`, or a list, as `[abc]`",
            )?,
            '{' => {
                depth += 1;
                "(?:".into()
            }
            ',' if depth > 0 => "|".into(),
            '}' if depth > 0 => {
                depth -= 1;
                ")".into()
            }
            _ => literal(letter),
        };
    }
    regex::compile(&format!("(?s)^{source}{}$", ")".repeat(depth)))
}

fn not_delimiter(delimiters: Operand) -> Result<String, String> {
    if *delimiters.value == Value::Null {
        return Ok(".".into());
    }
    let mut class = String::new();
    for delimiter in delimiters.array()? {
        let mut letters = delimiters.member(delimiter).string()?.chars();
        let (Some(letter), None) = (letters.next(), letters.next()) else {
            return Err("each delimiter must be one character".into());
        };
        class += &literal(letter);
    }
    Ok(format!("[^{}]", if class.is_empty() { "." } else { &class }))
}

fn class(letters: &mut Peekable<Chars>) -> Option<String> {
    let mut class = String::from(if letters.next_if_eq(&'!').is_some() { "[^" } else { "[" });
    let mut letter = letters.next().filter(|first| *first != ']')?;
    if letters.next_if_eq(&'-').is_some() {
        let last = letters.next().filter(|last| letter <= *last)?;
        letters.next_if_eq(&']')?;
        return Some(format!("{class}{}-{}]", literal(letter), literal(last)));
    }
    while letter != ']' {
        class += &literal(if letter == '\\' { letters.next()? } else { letter });
        letter = letters.next()?;
    }
    Some(class + "]")
}
