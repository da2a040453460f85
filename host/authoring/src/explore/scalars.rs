//! Reads the schema of a number or of a text.

use bigdecimal::{One, RoundingMode, Signed};
use serde_json::Value;

use super::{
    hints::distinct,
    numbers::{self, Number},
    pattern,
    shape::{NumberShape, TextShape},
    tokens,
};

pub const LENGTH_MAX: usize = 10_000;
const FORMATS: [(&str, &str); 10] = [
    ("date", "2026-01-01"),
    ("date-time", "2026-01-01T12:00:00Z"),
    ("time", "12:00:00Z"),
    ("duration", "PT1H"),
    ("email", "a@example.com"),
    ("hostname", "example.com"),
    ("ipv4", "192.0.2.1"),
    ("ipv6", "2001:db8::1"),
    ("uri", "https://example.com/"),
    ("uuid", "00000000-0000-4000-8000-000000000000"),
];

/// A list's items, or the one value, or nothing for null.
pub fn listed(value: &Value) -> impl Iterator<Item = &Value> {
    let one = Some(value).filter(|value| !value.is_null() && !value.is_array());
    value.as_array().into_iter().flatten().chain(one)
}

pub fn length(value: &Value) -> Option<usize> {
    usize::try_from(value.as_u64()?).ok()
}

fn examples(schema: &Value) -> impl Iterator<Item = &Value> {
    ["default", "examples", "example"].into_iter().flat_map(|key| listed(&schema[key]))
}

pub fn number(schema: &Value, is_integer: bool) -> NumberShape {
    let step = numbers::of(&schema["multipleOf"]).filter(Number::is_positive);
    let step =
        step.filter(|step| !is_integer || step.is_integer()).or(is_integer.then(Number::one));
    let inside = |key: &str, mode, sign: i32| {
        let bound = numbers::of(&schema[key])?;
        let finest = numbers::power_of_ten(-(numbers::decimals(&bound) + 1).max(4));
        let step = step.as_ref().unwrap_or(&finest);
        Some(numbers::round(&bound, step, mode) + step * Number::from(sign))
    };
    let lower =
        [numbers::of(&schema["minimum"]), inside("exclusiveMinimum", RoundingMode::Floor, 1)];
    let upper =
        [numbers::of(&schema["maximum"]), inside("exclusiveMaximum", RoundingMode::Ceiling, -1)];
    NumberShape {
        minimum: lower.into_iter().flatten().max(),
        maximum: upper.into_iter().flatten().min(),
        examples: examples(schema).filter_map(numbers::of).collect(),
        step,
    }
}

pub fn text(schema: &Value) -> TextShape {
    let length_min = length(&schema["minLength"]).unwrap_or(0).min(LENGTH_MAX);
    let length_max = length(&schema["maxLength"]);
    let mut given: Vec<String> =
        examples(schema).filter_map(Value::as_str).map(Into::into).collect();
    given.extend(tokens::quoted_in(schema["description"].as_str().unwrap_or_default()));
    let formatted = FORMATS.iter().filter(|(name, _)| schema["format"] == *name);
    let formatted = formatted.map(|(_, sample)| (*sample).to_owned());
    let samples: Vec<String> = match schema["pattern"].as_str() {
        Some(pattern) => {
            pattern::samples(pattern).into_iter().chain(formatted).chain(given.clone()).collect()
        }
        None => formatted.chain(["a", "b", "c", ""].map(Into::into)).collect(),
    };
    let padded = samples.iter().map(|sample| {
        let filler = sample.chars().last().unwrap_or('a').to_string();
        sample.clone() + &filler.repeat(length_min.saturating_sub(sample.chars().count()))
    });
    let lengths = length_min..=length_max.unwrap_or(usize::MAX);
    let all = samples.iter().cloned().chain(padded).chain(["a".repeat(length_min)]);
    TextShape {
        samples: distinct(all.filter(|sample| lengths.contains(&sample.chars().count()))),
        examples: given,
        is_constrained: schema.get("pattern").is_some() || length_min > 2,
        length_max,
    }
}
