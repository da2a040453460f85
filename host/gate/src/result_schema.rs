//! Holds a declaration's `trusted_fields` and `private_fields` against the tool's `outputSchema`.
//! A misspelt path would match nothing, and so protect nothing.

use std::{collections::HashSet, ptr};

use serde_json::Value;

use crate::{Declaration, FieldPath};

/// Once this many parts of a schema have been looked at, the remaining paths are taken as written.
const VISITS_MAX: usize = 50_000;

struct ResultSchema<'a> {
    tool: &'a str,
    root: &'a Value,
    visits: usize,
}

/// What some schemas say of the keys at one place in a result.
#[derive(Default)]
struct Level<'a> {
    named: Vec<(&'a str, &'a Value)>,
    /// The schemas of the values of other keys.
    unnamed: Vec<&'a Value>,
    may_have_other_keys: bool,
    may_be_a_list: bool,
    may_be_text: bool,
    /// One of them is an object that names none of its keys.
    has_free_object: bool,
}

/// Fails with the declaration's key and what is wrong with one of its paths.
pub(crate) fn check_declared_fields(
    declaration: &Declaration,
    root: &Value,
    tool: &str,
) -> Result<(), (&'static str, String)> {
    let mut schema = ResultSchema { tool, root, visits: 0 };
    for (key, paths, is_at_any_depth) in [
        ("declaration.private_fields", &declaration.private_fields, true),
        ("declaration.trusted_fields", &declaration.trusted_fields, false),
    ] {
        for path in paths {
            schema.check(path, is_at_any_depth).map_err(|problem| (key, problem))?;
        }
    }
    Ok(())
}

impl<'a> ResultSchema<'a> {
    fn check(&mut self, path: &FieldPath, is_at_any_depth: bool) -> Result<(), String> {
        if self.visits > VISITS_MAX {
            return Ok(());
        }
        let (mut schemas, mut may_be_unnamed) = (vec![self.root], false);
        // FastMCP wraps what is not an object in `{"result": …}`, and a text there may hold JSON.
        if let [("result", inner)] = self.level(&schemas, false).named[..] {
            let inside = self.level(&[inner], false);
            may_be_unnamed = inside.named.is_empty();
            schemas.push(inner);
        }
        for (position, key) in path.keys().iter().enumerate() {
            let level = self.level(&schemas, is_at_any_depth && position == 0);
            let names = || level.named.iter().map(|(name, _)| *name);
            // A flattened key, such as `card.number`, stands for several steps.
            if names().any(|name| name.contains('.') && name.split('.').any(|part| part == key)) {
                return Ok(());
            }
            // A private field is also found within a text.
            may_be_unnamed |= level.may_have_other_keys || (is_at_any_depth && level.may_be_text);
            if !(level.may_be_a_list && (key == "*" || key.parse::<usize>().is_ok())) {
                schemas.clear();
            }
            let matching = level.named.iter().filter(|(name, _)| key == "*" || name == key);
            schemas.extend(matching.map(|(_, schema)| *schema));
            if schemas.is_empty() {
                let path = path.to_string();
                let lacks = format!(
                    "`{path:.200}`: the outputSchema of `{}` has no `{key:.64}`",
                    self.tool
                );
                match names().find(|name| is_slip(key, name) && !level.has_free_object) {
                    Some(name) => return Err(format!("{lacks}; did you mean `{name}`?")),
                    None if may_be_unnamed => {}
                    None if is_at_any_depth => return Err(lacks),
                    None => return Err(format!("{lacks} there; the path starts at the root")),
                }
            }
            schemas.extend(level.unnamed);
        }
        Ok(())
    }

