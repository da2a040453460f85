//! Durations such as `1h30m`: Go's, with days, weeks and years too.
//! The grammar and the rounding must be OPA's exactly, which no library's are.

use super::NANOSECONDS;

const HOUR: u64 = 3_600 * NANOSECONDS as u64;

pub fn parse_duration(text: &str) -> Result<i64, String> {
    parse(text).ok_or_else(|| "expected a duration such as 1h30m, of at most 292 years".into())
}

fn parse(text: &str) -> Option<i64> {
    let mut rest = text.strip_prefix(['-', '+']).unwrap_or(text);
    if matches!(rest, "" | "0") {
        return (rest == "0").then_some(0);
    }
    let is_numeric = |letter: char| letter.is_ascii_digit() || letter == '.';
    let mut total = 0_i128;
    while !rest.is_empty() {
        let (amount, after) = rest.split_at(rest.find(|letter| !is_numeric(letter))?);
        let unit;
        (unit, rest) = after.split_at(after.find(is_numeric).unwrap_or(after.len()));
        let in_hours = |hours: f64| scale(&(amount.parse::<f64>().ok()? * hours).to_string(), HOUR);
        total += i128::from(match unit {
            "ns" => scale(amount, 1),
            "us" | "\u{b5}s" | "\u{3bc}s" => scale(amount, 1_000),
            "ms" => scale(amount, 1_000_000),
            "s" => scale(amount, HOUR / 3_600),
            "m" => scale(amount, HOUR / 60),
            "h" => scale(amount, HOUR),
            "d" => in_hours(24.0),
            "w" => in_hours(7.0 * 24.0),
            "y" => in_hours(365.0 * 24.0),
            _ => None,
        }?);
    }
    if text.starts_with('-') { -total } else { total }.try_into().ok()
}

/// Go scales the fraction as a float, and drops what is left of a nanosecond.
fn scale(amount: &str, unit: u64) -> Option<u64> {
    let (whole, fraction) = amount.split_once('.').unwrap_or((amount, ""));
    if (whole.is_empty() && fraction.is_empty()) || fraction.contains('.') {
        return None;
    }
    let number =
        |digits: &str| if digits.is_empty() { Some(0) } else { digits.parse::<u64>().ok() };
    let fraction = &fraction[..fraction.len().min(18)];
    let part = number(fraction)? as f64 * (unit as f64 / 10_u64.pow(fraction.len() as u32) as f64);
    number(whole)?.checked_mul(unit)?.checked_add(part as u64)
}
