//! The time zones that come inside the binary. The system's are never read.

use jiff::{Timestamp, tz::TimeZoneDatabase};
use lockgate_gate::ZoneOffset;

/// Whatever the zone data says, no longer name is one of a zone.
pub(crate) const NAME_BYTES_MAX: usize = 64;

pub(crate) fn offset(zone: &str, unix_seconds: i64) -> Option<ZoneOffset> {
    let zone = TimeZoneDatabase::bundled().get(zone).ok().filter(|zone| !zone.is_unknown())?;
    let seconds = unix_seconds.clamp(Timestamp::MIN.as_second(), Timestamp::MAX.as_second());
    let info = zone.to_offset_info(Timestamp::from_second(seconds).ok()?);
    Some(ZoneOffset { seconds: info.offset().seconds(), abbreviation: info.abbreviation().into() })
}

pub fn exists(zone: &str) -> bool {
    offset(zone, 0).is_some()
}

pub fn names() -> Vec<String> {
    TimeZoneDatabase::bundled().available().map(|name| name.to_string()).collect()
}
