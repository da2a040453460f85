//! The keys that a test requires of a value, and those that a value has. A value that would leave
//! the test in doubt has them too.

use std::rc::Rc;

use regex_syntax::ast::{AssertionKind, Ast, parse::Parser};
use serde_json::Value;

use super::{
    key::{Key, Kind, Requirement, Root, Source, Step, common_start, number_bits, number_bytes},
    table::Table,
};
use crate::{
    expression::character,
    literal::Literal,
    spelling,
    value::{CheckKind, Misshapen, Test, Tests, WHOLE, follow},
};

/// What tests of the call's arguments require.
pub fn of_tests(tests: &Tests) -> Vec<Requirement> {
    let present = tests.0.iter().filter(|(path, test)| path != WHOLE && test.needs_value());
    let names = present.map(|(path, _)| {
        let first = path.split_once('.').map(|(first, _)| first);
        let names = [path.as_str()].into_iter().chain(first);
        names.map(|name| Source::ArgumentName.key(Kind::Whole, name)).collect()
    });
    let mut required: Vec<_> = names.collect();
    for (path, test) in &tests.0 {
        require(test, &Root::Arguments, vec![Step::Path(path.clone())], &mut required);
    }
    required
}

pub fn of_test(test: &Test, root: &Root) -> Vec<Requirement> {
    let mut required = Vec::new();
    require(test, root, Vec::new(), &mut required);
    required
}

fn require(test: &Test, root: &Root, steps: Vec<Step>, required: &mut Vec<Requirement>) {
    let source = Source::Value(Rc::new((root.clone(), steps.clone())));
    let then = |step| [&steps[..], &[step]].concat();
    let (mut low, mut high) = (None, None);
    for check in &test.checks {
        match &check.kind {
            CheckKind::OneOf(literals) => {
                required.push(literals.iter().flat_map(|own| literal_keys(own, &source)).collect());
            }
            CheckKind::Text(part, _) if !part.is_empty() => {
                let kind = match check.key {
                    "starts_with" => Kind::Start,
                    "ends_with" => Kind::End,
                    _ => Kind::Part,
                };
                required.push(vec![source.key(kind, part)]);
            }
            CheckKind::Matches(pattern) => required.extend(of_regex(pattern.as_str(), &source)),
            CheckKind::Compare(bound, _) => {
                let is_low = ["above", "at_least"].contains(&check.key);
                *(if is_low { &mut low } else { &mut high }) = Some(number_bits(bound.rounded()));
            }
            CheckKind::Any(inner) => require(inner, root, then(Step::AnyItem), required),
            CheckKind::All(inner) => require(inner, root, then(Step::AllItems), required),
            CheckKind::Fields(tests) => {
                for (path, inner) in &tests.0 {
                    require(inner, root, then(Step::Path(path.clone())), required);
                }
            }
            _ => {}
        }
    }
    if let (Some(low), Some(high)) = (low, high) {
        required.push(vec![source.key(Kind::Range, common_start(&low, &high))]);
    }
}

/// These follow [`Literal::equals`].
fn literal_keys(literal: &Literal, source: &Source) -> Vec<Key> {
    let number = |rounded| source.key(Kind::Number, number_bytes(rounded));
    match literal {
        Literal::Null => vec![source.key(Kind::Whole, "null")],
        Literal::Boolean(own) => vec![source.key(Kind::Whole, own.to_string())],
        Literal::Number(own) => vec![number(own.rounded())],
        Literal::Text(own) => {
            let spelled = spelling::likely_number(own).map(|own| number(own.rounded()));
            let any_number = spelling::comparison(own).map(|_| source.key(Kind::Number, ""));
            [source.key(Kind::Whole, &**own)].into_iter().chain(spelled).chain(any_number).collect()
        }
    }
}

/// A match holds each run of plain characters that stands outside every group and repetition.
fn of_regex(pattern: &str, source: &Source) -> Vec<Requirement> {
    let Ok(Ast::Concat(concat)) = &Parser::new().parse(pattern) else { return Vec::new() };
    let parts = &concat.asts[..];
    if parts.iter().any(|part| matches!(part, Ast::Flags(_))) {
        return Vec::new();
    }
    let asserts =
        |part: Option<&Ast>, kind| matches!(part, Some(Ast::Assertion(own)) if own.kind == kind);
    let (mut required, mut start) = (Vec::new(), 0);
    for run in parts.split(|part| character(part).is_none()) {
        let kind = if start == 1 && asserts(parts.first(), AssertionKind::StartLine) {
            Kind::Start
        } else if start + run.len() + 1 == parts.len()
            && asserts(parts.last(), AssertionKind::EndLine)
        {
            Kind::End
        } else {
            Kind::Part
        };
        if !run.is_empty() {
            let text: String = run.iter().filter_map(character).collect();
            required.push(vec![source.key(kind, text)]);
        }
        start += run.len() + 1;
    }
    required
}

/// Adds the keys of what the steps lead to. `None` if a test could be in doubt whatever its key.
pub fn search<V>(
    value: &Value,
    steps: &[Step],
    kind: Kind,
    table: &Table<V>,
    found: &mut Vec<usize>,
) -> Option<()> {
    let Some((step, rest)) = steps.split_first() else {
        return search_value(value, kind, table, found);
    };
    match (step, value) {
        (Step::Path(path), _) => match follow(value, path) {
            Ok(Some(inner)) => search(inner, rest, kind, table, found),
            Ok(None) => Some(()),
            Err(Misshapen) => None,
        },
        (_, Value::Null) => Some(()),
        (Step::AllItems, Value::Array(items)) => search(items.first()?, rest, kind, table, found),
        (Step::AnyItem, Value::Array(items)) => {
            items.iter().try_for_each(|item| search(item, rest, kind, table, found))
        }
        _ => None,
    }
}

fn search_value<V>(
    value: &Value,
    kind: Kind,
    table: &Table<V>,
    found: &mut Vec<usize>,
) -> Option<()> {
    let mut search = |bytes: &[u8]| table.search(kind, bytes, found);
    let rounded = |number: &serde_json::Number| number.as_str().parse().unwrap_or_default();
    match (kind, value) {
        (_, Value::Array(_) | Value::Object(_)) => return None,
        (Kind::Whole, Value::Null | Value::Bool(_)) => search(value.to_string().as_bytes()),
        (_, Value::Null) | (Kind::Whole, Value::Number(_)) | (Kind::Number, Value::Bool(_)) => {}
        (Kind::Number, Value::Number(number)) => search(&number_bytes(rounded(number))),
        (Kind::Number, Value::String(text)) => {
            if let Some(number) = spelling::likely_number(text) {
                search(&number_bytes(number.rounded()));
            }
        }
        (Kind::Range, Value::Number(number)) => search(&number_bits(rounded(number))),
        (Kind::Range, _) | (_, Value::Number(_) | Value::Bool(_)) => return None,
        (_, Value::String(text)) => search(text.as_bytes()),
    }
    Some(())
}
