//! The Gregorian calendar.

pub const NANOSECONDS: i64 = 1_000_000_000;
pub const WEEKDAYS: [&str; 7] =
    ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];
pub const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
const DAY: i64 = 86_400;

/// A month or a day out of range runs on into the next, as in Go.
#[derive(Clone, Copy, PartialEq)]
pub struct Date {
    pub year: i64,
    pub month: i64,
    pub day: i64,
}

pub struct LocalTime {
    pub date: Date,
    /// Hour, minute and second.
    pub clock: [i64; 3],
    pub nanosecond: i64,
    pub offset: i64,
    pub abbreviation: String,
}

impl LocalTime {
    pub fn new(ns: i64, offset: i64, abbreviation: String) -> Self {
        let seconds = ns.div_euclid(NANOSECONDS) + offset;
        let (date, second) = (Date::from_days(seconds.div_euclid(DAY)), seconds.rem_euclid(DAY));
        let clock = [second / 3_600, second / 60 % 60, second % 60];
        Self { date, clock, nanosecond: ns.rem_euclid(NANOSECONDS), offset, abbreviation }
    }
}

impl Date {
    pub fn from_days(days: i64) -> Self {
        let first_of = |year, month| Self { year, month, day: 1 }.days();
        // The estimate is never early, and 400 years have 146,097 days.
        let mut year = 1971 + (days * 400).div_euclid(146_097);
        while first_of(year, 1) > days {
            year -= 1;
        }
        let month = (1..=12).rfind(|month| first_of(year, *month) <= days).unwrap_or(1);
        Self { year, month, day: days - first_of(year, month) + 1 }
    }

    /// Since 1970.
    pub fn days(self) -> i64 {
        // Counting from March puts the leap day last.
        let months = self.year * 12 + self.month - 3;
        let (year, month) = (months.div_euclid(12), months.rem_euclid(12));
        let leap_days = year.div_euclid(4) - year.div_euclid(100) + year.div_euclid(400);
        year * 365 + leap_days + (153 * month + 2) / 5 + self.day - 719_469
    }

    pub fn seconds_at(self, [hour, minute, second]: [i64; 3]) -> i64 {
        self.days() * DAY + hour * 3_600 + minute * 60 + second
    }

    pub fn days_in_month(self) -> i64 {
        Self { month: self.month + 1, ..self }.days() - self.days()
    }

    pub fn day_of_year(self) -> i64 {
        self.days() - Self { month: 1, day: 0, ..self }.days()
    }

    pub fn weekday(self) -> &'static str {
        WEEKDAYS[(self.days() + 4).rem_euclid(7) as usize]
    }
}
