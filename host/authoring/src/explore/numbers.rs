//! Exact numbers, and the choice of the next one to try.

use bigdecimal::{BigDecimal, One, RoundingMode, Signed, Zero};
use serde_json::Value;

pub type Number = BigDecimal;

/// A longer number is unlikely to be a limit that somebody wrote, and would be slow to work with.
const DIGITS_MAX: usize = 40;
/// A float keeps this many digits. With more, a policy that uses floats would differ from an exact
/// one with the same limits.
const FLOAT_DIGITS: u64 = 15;

pub fn parse(text: &str) -> Option<Number> {
    let digits = text.strip_prefix('-').unwrap_or(text);
    if text.len() > DIGITS_MAX || !digits.starts_with(|c: char| c.is_ascii_digit()) {
        return None;
    }
    let number: Number = text.parse().ok()?;
    (number.fractional_digit_count().unsigned_abs() <= DIGITS_MAX as u64).then_some(number)
}

pub fn list(texts: &str) -> Vec<Number> {
    texts.split_whitespace().filter_map(parse).collect()
}

pub fn of(value: &Value) -> Option<Number> {
    parse(&value.as_number()?.to_string())
}

pub fn text(number: &Number) -> String {
    number.normalized().to_plain_string()
}

pub fn json(number: &Number) -> Value {
    text(number).parse().map_or(Value::Null, Value::Number)
}

pub fn power_of_ten(exponent: i64) -> Number {
    Number::new(1.into(), -exponent)
}

/// How many digits it has after the point.
pub fn decimals(number: &Number) -> i64 {
    number.normalized().fractional_digit_count().max(0)
}

/// A sort key that is smaller for a rounder number.
pub fn complexity(number: &Number) -> (i64, u64) {
    (decimals(number), if number.is_zero() { 0 } else { number.normalized().digits() })
}

pub fn survives_as_a_float(number: &Number) -> bool {
    number.is_integer() || number.normalized().digits() <= FLOAT_DIGITS
}

pub fn round(number: &Number, step: &Number, mode: RoundingMode) -> Number {
    (number / step).with_scale_round(0, mode) * step
}

pub fn is_multiple(number: &Number, step: &Number) -> bool {
    (number % step).is_zero()
}

/// A multiple of `step` strictly between two others, near their middle and as round as can be,
/// since limits tend to be round.
pub fn between(low: &Number, high: &Number, step: &Number) -> Option<Number> {
    if high - low <= *step {
        return None;
    }
    if low.is_negative() && high.is_positive() {
        return Some(Number::zero());
    }
    if low.is_negative() {
        return between(&-high, &-low, step).map(|number| -number);
    }
    let (low, high) = (low / step, high / step);
    let magnitude = |number: &Number| number.with_scale(0).digits().cast_signed() - 1;
    if magnitude(&high) - magnitude(&low) > 2 {
        return Some(power_of_ten((magnitude(&low) + magnitude(&high)) / 2 + 1) * step);
    }
    let middle = (&low + &high).half();
    let rounded = |zeros: i64| round(&middle, &power_of_ten(zeros), RoundingMode::HalfDown);
    let inside = (0..=magnitude(&high)).rev().map(rounded).find(|n| low < *n && *n < high);
    Some(inside.unwrap_or(low + Number::one()) * step)
}
