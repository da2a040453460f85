//! Times as people read and write them.

use chrono::{DateTime, NaiveDate, SecondsFormat};
use lockgate_runtime::Clock;

pub fn shown(at_ms: u64) -> String {
    DateTime::from_timestamp_millis(at_ms.cast_signed())
        .map_or_else(|| at_ms.to_string(), |time| time.to_rfc3339_opts(SecondsFormat::Secs, true))
}

/// Whole seconds, from a length of time such as `7d`.
pub fn seconds(text: &str) -> Result<u64, &'static str> {
    // The library also reads `0`, which could mean 1970, and `1M`, which could mean a minute.
    const UNITS: [char; 4] = ['s', 'm', 'h', 'd'];
    let has_plain_units =
        text.ends_with(UNITS) && text.chars().all(|c| !c.is_alphabetic() || UNITS.contains(&c));
    humantime::parse_duration(text.strip_prefix('+').unwrap_or(text))
        .ok()
        .filter(|length| has_plain_units && length.subsec_nanos() == 0)
        .map(|length| length.as_secs())
        .ok_or("expected a number and a unit, such as 45s, 90m, 12h or 7d")
}

/// Milliseconds since the Unix epoch, from a date, an RFC 3339 time, or an age such as `7d`.
pub fn parse(text: &str) -> Result<u64, &'static str> {
    if let Ok(age) = seconds(text) {
        return Ok(Clock::default().now_ms().saturating_sub(age.saturating_mul(1000)));
    }
    let midnight = || Some(text.parse::<NaiveDate>().ok()?.and_hms_opt(0, 0, 0)?.and_utc());
    let time = DateTime::parse_from_rfc3339(text).ok().map(|time| time.to_utc()).or_else(midnight);
    time.map(|time| time.timestamp_millis().max(0).cast_unsigned()).ok_or(
        "expected a date (2026-03-01), a time (2026-03-01T09:00:00Z) or an age (90m, 12h, 7d)",
    )
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_length_of_time_has_a_unit_and_whole_seconds() {
        for (text, expected) in [
            ("0s", Some(0)),
            ("+45s", Some(45)),
            ("090m", Some(5_400)),
            ("12h", Some(43_200)),
            ("1h30m", Some(5_400)),
            ("99999999d", Some(99_999_999 * 86_400)),
            ("18446744073709551615s", Some(u64::MAX)),
            ("18446744073709551615m", None),
            ("0", None),
            ("1M", None),
            ("1M30s", None),
            ("2weeks", None),
            ("500ms", None),
            ("-1d", None),
            ("2026-03-01", None),
        ] {
            assert_eq!(super::seconds(text).ok(), expected, "{text}");
        }
    }
}
