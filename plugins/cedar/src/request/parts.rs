//! The parts of the context that Lockgate fills in: their names, types and values.

use std::collections::BTreeSet;

use cedar_policy_core::{ast::Value, validator::types::Type};
use chrono::{DateTime, Datelike, NaiveDateTime, Timelike};
use lockgate_policy::{Context, Facts, Permissions, Result, description::Named, facts::Path};

use crate::{mapping::Mapping, questions};

const ALWAYS: [&str; 9] = [
    "arguments",
    "attributes",
    "facts",
    "permissions",
    "now_ms",
    "trust_tier",
    "autonomous",
    "confined",
    "tool_is_read_only",
];

const FACT_SETS: [&str; 10] = [
    "effects",
    "commands",
    "flags",
    "hosts",
    "reads",
    "writes",
    "listed",
    "secrets",
    "protected",
    "outside_workspace",
];
const PERMISSIONS: [&str; 5] = ["held", "marks", "used", "exercised", "required"];
const TIME_NUMBERS: [&str; 5] = ["year", "month", "day", "hour", "minute"];
const WEEKDAYS: [&str; 7] =
    ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

pub fn names(mapping: &Mapping) -> Vec<&'static str> {
    let time = mapping.zone.as_ref().map(|_| "time");
    let counters = mapping.counters.first().map(|_| "counters");
    let asked = questions::PARTS.into_iter().filter(|part| mapping.asks(part));
    let result = mapping.screens.then_some("result");
    ALWAYS.into_iter().chain(time).chain(counters).chain(asked).chain(result).collect()
}

/// The keys and types of a part that is the same record for every call.
pub fn fields(part: &str) -> Option<Vec<(&'static str, Type)>> {
    let texts = |name| (name, Type::set(Type::String.into()));
    Some(match part {
        "facts" => FACT_SETS
            .map(texts)
            .into_iter()
            .chain([("opaque", Type::primitive_boolean())])
            .collect(),
        "permissions" => PERMISSIONS.map(texts).into(),
        "time" => {
            let words = ["weekday", "date"].map(|name| (name, Type::String));
            TIME_NUMBERS.map(|name| (name, Type::Long)).into_iter().chain(words).collect()
        }
        _ => return None,
    })
}

/// All the text that can be at these keys of the context, where that is known.
pub fn vocabulary(keys: &[&str]) -> Option<&'static [&'static str]> {
    match keys {
        ["trust_tier"] => Some(&["standard", "read_only"]),
        ["origins", _] => Some(&questions::ORIGINS),
        ["time", "weekday"] => Some(&WEEKDAYS),
        ["permissions", "marks" | "exercised"] => {
            Some(&["outside_content", "your_data", "acts_outside"])
        }
        ["facts", "effects"] => Some(&[
            "read",
            "write",
            "delete",
            "run",
            "run_input",
            "network",
            "environment",
            "privilege",
            "inspect",
            "change",
            "glob_as_flag",
            "unknown",
            "shows_secret",
            "leaves_confinement",
            "past_limit",
        ]),
        _ => None,
    }
}

/// The least and the greatest number that can be at these keys of the context.
pub fn range(keys: &[&str]) -> Option<(i64, i64)> {
    match keys {
        ["time", "month"] => Some((1, 12)),
        ["time", "day"] => Some((1, 31)),
        ["time", "hour"] => Some((0, 23)),
        ["time", "minute"] => Some((0, 59)),
        _ => None,
    }
}

/// With no zone, it is UTC.
pub fn local_time(zone: Option<&Named>, context: &Context<'_>) -> Result<NaiveDateTime> {
    let now = i64::try_from(context.now_ms() / 1000)?;
    let offset = zone.map(|zone| context.zone_offset(&zone.name, now)).transpose()?;
    let local =
        DateTime::from_timestamp(now + offset.map_or(0, |offset| i64::from(offset.seconds)), 0);
    Ok(local.ok_or("the call's time is out of range")?.naive_utc())
}

pub fn time(local: NaiveDateTime) -> Value {
    let numbers =
        [local.year().unsigned_abs(), local.month(), local.day(), local.hour(), local.minute()];
    let numbers =
        TIME_NUMBERS.into_iter().zip(numbers.map(|number| Value::from(i64::from(number))));
    let weekday = WEEKDAYS[local.weekday().num_days_from_monday() as usize];
    let words = [("weekday", weekday.into()), ("date", local.date().to_string().into())];
    Value::record(numbers.chain(words), None)
}

pub fn permissions(own: &Permissions) -> Value {
    let lists = [&own.held, &own.marks, &own.used, &own.exercised, &own.required];
    Value::record(PERMISSIONS.into_iter().zip(lists.map(texts)), None)
}

pub fn texts<S: AsRef<str>>(items: impl IntoIterator<Item = S>) -> Value {
    Value::set(items.into_iter().map(|item| item.as_ref().into()), None)
}

/// Cedar cannot look inside the members of a set, so the facts come as sets of text.
pub fn facts(facts: &Facts) -> Value {
    let paths = |wanted: &dyn Fn(&Path) -> bool| {
        texts(facts.paths.iter().filter(|path| wanted(path)).map(|path| &path.path))
    };
    // `ls a; cat a` does more than list `a`.
    let opened: BTreeSet<_> =
        facts.paths.iter().filter(|path| !path.listed).map(|path| &path.path).collect();
    let commands = facts.commands.iter();
    let flags =
        commands.clone().flat_map(|c| c.flags.iter().map(|flag| format!("{} {flag}", c.name)));
    // `./git` is named `git` too, but is some other program.
    let names = commands.flat_map(|command| {
        let is_impostor = command.effects.iter().any(|effect| effect == "unknown");
        let written = command.words.first().filter(|word| is_impostor && word.contains('/'));
        [&command.name].into_iter().chain(written)
    });
    let fields = [
        ("opaque", facts.opaque.is_some().into()),
        ("effects", texts(&facts.effects)),
        ("commands", texts(names.filter(|name| !name.is_empty()))),
        ("flags", texts(flags)),
        ("hosts", texts(facts.urls.iter().map(|url| &url.host))),
        ("reads", paths(&|path| path.access == "read" || path.access == "unknown")),
        ("writes", paths(&|path| path.access != "read")),
        ("listed", paths(&|path| !opened.contains(&path.path))),
        ("secrets", paths(&|path| path.secret)),
        ("protected", paths(&|path| path.protected)),
        ("outside_workspace", paths(&|path| !path.workspace)),
    ];
    Value::record(fields, None)
}
