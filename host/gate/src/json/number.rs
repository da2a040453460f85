//! One spelling for each number, without passing through a float.

/// Covers every `f64`, and keeps exact arithmetic on a number cheap.
pub const DIGITS_MAX: usize = 400;
pub const EXPONENT_MAX: u64 = 400;

/// Past this width, a run of zeros is written as an exponent, so that `1e400` stays short.
const PLAIN_WIDTH_MAX: usize = 80;

/// Respells a well-formed JSON number, or gives `None` if it is past the bounds above.
pub fn respell(literal: &str) -> Option<String> {
    let (sign, unsigned) = literal.strip_prefix('-').map_or(("", literal), |rest| ("-", rest));
    let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));

    let padded = [whole, fraction].concat();
    let trimmed = padded.trim_end_matches('0');
    let digits = trimmed.trim_start_matches('0');
    if digits.is_empty() {
        return Some("0".into());
    }
    let exponent = i64::from(exponent.parse::<i32>().ok()?) + (padded.len() - trimmed.len()) as i64
        - fraction.len() as i64;
    if digits.len() > DIGITS_MAX || exponent.unsigned_abs() > EXPONENT_MAX {
        return None;
    }

    let shift = exponent.unsigned_abs() as usize;
    Some(if exponent < 0 && shift < digits.len() {
        let (whole, fraction) = digits.split_at(digits.len() - shift);
        format!("{sign}{whole}.{fraction}")
    } else if shift > PLAIN_WIDTH_MAX {
        format!("{sign}{digits}e{exponent:+}")
    } else if exponent < 0 {
        format!("{sign}0.{digits:0>shift$}")
    } else {
        format!("{sign}{digits}{:0>shift$}", "")
    })
}
