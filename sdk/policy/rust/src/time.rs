use crate::{Context, Result};

const SECONDS_IN_A_DAY: i64 = 86_400;
/// The calendar repeats itself every 400 years.
const DAYS_IN_400_YEARS: i64 = 146_097;

/// What the clocks and calendars of one zone show.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LocalTime {
    pub year: i64,
    /// From 1.
    pub month: u8,
    /// From 1.
    pub day: u8,
    pub hour: u8,
    pub minute: u8,
    pub second: u8,
    /// From 1 for Monday to 7 for Sunday.
    pub weekday: u8,
}

impl Context<'_> {
    /// The time of the call in an IANA zone such as `Europe/Berlin`.
    pub fn local_time(&self, zone: &str) -> Result<LocalTime> {
        let now = i64::try_from(self.now_ms() / 1000)?;
        Ok(LocalTime::at(now + i64::from(self.zone_offset(zone, now)?.seconds)))
    }
}

impl LocalTime {
    /// Such as `2026-01-31`, for a daily counter's key.
    pub fn date(&self) -> String {
        format!("{:04}-{:02}-{:02}", self.year, self.month, self.day)
    }

    /// `seconds` have passed on these clocks since 1970 began.
    fn at(seconds: i64) -> Self {
        let days = seconds.div_euclid(SECONDS_IN_A_DAY);
        let time = seconds.rem_euclid(SECONDS_IN_A_DAY);
        let mut year = 1970 + 400 * days.div_euclid(DAYS_IN_400_YEARS);
        let (mut month, mut day) = (1, days.rem_euclid(DAYS_IN_400_YEARS));
        while day >= 337 + days_in(year, 2) {
            day -= 337 + days_in(year, 2);
            year += 1;
        }
        while day >= days_in(year, month) {
            day -= days_in(year, month);
            month += 1;
        }
        Self {
            year,
            month,
            day: day as u8 + 1,
            hour: (time / 3600) as u8,
            minute: (time / 60 % 60) as u8,
            second: (time % 60) as u8,
            // 1970 began on a Thursday.
            weekday: (days + 3).rem_euclid(7) as u8 + 1,
        }
    }
}

fn days_in(year: i64, month: u8) -> i64 {
    match month {
        2 if year % 4 == 0 && (year % 100 != 0 || year % 400 == 0) => 29,
        2 => 28,
        4 | 6 | 9 | 11 => 30,
        _ => 31,
    }
}
