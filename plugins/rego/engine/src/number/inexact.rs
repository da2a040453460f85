//! OPA's own arithmetic, in binary floats of 64 bits, for the results that cannot be exact: a
//! quotient that does not end, and a count of bytes.

use bigdecimal::{
    BigDecimal, Zero,
    num_bigint::{BigInt, BigUint},
};

const PRECISION: u64 = 64;

/// `mantissa * 2^exponent`.
struct Float {
    mantissa: BigUint,
    exponent: i64,
}

/// Exact if the quotient ends. `divisor` is not zero.
pub fn divide(dividend: &BigDecimal, divisor: &BigDecimal) -> BigDecimal {
    let (top, top_scale) = dividend.as_bigint_and_scale();
    let (bottom, bottom_scale) = divisor.as_bigint_and_scale();
    // A quotient that ends does so within as many places as the divisor has bits.
    let places = bottom.bits() as i64;
    let widened = &*top * BigInt::from(power(10, places));
    if (&widened % &*bottom).is_zero() {
        return BigDecimal::new(widened / &*bottom, top_scale - bottom_scale + places);
    }
    let (left, right) = (Float::of(dividend), Float::of(divisor));
    let mut quotient = Float::nearest(left.mantissa, right.mantissa);
    quotient.exponent += left.exponent - right.exponent;
    let (units, scale) = quotient.shortest();
    BigDecimal::new(BigInt::from_biguint(top.sign() * bottom.sign(), units), scale)
}

/// The whole part of the product, as OPA's floats give it.
pub fn truncated_product(amount: &BigDecimal, factor: u64) -> BigInt {
    let float = Float::of(amount);
    let product = Float::nearest(float.mantissa * factor, 1_u8.into());
    let exponent = float.exponent + product.exponent;
    BigInt::from_biguint(amount.sign(), product.mantissa * power(2, exponent) / power(2, -exponent))
}

/// One for a negative exponent.
fn power(base: u8, exponent: i64) -> BigUint {
    BigUint::from(base).pow(exponent.try_into().unwrap_or(0))
}

impl Float {
    /// Without its sign.
    fn of(number: &BigDecimal) -> Self {
        let (units, scale) = number.as_bigint_and_scale();
        Self::nearest(units.magnitude() * power(10, -scale), power(10, scale))
    }

    fn nearest(numerator: BigUint, denominator: BigUint) -> Self {
        let mut exponent = numerator.bits() as i64 - denominator.bits() as i64 - PRECISION as i64;
        loop {
            let (top, bottom) =
                (&numerator * power(2, -exponent), &denominator * power(2, exponent));
            let (mut mantissa, twice_the_rest) = (&top / &bottom, &top % &bottom * 2_u8);
            if mantissa.bits() > PRECISION {
                exponent += 1;
                continue;
            }
            if twice_the_rest > bottom || (twice_the_rest == bottom && mantissa.bit(0)) {
                mantissa += 1_u8;
            }
            let carried = mantissa.bits().saturating_sub(PRECISION);
            return Self { mantissa: mantissa >> carried, exponent: exponent + carried as i64 };
        }
    }

    /// Units and scale. Go drops digits until the next would leave the interval that rounds to
    /// this float.
    fn shortest(&self) -> (BigUint, i64) {
        let exponent = self.exponent - 1;
        let half_step = power(2, exponent) * power(5, -exponent);
        let exact = &self.mantissa * 2_u8 * &half_step;
        let (lower, upper) = (&exact - &half_step, &exact + &half_step);
        let width = exact.to_string().len();
        let [low, digits, high] = [&lower, &exact, &upper]
            .map(|bound| bound.to_string().trim_end_matches('0').as_bytes().to_vec());
        let includes_ends = !self.mantissa.bit(0);
        for (at, &digit) in digits.iter().enumerate() {
            let digit_of = |bound: &[u8]| bound.get(at).copied().unwrap_or(b'0');
            let (below, above) = (digit_of(&low), digit_of(&high));
            let may_drop = below != digit || (includes_ends && at + 1 == low.len());
            let may_raise =
                digit != above && (includes_ends || digit + 1 < above || at + 1 < high.len());
            if may_drop || may_raise {
                let dropped = (width - at - 1) as i64;
                let unit = power(10, dropped);
                let (kept, twice_the_rest) = (&exact / &unit, &exact % &unit * 2_u8);
                let is_nearer_up = twice_the_rest > unit || (twice_the_rest == unit && kept.bit(0));
                let raises = may_raise && (!may_drop || is_nearer_up);
                return (kept + u8::from(raises), (-exponent).max(0) - dropped);
            }
        }
        (exact, (-exponent).max(0))
    }
}
