//! Numbers that compare exactly.

use std::{
    cmp::Ordering,
    fmt,
    hash::{Hash, Hasher},
};

use lockgate_policy::Decimal;
use serde_json::{Number, Value};

#[derive(Clone)]
pub struct Amount {
    /// Rounding keeps order, so only two numbers that round alike need exact arithmetic.
    rounded: f64,
    /// Not shared, since counting a reference would write to the snapshot.
    json: Box<str>,
}

impl Amount {
    /// `json` is a number as JSON spells it.
    pub fn new(json: &str) -> Self {
        Self { rounded: json.parse().unwrap_or_default(), json: json.into() }
    }

    pub fn rounded(&self) -> f64 {
        self.rounded
    }

    pub fn to_json(&self) -> Value {
        self.json.parse::<Number>().map_or(Value::Null, Value::Number)
    }

    /// Whether `number` is less than this, equal to it or greater.
    pub fn place(&self, number: &Number) -> Ordering {
        let json = number.as_str();
        self.place_rounded(json.parse().unwrap_or_default(), json)
    }

    fn place_rounded(&self, rounded: f64, json: &str) -> Ordering {
        let exact = |json: &str| json.parse::<Decimal>().unwrap_or_default();
        match rounded.partial_cmp(&self.rounded) {
            Some(order) if order.is_ne() => order,
            _ if *json == *self.json => Ordering::Equal,
            _ => exact(json).cmp(&exact(&self.json)),
        }
    }
}

impl From<u32> for Amount {
    fn from(whole: u32) -> Self {
        Self::new(&whole.to_string())
    }
}

impl Ord for Amount {
    fn cmp(&self, other: &Self) -> Ordering {
        other.place_rounded(self.rounded, &self.json)
    }
}

impl PartialOrd for Amount {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Amount {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Amount {}

impl Hash for Amount {
    fn hash<H: Hasher>(&self, state: &mut H) {
        // Adding zero turns -0 into 0, which it equals.
        (self.rounded + 0.0).to_bits().hash(state);
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.json)
    }
}
