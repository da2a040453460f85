//! Finds the first mistake in a schema.

use std::collections::BTreeSet;

use super::resolve;
use crate::{Value, builtins::regex};

type Checked = Result<(), String>;

const TYPES: [&str; 7] = ["array", "boolean", "integer", "number", "null", "object", "string"];

/// The draft that the schema names, if it names one of these.
pub fn draft(root: &Value) -> Option<u8> {
    let name = root.field("$schema")?.as_str()?.trim_end_matches('#');
    [4, 6, 7]
        .into_iter()
        .find(|draft| name == format!("http://json-schema.org/draft-0{draft}/schema"))
}

/// A keyword of a later draft means nothing in an earlier.
pub fn is_in_draft(keyword: &str, draft: Option<u8>) -> bool {
    match keyword {
        "const" | "contains" | "propertyNames" => draft != Some(4),
        "if" | "then" | "else" => matches!(draft, None | Some(7)),
        _ => true,
    }
}

pub fn check(root: &Value) -> Checked {
    require(
        root.field("$schema").is_none_or(|name| name.as_str().is_some()),
        "$schema must be of type string",
    )?;
    require(is_schema(root), "schema is invalid")?;
    let mut checker =
        Checker { root, draft: draft(root), followed: BTreeSet::new(), pending: vec![root] };
    while let Some(schema) = checker.pending.pop() {
        checker.schema(schema)?;
    }
    Ok(())
}

struct Checker<'a> {
    root: &'a Value,
    /// Without one, each draft's forms are accepted.
    draft: Option<u8>,
    followed: BTreeSet<&'a str>,
    pending: Vec<&'a Value>,
}

fn is_schema(value: &Value) -> bool {
    matches!(value, Value::Object(_) | Value::Bool(_))
}

fn require(holds: bool, problem: impl Into<String>) -> Checked {
    if holds { Ok(()) } else { Err(problem.into()) }
}

fn wrong_type(expected: &str, given: &str) -> String {
    format!("Invalid type. Expected: {expected}, given: {given}")
}

fn are_unique(items: &[Value]) -> bool {
    Value::set(items).as_set().is_some_and(|set| set.len() == items.len())
}

impl<'a> Checker<'a> {
    fn schema(&mut self, schema: &'a Value) -> Checked {
        let entries = match schema {
            Value::Bool(_) if self.draft != Some(4) => return Ok(()),
            Value::Object(entries) => entries,
            _ => return Err("Expected: Valid Schema, given: Invalid JSON".into()),
        };
        let is_reference = schema.field("$ref").is_some();
        for (keyword, value) in
            entries.iter().filter_map(|(key, value)| Some((key.as_str()?, value)))
        {
            let is_beside_reference =
                matches!(keyword, "$ref" | "$id" | "id" | "definitions" | "title" | "description");
            if is_in_draft(keyword, self.draft) && (!is_reference || is_beside_reference) {
                self.subschemas(keyword, value)?;
                self.constraint(schema, keyword, value)?;
            }
        }
        Ok(())
    }

    fn expect(&mut self, schema: &'a Value, problem: String) -> Checked {
        self.pending.push(schema);
        require(is_schema(schema), problem)
    }

