//! The range of numbers that a schema's bounds allow.

use std::{cmp::Ordering, fmt};

use bigdecimal::{BigDecimal, RoundingMode};
use lockgate_policy::description::Bound;
use serde_json::Value;

/// A longer number, or one with a larger exponent, is taken to bound nothing.
const DIGITS_MAX: usize = 400;

/// A number, and whether the range stops just short of it.
type End = (BigDecimal, bool);

#[derive(Clone, Debug, Default)]
pub struct Range {
    low: Option<End>,
    high: Option<End>,
    pub is_whole: bool,
}

pub fn number(text: &str) -> Option<BigDecimal> {
    let number: BigDecimal = Some(text).filter(|text| text.len() <= DIGITS_MAX)?.parse().ok()?;
    (number.fractional_digit_count().unsigned_abs() <= DIGITS_MAX as u64).then_some(number)
}

pub fn number_in(value: &Value) -> Option<BigDecimal> {
    number(&value.as_number()?.to_string())
}

impl Range {
    pub fn of(bounds: &[Bound]) -> Self {
        let mut range = Self::default();
        for bound in bounds {
            match bound {
                Bound::Above(text) => range.raise(number(text), true),
                Bound::AtLeast(text) => range.raise(number(text), false),
                Bound::Below(text) => range.lower(number(text), true),
                Bound::AtMost(text) => range.lower(number(text), false),
            }
        }
        range
    }

    /// Narrows the range by one schema's own keywords.
    pub fn within(mut self, schema: &Value) -> Self {
        self.raise(number_in(&schema["minimum"]), false);
        self.raise(number_in(&schema["exclusiveMinimum"]), true);
        self.lower(number_in(&schema["maximum"]), false);
        self.lower(number_in(&schema["exclusiveMaximum"]), true);
        self
    }

    pub fn at(mut self, number: Option<BigDecimal>) -> Self {
        self.raise(number.clone(), false);
        self.lower(number, false);
        self
    }

    pub fn is_empty(&self) -> bool {
        let (Some((low, above)), Some((high, below))) = (&self.low, &self.high) else {
            return false;
        };
        let (low, above) = match (self.is_whole, above) {
            (false, _) => (low.clone(), *above),
            (true, false) => (low.with_scale_round(0, RoundingMode::Ceiling), false),
            (true, true) => (low.with_scale_round(0, RoundingMode::Floor) + 1, false),
        };
        match low.cmp(high) {
            Ordering::Less => false,
            Ordering::Equal => above || *below,
            Ordering::Greater => true,
        }
    }

    fn raise(&mut self, low: Option<BigDecimal>, is_strict: bool) {
        self.low = self.low.take().max(low.map(|low| (low, is_strict)));
    }

    fn lower(&mut self, high: Option<BigDecimal>, is_strict: bool) {
        let ends = self.high.take().into_iter().chain(high.map(|high| (high, is_strict)));
        self.high = ends.min_by(|a, b| a.0.cmp(&b.0).then(b.1.cmp(&a.1)));
    }
}

impl fmt::Display for Range {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words = |end: &Option<End>, strict: &str, loose: &str| {
            let (number, is_strict) = end.as_ref()?;
            Some(format!(
                "{} {}",
                if *is_strict { strict } else { loose },
                number.to_plain_string()
            ))
        };
        let ends = [words(&self.low, "above", "at least"), words(&self.high, "below", "at most")];
        f.write_str(&ends.into_iter().flatten().collect::<Vec<_>>().join(" and "))
    }
}
