//! What a tool's JSON Schema says of the type of each argument.

use std::collections::BTreeSet;

use serde_json::Value;

/// A set of JSON types.
pub type Kinds = u8;

pub const NULL: Kinds = 1;
pub const BOOLEAN: Kinds = 2;
pub const INTEGER: Kinds = 4;
const FRACTION: Kinds = 8;
pub const NUMBER: Kinds = INTEGER | FRACTION;
pub const STRING: Kinds = 16;
pub const ARRAY: Kinds = 32;
pub const OBJECT: Kinds = 64;
pub const ANY: Kinds = 127;

/// Past these a schema's further demands are left out, which only makes its types wider.
const ALTERNATIVES_MAX: usize = 256;
const EXPANSIONS_MAX: usize = 2_000;

/// The part of a schema that applies to one value.
#[derive(Clone)]
pub struct Shape<'a> {
    root: &'a Value,
    /// The value matches every subschema of one of these.
    alternatives: Vec<Vec<&'a Value>>,
}

impl<'a> Shape<'a> {
    pub fn new(root: &'a Value) -> Self {
        Self { root, alternatives: Expansion::new(root).all_of([root]) }
    }

    pub fn kinds(&self) -> Kinds {
        self.alternatives.iter().fold(0, |kinds, all| kinds | kinds_of(all))
    }

    /// Whether its numbers are `decimal`, or else `Long`. None if the schema does not say.
    pub fn is_decimal(&self) -> Option<bool> {
        let stated =
            self.alternatives.iter().map(|all| kinds_of(all)).filter(|kinds| *kinds != ANY);
        let numbers = stated.fold(0, |kinds, own| kinds | own) & NUMBER;
        (numbers != 0).then_some(numbers != INTEGER)
    }

    /// None if the object has no such key. One that lists no properties may have any.
    pub fn key(&self, key: &str) -> Option<Self> {
        let is_listed = self.names().contains(key);
        let is_free = self.nodes().all(|node| node.get("properties").is_none());
        self.beneath(OBJECT, |all| {
            let listed: Vec<_> =
                all.iter().filter_map(|node| node["properties"].get(key)).collect();
            if is_listed {
                return if listed.is_empty() { vec![] } else { vec![listed] };
            }
            let others = all.iter().flat_map(|node| {
                let patterns = node["patternProperties"].as_object().into_iter().flatten();
                let rest = ["additionalProperties", "unevaluatedProperties"].map(|k| node.get(k));
                patterns.map(|(_, schema)| schema).chain(rest.into_iter().flatten())
            });
            let others: Vec<_> = others.map(|schema| vec![schema]).collect();
            if others.is_empty() && is_free { vec![vec![]] } else { others }
        })
    }

    /// Of any item of a list.
    pub fn item(&self) -> Option<Self> {
        self.beneath(ARRAY, |all| {
            let keywords = ["items", "prefixItems", "additionalItems", "unevaluatedItems"];
            let found = all.iter().flat_map(|node| keywords.map(|keyword| node.get(keyword)));
            let items = found.flatten().flat_map(|schema| match schema {
                Value::Array(schemas) => schemas.as_slice(),
                schema => std::slice::from_ref(schema),
            });
            let items: Vec<_> = items.map(|schema| vec![schema]).collect();
            if items.is_empty() { vec![vec![]] } else { items }
        })
    }

    /// By keys and list indexes.
    pub fn at(&self, path: &[String]) -> Option<Self> {
        path.iter().try_fold(self.clone(), |shape, step| {
            shape.key(step).or_else(|| step.parse::<usize>().ok().and_then(|_| shape.item()))
        })
    }

    /// Whether anything is at a path in which `*` stands for each key or item.
    pub fn has(&self, path: &[String]) -> bool {
        let Some(star) = path.iter().position(|step| step == "*") else {
            return self.at(path).is_some();
        };
        let (Some(parent), rest) = (self.at(&path[..star]), &path[star + 1..]) else {
            return false;
        };
        let keys = parent.names().into_iter().chain(["*"]).filter_map(|key| parent.key(key));
        rest.is_empty() || keys.chain(parent.item()).any(|child| child.has(rest))
    }

    pub fn requires(&self, key: &str) -> bool {
        let lists = |node: &&Value| {
            node["required"].as_array().is_some_and(|keys| keys.iter().any(|k| k == key))
        };
        self.alternatives_of(OBJECT).all(|all| all.iter().any(lists))
    }