    fn subschemas(&mut self, keyword: &str, value: &'a Value) -> Checked {
        let wrong = |expected| wrong_type(expected, keyword);
        match (keyword, value) {
            ("$ref", Value::String(reference)) if self.followed.insert(reference) => {
                self.expect(
                    resolve(self.root, reference)?,
                    "Valid Schema must be of type object".into(),
                )?;
            }
            ("definitions", Value::Object(entries)) => {
                entries
                    .values()
                    .try_for_each(|schema| self.expect(schema, wrong("Array Of Schemas")))?;
            }
            ("definitions", _) => return Err(wrong("Array Of Schemas")),
            ("properties", Value::Object(entries)) => self.pending.extend(entries.values()),
            ("properties", _) => return Err("Properties must be of type object".into()),
            ("patternProperties", Value::Object(entries)) => {
                for pattern in entries.keys().filter_map(Value::as_str) {
                    require(
                        regex::compile(pattern).is_ok(),
                        format!("Invalid regex pattern '{pattern}'"),
                    )?;
                }
                self.pending.extend(entries.values());
            }
            ("patternProperties", _) => return Err(wrong("Valid Schema")),
            ("propertyNames", _) => {
                self.expect(value, wrong_type("Valid Schema", "patternProperties"))?
            }
            ("additionalProperties" | "additionalItems", Value::Bool(_)) => {}
            ("additionalProperties" | "additionalItems", _) => {
                self.expect(value, wrong("boolean/Valid Schema"))?
            }
            ("dependencies", Value::Object(entries)) => {
                let is_names = |value: &Value| {
                    value
                        .as_array()
                        .is_some_and(|names| names.iter().all(|name| name.as_str().is_some()))
                };
                for schema in entries.values().filter(|value| !is_names(value)) {
                    self.expect(
                        schema,
                        "Dependency must be of type Schema Or Array Of Strings".into(),
                    )?;
                }
            }
            ("dependencies", _) => return Err("dependencies must be of type object".into()),
            ("items", _) => {
                for schema in value.as_array().unwrap_or(std::slice::from_ref(value)) {
                    self.expect(schema, wrong("Valid Schema/Array Of Schemas"))?;
                }
            }
            ("contains", _) => self.pending.push(value),
            ("allOf" | "anyOf" | "oneOf", Value::Array(schemas)) => {
                self.pending.extend(schemas.iter())
            }
            ("allOf" | "anyOf" | "oneOf", _) => {
                return Err(format!("{keyword} must be of an array"));
            }
            ("not" | "if" | "then" | "else", _) => {
                self.expect(value, format!("{keyword} must be of an object"))?
            }
            _ => {}
        }
        Ok(())
    }

    fn constraint(&self, schema: &Value, keyword: &str, value: &Value) -> Checked {
        let wrong = |expected| wrong_type(expected, keyword);
        match keyword {
            "$ref" | "$id" | "id" | "title" | "description" | "format" => {
                require(value.as_str().is_some(), wrong("string"))
            }
            "pattern" => {
                let pattern = value.as_str().ok_or_else(|| wrong("string"))?;
                require(regex::compile(pattern).is_ok(), "pattern must be a valid regex")
            }
            "type" => types(value),
            "required" | "enum" => {
                let items =
                    value.as_array().ok_or_else(|| format!("{keyword} must be of an array"))?;
                require(
                    keyword == "enum" || items.iter().all(|name| name.as_str().is_some()),
                    wrong("string"),
                )?;
                require(are_unique(items), format!("{keyword} items must be unique"))
            }
            "uniqueItems" => require(value.as_bool().is_some(), "uniqueItems must be of a boolean"),
            "multipleOf" => {
                require(value.as_number().is_some(), wrong("Number"))?;
                require(*value > 0.into(), "multipleOf must be strictly greater than 0")
            }
            "minimum" | "maximum" => {
                require(value.as_number().is_some(), format!("{keyword} must be of a Number"))
            }
            "exclusiveMinimum" | "exclusiveMaximum" => match (value, self.draft) {
                (Value::Number(_), None | Some(6..)) => Ok(()),
                (Value::Bool(_), None | Some(4)) => {
                    let bound = keyword["exclusive".len()..].to_lowercase();
                    require(
                        schema.field(&bound).is_some(),
                        format!("{keyword} cannot be used without {bound}"),
                    )
                }
                (_, None) => Err(wrong("boolean/number")),
                (_, Some(draft)) => Err(wrong(if draft == 4 { "boolean" } else { "number" })),
            },
            "minLength" | "maxLength" | "minItems" | "maxItems" | "minProperties"
            | "maxProperties" => {
                require(value.as_i64().is_some(), format!("{keyword} must be of an integer"))?;
                require(
                    *value >= 0.into(),
                    format!("{keyword} must be greater than or equal to 0"),
                )?;
                let least = keyword.replace("max", "min");
                let is_in_order = keyword == "maxItems"
                    || schema.field(&least).and_then(Value::as_i64) <= value.as_i64();
                require(is_in_order, format!("{least} cannot be greater than {keyword}"))
            }
            _ => Ok(()),
        }
    }
}

fn types(value: &Value) -> Checked {
    let names = value.as_array().unwrap_or(std::slice::from_ref(value));
    for (at, name) in names.iter().enumerate() {
        let text = name.as_str().ok_or_else(|| wrong_type("type", "string/Array Of Strings"))?;
        let valid = TYPES.join(" ");
        require(
            TYPES.contains(&text),
            format!(
                "has a primitive type that is NOT VALID -- given: /{text}/ Expected valid values are:[{valid}]"
            ),
        )?;
        require(!names[..at].contains(name), format!("{text} type is duplicated"))?;
    }
    Ok(())
}
