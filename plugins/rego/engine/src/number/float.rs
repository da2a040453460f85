//! Finite floats as Go's `strconv.FormatFloat` writes them, for `sprintf` and `yaml.marshal`.

/// No float has a digit further from its point, and Rust's formatter has a bound of its own.
const PLACES_MAX: usize = 1_100;

/// `%f`.
pub fn fixed(number: f64, places: usize) -> String {
    format!("{number:.*}", places.min(PLACES_MAX)) + &"0".repeat(places.saturating_sub(PLACES_MAX))
}

/// `%e`. Without `places`, as few digits as name the float.
pub fn scientific(number: f64, places: Option<usize>) -> String {
    let (mantissa, exponent) = split(number, places);
    let zeros = "0".repeat(places.unwrap_or(0).saturating_sub(PLACES_MAX));
    format!("{mantissa}{zeros}e{exponent:+03}")
}

/// `%g`.
pub fn general(number: f64, digits: Option<usize>) -> String {
    let digits = digits.map(|digits| digits.clamp(1, PLACES_MAX));
    let (mantissa, exponent) = split(number, digits.map(|digits| digits - 1));
    let trimmed = |text: &str| match text.contains('.') {
        true => text.trim_end_matches('0').trim_end_matches('.').to_owned(),
        false => text.to_owned(),
    };
    match digits {
        _ if exponent < -4 || exponent >= digits.unwrap_or(6) as i64 => {
            format!("{}e{exponent:+03}", trimmed(&mantissa))
        }
        Some(digits) => trimmed(&fixed(number, (digits as i64 - 1 - exponent) as usize)),
        None => number.to_string(),
    }
}

/// `%b`, of a float that is not negative.
pub fn binary(number: f64) -> String {
    let (mantissa, exponent) = parts(number);
    format!("{mantissa}p{exponent:+}")
}

/// `%x`, of a float that is not negative.
pub fn hexadecimal(number: f64, places: Option<usize>) -> String {
    let (mantissa, exponent) = parts(number);
    let shift = mantissa.leading_zeros() - 11;
    let mut exponent = if mantissa == 0 { 0 } else { exponent + 52 - i64::from(shift) };
    let mut mantissa = mantissa << shift;
    if let Some(places @ ..13) = places {
        let dropped = 52 - 4 * places;
        let to_even = (mantissa >> dropped) & 1;
        mantissa = (mantissa + (1 << (dropped - 1)) - 1 + to_even) >> dropped << dropped;
        let carried = mantissa >> 53;
        (mantissa, exponent) = (mantissa >> carried, exponent + carried as i64);
    }
    let digits = format!("{mantissa:014x}");
    let fraction = digits[1..].trim_end_matches('0');
    let fraction =
        fraction.to_owned() + &"0".repeat(places.unwrap_or(0).saturating_sub(fraction.len()));
    let point = if fraction.is_empty() { "" } else { "." };
    format!("0x{}{point}{fraction}p{exponent:+03}", &digits[..1])
}

fn split(number: f64, places: Option<usize>) -> (String, i64) {
    let text = match places {
        Some(places) => format!("{number:.*e}", places.min(PLACES_MAX)),
        None => format!("{number:e}"),
    };
    let (mantissa, exponent) = text.split_once('e').unwrap_or((&text, "0"));
    (mantissa.into(), exponent.parse().unwrap_or(0))
}

/// `mantissa * 2^exponent`.
fn parts(number: f64) -> (u64, i64) {
    let (biased, fraction) = ((number.to_bits() >> 52) as i64, number.to_bits() & ((1 << 52) - 1));
    (fraction | u64::from(biased != 0) << 52, biased.max(1) - 1075)
}
