//! Exact decimal numbers.

pub(crate) mod float;
pub(crate) mod inexact;

use std::{cmp::Ordering, fmt, rc::Rc, str::FromStr};

use bigdecimal::{BigDecimal, RoundingMode, ToPrimitive, Zero, num_bigint::BigInt};

/// How far from the point a digit may be. Without a bound, `1e999999999 + 1` would fill memory.
const PLACES_MAX: i64 = 10_000;
/// With no more places than this, two small numbers line up within an `i128`.
const SMALL_SCALE_MAX: u8 = 18;

/// A number that was read prints as it was spelt, as in OPA, but `1.50` equals `1.5`.
#[derive(Clone)]
pub struct Number(Repr);

#[derive(Clone)]
enum Repr {
    /// `units / 10^scale`. One that was read is spelt with `scale` digits after the point.
    Small {
        units: i64,
        scale: u8,
        was_read: bool,
    },
    Big(Rc<Big>),
}

struct Big {
    value: BigDecimal,
    spelling: Option<Box<str>>,
}

impl Number {
    /// `None` for a fraction, or a number that does not fit.
    pub fn as_i64(&self) -> Option<i64> {
        match &self.0 {
            Repr::Small { units, scale: 0, .. } => Some(*units),
            Repr::Small { units, scale, .. } => {
                let one = 10_i64.pow((*scale).into());
                (units % one == 0).then(|| units / one)
            }
            Repr::Big(_) => self.to_integer()?.to_i64(),
        }
    }

    pub fn is_integer(&self) -> bool {
        self.as_i64().is_some() || self.to_integer().is_some()
    }

    pub fn is_negative(&self) -> bool {
        *self < Self::from(0)
    }

    /// Without an exponent, however large or small it is.
    pub fn to_plain_string(&self) -> String {
        self.decimal().to_plain_string()
    }

    pub fn plus(&self, other: &Self) -> Result<Self, String> {
        match self.aligned(other) {
            Some((left, right, scale)) => Self::from_units(left + right, scale),
            None => Self::from_decimal(self.decimal() + other.decimal()),
        }
    }

    pub fn minus(&self, other: &Self) -> Result<Self, String> {
        match self.aligned(other) {
            Some((left, right, scale)) => Self::from_units(left - right, scale),
            None => Self::from_decimal(self.decimal() - other.decimal()),
        }
    }

    pub fn times(&self, other: &Self) -> Result<Self, String> {
        match (self.small(), other.small()) {
            (Some(left), Some(right)) => Self::from_units(left.0 * right.0, left.1 + right.1),
            _ => Self::from_decimal(self.decimal() * other.decimal()),
        }
    }

    /// Exact if the quotient ends. If it does not, it has the digits that OPA gives.
    pub fn divided_by(&self, other: &Self) -> Result<Self, String> {
        match self.aligned(other) {
            _ if *other == Self::from(0) => Err("divide by zero".into()),
            Some((left, right, _)) if left % right == 0 => Self::from_units(left / right, 0),
            _ => Self::from_decimal(inexact::divide(&self.decimal(), &other.decimal())),
        }
    }

    /// `None` too for an integer that is spelt with a point or an exponent.
    pub(crate) fn as_spelt_i64(&self) -> Option<i64> {
        match self.0 {
            Repr::Small { units, scale: 0, .. } => Some(units),
            _ => self.to_string().parse().ok(),
        }
    }

    pub(crate) fn rounded(&self, mode: RoundingMode) -> Result<Self, String> {
        match self.as_i64() {
            Some(whole) => Ok(whole.into()),
            None => Self::from_decimal(self.decimal().with_scale_round(0, mode)),
        }
    }

    pub(crate) fn to_integer(&self) -> Option<BigInt> {
        let decimal = self.decimal();
        decimal.is_integer().then(|| decimal.with_scale(0).into_bigint_and_scale().0)
    }

    /// The nearest, which is infinite for a number that is too large.
    pub(crate) fn to_f64(&self) -> f64 {
        self.to_string().parse().unwrap_or(f64::NAN)
    }

    pub(crate) fn decimal(&self) -> BigDecimal {
        match &self.0 {
            Repr::Small { units, scale, .. } => BigDecimal::new((*units).into(), (*scale).into()),
            Repr::Big(big) => big.value.clone(),
        }
    }

    pub(crate) fn from_integer(integer: BigInt) -> Result<Self, String> {
        Self::from_decimal(integer.into())
    }

    pub(crate) fn from_decimal(value: BigDecimal) -> Result<Self, String> {
        let value = value.normalized();
        check_range(value.digits() as i64, value.fractional_digit_count())?;
        let scale = value.fractional_digit_count();
        if (-18..=SMALL_SCALE_MAX.into()).contains(&scale)
            && let Some(units) = value.with_scale(scale.max(0)).into_bigint_and_scale().0.to_i64()
        {
            return Ok(Self(Repr::Small { units, scale: scale.max(0) as u8, was_read: false }));
        }
        Ok(Self(Repr::Big(Rc::new(Big { value, spelling: None }))))
    }

