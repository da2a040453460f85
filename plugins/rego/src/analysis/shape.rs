//! What is known of a term's value before any call.

use std::rc::Rc;

use lockgate_policy::description::Type;
use rego_engine::{Location, Value};

use super::{conditions::Conditions, index::RuleName, path::Path, schema::Field};

/// Stands in a [`Shape::Text`] for a part that is not known.
pub const GAP: char = '\0';

/// How far a constant is from the expression that uses it. A list that is kept elsewhere may
/// rightly hold more than one use needs, and data may rightly switch a rule off.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Origin {
    Inline,
    Rule,
    Data,
}

#[derive(Clone)]
pub enum Shape {
    Unknown,
    Known(Value, Origin),
    /// Some member of a constant collection.
    Member(Rc<[Value]>, Origin),
    Input(Path),
    /// A part of `data` that has rules beneath it.
    Package(RuleName),
    Number,
    /// A string, with a [`GAP`] for each part that is not known.
    Text(String),
    /// One of these strings.
    Word(&'static [&'static str]),
    /// What `lower` or `upper` gives.
    Cased {
        is_upper: bool,
    },
    /// `lower(input.tool)`.
    LoweredTool,
    /// What one of Lockgate's functions gives, or a part of that.
    Reply {
        field: Field,
        /// It is defined whenever the call is, as an item of a list need not be.
        is_certain: bool,
    },
    Array(Rc<[Shape]>),
    Object(Rc<[(Shape, Shape)]>),
    /// Of any size, with such a key and such an item.
    Collection(Rc<(Shape, Shape)>),
    Cases(Rc<[Case]>),
}

/// One value that a rule or an expression may have.
#[derive(Clone)]
pub struct Case {
    pub shape: Shape,
    pub when: Conditions,
    pub at: Location,
}

impl Shape {
    pub fn constant(value: impl Into<Value>) -> Self {
        Self::Known(value.into(), Origin::Inline)
    }

    pub fn reply(field: Field, is_certain: bool) -> Self {
        if matches!(field, Field::Open) { Self::Unknown } else { Self::Reply { field, is_certain } }
    }

    pub fn is_reply_with(&self, key: &str) -> bool {
        let Self::Reply { field: Field::Object(fields), .. } = self else { return false };
        fields.iter().any(|(name, _)| *name == key)
    }

    pub fn set_of(item: Self) -> Self {
        Self::Collection(Rc::new((item.clone(), item)))
    }

    pub fn any_of(shapes: impl IntoIterator<Item = Self>, at: Location) -> Self {
        let case = |shape| Case { shape, when: Conditions::unknown(), at };
        Self::Cases(shapes.into_iter().map(case).collect())
    }

    /// The parts, one after another.
    pub fn text(parts: &[Self]) -> Self {
        let mut text = String::new();
        for letter in parts.iter().flat_map(|part| part.pattern().chars().collect::<Vec<_>>()) {
            if letter != GAP || !text.ends_with(GAP) {
                text.push(letter);
            }
        }
        Self::Text(text)
    }

    /// As a string, with a [`GAP`] for each part that is not known.
    pub fn pattern(&self) -> String {
        match self {
            Self::Known(Value::String(text), _) => text.to_string(),
            Self::Text(text) => text.clone(),
            _ => GAP.into(),
        }
    }

    pub fn value(&self) -> Option<&Value> {
        if let Self::Known(value, _) = self { Some(value) } else { None }
    }

    pub fn as_str(&self) -> Option<&str> {
        self.value()?.as_str()
    }

    pub fn is_false(&self) -> bool {
        self.value() == Some(&Value::Bool(false))
    }

    /// The constants that it is one of.
    pub fn constants(&self) -> Option<(&[Value], Origin)> {
        match self {
            Self::Known(value, origin) => Some((std::slice::from_ref(value), *origin)),
            Self::Member(values, origin) => Some((values, *origin)),
            _ => None,
        }
    }

    pub fn items(&self) -> Option<Vec<Self>> {
        match self {
            Self::Array(items) => Some(items.to_vec()),
            Self::Known(Value::Array(items), origin) => {
                Some(items.iter().map(|item| Self::Known(item.clone(), *origin)).collect())
            }
            _ => None,
        }
    }

