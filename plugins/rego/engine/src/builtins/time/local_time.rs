//! What the clocks of one zone show at an instant.

use chrono::{DateTime, Datelike, Month, NaiveDateTime, TimeDelta, Timelike};

pub const WEEKDAYS: [&str; 7] =
    ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];

/// The months' English names, from January.
pub fn month_names() -> impl Iterator<Item = &'static str> {
    std::iter::successors(Some(Month::January), |month| Some(month.succ()))
        .take(12)
        .map(|month| month.name())
}

pub struct LocalTime {
    pub wall: NaiveDateTime,
    /// Seconds east of UTC.
    pub offset: i64,
    pub abbreviation: String,
}

impl LocalTime {
    pub fn new(ns: i64, offset: i64, abbreviation: String) -> Self {
        let wall = DateTime::from_timestamp_nanos(ns).naive_utc() + TimeDelta::seconds(offset);
        Self { wall, offset, abbreviation }
    }

    /// Year, month, day, hour, minute and second.
    pub fn fields(&self) -> [i64; 6] {
        let wall = self.wall;
        let [month, day, hour, minute, second] =
            [wall.month(), wall.day(), wall.hour(), wall.minute(), wall.second()].map(i64::from);
        [wall.year().into(), month, day, hour, minute, second]
    }

    pub fn month(&self) -> &'static str {
        month_names().nth(self.wall.month0() as usize).unwrap_or_default()
    }

    pub fn weekday(&self) -> &'static str {
        WEEKDAYS[self.wall.weekday().num_days_from_monday() as usize]
    }
}