    fn from_units(mut units: i128, mut scale: u8) -> Result<Self, String> {
        while scale > 0 && units % 10 == 0 {
            (units, scale) = (units / 10, scale - 1);
        }
        match i64::try_from(units) {
            Ok(units) if scale <= SMALL_SCALE_MAX => {
                Ok(Self(Repr::Small { units, scale, was_read: false }))
            }
            _ => Self::from_decimal(BigDecimal::new(units.into(), scale.into())),
        }
    }

    fn small(&self) -> Option<(i128, u8)> {
        match self.0 {
            Repr::Small { units, scale, .. } => Some((units.into(), scale)),
            Repr::Big(_) => None,
        }
    }

    /// Both in the units of the finer, and its scale.
    fn aligned(&self, other: &Self) -> Option<(i128, i128, u8)> {
        let ((left, left_scale), (right, right_scale)) = (self.small()?, other.small()?);
        let factor = i128::from(10_i64.pow(left_scale.abs_diff(right_scale).into()));
        Some(match left_scale.cmp(&right_scale) {
            Ordering::Equal => (left, right, left_scale),
            Ordering::Less => (left * factor, right, right_scale),
            Ordering::Greater => (left, right * factor, left_scale),
        })
    }
}

fn check_range(digits: i64, scale: i64) -> Result<(), String> {
    if scale > PLACES_MAX || digits.saturating_sub(scale) > PLACES_MAX {
        return Err(format!("a number may have {PLACES_MAX} digits on each side of the point"));
    }
    Ok(())
}

impl FromStr for Number {
    type Err = String;

    /// JSON's numbers, and also `+1`, `01`, `.5` and `5.`.
    fn from_str(text: &str) -> Result<Self, String> {
        let invalid = || format!("expected a number, and found `{text:.40}`");
        let is_digits = |part: &str| part.bytes().all(|byte| byte.is_ascii_digit());
        let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
        let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let power = exponent.strip_prefix(['-', '+']).unwrap_or(exponent);
        let length = whole.len() + fraction.len();
        if length == 0 || power.is_empty() || ![whole, fraction, power].into_iter().all(is_digits) {
            return Err(invalid());
        }
        let sign = if text.starts_with('-') { -1 } else { 1 };
        let is_json = !text.starts_with('+')
            && !mantissa.ends_with('.')
            && (whole == "0" || whole.starts_with(|digit| digit != '0'));
        if length <= SMALL_SCALE_MAX.into() && mantissa.len() == unsigned.len() {
            let digits = whole.bytes().chain(fraction.bytes());
            let units = digits.fold(0, |units, digit| units * 10 + i64::from(digit - b'0'));
            if units != 0 || sign > 0 {
                let scale = fraction.len() as u8;
                return Ok(Self(Repr::Small { units: units * sign, scale, was_read: true }));
            }
        }
        if is_json
            && text != "-0"
            && let Ok(units) = text.parse::<i64>()
        {
            return Ok(units.into());
        }
        let exponent = exponent.parse::<i32>().unwrap_or(i32::MAX);
        let scale = fraction.len() as i64 - i64::from(exponent);
        check_range(length as i64, scale)?;
        let units = [whole, fraction].concat().parse::<BigInt>().map_err(|_| invalid())?;
        let value = BigDecimal::new(units * sign, scale);
        Ok(Self(Repr::Big(Rc::new(Big { value, spelling: is_json.then(|| text.into()) }))))
    }
}

impl fmt::Display for Number {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Repr::Small { units, scale: 0, .. } => return write!(out, "{units}"),
            Repr::Small { was_read: true, .. } => return out.write_str(&self.to_plain_string()),
            Repr::Big(big) if let Some(spelling) = &big.spelling => return out.write_str(spelling),
            _ => {}
        }
        // OPA writes a computed fraction as Go's `%g` does.
        let value = self.decimal().normalized();
        let (units, scale) = value.as_bigint_and_scale();
        let digits = units.magnitude().to_string();
        let exponent = digits.len() as i64 - scale - 1;
        if scale <= 0 || units.is_zero() || (-4..6).contains(&exponent) {
            return out.write_str(&value.to_plain_string());
        }
        let (first, rest) = digits.split_at(1);
        let sign = if self.is_negative() { "-" } else { "" };
        write!(out, "{sign}{first}{}{rest}e{exponent:+03}", if rest.is_empty() { "" } else { "." })
    }
}

impl fmt::Debug for Number {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}

impl Ord for Number {
    fn cmp(&self, other: &Self) -> Ordering {
        match self.aligned(other) {
            Some((left, right, _)) => left.cmp(&right),
            None => self.decimal().cmp(&other.decimal()),
        }
    }
}

impl PartialOrd for Number {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Number {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Number {}

impl From<i64> for Number {
    fn from(units: i64) -> Self {
        Self(Repr::Small { units, scale: 0, was_read: false })
    }
}

impl From<i32> for Number {
    fn from(units: i32) -> Self {
        i64::from(units).into()
    }
}

impl From<u64> for Number {
    fn from(units: u64) -> Self {
        match i64::try_from(units) {
            Ok(units) => units.into(),
            Err(_) => Self(Repr::Big(Rc::new(Big { value: units.into(), spelling: None }))),
        }
    }
}

impl From<usize> for Number {
    fn from(units: usize) -> Self {
        (units as u64).into()
    }
}