    /// The keys that it lists.
    pub fn names(&self) -> BTreeSet<&'a str> {
        let listed = self.nodes().filter_map(|node| node["properties"].as_object());
        listed.flatten().map(|(name, _)| name.as_str()).collect()
    }

    fn nodes(&self) -> impl Iterator<Item = &'a Value> {
        self.alternatives_of(OBJECT).flatten().copied()
    }

    fn alternatives_of(&self, kind: Kinds) -> impl Iterator<Item = &Vec<&'a Value>> {
        self.alternatives.iter().filter(move |all| kinds_of(all) & kind != 0)
    }

    fn beneath(
        &self,
        kind: Kinds,
        find: impl Fn(&[&'a Value]) -> Vec<Vec<&'a Value>>,
    ) -> Option<Self> {
        let mut found: Vec<_> = self.alternatives_of(kind).flat_map(|all| find(all)).collect();
        let addresses = |all: &Vec<&Value>| {
            all.iter().map(|node| std::ptr::from_ref(*node)).collect::<Vec<_>>()
        };
        found.sort_by_cached_key(addresses);
        found.dedup_by_key(|all| addresses(all));
        let expanded = found.into_iter().flat_map(|all| Expansion::new(self.root).all_of(all));
        let shape = Self { root: self.root, alternatives: expanded.collect() };
        (shape.kinds() != 0).then_some(shape)
    }
}

/// Of a value that matches all of these. `type` decides, and only without one does `enum`.
fn kinds_of(all: &[&Value]) -> Kinds {
    let named = |name: &Value| match name.as_str() {
        Some("null") => NULL,
        Some("boolean") => BOOLEAN,
        Some("integer") => INTEGER,
        Some("number") => NUMBER,
        Some("string") => STRING,
        Some("array") => ARRAY,
        Some("object") => OBJECT,
        _ => ANY,
    };
    let stated = |node: &&Value| match (node, &node["type"]) {
        (Value::Bool(false), _) => 0,
        (_, Value::Array(names)) => names.iter().fold(0, |kinds, name| kinds | named(name)),
        (_, name) if node["nullable"] == true => named(name) | NULL,
        (_, name) => named(name),
    };
    let kind = |value: &Value| match value {
        Value::Null => NULL,
        Value::Bool(_) => BOOLEAN,
        Value::Number(number) if number.is_f64() => NUMBER,
        Value::Number(_) => INTEGER,
        Value::String(_) => STRING,
        Value::Array(_) => ARRAY,
        Value::Object(_) => OBJECT,
    };
    let enumerated = |node: &&Value| match (node.get("const"), node["enum"].as_array()) {
        (Some(value), _) => kind(value),
        (None, Some(values)) => values.iter().fold(0, |kinds, value| kinds | kind(value)),
        (None, None) => ANY,
    };
    match all.iter().map(stated).fold(ANY, |kinds, own| kinds & own) {
        ANY => all.iter().map(enumerated).fold(ANY, |kinds, own| kinds & own),
        kinds => kinds,
    }
}

/// Takes `$ref`, `allOf`, `anyOf`, `oneOf` and `if` apart.
struct Expansion<'a> {
    root: &'a Value,
    /// Those being taken apart, so that a cycle of references ends.
    open: Vec<&'a Value>,
    count: usize,
}

impl<'a> Expansion<'a> {
    fn new(root: &'a Value) -> Self {
        Self { root, open: Vec::new(), count: 0 }
    }

    fn all_of(&mut self, nodes: impl IntoIterator<Item = &'a Value>) -> Vec<Vec<&'a Value>> {
        nodes.into_iter().fold(vec![vec![]], |so_far, node| both(so_far, self.expand(node)))
    }

    fn expand(&mut self, node: &'a Value) -> Vec<Vec<&'a Value>> {
        self.count += 1;
        if self.count > EXPANSIONS_MAX || self.open.iter().any(|open| std::ptr::eq(*open, node)) {
            return vec![vec![]];
        }
        self.open.push(node);
        let list = |keyword: &str| node[keyword].as_array().map_or(&[][..], Vec::as_slice);
        let reference = node["$ref"].as_str().or(node["$dynamicRef"].as_str());
        let target = reference.and_then(|reference| resolve(self.root, reference));
        let mut found = both(vec![vec![node]], self.all_of(list("allOf").iter().chain(target)));
        let mut choices: Vec<Vec<&Value>> =
            ["anyOf", "oneOf"].map(|keyword| list(keyword).iter().collect()).into();
        if node.get("if").is_some() {
            choices.push(vec![&node["then"], &node["else"]]);
        }
        let dependents = node["dependentSchemas"].as_object().into_iter().flatten();
        choices.extend(dependents.map(|(_, schema)| vec![schema, &Value::Bool(true)]));
        for choice in choices.into_iter().filter(|choice| !choice.is_empty()) {
            found = both(found, choice.into_iter().flat_map(|one| self.expand(one)).collect());
        }
        self.open.pop();
        found
    }
}

fn both<'a>(left: Vec<Vec<&'a Value>>, right: Vec<Vec<&'a Value>>) -> Vec<Vec<&'a Value>> {
    if left.len().min(right.len()) > 1 && left.len() * right.len() > ALTERNATIVES_MAX {
        return left;
    }
    left.iter().flat_map(|a| right.iter().map(move |b| [&a[..], b].concat())).collect()
}

fn resolve<'a>(root: &'a Value, reference: &str) -> Option<&'a Value> {
    let (document, fragment) = reference.split_once('#').unwrap_or((reference, ""));
    let base = match document {
        "" => root,
        _ => search(root, &|node| {
            node["$id"].as_str().is_some_and(|id| id.trim_end_matches('#').ends_with(document))
        })?,
    };
    if fragment.is_empty() || fragment.starts_with('/') {
        return base.pointer(&percent_encoding::percent_decode_str(fragment).decode_utf8().ok()?);
    }
    search(base, &|node| {
        node["$anchor"] == fragment
            || node["$dynamicAnchor"] == fragment
            || node["$id"] == reference
    })
}

fn search<'a>(node: &'a Value, is_it: &dyn Fn(&Value) -> bool) -> Option<&'a Value> {
    match node {
        Value::Object(_) if is_it(node) => Some(node),
        Value::Object(fields) => fields.values().find_map(|inner| search(inner, is_it)),
        Value::Array(items) => items.iter().find_map(|inner| search(inner, is_it)),
        _ => None,
    }
}
