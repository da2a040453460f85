//! What a JSON Schema lets a value be. Wherever that cannot be told, the answer is that it may.

use std::collections::BTreeSet;

use lockgate_policy::description::Type;
use serde_json::Value;

use super::{
    budget::Budget,
    range::{Range, number_in},
};

/// These bound a walk of a schema, since references can loop and alternatives multiply.
const PARTS_MAX: usize = 2_000;
const DEPTH_MAX: usize = 48;
const TYPES: [(&str, Type); 7] = [
    ("null", Type::Null),
    ("boolean", Type::Boolean),
    ("integer", Type::Integer),
    ("number", Type::Number),
    ("string", Type::String),
    ("array", Type::Array),
    ("object", Type::Object),
];
static ANYTHING: Value = Value::Bool(true);

/// A part of a tool's schema.
#[derive(Clone, Copy)]
pub struct Schema<'a> {
    root: &'a Value,
    own: &'a Value,
    budget: &'a Budget,
}

/// What a value may hold under one key or index.
#[derive(Default)]
pub struct Member<'a> {
    /// The member fits one of these schemas. With none, there is no such member.
    pub schemas: Vec<Schema<'a>>,
    /// Whether a schema lists it, as against letting any key in.
    pub is_listed: bool,
    pub is_required: bool,
    pub listed: BTreeSet<&'a str>,
}

impl<'a> Schema<'a> {
    pub fn new(root: &'a Value, budget: &'a Budget) -> Self {
        Self { root, own: root, budget }
    }