    /// Of an object whose keys are all written out.
    pub fn fields(&self) -> Option<Vec<(&str, Self)>> {
        match self {
            Self::Object(entries) => {
                entries.iter().map(|(key, shape)| Some((key.as_str()?, shape.clone()))).collect()
            }
            Self::Known(Value::Object(entries), origin) => entries
                .iter()
                .map(|(key, value)| Some((key.as_str()?, Self::Known(value.clone(), *origin))))
                .collect(),
            _ => None,
        }
    }

    pub fn kind(&self) -> Option<Type> {
        match self {
            Self::Known(value, _) => kind_of(value),
            Self::Member(values, _) => {
                let kind = kind_of(values.first()?)?;
                values.iter().all(|value| kind_of(value) == Some(kind)).then_some(kind)
            }
            Self::Input(path) => Field::at(path).ok()?.kind(),
            Self::Reply { field, .. } => field.kind(),
            Self::Number => Some(Type::Number),
            Self::Text(_) | Self::Word(_) | Self::Cased { .. } | Self::LoweredTool => {
                Some(Type::String)
            }
            Self::Array(_) => Some(Type::Array),
            Self::Object(_) => Some(Type::Object),
            _ => None,
        }
    }

    /// As it is seen from outside the rule or comprehension that made it.
    pub fn exported(&self, at_least: Origin) -> Self {
        let export = |shape: &Self| shape.exported(at_least);
        let pair = |(key, item): &(Self, Self)| (export(key), export(item));
        match self {
            Self::Known(value, origin) => Self::Known(value.clone(), at_least.max(*origin)),
            Self::Member(values, origin) => Self::Member(values.clone(), at_least.max(*origin)),
            Self::Input(path) => Self::Input(path.anonymous()),
            Self::Array(items) => Self::Array(items.iter().map(export).collect()),
            Self::Object(entries) => Self::Object(entries.iter().map(pair).collect()),
            Self::Collection(entry) => Self::Collection(Rc::new(pair(entry))),
            Self::Cases(cases) => {
                Self::Cases(cases.iter().map(|case| case.exported(at_least)).collect())
            }
            _ => self.clone(),
        }
    }

    /// Whether it has more than `budget` parts. Rules that build on each other can double them.
    pub fn exceeds(&self, budget: &mut usize) -> bool {
        let Some(left) = budget.checked_sub(1) else { return true };
        *budget = left;
        match self {
            Self::Array(items) => items.iter().any(|item| item.exceeds(budget)),
            Self::Object(entries) => entries.iter().any(|(_, item)| item.exceeds(budget)),
            Self::Collection(entry) => entry.0.exceeds(budget) || entry.1.exceeds(budget),
            Self::Cases(cases) => cases.iter().any(|case| case.shape.exceeds(budget)),
            _ => false,
        }
    }
}

impl Case {
    pub fn exported(&self, at_least: Origin) -> Self {
        let (shape, when) = (self.shape.exported(at_least), self.when.clone().outside_loops());
        Self { shape, when, at: self.at }
    }

    /// With nested cases spread out, and without those that cannot arise.
    pub fn leaves(&self) -> Vec<Self> {
        let Shape::Cases(cases) = &self.shape else {
            return if self.when.is_never() { Vec::new() } else { vec![self.clone()] };
        };
        let leaves = cases.iter().flat_map(Self::leaves);
        let leaves = leaves.map(|leaf| Self { when: self.when.and_or_never(&leaf.when), ..leaf });
        leaves.filter(|leaf| !leaf.when.is_never()).collect()
    }
}

/// A set has no type of JSON's.
fn kind_of(value: &Value) -> Option<Type> {
    match value {
        Value::Null => Some(Type::Null),
        Value::Bool(_) => Some(Type::Boolean),
        Value::Number(_) => Some(Type::Number),
        Value::String(_) => Some(Type::String),
        Value::Array(_) => Some(Type::Array),
        Value::Object(_) => Some(Type::Object),
        Value::Set(_) => None,
    }
}
