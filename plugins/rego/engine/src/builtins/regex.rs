//! `regex.*`, and the cache of compiled patterns.

mod globs;
mod syntax;

use std::{cell::RefCell, collections::BTreeMap, rc::Rc};

use regex_automata::{meta::Regex, util::captures::Captures};
pub use syntax::literal;

use super::{Answer, Builtin, Operands, builtin, ok};
use crate::Value;

pub const BUILTINS: &[Builtin] = &[
    builtin("regex.match", 2, |args, _| is_match(args)),
    builtin("re_match", 2, |args, _| is_match(args)),
    builtin("regex.is_valid", 1, |args, _| {
        ok(args[0].as_str().is_some_and(|text| compile(text).is_ok()))
    }),
    builtin("regex.split", 2, |args, _| split(args)),
    builtin("regex.find_n", 3, |args, _| {
        let (pattern, text) = (compile(args.at(0).string()?)?, args.at(1).string()?);
        let found = pattern.regex.find_iter(text).take(limit(args)?);
        ok(Value::array(found.map(|found| &text[found.range()])))
    }),
    builtin("regex.find_all_string_submatch_n", 3, |args, _| {
        let (pattern, text) = (compile(args.at(0).string()?)?, args.at(1).string()?);
        let groups = |found: Captures| {
            Value::array(found.iter().map(|span| span.map_or("", |span| &text[span])))
        };
        ok(Value::array(pattern.regex.captures_iter(text).take(limit(args)?).map(groups)))
    }),
    builtin("regex.globs_match", 2, |args, _| {
        ok(globs::overlap(args.at(0).string()?, args.at(1).string()?)?)
    }),
    builtin("regex.replace", 3, |args, _| replace(args)),
    builtin("regex.template_match", 4, |args, _| {
        let pattern = template(args.at(0).string()?, args.at(2).string()?, args.at(3).string()?)?;
        ok(pattern.is_match(args.at(1).string()?))
    }),
];

/// Patterns that come from data or arguments must not fill the memory.
const CACHED_MAX: usize = 4_096;

thread_local! {
    /// What is compiled while a policy loads is in the snapshot that each call starts from.
    static CACHE: RefCell<BTreeMap<String, Rc<Pattern>>> = const { RefCell::new(BTreeMap::new()) };
}

pub struct Pattern {
    regex: Regex,
    /// Each group's, from the first.
    names: Vec<String>,
}

impl Pattern {
    pub fn is_match(&self, text: &str) -> bool {
        self.regex.is_match(text)
    }
}

/// `source` has Go's syntax.
pub fn compile(source: &str) -> Result<Rc<Pattern>, String> {
    if let Some(known) = CACHE.with_borrow(|cache| cache.get(source).cloned()) {
        return Ok(known);
    }
    let invalid = |problem: &str| format!("the regular expression is not valid: {problem}");
    let (translated, names) = syntax::translate(source).map_err(invalid)?;
    let regex = Regex::new(&translated).map_err(|error| match error.syntax_error() {
        // Above its last line, the error quotes the translation.
        Some(error) => invalid(error.to_string().rsplit("error: ").next().unwrap_or_default()),
        None => invalid("it is too large"),
    })?;
    let pattern = Rc::new(Pattern { regex, names });
    CACHE.with_borrow_mut(|cache| {
        if cache.len() < CACHED_MAX {
            cache.insert(source.into(), pattern.clone());
        }
    });
    Ok(pattern)
}

/// `template` is literal text, but for regular expressions between `open` and `close`.
pub fn template(template: &str, open: &str, close: &str) -> Result<Rc<Pattern>, String> {
    let (&[open], &[close]) = (open.as_bytes(), close.as_bytes()) else {
        return Err("each delimiter must be one ASCII character".into());
    };
    let unbalanced = "the template's delimiters are not balanced";
    let (mut source, mut depth, mut start) = (String::from("^"), 0_usize, 0);
    for (at, letter) in template.char_indices() {
        if letter == open.into() {
            start = if depth == 0 { at + 1 } else { start };
            depth += 1;
        } else if letter == close.into() {
            depth = depth.checked_sub(1).ok_or(unbalanced)?;
            if depth == 0 {
                source.extend(["(", &template[start..at], ")"]);
            }
        } else if depth == 0 {
            source += &literal(letter);
        }
    }
    if depth == 0 { compile(&(source + "$")) } else { Err(unbalanced.into()) }
}

fn is_match(args: &[Value]) -> Answer {
    ok(compile(args.at(0).string()?)?.is_match(args.at(1).string()?))
}

fn limit(args: &[Value]) -> Result<usize, String> {
    Ok(args.at(2).index()?.try_into().unwrap_or(usize::MAX))
}

/// An empty match at either end makes no empty piece there.
fn split(args: &[Value]) -> Answer {
    let (source, text) = (args.at(0).string()?, args.at(1).string()?);
    let pattern = compile(source)?;
    let (mut pieces, mut start, mut last_match) = (Vec::new(), 0, 0);
    for found in pattern.regex.find_iter(text) {
        if found.end() != 0 {
            pieces.push(&text[start..found.start()]);
        }
        (last_match, start) = (found.start(), found.end());
    }
    if last_match != text.len() || (text.is_empty() && !source.is_empty()) {
        pieces.push(&text[start..]);
    }
    ok(Value::array(pieces))
}

fn replace(args: &[Value]) -> Answer {
    let (text, pattern) = (args.at(0).string()?, compile(args.at(1).string()?)?);
    let replacement = args.at(2).string()?;
    let (mut out, mut copied) = (String::new(), 0);
    for groups in pattern.regex.captures_iter(text) {
        let Some(found) = groups.get_match() else { continue };
        out += &text[copied..found.start()];
        copied = found.end();
        expand(&mut out, replacement, &|name| {
            let span = match name.parse::<usize>() {
                Ok(index) if name == "0" || !name.starts_with('0') => groups.get_group(index),
                _ => {
                    let mut named = (1..).zip(&pattern.names).filter(|(_, known)| *known == name);
                    named.find_map(|(index, _)| groups.get_group(index))
                }
            };
            span.map_or("", |span| &text[span])
        });
    }
    ok(out + &text[copied..])
}

/// Fills in `$1`, `$name` and `${name}`.
fn expand<'a>(out: &mut String, mut replacement: &str, group: &dyn Fn(&str) -> &'a str) {
    while let Some((before, after)) = replacement.split_once('$') {
        out.push_str(before);
        let braced = after.strip_prefix('{');
        let inner = braced.unwrap_or(after);
        let rest =
            inner.trim_start_matches(|letter: char| letter.is_alphanumeric() || letter == '_');
        let name = &inner[..inner.len() - rest.len()];
        replacement = match if braced.is_some() { rest.strip_prefix('}') } else { Some(rest) } {
            Some(rest) if !name.is_empty() => {
                out.push_str(group(name));
                rest
            }
            _ => {
                out.push('$');
                after.strip_prefix('$').unwrap_or(after)
            }
        };
    }
    out.push_str(replacement);
}
