//! Tests on an argument, an attribute or a total.

use std::cmp::Ordering;

use regex_lite::Regex;
use serde_json::{Number, Value};

use crate::{
    logic::{Match, Maybe, Never, all, any, not, sure},
    yaml::{Node, Read},
};

pub const KEYS: [&str; 15] = [
    "equals",
    "one_of",
    "above",
    "at_least",
    "below",
    "at_most",
    "matches",
    "starts_with",
    "ends_with",
    "contains",
    "exists",
    "any",
    "all",
    "fields",
    "not",
];

/// Holds if each of its checks does.
pub struct Test(Vec<Check>);

/// Tests by path: keys and list indexes, joined with dots.
pub struct Tests(Vec<(String, Test)>);

enum Check {
    OneOf(Vec<Value>),
    Compare(Number, fn(Ordering) -> bool),
    Text(String, fn(&str, &str) -> bool),
    Matches(Regex),
    Exists(bool),
    Any(Test),
    All(Test),
    Fields(Tests),
    Not(Test),
}

impl Test {
    /// A plain value is `equals`, and a list is `one_of`.
    pub fn read(node: &Node) -> Read<Self> {
        if !node.is_map() {
            return Ok(Self(vec![Check::OneOf(node.each(Node::scalar)?)]));
        }
        let checks = node
            .fields(&KEYS)?
            .iter()
            .map(|(key, node)| Check::read(key, node))
            .collect::<Read<_>>();
        checks.map(Self)
    }

    pub fn judge(&self, value: Option<&Value>) -> Match {
        all(self.0.iter().map(|check| check.judge(value)))
    }
}

impl Tests {
    pub fn read(node: &Node) -> Read<Self> {
        let tests =
            node.entries()?.iter().map(|(key, test)| Ok((key.text()?.into(), Test::read(test)?)));
        tests.collect::<Read<_>>().map(Self)
    }

    pub fn judge(&self, root: &Value) -> Match {
        all(self.0.iter().map(|(path, test)| match follow(root, path) {
            Ok(value) => test.judge(value),
            Err(Misshapen) => Maybe,
        }))
    }

    pub fn judge_each(&self, value_of: impl Fn(&str) -> Option<Value>) -> Match {
        all(self.0.iter().map(|(name, test)| test.judge(value_of(name).as_ref())))
    }
}

/// The path leads through something that has no such part, such as a key of a list.
pub struct Misshapen;

pub fn follow<'v>(value: &'v Value, path: &str) -> Result<Option<&'v Value>, Misshapen> {
    let (key, rest) = match value.get(path) {
        Some(_) => (path, None),
        None => path.split_once('.').map_or((path, None), |(key, rest)| (key, Some(rest))),
    };
    let inner = match value {
        Value::Object(fields) => fields.get(key),
        Value::Array(items) => items.get(key.parse::<usize>().map_err(|_| Misshapen)?),
        Value::Null => None,
        _ => return Err(Misshapen),
    };
    inner
        .zip(rest)
        .map_or(Ok(inner.filter(|_| rest.is_none())), |(inner, rest)| follow(inner, rest))
}

impl Check {
    fn read(key: &str, node: &Node) -> Read<Self> {
        let compare = |holds| match node.scalar()? {
            Value::Number(bound) => Ok(Self::Compare(bound, holds)),
            _ => Err(node.error("expected a number")),
        };
        let text = |holds| Ok(Self::Text(node.text()?.into(), holds));
        match key {
            "equals" => Ok(Self::OneOf(vec![node.scalar()?])),
            "one_of" => node.each(Node::scalar).map(Self::OneOf),
            "above" => compare(Ordering::is_gt),
            "at_least" => compare(Ordering::is_ge),
            "below" => compare(Ordering::is_lt),
            "at_most" => compare(Ordering::is_le),
            "starts_with" => text(|text, part| text.starts_with(part)),
            "ends_with" => text(|text, part| text.ends_with(part)),
            "contains" => text(|text, part| text.contains(part)),
            "matches" => Regex::new(node.text()?)
                .map(Self::Matches)
                .map_err(|error| node.error(format_args!("not a regular expression: {error}"))),
            "exists" => node.boolean().map(Self::Exists),
            "any" => Test::read(node).map(Self::Any),
            "all" => Test::read(node).map(Self::All),
            "fields" => Tests::read(node).map(Self::Fields),
            _ => Test::read(node).map(Self::Not),
        }
    }

    fn judge(&self, value: Option<&Value>) -> Match {
        match (self, value) {
            (Self::Not(test), _) => not(test.judge(value)),
            (Self::Exists(wanted), _) => sure(value.is_some_and(|v| !v.is_null()) == *wanted),
            (Self::OneOf(choices), Some(value)) => any(choices.iter().map(|c| equal(value, c))),
            (_, None | Some(Value::Null)) => Never,
            (Self::Compare(bound, holds), Some(Value::Number(number))) => {
                order(number, bound).map_or(Maybe, |order| sure(holds(order)))
            }
            (Self::Text(part, holds), Some(Value::String(text))) => sure(holds(text, part)),
            (Self::Matches(pattern), Some(Value::String(text))) => sure(pattern.is_match(text)),
            (Self::Any(test), Some(Value::Array(items))) => {
                any(items.iter().map(|item| test.judge(Some(item))))
            }
            (Self::All(test), Some(Value::Array(items))) => {
                all(items.iter().map(|item| test.judge(Some(item))))
            }
            (Self::Fields(tests), Some(value)) => tests.judge(value),
            _ => Maybe,
        }
    }
}

fn equal(value: &Value, wanted: &Value) -> Match {
    let spelled = |value: &Value| value.as_str().map_or_else(|| value.to_string(), Into::into);
    match (value, wanted) {
        (Value::Number(a), Value::Number(b)) => order(a, b).map_or(Maybe, |o| sure(o.is_eq())),
        _ if value == wanted => sure(true),
        (Value::String(_), Value::String(_)) | (Value::Null, _) | (_, Value::Null) => Never,
        // A lax tool might take `"true"` for `true`, or a list for what is in it.
        (Value::Array(_) | Value::Object(_), _) => Maybe,
        _ if spelled(value) == spelled(wanted) => Maybe,
        _ => Never,
    }
}

/// Exact for integers. `None` where rounding could have decided it.
fn order(a: &Number, b: &Number) -> Option<Ordering> {
    const EXACT_MAX: f64 = (1_u64 << 53) as f64;
    if let (Some(a), Some(b)) = (a.as_i128(), b.as_i128()) {
        return Some(a.cmp(&b));
    }
    let (x, y) = (a.as_f64()?, b.as_f64()?);
    // The host spells a whole number without a point, so this one is only nearly whole.
    let was_rounded = x.abs() >= EXACT_MAX || (a.as_i128().is_none() && x.fract() == 0.0);
    x.partial_cmp(&y).filter(|order| order.is_ne() || !was_rounded)
}