    /// `*` stands for any key or index.
    pub fn member(self, key: &str) -> Member<'a> {
        let (mut member, parts) = (Member::default(), self.parts());
        let each =
            |keyword: &'static str| parts.iter().filter_map(move |part| part.own.get(keyword));
        if self.can_be(Type::Array) && (key == "*" || key.parse::<usize>().is_ok()) {
            let items = each("prefixItems").chain(each("items")).chain(each("additionalItems"));
            let items = items.flat_map(|items| {
                items.as_array().map_or(std::slice::from_ref(items), Vec::as_slice)
            });
            member.schemas.extend(items.map(|own| self.at(own)));
            if !each("items").any(|items| !items.is_array()) {
                member.schemas.push(self.at(&ANYTHING));
            }
            member.is_listed = true;
        }
        if !self.can_be(Type::Object) {
            return member;
        }
        for (name, own) in each("properties").filter_map(Value::as_object).flatten() {
            member.listed.insert(name);
            if key == "*" || key == name {
                member.schemas.push(self.at(own));
                member.is_listed = true;
            }
        }
        let required = each("required").filter_map(Value::as_array).flatten();
        let required: Vec<_> = required.filter_map(Value::as_str).collect();
        member.is_required = required.contains(&key);
        member.listed.extend(required);
        if member.is_listed && key != "*" {
            return member;
        }
        member.is_listed |= member.listed.contains(key);
        let patterned = each("patternProperties").filter_map(Value::as_object).flatten();
        let others = each("additionalProperties").chain(each("unevaluatedProperties"));
        let others = others.chain(patterned.map(|(_, own)| own)).filter(|own| **own != false);
        member.schemas.extend(others.map(|own| self.at(own)));
        // Few schemas say `additionalProperties: false`, so listing the keys counts as saying it.
        let is_root = std::ptr::eq(self.own, self.root);
        let lists_no_keys = |own: &Value| {
            let keys = own["properties"].as_object();
            names_type(own, Type::Object)
                && own.get("additionalProperties").is_none()
                && keys.is_none_or(|keys| keys.is_empty() && !is_root)
        };
        let is_unsure = parts.iter().any(|part| std::ptr::eq(part.own, &ANYTHING));
        if member.listed.contains(key) || is_unsure || self.accepts(&lists_no_keys) {
            member.schemas.push(self.at(&ANYTHING));
        }
        member
    }

    /// A `number` can be an integer, and an `integer` is a number.
    pub fn can_be(self, wanted: Type) -> bool {
        self.accepts(&|own| {
            names_type(own, wanted)
                && choices(own).is_none_or(|all| all.iter().any(|value| is_a(value, wanted)))
        })
    }

    pub fn can_equal(self, value: &Value) -> bool {
        if let Some(number) = number_in(value) {
            return self.can_be_within(&Range::default().at(Some(number)));
        }
        self.accepts(&|own| {
            TYPES.iter().any(|(_, kind)| is_a(value, *kind) && names_type(own, *kind))
                && choices(own).is_none_or(|all| all.contains(value))
        })
    }

    pub fn can_be_within(self, range: &Range) -> bool {
        self.accepts(&|own| {
            let mut left = range.clone().within(own);
            left.is_whole = type_names(own).is_some_and(|names| !names.contains(&"number"));
            let fits =
                |value: &Value| value.is_number() && !left.clone().at(number_in(value)).is_empty();
            names_type(own, Type::Number)
                && !left.is_empty()
                && choices(own).is_none_or(|all| all.iter().any(fits))
        })
    }

    pub fn types(self) -> BTreeSet<Type> {
        let is_wanted = |kind: &Type| !matches!(kind, Type::Null | Type::Integer);
        TYPES
            .iter()
            .map(|(_, kind)| *kind)
            .filter(is_wanted)
            .filter(|kind| self.can_be(*kind))
            .collect()
    }

    /// The values of its `enum`s and `const`s.
    pub fn choices(self) -> Vec<&'a Value> {
        self.parts().iter().filter_map(|part| choices(part.own)).flatten().collect()
    }

    /// Its bounds in words, if it has any.
    pub fn bounds(self) -> Option<String> {
        let each =
            self.parts().into_iter().map(|part| Range::default().within(part.own).to_string());
        each.into_iter().find(|words| !words.is_empty())
    }

    /// Tells apart the parts of one schema.
    pub fn address(&self) -> usize {
        std::ptr::from_ref(self.own).addr()
    }

    fn at(self, own: &'a Value) -> Self {
        Self { own, ..self }
    }

    /// About how many steps it takes to go through its own keywords.
    fn breadth(self) -> usize {
        let size = |value: &Value| match value {
            Value::Array(items) => items.len(),
            Value::Object(members) => members.len(),
            _ => 0,
        };
        1 + self.own.as_object().into_iter().flatten().map(|(_, value)| size(value)).sum::<usize>()
            / 4
    }

    fn referred(self) -> Option<Self> {
        let reference = self.own.get("$ref").or_else(|| self.own.get("$dynamicRef"))?.as_str()?;
        let found = reference.strip_prefix('#').and_then(|pointer| self.root.pointer(pointer));
        Some(self.at(found.unwrap_or(&ANYTHING)))
    }

    fn list(self, keyword: &str) -> impl Iterator<Item = Self> {
        self.own[keyword].as_array().into_iter().flatten().map(move |own| self.at(own))
    }

    /// This schema, and every one that applies, or may apply, to the same value.
    fn parts(self) -> Vec<Self> {
        let (mut parts, mut seen) = (vec![self], BTreeSet::from([self.address()]));
        let mut next = 0;
        while let Some(part) = parts.get(next).copied() {
            if parts.len() > PARTS_MAX || !self.budget.spend(part.breadth()) {
                parts.push(self.at(&ANYTHING));
                break;
            }
            let lists =
                ["allOf", "anyOf", "oneOf"].into_iter().flat_map(|keyword| part.list(keyword));
            let branches =
                ["if", "then", "else"].into_iter().filter_map(|keyword| part.own.get(keyword));
            let dependent = ["dependentSchemas", "dependencies"].into_iter();
            let dependent = dependent.filter_map(|keyword| part.own[keyword].as_object()).flatten();
            let others = branches.chain(dependent.map(|(_, own)| own)).map(|own| self.at(own));
            for found in lists.chain(part.referred()).chain(others) {
                if seen.insert(found.address()) {
                    parts.push(found);
                }
            }
            next += 1;
        }
        parts
    }

    /// Whether `passes` holds of each schema that applies, in some choice of alternatives.
    fn accepts(self, passes: &dyn Fn(&Value) -> bool) -> bool {
        self.accepts_within(passes, DEPTH_MAX, &mut { PARTS_MAX })
    }

    fn accepts_within(
        self,
        passes: &dyn Fn(&Value) -> bool,
        depth: usize,
        steps: &mut usize,
    ) -> bool {
        let (Some(depth), Some(left)) = (depth.checked_sub(1), steps.checked_sub(1)) else {
            return true;
        };
        *steps = left;
        if !self.budget.spend(1 + choices(self.own).map_or(0, |all| all.len() / 16)) {
            return true;
        }
        let mut inner = |part: Self| part.accepts_within(passes, depth, steps);
        *self.own != false
            && passes(self.own)
            && self.list("allOf").chain(self.referred()).all(&mut inner)
            && ["anyOf", "oneOf"].iter().all(|keyword| {
                self.own.get(keyword).is_none() || self.list(keyword).any(&mut inner)
            })
    }
}

pub fn type_of(value: &Value) -> Type {
    match value {
        Value::Null => Type::Null,
        Value::Bool(_) => Type::Boolean,
        Value::Number(_) => Type::Number,
        Value::String(_) => Type::String,
        Value::Array(_) => Type::Array,
        Value::Object(_) => Type::Object,
    }
}

fn is_a(value: &Value, wanted: Type) -> bool {
    type_of(value) == widened(wanted)
}

fn widened(kind: Type) -> Type {
    if kind == Type::Integer { Type::Number } else { kind }
}

fn type_names(own: &Value) -> Option<Vec<&str>> {
    match own.get("type")? {
        Value::Array(names) => Some(names.iter().filter_map(Value::as_str).collect()),
        name => Some(vec![name.as_str()?]),
    }
}

fn names_type(own: &Value, wanted: Type) -> bool {
    type_names(own).is_none_or(|names| {
        TYPES.iter().any(|(name, kind)| widened(*kind) == widened(wanted) && names.contains(name))
    })
}

fn choices(own: &Value) -> Option<&[Value]> {
    own.get("const").map(std::slice::from_ref).or_else(|| Some(own["enum"].as_array()?))
}
