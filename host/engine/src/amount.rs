//! A decimal total, kept as three whole ones, so that stores and evidence hold only integers.

use bigdecimal::{BigDecimal, RoundingMode, ToPrimitive, num_bigint::BigInt};

/// A row of fractions is never carried over. With this few places, it has room for 18 billion additions.
const ROW: u128 = 1_000_000_000;
const PLACES: i64 = 18;
/// Longer text is not parsed, since host calls burn no fuel.
const TEXT_BYTES_MAX: usize = 1_000;

/// Ones, billionths, and billionths of those.
pub type Parts = [u64; 3];

/// `None` unless `text` is a number of 0 or more. It rounds up, and stops at the largest `u64`.
pub fn split(text: &str) -> Option<Parts> {
    let amount: BigDecimal =
        Some(text).filter(|text| text.len() <= TEXT_BYTES_MAX)?.parse().ok()?;
    let zero = BigInt::from(0);
    // The exponent may be anything, so the size is looked at before any digit is moved.
    let whole_digits = i128::from(amount.digits()) - i128::from(amount.fractional_digit_count());
    let units = match amount.as_bigint_and_scale().0.as_ref().cmp(&zero) {
        std::cmp::Ordering::Less => return None,
        std::cmp::Ordering::Equal => 0,
        _ if whole_digits > 20 => u128::MAX,
        _ if whole_digits < -i128::from(PLACES) => 1,
        _ => {
            amount.with_scale_round(PLACES, RoundingMode::Up).into_bigint_and_scale().0.to_u128()?
        }
    };
    Some(match u64::try_from(units / ROW / ROW) {
        Ok(ones) => [ones, (units / ROW % ROW) as u64, (units % ROW) as u64],
        Err(_) => [u64::MAX, 0, 0],
    })
}

/// With no exponent and no trailing zeros.
pub fn join(parts: Parts) -> String {
    let units = parts.into_iter().fold(0, |units, part| units * ROW + u128::from(part));
    let text = format!("{}.{:018}", units / ROW / ROW, units % (ROW * ROW));
    text.trim_end_matches('0').trim_end_matches('.').into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_amount_is_exact_to_eighteen_places_and_never_rounds_down() {
        for (text, expected) in [
            ("0", Some("0")),
            ("-0.0", Some("0")),
            ("100", Some("100")),
            ("33.10", Some("33.1")),
            ("1.5e2", Some("150")),
            ("0.123456789012345678", Some("0.123456789012345678")),
            ("0.9999999999999999991", Some("1")),
            ("1e-999999999999", Some("0.000000000000000001")),
            ("1e999999999999", Some("18446744073709551615")),
            ("99999999999999999999", Some("18446744073709551615")),
            ("-0.01", None),
            ("NaN", None),
            ("", None),
        ] {
            assert_eq!(split(text).map(join).as_deref(), expected, "{text}");
        }
    }

    #[test]
    fn fractions_carry_when_they_are_joined() {
        assert_eq!(join([99, 1_000_000_000, 2_500_000_000]), "100.0000000025");
        assert!(join([u64::MAX; 3]).starts_with("18446744092156295707."));
    }
}
