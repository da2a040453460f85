//! Writes a time in a layout.

use chrono::{Datelike, Timelike};

use super::{
    layout::{self, Field, Item},
    local_time::LocalTime,
};

pub fn format(time: &LocalTime, layout: &str) -> String {
    let name = |name: &str, is_short| if is_short { &name[..3] } else { name }.to_owned();
    let write = |item| match item {
        Item::Text(text) => text.into(),
        Item::Number(field, width, ' ') => format!("{:width$}", number(time, field)),
        Item::Number(field, width, _) => format!("{:0width$}", number(time, field)),
        Item::MonthName { is_short } => name(time.month(), is_short),
        Item::Weekday { is_short } => name(time.weekday(), is_short),
        Item::HalfDay(words) => words[usize::from(time.wall.hour() >= 12)].into(),
        Item::ZoneName => time.abbreviation.clone(),
        Item::Offset(shape) => offset(time.offset, shape),
        Item::Fraction(shape) => fraction(time.wall.nanosecond(), shape),
    };
    layout::items(layout).into_iter().map(write).collect()
}

fn number(time: &LocalTime, field: Field) -> i64 {
    let [year, month, day, hour, minute, second] = time.fields();
    match field {
        Field::Year => year,
        Field::ShortYear => year % 100,
        Field::Month => month,
        Field::Day => day,
        Field::DayOfYear => time.wall.ordinal().into(),
        Field::Hour => hour,
        Field::HalfDayHour => time.wall.hour12().1.into(),
        Field::Minute => minute,
        Field::Second => second,
    }
}

fn offset(seconds: i64, shape: &str) -> String {
    if seconds == 0 && shape.starts_with('Z') {
        return "Z".into();
    }
    let (sign, seconds) = (if seconds <= -60 { '-' } else { '+' }, seconds.abs());
    let colon = if shape.contains(':') { ":" } else { "" };
    let (hours, minutes) = (seconds / 3_600, seconds / 60 % 60);
    format!("{sign}{hours:02}{colon}{minutes:02}{colon}{:02}", seconds % 60)[..shape.len()].into()
}

fn fraction(nanosecond: u32, shape: &str) -> String {
    let separator = &shape[..1];
    let text = &format!("{separator}{nanosecond:09}")[..shape.len().min(10)];
    if shape.ends_with('9') { text.trim_end_matches('0').trim_end_matches(separator) } else { text }
        .into()
}
