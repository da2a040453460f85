//! A call's arguments, and other JSON, as Cedar values.
//!
//! They are built by hand and from their text. Cedar's own reader would let an agent forge an
//! entity with `__entity`, and a float would round an amount.

use std::{cell::OnceCell, collections::BTreeMap};

use cedar_policy_core::{
    ast::Value,
    validator::types::{EntityKind, Type},
};
use lockgate_policy::Context;
use serde_json::value::RawValue;
use smol_str::SmolStr;

use crate::{access::Wanted, request::Gaps, tool_schema::Shape, values};

/// Converts arguments by the tool's schema, which it fetches only if it meets a number.
pub struct Converter<'a, 'c> {
    context: &'a Context<'c>,
    schema: OnceCell<serde_json::Value>,
    /// What a message calls a part of the JSON.
    noun: &'static str,
}

/// Where a value is: within the arguments, and within the Cedar context.
#[derive(Default)]
pub struct Position {
    pub argument: Vec<String>,
    pub keys: Vec<SmolStr>,
}

impl Position {
    /// The start of some JSON that is at `key`, under `keys` of the context.
    pub fn under(keys: &[SmolStr], key: &str) -> Self {
        Self { argument: Vec::new(), keys: [keys, &[key.into()]].concat() }
    }
}

/// The JSON at a path of keys and list indexes. A null is not there.
pub fn find<'a>(json: &'a str, path: &[String]) -> Option<&'a str> {
    let found = path.iter().try_fold(json, |json, step| match json.starts_with('[') {
        true => items(json)?.get(step.parse::<usize>().ok()?).map(|item| item.get()),
        false => fields(json)?.get(step).map(|field| field.get()),
    });
    found.filter(|json| *json != "null")
}

/// As [`find`], where `*` stands for each key or item. An empty list has none, and is not missing.
pub fn find_all<'a>(json: &'a str, path: &[String]) -> Option<Vec<&'a str>> {
    let Some(star) = path.iter().position(|step| step == "*") else {
        return Some(vec![find(json, path)?]);
    };
    let (children, rest) = (children(find(json, &path[..star])?)?, &path[star + 1..]);
    let found: Vec<_> = children.iter().filter_map(|child| find_all(child.get(), rest)).collect();
    (!found.is_empty() || children.is_empty() || rest.is_empty()).then(|| found.concat())
}

/// Each key, text, number and boolean, at any depth, as text.
pub fn scalars(json: &str) -> Vec<String> {
    let (mut pending, mut found) = (vec![json], Vec::new());
    while let Some(json) = pending.pop() {
        if let Some(items) = items(json) {
            pending.extend(items.into_iter().map(RawValue::get));
        } else if let Some(fields) = fields(json) {
            pending.extend(fields.values().copied().map(RawValue::get));
            found.extend(fields.into_keys());
        } else if json != "null" {
            let plain = text(json).or_else(|| values::plain_digits(json));
            found.push(plain.unwrap_or_else(|| json.into()));
        }
    }
    found
}

fn children(json: &str) -> Option<Vec<&RawValue>> {
    items(json).or_else(|| Some(fields(json)?.into_values().collect()))
}

pub fn text(json: &str) -> Option<String> {
    serde_json::from_str(json).ok()
}

/// An entity's id is text, or a whole number.
pub fn id(json: &str) -> Option<String> {
    text(json)
        .or_else(|| values::plain_digits(json).filter(|digits| digits.parse::<i128>().is_ok()))
}

fn items(json: &str) -> Option<Vec<&RawValue>> {
    serde_json::from_str(json).ok()
}

fn fields(json: &str) -> Option<BTreeMap<String, &RawValue>> {
    serde_json::from_str(json).ok()
}

impl<'a, 'c> Converter<'a, 'c> {
    pub fn new(context: &'a Context<'c>) -> Self {
        Self { context, schema: OnceCell::new(), noun: "the argument" }
    }

    /// For JSON that has no schema.
    pub fn untyped(context: &'a Context<'c>, noun: &'static str) -> Self {
        Self { context, schema: serde_json::json!({}).into(), noun }
    }

