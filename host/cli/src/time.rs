//! Times as people read and write them.

use chrono::{DateTime, NaiveDate, SecondsFormat};
use lockgate_runtime::Clock;

pub fn shown(at_ms: u64) -> String {
    DateTime::from_timestamp_millis(at_ms.cast_signed())
        .map_or_else(|| at_ms.to_string(), |time| time.to_rfc3339_opts(SecondsFormat::Secs, true))
}

/// From a length of time such as `7d`.
pub fn seconds(text: &str) -> Result<u64, &'static str> {
    [('s', 1), ('m', 60), ('h', 3_600), ('d', 86_400)]
        .into_iter()
        .find_map(|(unit, each)| text.strip_suffix(unit)?.parse::<u64>().ok()?.checked_mul(each))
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
