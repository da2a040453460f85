//! Conditions on the time of day and the weekday.

use std::{ops::Range, rc::Rc};

use chrono::{Datelike, NaiveDateTime, Timelike};

use crate::yaml::{Fields, Node, Read};

pub const MINUTES_IN_A_DAY: u32 = 24 * 60;
const WEEKDAYS: [&str; 7] =
    ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

#[derive(Clone)]
pub struct Zone {
    pub name: Rc<str>,
    pub line: usize,
}

pub struct Clock {
    pub zone: Zone,
    /// Since midnight. None of them crosses it.
    pub minutes: Option<Vec<Range<u32>>>,
    /// Monday is 0.
    pub weekdays: Option<Vec<u32>>,
}

impl Zone {
    /// Only the host knows which zones exist, so it checks the name against the description.
    pub fn read(node: &Node) -> Read<Self> {
        let name = node.text()?;
        let is_place = name.contains(|c: char| c == '/' || c.is_ascii_lowercase());
        if !["UTC", "GMT"].contains(&name) && (!is_place || name.contains(' ')) {
            return Err(node.error(format_args!(
                "expected `UTC` or a place such as `Europe/Berlin` or `America/New_York`, \
                 which says when the clocks change, and found `{name:.64}`"
            )));
        }
        Ok(Self { name: name.into(), line: node.line() })
    }
}

impl Clock {
    pub fn read(fields: &Fields<'_>, zone: Option<&Zone>) -> Read<Option<Self>> {
        let Some(first) = fields.node("time").or(fields.node("weekday")) else { return Ok(None) };
        let weekdays = fields.get("weekday", |node| node.each(read_weekdays))?;
        let minutes =
            fields.get("time", |node| node.each(|n| read_times(n, weekdays.is_some())))?;
        let zone = zone.ok_or_else(|| {
            first.error(
                "whose clock is meant? Add a `zone`, such as `Europe/Berlin` or `UTC`, \
                 here or at the top of the file",
            )
        })?;
        Ok(Some(Self {
            zone: zone.clone(),
            minutes: minutes.map(|minutes| minutes.concat()),
            weekdays: weekdays.map(|weekdays| weekdays.concat()),
        }))
    }

    pub fn holds_at(&self, local: NaiveDateTime) -> bool {
        let minute = local.num_seconds_from_midnight() / 60;
        let weekday = local.weekday().num_days_from_monday();
        self.minutes.as_ref().is_none_or(|ranges| ranges.iter().any(|own| own.contains(&minute)))
            && self.weekdays.as_ref().is_none_or(|weekdays| weekdays.contains(&weekday))
    }
}

fn split_range(text: &str) -> Option<(&str, &str)> {
    let (from, to) = ["-", "–", "..", " to "].into_iter().find_map(|dash| text.split_once(dash))?;
    Some((from.trim(), to.trim()))
}

fn read_times(node: &Node, has_weekdays: bool) -> Read<Vec<Range<u32>>> {
    const EXPECTED: &str = "two times on the 24-hour clock, such as `09:00-17:30`";
    let text = node.text().map_err(|_| node.expected(EXPECTED))?;
    let unreadable = || node.error(format_args!("expected {EXPECTED}, and found `{text:.64}`"));
    let (from, to) = split_range(text).ok_or_else(unreadable)?;
    let start = minute_of(from).filter(|start| *start < MINUTES_IN_A_DAY).ok_or_else(unreadable)?;
    let end = minute_of(to).ok_or_else(unreadable)?;
    if start == end {
        return Err(
            node.error(format_args!("`{text}` is no time at all; a whole day is `00:00-24:00`"))
        );
    }
    if start < end || end == 0 {
        let minutes = start..if end == 0 { MINUTES_IN_A_DAY } else { end };
        return Ok(vec![minutes]);
    }
    if to.find(':') == Some(1) && start <= 12 * 60 {
        return Err(node.error(format_args!(
            "`{text}` is ambiguous: write `{from}-{}:{:02}` for the afternoon, \
             or `{from}-0{to}` for the next morning",
            end / 60 + 12,
            end % 60
        )));
    }
    if has_weekdays {
        return Err(node.error(format_args!(
            "`{text}` crosses midnight, so `weekday` is ambiguous. For both ends of those days, \
             write `time: [00:00-{to}, {from}-24:00]`. For the nights that start on them, \
             write one rule for `{from}-24:00`, and one for `00:00-{to}` on the days after"
        )));
    }
    Ok(vec![start..MINUTES_IN_A_DAY, 0..end])
}

fn minute_of(time: &str) -> Option<u32> {
    let (hour, minute) = time.split_once(':').filter(|(_, minute)| minute.len() == 2)?;
    let (hour, minute) = (hour.parse::<u8>().ok()?, minute.parse::<u8>().ok()?);
    let since_midnight = u32::from(hour) * 60 + u32::from(minute);
    (minute < 60 && since_midnight <= MINUTES_IN_A_DAY).then_some(since_midnight)
}

/// One day, or a range such as `mon-fri` or `fri-mon`.
fn read_weekdays(node: &Node) -> Read<Vec<u32>> {
    let text = node.text()?.to_lowercase();
    let day = |name: &str| {
        let found = (0..).zip(WEEKDAYS).find(|(_, day)| name.len() >= 3 && day.starts_with(name));
        found.map(|(index, _)| index).ok_or_else(|| {
            node.error(match crate::yaml::nearest(name, WEEKDAYS) {
                _ if name.contains(',') => "for several weekdays, write [sat, sun]".into(),
                Some(nearest) => format!("unknown weekday `{name:.64}`; did you mean `{nearest}`?"),
                None => {
                    format!("expected a weekday such as `sat` or `mon-fri`, and found `{name:.64}`")
                }
            })
        })
    };
    let (first, last) = split_range(&text).unwrap_or((&text, &text));
    let (first, last): (u32, u32) = (day(first)?, day(last)?);
    Ok((0..=(last + 7 - first) % 7).map(|later| (first + later) % 7).collect())
}
