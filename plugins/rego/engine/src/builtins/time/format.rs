//! Writes a time in a layout.

use super::{
    calendar::{LocalTime, MONTHS},
    layout::{self, Field, Item},
};

pub fn format(time: &LocalTime, layout: &str) -> String {
    let name = |name: &str, is_short| if is_short { &name[..3] } else { name }.to_owned();
    let write = |item| match item {
        Item::Text(text) => text.into(),
        Item::Number(field, width, ' ') => format!("{:width$}", number(time, field)),
        Item::Number(field, width, _) => format!("{:0width$}", number(time, field)),
        Item::MonthName { is_short } => name(MONTHS[time.date.month as usize - 1], is_short),
        Item::Weekday { is_short } => name(time.date.weekday(), is_short),
        Item::HalfDay(words) => words[usize::from(time.clock[0] >= 12)].into(),
        Item::ZoneName => time.abbreviation.clone(),
        Item::Offset(shape) => offset(time.offset, shape),
        Item::Fraction(shape) => fraction(time.nanosecond, shape),
    };
    layout::items(layout).into_iter().map(write).collect()
}

fn number(time: &LocalTime, field: Field) -> i64 {
    match field {
        Field::Year => time.date.year,
        Field::ShortYear => time.date.year % 100,
        Field::Month => time.date.month,
        Field::Day => time.date.day,
        Field::DayOfYear => time.date.day_of_year(),
        Field::Hour => time.clock[0],
        Field::HalfDayHour => (time.clock[0] + 11) % 12 + 1,
        Field::Minute => time.clock[1],
        Field::Second => time.clock[2],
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

fn fraction(nanosecond: i64, shape: &str) -> String {
    let separator = &shape[..1];
    let text = &format!("{separator}{nanosecond:09}")[..shape.len().min(10)];
    if shape.ends_with('9') { text.trim_end_matches('0').trim_end_matches(separator) } else { text }
        .into()
}
