use std::{
    fmt,
    iter::Sum,
    ops::{Add, AddAssign, Mul, Sub},
    str::FromStr,
};

use bigdecimal::BigDecimal;
use serde::{
    Deserialize, Deserializer,
    de::{Error, Visitor},
};
use serde_json::value::RawValue;

/// Lets a description tell a decimal from other raw JSON.
pub(crate) const SERDE_NAME: &str = "lockgate_policy::Decimal";

/// An exact number, for money. In arguments and settings it reads a JSON number with all its
/// digits, or one that is written as text.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Decimal(BigDecimal);

impl FromStr for Decimal {
    type Err = Box<dyn std::error::Error>;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Ok(Self(text.parse().map_err(|_| format!("expected a number, and found {text:.64}"))?))
    }
}

impl<'de> Deserialize<'de> for Decimal {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_newtype_struct(SERDE_NAME, Digits)
    }
}

struct Digits;

impl<'de> Visitor<'de> for Digits {
    type Value = Decimal;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a number")
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(self, json: D) -> Result<Decimal, D::Error> {
        // serde would round the number to a float on its way here.
        let json = Box::<RawValue>::deserialize(json)?;
        json.get().trim_matches('"').parse().map_err(D::Error::custom)
    }
}

/// With no exponent and no trailing zeros, unless a precision such as `{:.2}` asks for them.
impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match f.precision() {
            Some(_) => self.0.fmt(f),
            None => self.0.normalized().write_plain_string(f),
        }
    }
}

macro_rules! from_integers {
    ($($integer:ty),*) => {$(
        impl From<$integer> for Decimal {
            fn from(whole: $integer) -> Self {
                Self(whole.into())
            }
        }
    )*};
}
from_integers!(i32, i64, u32, u64);

macro_rules! operators {
    ($($operator:ident $method:ident),*) => {$(
        impl $operator for Decimal {
            type Output = Self;

            fn $method(self, other: Self) -> Self {
                Self(self.0.$method(other.0))
            }
        }

        impl $operator for &Decimal {
            type Output = Decimal;

            fn $method(self, other: Self) -> Decimal {
                Decimal((&self.0).$method(&other.0))
            }
        }
    )*};
}
operators!(Add add, Sub sub, Mul mul);

impl AddAssign for Decimal {
    fn add_assign(&mut self, other: Self) {
        self.0 += other.0;
    }
}

impl Sum for Decimal {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::default(), Add::add)
    }
}