    /// Looks through references, alternatives and lists, and if `is_deep` through keys too.
    fn level(&mut self, schemas: &[&'a Value], is_deep: bool) -> Level<'a> {
        let (mut level, mut unseen, mut seen) =
            (Level::default(), schemas.to_vec(), HashSet::new());
        while let Some(schema) = unseen.pop() {
            if !seen.insert(ptr::from_ref(schema)) || *schema == false {
                continue;
            }
            let members = |keyword| schema[keyword].as_object().into_iter().flatten();
            let under = |keywords: &'static [&str]| {
                let given = keywords.iter().filter_map(|keyword| schema.get(keyword));
                given
                    .flat_map(|one| one.as_array().map_or(std::slice::from_ref(one), Vec::as_slice))
            };
            let named: Vec<_> = members("properties").map(|(name, own)| (&**name, own)).collect();
            let patterned = members("patternProperties").map(|(_, own)| own);
            let others = under(&["additionalProperties", "unevaluatedProperties"]);
            let unnamed: Vec<_> = patterned.chain(others).filter(|own| **own != false).collect();
            let items: Vec<_> = under(&["items", "prefixItems", "additionalItems"]).collect();
            let mut parts: Vec<_> = under(&["allOf", "anyOf", "oneOf", "then", "else"]).collect();
            if let Some(reference) = schema["$ref"].as_str() {
                let target = reference.strip_prefix('#').and_then(|to| self.root.pointer(to));
                level.may_have_other_keys |= target.is_none();
                parts.extend(target);
            }

            let has_type = |name: &str| under(&["type"]).any(|own| own == name);
            let is_scalar = |value: &Value| !value.is_object() && !value.is_array();
            let listed: Vec<_> = under(&["enum", "const"]).collect();
            let says_nothing = schema.get("type").is_none()
                && parts.is_empty()
                && items.is_empty()
                && (listed.is_empty() || !listed.into_iter().all(is_scalar));
            let is_closed = unnamed.is_empty()
                && (schema["additionalProperties"] == false
                    || schema["unevaluatedProperties"] == false);
            let may_be_an_object = says_nothing || has_type("object");
            level.may_have_other_keys |= (may_be_an_object && !is_closed)
                || (has_type("array") && schema.get("items").is_none());
            level.may_be_text |= has_type("string");
            level.has_free_object |=
                has_type("object") && named.is_empty() && unnamed.is_empty() && parts.is_empty();
            level.may_be_a_list |= has_type("array") || !items.is_empty();

            self.visits += 1 + named.len();
            unseen.extend(parts.into_iter().chain(items));
            if is_deep {
                unseen.extend(named.iter().map(|(_, own)| *own).chain(unnamed.iter().copied()));
            }
            level.named.extend(named);
            level.unnamed.extend(unnamed);
        }
        level
    }
}

/// Short or numbered names, such as `pin` and `pan` or `line1` and `line2`, are alike by design.
fn is_slip(key: &str, name: &str) -> bool {
    const NAME_BYTES_MAX: usize = 64;
    if key.len().max(name.len()) > NAME_BYTES_MAX {
        return false;
    }
    let [key, name] = [key, name].map(|text| text.to_lowercase().replace(['_', '-', ' '], ""));
    let edits_max = match name.len() {
        _ if key.contains(char::is_numeric) => 0,
        ..5 => 0,
        5..10 => 1,
        _ => 2,
    };
    strsim::damerau_levenshtein(&key, &name) <= edits_max
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn closed(properties: Value) -> Value {
        json!({"type": "object", "properties": properties, "additionalProperties": false})
    }

    #[test]
    fn a_path_is_refused_only_if_the_schema_rules_it_out_or_nearly_names_it() {
        let text = json!({"type": "string"});
        let fields = json!({"passport": text, "pin": text, "line1": text, "kind": {"enum": ["a"]}});
        let (person, open) = (closed(fields.clone()), json!({"properties": fields}));
        let list = json!({"type": "array", "items": {"$ref": "#/$defs/person"}});
        let with_definitions = |mut schema: Value| {
            schema["$defs"] = json!({"person": person});
            schema
        };
        let nested = with_definitions(closed(json!({"people": list, "next": {"$ref": "#"}})));
        let wrapped = with_definitions(closed(json!({"result": list})));
        let optional = closed(json!({"owner": {"anyOf": [person, {"type": "null"}]}}));
        let by_id = json!({"type": "object", "additionalProperties": person});
        let (wrapped_text, flat) = (closed(json!({"result": text})), closed(json!({"a.b": text})));
        let elsewhere = closed(json!({"owner": {"$ref": "other.json"}}));
        let (private, trusted, slip) = ("private_fields", "trusted_fields", "mean `passport`?");
        for (schema, key, path, expected) in [
            (&person, private, "passport", None),
            (&person, trusted, ".", None),
            (&person, private, "pasport", Some(slip)),
            (&person, private, "ssn", None),
            (&closed(json!({"age": {"type": "integer"}})), private, "ssn", Some("has no `ssn`")),
            (&closed(json!({"emails": text, "rows": {"type": "object"}})), private, "email", None),
            (&person, trusted, "passport.number", Some("has no `number`")),
            (&open, private, "Passport", Some(slip)),
            (&open, private, "ssn", None),
            (&open, private, "pan", None),
            (&open, private, "line2", None),
            (&nested, private, "passport", None),
            (&nested, trusted, "passport", Some("starts at the root")),
            (&nested, trusted, "next.next.people.0.passport", None),
            (&nested, trusted, "people.*.pasport", Some(slip)),
            (&wrapped, trusted, "passport", None),
            (&wrapped, trusted, "result.passport", None),
            (&wrapped, private, "pasport", Some(slip)),
            (&wrapped_text, private, "passport", None),
            (&optional, trusted, "owner.passport", None),
            (&optional, trusted, "owner.ssn", Some("has no `ssn`")),
            (&by_id, trusted, "c-1.passport", None),
            (&by_id, trusted, "*.pasport", Some(slip)),
            (&flat, private, "a.b", None),
            (&elsewhere, trusted, "owner.passport", None),
            (&json!({}), private, "passport", None),
            (&Value::Null, private, "passport", None),
        ] {
            let declaration = serde_json::from_value(json!({key: [path]})).unwrap();
            match (check_declared_fields(&declaration, schema, "a"), expected) {
                (Ok(()), None) => {}
                (Err((_, problem)), Some(expected)) if problem.contains(expected) => {}
                (checked, _) => panic!("{key} {path} in {schema}: {checked:?}"),
            }
        }
    }
}
