//! The tools that the rules are described for.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::{
    inserted,
    logic::Always,
    tools::Tools,
    value::{Check, CheckKind, WHOLE},
};

pub struct Contract {
    tools: BTreeMap<String, Value>,
    /// A tool named `mcp__*` stands for any whose name starts so.
    prefixes: Vec<String>,
    /// Each key with a dot in it, anywhere in a schema.
    dotted_keys: BTreeSet<String>,
}

/// The tools that some conditions are about.
#[derive(Clone)]
pub enum Selection<'a> {
    Any,
    /// Each that exists, and whether it was named in full rather than by a pattern.
    These(BTreeMap<&'a str, bool>),
}

impl Contract {
    pub fn read(json: &str) -> Self {
        let tools: Vec<Value> = serde_json::from_str(json).unwrap_or_default();
        let mut dotted_keys = BTreeSet::new();
        let mut unseen: Vec<_> = tools.iter().map(|tool| &tool["inputSchema"]).collect();
        while let Some(value) = unseen.pop() {
            unseen.extend(value.as_array().into_iter().flatten());
            for (key, inner) in value.as_object().into_iter().flatten() {
                dotted_keys.extend(key.contains('.').then(|| key.clone()));
                unseen.push(inner);
            }
        }
        let named = |tool: Value| Some((tool["name"].as_str()?.to_owned(), tool));
        let tools: BTreeMap<_, _> = inserted(tools.into_iter().filter_map(named));
        let prefixes =
            tools.keys().filter_map(|name| name.strip_suffix('*')).map(Into::into).collect();
        Self { tools, prefixes, dotted_keys }
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.tools.keys().map(String::as_str)
    }

    /// Whether the name of some tool passes a check on text.
    pub fn has_passing(&self, check: &Check) -> bool {
        let may_pass = |prefix: &String| match &check.kind {
            CheckKind::Text(start, _) if check.key == "starts_with" => overlap(start, prefix),
            _ => true,
        };
        self.prefixes.iter().any(may_pass)
            || self.names().any(|name| check.evaluate(Some(&name.into())) == Always)
    }

    /// The texts that an argument can be, if each of the tools that lists it gives it an `enum`.
    pub fn choices(&self, tools: &Selection<'_>, path: &[String]) -> Option<Vec<&str>> {
        let mut choices = Vec::new();
        for (_, tool) in self.tools.iter().filter(|(name, _)| tools.admits(name)) {
            let root = &tool["inputSchema"];
            let resolved = |schema| resolved(root, schema);
            let schema =
                path.iter().fold(resolved(root), |schema, key| match &schema["properties"][key] {
                    Value::Null => resolved(&schema["items"]),
                    property => resolved(property),
                });
            let lists_keys = resolved(root)["properties"].is_object();
            if !(schema.is_null() && lists_keys && path.len() == 1) {
                choices.extend(schema["enum"].as_array()?.iter().filter_map(Value::as_str));
            }
        }
        Some(choices).filter(|choices| !choices.is_empty())
    }

    pub fn has(&self, tool: &str) -> bool {
        self.tools.contains_key(tool) || self.prefixes.iter().any(|prefix| tool.starts_with(prefix))
    }

    fn declaration(&self, tool: &str) -> &Value {
        let by_pattern = || {
            let prefixes = self.prefixes.iter().filter(|prefix| tool.starts_with(*prefix));
            self.tools.get(&format!("{}*", prefixes.max()?))
        };
        self.tools.get(tool).or_else(by_pattern).map_or(&Value::Null, |tool| &tool["declaration"])
    }

    pub fn touches(&self, tool: &str) -> bool {
        self.declaration(tool)["touches"].as_object().is_some_and(|own| !own.is_empty())
    }

    pub fn trusted_fields(&self, tool: &str) -> Vec<&str> {
        texts(&self.declaration(tool)["trusted_fields"])
    }

    pub fn private_fields(&self, tool: &str) -> Vec<&str> {
        texts(&self.declaration(tool)["private_fields"])
    }

    /// Whether a trusted value could come from the tool, and from within this field of its result.
    pub fn trusts(&self, tool: &str, field: Option<&str>) -> bool {
        let keys: Vec<_> = field.iter().flat_map(|field| field.split('.')).collect();
        let may_lie_within = |path: &&str| {
            let declared: Vec<_> = path.split('.').filter(|key| !key.is_empty()).collect();
            starts_with(&declared, &keys)
        };
        self.declaration(tool)["trusted_output"] == true
            || self.trusted_fields(tool).iter().any(may_lie_within)
    }

    /// The keys that the tools' results have, at any depth. `None` unless each tool is named in
    /// full, and has an `outputSchema`.
    pub fn result_keys(&self, tools: &Selection<'_>) -> Option<BTreeSet<&str>> {
        let Selection::These(these) = tools else { return None };
        let schema = |(name, in_full): (&&str, &bool)| {
            self.tools.get(*name).filter(|_| *in_full)?.get("outputSchema")
        };
        let mut unseen = these.iter().map(schema).collect::<Option<Vec<_>>>()?;
        let mut keys = BTreeSet::new();
        while let Some(value) = unseen.pop() {
            keys.extend(
                value["properties"].as_object().into_iter().flatten().map(|(key, _)| &**key),
            );
            unseen.extend(value.as_array().into_iter().flatten());
            unseen.extend(value.as_object().into_iter().flatten().map(|(_, inner)| inner));
        }
        Some(keys)
    }

