//! Answers the `lockgate` functions that read tables, the run's history and a result.

use lockgate_policy::Context;
use rego_engine::{Value, builtins::Answer, json};

use crate::{
    details::{self, Read},
    environment::parsed,
    wording::expected,
};

/// With no context, as in a policy's own tests, every table is empty and the run has seen nothing.
pub fn answer(context: Option<&Context>, name: &str, arguments: &[Value]) -> Answer {
    let nothing = || Ok(Some(Value::from(Vec::new())));
    match (name, arguments) {
        ("lockgate.lookup", [table, key]) => {
            row(context, table, key)?.map_or(Ok(None), |row| parsed(&row))
        }
        ("lockgate.in_table", [table, key]) => Ok(Some(row(context, table, key)?.is_some().into())),
        ("lockgate.history", [query]) => match context {
            Some(context) => parsed(&context.history_json(&json::to_string(query))),
            None => parsed(r#"{"count": 0, "calls": []}"#),
        },
        ("lockgate.origin", [value]) => {
            let value = whole_value("the value", value)?;
            context.map_or_else(|| Ok(Some(unseen(&value))), |own| parsed(&own.origin_json(&value)))
        }
        ("lockgate.origins_in", [value]) => {
            context.map_or_else(nothing, |context| parsed(&context.origins_in_json(&text(value))))
        }
        ("lockgate.private_values", [value]) => context.map_or_else(nothing, |context| {
            let text = value.as_str().map_or_else(|| json::to_string(value), Into::into);
            parsed(&context.private_values_json(&text))
        }),
        ("lockgate.count_in_result", [selector]) => {
            let selector = details::selector(selector)?;
            let count = context.map_or(0, |context| context.count_in_result(&selector));
            Ok(Some(u64::from(count).into()))
        }
        _ => Err(format!("there is no function `{name}`")),
    }
}

fn row(context: Option<&Context>, table: &Value, key: &Value) -> Read<Option<String>> {
    let (table, key) = (details::table(table)?, whole_value("the key", key)?);
    Ok(context.and_then(|context| context.lookup_json(table, &key)))
}

fn whole_value(what: &str, value: &Value) -> Read<String> {
    match value {
        Value::String(text) => Ok(text.to_string()),
        Value::Number(number) => Ok(number.to_plain_string()),
        _ => Err(expected(what, "a string or a number", value)),
    }
}

fn unseen(value: &str) -> Value {
    Value::object([
        ("value", Value::from(value)),
        ("origin", "nowhere".into()),
        ("sources", Vec::new().into()),
        ("summary", "appears nowhere in this run".into()),
    ])
}

/// Each key and scalar on a line of its own. JSON's escapes would run into the addresses.
fn text(value: &Value) -> String {
    let (mut pending, mut lines) = (vec![value], Vec::new());
    while let Some(value) = pending.pop() {
        match value {
            Value::String(text) => lines.push(text.to_string()),
            Value::Number(number) => lines.push(number.to_plain_string()),
            Value::Array(items) => pending.extend(items.iter().rev()),
            Value::Set(items) => pending.extend(items.iter().rev()),
            Value::Object(all) => pending.extend(all.iter().rev().flat_map(|(k, v)| [v, k])),
            Value::Null | Value::Bool(_) => {}
        }
    }
    lines.join("\n")
}
