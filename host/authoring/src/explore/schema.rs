//! Reads a JSON Schema as a [`Shape`].

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::{
    numbers, pattern,
    scalars::{LENGTH_MAX, length, listed, number, text},
    shape::{ListShape, Shape},
};

/// A larger schema is read again, with what is optional cut off nearer to the top.
const NODES_MAX: usize = 4_000;

type Keywords = Map<String, Value>;

struct Reader<'a> {
    root: &'a Value,
    /// The paths that the policy reads, which give members to an object whose schema names none.
    paths: &'a [&'a [String]],
    path: Vec<String>,
    /// The references that are being followed.
    references: Vec<String>,
    optional_depth: usize,
    nodes: usize,
}

pub fn read(root: &Value, paths: &[&[String]]) -> Shape {
    let mut shape = Shape::NOTHING;
    for optional_depth in [8, 4, 2, 1, 0] {
        let (path, references) = (Vec::new(), Vec::new());
        let mut reader = Reader { root, paths, path, references, optional_depth, nodes: 0 };
        shape = reader.read(&json!({"allOf": [{"type": "object"}, root]}));
        if reader.nodes <= NODES_MAX {
            break;
        }
    }
    shape
}

impl Reader<'_> {
    fn read(&mut self, schema: &Value) -> Shape {
        let (mut keywords, followed) = (Keywords::new(), self.references.len());
        let shape = match self.flatten(schema, &mut keywords) {
            Some(()) => self.read_flat(keywords),
            None => Shape::NOTHING,
        };
        self.references.truncate(followed);
        shape
    }

    /// Merges a schema, what it refers to and its `allOf` into `keywords`.
    fn flatten(&mut self, schema: &Value, keywords: &mut Keywords) -> Option<()> {
        self.nodes += 1;
        if self.nodes > NODES_MAX || *schema == Value::Bool(false) {
            return None;
        }
        for (key, value) in schema.as_object().into_iter().flatten() {
            match (key.as_str(), value) {
                ("$ref" | "$dynamicRef", Value::String(reference)) => {
                    if self.references.iter().filter(|open| *open == reference).count() > 2 {
                        return None;
                    }
                    self.references.push(reference.clone());
                    self.flatten(resolve(self.root, reference).unwrap_or(&Value::Null), keywords)?;
                }
                ("allOf", Value::Array(parts)) => {
                    parts.iter().try_for_each(|part| self.flatten(part, keywords))?;
                }
                ("anyOf" | "oneOf", _) => merge(keywords, "unions", &json!([value])),
                ("if", _) => {
                    let cases = json!([[schema["else"], {"allOf": [value, schema["then"]]}]]);
                    merge(keywords, "unions", &cases);
                }
                ("$defs" | "definitions" | "then" | "else", _) => {}
                _ => merge(keywords, key, value),
            }
        }
        Some(())
    }

    fn read_flat(&mut self, mut keywords: Keywords) -> Shape {
        let unions = keywords.get_mut("unions").and_then(Value::as_array_mut);
        if let Some(Value::Array(cases)) = unions.and_then(Vec::pop) {
            let case = |case| self.read(&json!({"allOf": [keywords, case]}));
            return Shape::Union(cases.iter().map(case).collect());
        }
        let schema = Value::Object(keywords);
        match (schema.get("const"), &schema["enum"]) {
            (Some(only), _) => return Shape::Choice(vec![only.clone()]),
            (_, Value::Array(values)) => return Shape::Choice(values.clone()),
            _ => {}
        }
        let mut types: Vec<_> = listed(&schema["type"]).filter_map(Value::as_str).collect();
        if types.is_empty() {
            let implied = [
                ("object", &["properties", "required"][..]),
                ("array", &["items", "prefixItems", "minItems"]),
                ("string", &["pattern", "format", "minLength", "maxLength"]),
                ("number", &["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"]),
            ];
            let holds = |keys: &[&str]| keys.iter().any(|key| schema.get(key).is_some());
            types.extend(implied.iter().filter(|(_, keys)| holds(keys)).map(|(name, _)| *name));
        }
        if types.is_empty() && self.members_read().is_empty() {
            return Shape::anything();
        }
        types.extend(types.is_empty().then_some("object"));
        types.sort_by_key(|name| *name == "null");
        let shape = |name| match name {
            "object" => self.object(&schema),
            "array" => self.list(&schema),
            "string" => Shape::Text(text(&schema)),
            "number" | "integer" => Shape::Number(number(&schema, name == "integer")),
            "boolean" => Shape::Choice(vec![false.into(), true.into()]),
            _ => Shape::Choice(vec![Value::Null]),
        };
        match <[Shape; 1]>::try_from(types.into_iter().map(shape).collect::<Vec<_>>()) {
            Ok([only]) => only,
            Err(several) => Shape::Union(several),
        }
    }

    fn child(&mut self, step: &str, schema: &Value, is_required: bool) -> Shape {
        if !is_required && self.path.len() >= self.optional_depth {
            return Shape::NOTHING;
        }
        self.path.push(step.into());
        let shape = self.read(schema);
        self.path.pop();
        shape
    }

    fn members_read(&self) -> Vec<String> {
        let matches = |(own, read): (&String, &String)| own == read || own == "*" || read == "*";
        let below = self.paths.iter().filter(|path| self.path.iter().zip(**path).all(matches));
        let members = below.filter_map(|path| path.get(self.path.len()));
        members.filter(|name| *name != "*").cloned().collect()
    }

    fn object(&mut self, schema: &Value) -> Shape {
        let required: Vec<_> = listed(&schema["required"]).filter_map(Value::as_str).collect();
        let named = schema["properties"].as_object().into_iter().flatten();
        let mut members: BTreeMap<_, _> = named.map(|(name, own)| (name.clone(), own)).collect();
        let other = &schema["additionalProperties"];
        if members.is_empty() {
            let names =
                self.members_read().into_iter().chain(other.is_object().then(|| "a".into()));
            members.extend(names.map(|name| (name, other)));
        }
        for (pattern, own) in schema["patternProperties"].as_object().into_iter().flatten() {
            members.extend(pattern::samples(pattern).into_iter().take(1).map(|name| (name, own)));
        }
        for name in &required {
            members.entry((*name).into()).or_insert(other);
        }
        let member = |(name, own): (String, &Value)| {
            let is_required = required.contains(&name.as_str());
            let shape = self.child(&name, own, is_required);
            (name, (shape, is_required))
        };
        Shape::Object(members.into_iter().map(member).collect())
    }

    fn list(&mut self, schema: &Value) -> Shape {
        let length_min = length(&schema["minItems"]).unwrap_or(0).min(LENGTH_MAX);
        let length_min = length_min.max(usize::from(schema.get("contains").is_some()));
        let mut schemas: Vec<_> = listed(&schema["prefixItems"]).cloned().collect();
        schemas.extend(schema.get("contains").map(|one| json!({"allOf": [one, schema["items"]]})));
        schemas.extend(listed(&schema["items"]).cloned());
        schemas.extend(schemas.is_empty().then_some(Value::Null));
        let items = schemas.iter().map(|item| self.child("*", item, length_min > 0)).collect();
        let (length_max, is_unique) = (length(&schema["maxItems"]), schema["uniqueItems"] == true);
        Shape::List(ListShape { items, length_min, length_max, is_unique })
    }
}