    pub fn requires_any(&self, tool: &str, permissions: &[&str]) -> bool {
        let required = self.declaration(tool)["requires"].as_array();
        required.into_iter().flatten().any(|own| permissions.iter().any(|name| own == name))
    }

    /// Each tool with the arguments that it requires as numbers. `None` if a call could be opaque,
    /// or have another name.
    pub fn plain_tools(&self) -> Option<Vec<(&str, Vec<&str>)>> {
        let tools = self.tools.iter().map(|(name, tool)| {
            let schema = &tool["inputSchema"];
            let required =
                schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
            let is_number = |key: &&str| {
                matches!(schema["properties"][key]["type"].as_str(), Some("number" | "integer"))
            };
            (!self.touches(name) && !name.ends_with('*'))
                .then(|| (name.as_str(), required.filter(is_number).collect()))
        });
        tools.collect::<Option<Vec<_>>>().filter(|tools| !tools.is_empty())
    }

    /// Splits a path as [`follow`](crate::value::follow) does: what is left of it may be one key.
    pub fn keys_of(&self, mut path: &str) -> Vec<String> {
        let mut keys = Vec::new();
        if path == WHOLE {
            return keys;
        }
        while let Some((key, rest)) =
            path.split_once('.').filter(|_| !self.dotted_keys.contains(path))
        {
            keys.push(key.into());
            path = rest;
        }
        keys.push(path.into());
        keys
    }

    pub fn select<'a>(&'a self, around: &Selection<'a>, tools: &'a Tools) -> Selection<'a> {
        let spelled_out: Vec<&str> = match tools {
            Tools::Named(names) => names.iter().map(|(name, _)| name.as_str()).collect(),
            Tools::Passing(test) => {
                let listed =
                    test.checks.iter().filter(|own| matches!(own.kind, CheckKind::OneOf(_)));
                listed.flat_map(|own| own.node.items()).filter_map(|own| own.text().ok()).collect()
            }
        };
        let is_whole_list =
            !spelled_out.is_empty() && !spelled_out.iter().any(|own| own.ends_with('*'));
        let in_full = spelled_out.iter().filter(|own| !own.ends_with('*') && self.has(own));
        let mut chosen: BTreeMap<_, _> = inserted(in_full.map(|own| (*own, true)));
        chosen.retain(|own, _| around.admits(own) && tools.include(own));
        if !is_whole_list {
            let may_fit = |name: &str| match (name.strip_suffix('*'), tools) {
                (None, _) => tools.include(name),
                (Some(_), Tools::Passing(_)) => true,
                (Some(prefix), Tools::Named(_)) => spelled_out
                    .iter()
                    .filter_map(|own| own.strip_suffix('*'))
                    .any(|own| overlap(own, prefix)),
            };
            for name in self.names().filter(|name| around.admits(name) && may_fit(name)) {
                chosen.entry(name).or_insert(false);
            }
        }
        Selection::These(chosen)
    }
}

fn resolved<'a>(root: &'a Value, schema: &'a Value) -> &'a Value {
    let pointer = schema["$ref"].as_str().and_then(|reference| reference.strip_prefix('#'));
    pointer.and_then(|pointer| root.pointer(pointer)).unwrap_or(schema)
}

fn texts(list: &Value) -> Vec<&str> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str).collect()
}

/// Whether a declared field could start with these keys. Its `*` or index may stand for a list's
/// items, which add no key.
fn starts_with(declared: &[&str], keys: &[&str]) -> bool {
    match (declared, keys) {
        (_, []) => true,
        ([], _) => false,
        ([step, later @ ..], [key, rest @ ..]) => {
            let may_be_item = *step == "*" || step.parse::<usize>().is_ok();
            ((step == key || [*step, *key].contains(&"*")) && starts_with(later, rest))
                || (may_be_item && starts_with(later, keys))
        }
    }
}

/// Whether some name starts with both.
fn overlap(first: &str, second: &str) -> bool {
    first.starts_with(second) || second.starts_with(first)
}

impl Selection<'_> {
    fn admits(&self, tool: &str) -> bool {
        let Self::These(these) = self else { return true };
        let mut prefixes = these.keys().filter_map(|own| own.strip_suffix('*'));
        these.contains_key(tool) || prefixes.any(|prefix| tool.starts_with(prefix))
    }

    /// As a description lists tools, where an empty list means any. `None` if there are none, which
    /// is reported as an unknown tool.
    pub fn names(&self) -> Option<Vec<String>> {
        match self {
            Self::Any => Some(Vec::new()),
            Self::These(these) if these.is_empty() => None,
            Self::These(these) => Some(these.keys().map(|name| (*name).into()).collect()),
        }
    }

    pub fn spelled_out(&self) -> Vec<String> {
        let Self::These(these) = self else { return Vec::new() };
        these.iter().filter(|(_, in_full)| **in_full).map(|(name, _)| (*name).into()).collect()
    }
}
