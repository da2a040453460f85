//! Visits the parts of a JSON value.

use std::borrow::Cow;

use lockgate_gate::{PathStep, json};
use serde_json::Value;

/// Calls `visit` with `value` and with each value within it, and the steps that lead there.
pub fn each<'a>(value: &'a Value, visit: &mut impl FnMut(&[PathStep<'a>], &'a Value)) {
    descend(value, &mut Vec::new(), visit);
}

fn descend<'a>(
    value: &'a Value,
    steps: &mut Vec<PathStep<'a>>,
    visit: &mut impl FnMut(&[PathStep<'a>], &'a Value),
) {
    visit(steps, value);
    let mut enter = |step, inner| {
        steps.push(step);
        descend(inner, steps, visit);
        steps.pop();
    };
    match value {
        Value::Array(items) => {
            items.iter().enumerate().for_each(|(index, item)| enter(PathStep::Index(index), item));
        }
        Value::Object(fields) => {
            fields.iter().for_each(|(key, field)| enter(PathStep::Key(key), field));
        }
        _ => {}
    }
}

/// Calls `visit` with each key, text and number within `value`.
pub fn each_text(value: &Value, visit: &mut impl FnMut(&str)) {
    each(value, &mut |steps, inner| {
        if let Some(PathStep::Key(key)) = steps.last() {
            visit(key);
        }
        if let Some(text) = text_of(inner) {
            visit(&text);
        }
    });
}

/// A text itself, or a number in its one spelling, so that `17`, `17.0` and `"17"` are one value.
pub fn text_of(value: &Value) -> Option<Cow<'_, str>> {
    match value {
        Value::String(text) => Some(text.into()),
        Value::Number(number) => {
            let written = number.to_string();
            Some(json::parse(&written, 1).map_or(written, |own| json::canonical(&own)).into())
        }
        _ => None,
    }
}

/// The JSON object or array that a text holds, if it does. With a repeated key it is left as text,
/// since one of the two values would be lost.
pub fn document_in(text: &str) -> Option<Value> {
    const DEPTH_MAX: usize = 128;
    text.trim_start().starts_with(['{', '[']).then(|| json::parse(text, DEPTH_MAX).ok()).flatten()
}

/// What a policy passed as either text or JSON.
pub fn text_or_document(text: &str) -> Value {
    document_in(text).unwrap_or_else(|| text.into())
}

/// The keys of these steps, joined by dots. A result chooses its keys, so the length is bounded.
pub fn field_name(steps: &[PathStep<'_>]) -> String {
    const CHARS_MAX: usize = 96;
    let keys = steps.iter().filter_map(|step| match step {
        PathStep::Key(key) => Some(key),
        PathStep::Index(_) => None,
    });
    keys.flat_map(|key| ['.'].into_iter().chain(key.chars())).skip(1).take(CHARS_MAX).collect()
}