fn merge(keywords: &mut Keywords, key: &str, value: &Value) {
    let Some(known) = keywords.get_mut(key) else {
        keywords.insert(key.into(), value.clone());
        return;
    };
    let (is_lower, is_upper) =
        (key.to_lowercase().contains("min"), key.to_lowercase().contains("max"));
    match (key, known, value) {
        ("required" | "unions", Value::Array(known), Value::Array(more)) => {
            known.extend(more.iter().cloned());
        }
        ("enum", Value::Array(known), Value::Array(also)) => known.retain(|one| also.contains(one)),
        ("properties", Value::Object(known), Value::Object(more)) => {
            for (name, own) in more {
                let both = known.get(name).map(|earlier| json!({"allOf": [earlier, own]}));
                known.insert(name.clone(), both.unwrap_or_else(|| own.clone()));
            }
        }
        ("items", known, Value::Object(_)) => *known = json!({"allOf": [known, value]}),
        ("type", known, _) if known.is_array() || value == "integer" => *known = value.clone(),
        (_, known, Value::Number(_)) => {
            let (old, new) = (numbers::of(known), numbers::of(value));
            if (is_lower && new > old) || (is_upper && new < old) {
                *known = value.clone();
            }
        }
        _ => {}
    }
}

fn resolve<'a>(root: &'a Value, reference: &str) -> Option<&'a Value> {
    let reference = percent_encoding::percent_decode_str(reference).decode_utf8_lossy();
    let (id, fragment) = reference.split_once('#').unwrap_or((&reference, ""));
    let has_id = |schema: &Value| schema["$id"].as_str().is_some_and(|own| own.ends_with(id));
    let document = if id.is_empty() { root } else { find(root, &has_id)? };
    let is_anchor = |own: &Value| own["$anchor"] == fragment || own["$dynamicAnchor"] == fragment;
    document.pointer(fragment).or_else(|| find(document, &is_anchor))
}

fn find<'a>(value: &'a Value, is_it: &impl Fn(&Value) -> bool) -> Option<&'a Value> {
    match value {
        Value::Object(_) if is_it(value) => Some(value),
        Value::Object(members) => members.values().find_map(|member| find(member, is_it)),
        Value::Array(items) => items.iter().find_map(|item| find(item, is_it)),
        _ => None,
    }
}
