//! `json.match_schema` and `json.verify_schema`: JSON Schema's drafts 4 to 7, in OPA's words.

mod check;
mod formats;
mod validate;

use super::{Builtin, Operands, builtin, encoding::from_json, ok, url};
use crate::{Value, json};

pub const BUILTINS: &[Builtin] = &[
    builtin("json.verify_schema", 1, |args, _| match schema(&args[0]) {
        Ok(_) => ok(vec![true.into(), Value::Null]),
        Err(problem) => ok(vec![false.into(), Value::from(format!("jsonschema: {problem}"))]),
    }),
    builtin("json.match_schema", 2, |args, _| {
        let document = match args[0] {
            Value::String(_) | Value::Array(_) | Value::Object(_) => as_json(&args[0])?,
            _ => return Err(args.at(0).expected("an object, an array or JSON in a string")),
        };
        let errors = validate::errors(&schema(&args[1])?, &document)?;
        ok(vec![errors.is_empty().into(), Value::from(errors)])
    }),
];

/// Sets become arrays, and a string is parsed.
fn as_json(value: &Value) -> Result<Value, String> {
    match value.as_str() {
        Some(text) => from_json(text).map_err(|_| "invalid JSON string".into()),
        None => from_json(&json::to_string(value)),
    }
}

fn schema(source: &Value) -> Result<Value, String> {
    if !matches!(source, Value::String(_) | Value::Array(_) | Value::Object(_)) {
        return Err("wrong type, expected string or object".into());
    }
    let schema = as_json(source)?;
    check::check(&schema)?;
    Ok(schema)
}

/// What a `$ref` names. OPA would fetch another document, which a policy cannot.
fn resolve<'a>(root: &'a Value, reference: &str) -> Result<&'a Value, String> {
    if let Some(named) = with_id(root, reference) {
        return Ok(named);
    }
    let (id, pointer) = reference.split_once('#').unwrap_or((reference, ""));
    let document = if id.is_empty() { Some(root) } else { with_id(root, id) };
    let elsewhere = || format!("the reference {reference:.64} is not to a part of this schema");
    let mut part = document
        .filter(|_| pointer.is_empty() || pointer.starts_with('/'))
        .ok_or_else(elsewhere)?;
    for key in url::decode(pointer)?.split('/').skip(1) {
        let key = key.replace("~1", "/").replace("~0", "~");
        let child = part.field(&key).or_else(|| part.as_array()?.get(key.parse::<usize>().ok()?));
        part = child.ok_or_else(|| format!("Object has no key '{key}'"))?;
    }
    Ok(part)
}

fn with_id<'a>(value: &'a Value, id: &str) -> Option<&'a Value> {
    let own = value.field("id").or(value.field("$id")).and_then(Value::as_str);
    match value {
        _ if own.is_some_and(|own| own.trim_end_matches('#') == id) => Some(value),
        Value::Array(items) => items.iter().find_map(|item| with_id(item, id)),
        Value::Object(entries) => entries.values().find_map(|child| with_id(child, id)),
        _ => None,
    }
}