    /// None for a null.
    pub fn convert(
        &self,
        json: &str,
        wanted: &Wanted,
        at: &mut Position,
        gaps: &mut Gaps,
    ) -> Option<Value> {
        Some(match json.as_bytes().first()? {
            b'n' => return None,
            b't' | b'f' => (json == "true").into(),
            // Only a `has` looks at it.
            _ if !wanted.whole && wanted.keys.is_empty() => Value::empty_record(None),
            b'"' => text(json)?.into(),
            b'[' => {
                let mut members = Vec::new();
                for (index, item) in items(json)?.into_iter().enumerate() {
                    at.argument.push(index.to_string());
                    members.extend(self.convert(item.get(), Wanted::whole(), at, gaps));
                    at.argument.pop();
                }
                Value::set(members, None)
            }
            b'{' => {
                let mut record = Vec::new();
                for (key, field) in fields(json)? {
                    let Some(wanted) = wanted.get(&key) else { continue };
                    let name = SmolStr::from(&key);
                    at.keys.push(name.clone());
                    at.argument.push(key);
                    record.extend(
                        self.convert(field.get(), wanted, at, gaps).map(|value| (name, value)),
                    );
                    at.keys.pop();
                    at.argument.pop();
                }
                Value::record(record, None)
            }
            _ => {
                self.number(json, &at.argument).unwrap_or_else(|why| gaps.unreadable(&at.keys, why))
            }
        })
    }

    fn number(&self, json: &str, path: &[String]) -> Result<Value, String> {
        let schema = self.schema.get_or_init(|| {
            serde_json::from_str(&self.context.tool_schema_json()).unwrap_or_default()
        });
        let (value, why) = match Shape::new(schema).at(path).and_then(|shape| shape.is_decimal()) {
            Some(true) => (values::decimal(json), values::DECIMAL_RANGE),
            Some(false) => (values::long(json), "a Cedar `Long` is a whole number of 64 bits"),
            None => (values::long(json).or_else(|| values::decimal(json)), values::DECIMAL_RANGE),
        };
        value.ok_or_else(|| {
            let (noun, path) = (self.noun, path.join("."));
            format!("{noun} `{path}` is {json:.40}, and {why}; it is not rounded")
        })
    }
}

/// JSON as the type that the author declared. The JSON has no say in the type.
pub fn typed(json: &str, kind: &Type) -> Option<Value> {
    match kind {
        Type::Bool(_) => json.parse::<bool>().ok().map(Value::from),
        Type::Long => values::long(json),
        Type::Set { element_type } => {
            let members =
                items(json)?.into_iter().map(|item| typed(item.get(), element_type.as_ref()?));
            Some(Value::set(members.collect::<Option<Vec<_>>>()?, None))
        }
        Type::Record { attrs, .. } => {
            let (fields, mut record) = (fields(json)?, Vec::new());
            for (name, attribute) in attrs.iter() {
                match fields.get(name.as_str()).filter(|field| field.get() != "null") {
                    Some(field) => {
                        record.push((name.clone(), typed(field.get(), &attribute.attr_type)?))
                    }
                    None if attribute.is_required => return None,
                    None => {}
                }
            }
            Some(Value::record(record, None))
        }
        Type::Entity(_) => from_text(&id(json)?, kind),
        _ if *kind == values::extension_type("decimal") && !json.starts_with('"') => {
            values::decimal(json)
        }
        _ => from_text(&text(json)?, kind),
    }
}

/// A set or a record is JSON within the text.
pub fn from_text(text: &str, kind: &Type) -> Option<Value> {
    match kind {
        Type::String => Some(text.into()),
        Type::Entity(EntityKind::Entity(own)) => {
            Some(values::uid(own.get_single_entity()?, text).into())
        }
        Type::ExtensionType { name } => match name.to_string().as_str() {
            "decimal" => values::decimal(text),
            name => values::extension(name, text),
        },
        Type::Bool(_) | Type::Long | Type::Set { .. } | Type::Record { .. } => typed(text, kind),
        Type::Never | Type::Entity(EntityKind::AnyEntity) => None,
    }
}

/// From `Type::"id"`, or from `{"type": …, "id": …}`.
pub fn type_and_id(json: &str) -> Option<(String, String)> {
    match fields(json) {
        Some(fields) => Some((text(fields.get("type")?.get())?, id(fields.get("id")?.get())?)),
        None => split_uid(&text(json)?),
    }
}

/// The id has no escapes, so that each entity has one spelling.
pub fn split_uid(text: &str) -> Option<(String, String)> {
    let (kind, id) = text.strip_suffix('"')?.split_once("::\"")?;
    Some((kind.into(), id.into()))
}
