//! `time.*`. An instant is nanoseconds since 1970, and the host knows the zones.

mod duration;
mod format;
mod layout;
mod local_time;
mod parse;

use chrono::{Datelike, NaiveDate, TimeDelta, Timelike};
pub use duration::parse_duration;
use local_time::LocalTime;

use super::{Answer, Builtin, Host, Operand, Operands, builtin, ok};
use crate::Value;

pub const BUILTINS: &[Builtin] = &[
    builtin("time.now_ns", 0, |_, host| ok(host.now_ns()?)),
    builtin("time.date", 1, |args, host| {
        let [year, month, day, ..] = Instant::new(args.at(0))?.local(host)?.fields();
        ok(Value::array([year, month, day]))
    }),
    builtin("time.clock", 1, |args, host| {
        let [.., hour, minute, second] = Instant::new(args.at(0))?.local(host)?.fields();
        ok(Value::array([hour, minute, second]))
    }),
    builtin("time.weekday", 1, |args, host| ok(Instant::new(args.at(0))?.local(host)?.weekday())),
    builtin("time.format", 1, |args, host| {
        let instant = Instant::new(args.at(0))?;
        let layout = if instant.layout.is_empty() { "RFC3339Nano" } else { instant.layout };
        ok(format::format(&instant.local(host)?, layout::named(layout)))
    }),
    builtin("time.parse_ns", 2, |args, _| parse_ns(args.at(0).string()?, args.at(1).string()?)),
    builtin("time.parse_rfc3339_ns", 1, |args, _| parse_ns("RFC3339", args.at(0).string()?)),
    builtin("time.parse_duration_ns", 1, |args, _| ok(parse_duration(args.at(0).string()?)?)),
    builtin("time.add_date", 4, add_date),
    builtin("time.diff", 2, diff),
];

const NANOSECONDS: i64 = 1_000_000_000;
const OUT_OF_RANGE: &str = "the time is outside the years 1678 to 2262";

/// `ns`, `[ns, zone]` or `[ns, zone, layout]`.
#[derive(Clone, Copy)]
struct Instant<'a> {
    ns: i64,
    zone: &'a str,
    layout: &'a str,
}

impl<'a> Instant<'a> {
    fn new(operand: Operand<'a>) -> Result<Self, String> {
        let parts = operand.value.as_array().unwrap_or_default();
        let text = |at| parts.get(at).map_or(Ok(""), |part| operand.member(part).string());
        let ns = parts.first().map_or(operand, |first| operand.member(first)).number()?;
        let ns = ns.as_i64().ok_or("expected whole nanoseconds, in the years 1678 to 2262")?;
        Ok(Self { ns, zone: text(1)?, layout: text(2)? })
    }

    fn local(self, host: &mut dyn Host) -> Result<LocalTime, String> {
        let (offset, abbreviation) = offset(host, self.zone, self.ns.div_euclid(NANOSECONDS))?;
        Ok(LocalTime::new(self.ns, offset, abbreviation))
    }
}

/// A policy has no machine, so its local time is UTC.
fn offset(host: &mut dyn Host, zone: &str, seconds: i64) -> Result<(i64, String), String> {
    if matches!(zone, "" | "UTC" | "Local") {
        return Ok((0, "UTC".into()));
    }
    match host.zone_offset(zone, seconds)? {
        Some((offset, abbreviation)) => Ok((offset.into(), abbreviation)),
        None => Err(format!("unknown time zone `{zone:.64}`; expected one such as Europe/Paris")),
    }
}

pub fn format_utc(ns: i64, layout: &str) -> String {
    format::format(&LocalTime::new(ns, 0, "UTC".into()), layout)
}

pub fn is_written_as(layout: &str, text: &str) -> bool {
    parse::parse(layout, text).is_some()
}

fn to_ns(seconds: i64, nanosecond: i64) -> Answer {
    let ns = i128::from(seconds) * i128::from(NANOSECONDS) + i128::from(nanosecond);
    ok(i64::try_from(ns).map_err(|_| OUT_OF_RANGE)?)
}

fn parse_ns(layout: &str, text: &str) -> Answer {
    let layout = layout::named(layout);
    let parsed = parse::parse(layout, text);
    let (seconds, nanosecond) =
        parsed.ok_or_else(|| format!("expected a time written as `{layout:.64}` is"))?;
    to_ns(seconds, nanosecond)
}

fn add_date(args: &[Value], host: &mut dyn Host) -> Answer {
    let instant = Instant::new(args.at(0))?;
    let wall = instant.local(host)?.wall;
    let added = |index| {
        Ok::<_, String>(i64::from(
            i32::try_from(args.at(index).index()?).map_err(|_| OUT_OF_RANGE)?,
        ))
    };
    // As in Go, a day past the end of its month runs on into the next, where chrono would clamp it.
    let months = (i64::from(wall.year()) + added(1)?) * 12 + i64::from(wall.month0()) + added(2)?;
    let days = TimeDelta::days(i64::from(wall.day0()) + added(3)?);
    let date = i32::try_from(months.div_euclid(12))
        .ok()
        .and_then(|year| NaiveDate::from_ymd_opt(year, months.rem_euclid(12) as u32 + 1, 1))
        .and_then(|first| first.checked_add_signed(days))
        .ok_or(OUT_OF_RANGE)?;
    let on_the_wall = date.and_time(wall.time()).and_utc().timestamp();
    if on_the_wall.abs() > 2 * (i64::MAX / NANOSECONDS) {
        return Err(OUT_OF_RANGE.into());
    }
    // Go settles a time that a change of offset skips or repeats by looking twice.
    let guess = on_the_wall - offset(host, instant.zone, on_the_wall)?.0;
    to_ns(on_the_wall - offset(host, instant.zone, guess)?.0, wall.nanosecond().into())
}

/// Years, months, days, hours, minutes and seconds, on the clocks of the first time's zone.
fn diff(args: &[Value], host: &mut dyn Host) -> Answer {
    let (first, second) = (Instant::new(args.at(0))?, Instant::new(args.at(1))?);
    second.local(host)?;
    let from = Instant { ns: first.ns.min(second.ns), ..first }.local(host)?;
    let to = Instant { ns: first.ns.max(second.ns), ..first }.local(host)?;
    let days_in_month = i64::from(from.wall.num_days_in_month());
    let (from, to) = (from.fields(), to.fields());
    let mut differences: [i64; 6] = std::array::from_fn(|at| to[at] - from[at]);
    for (at, size) in [(5, 60), (4, 60), (3, 24), (2, days_in_month), (1, 12)] {
        if differences[at] < 0 {
            differences[at] += size;
            differences[at - 1] -= 1;
        }
    }
    ok(Value::array(differences))
}
