//! The functions that Lockgate adds: its own, and those of OPA's that regorus has only with a real
//! clock or an operating system, or answers differently.

use std::net::IpAddr;

use anyhow::{Result, bail, ensure};
use ipnet::IpNet;
use lockgate_policy::{Context, Counter, Match};
use regex::Regex;
use regorus::{Engine, Value};

type Function = fn(Vec<Value>) -> Result<Value>;

pub const FUNCTIONS: [(&str, u8, Function); 9] = [
    ("lockgate.total", 2, |args| {
        Ok(Context::current().total(&counter(&args[0], &args[1])?).into())
    }),
    ("lockgate.match_paths", 1, match_paths),
    ("glob.match", 3, glob_match),
    ("regex.replace", 3, regex_replace),
    ("net.cidr_contains", 2, cidr_contains),
    ("time.now_ns", 0, |_| Ok(Context::current().now_ms().saturating_mul(1_000_000).into())),
    ("time.weekday", 1, weekday),
    ("time.clock", 1, clock),
    ("time.date", 1, date),
];

const DAY: i64 = 86_400;

pub fn add_to(engine: &mut Engine) -> Result<()> {
    let add = |(name, arity, function): (&str, u8, Function)| {
        engine.add_extension(name.into(), arity, Box::new(function))
    };
    FUNCTIONS.into_iter().try_for_each(add)
}

pub fn counter(scope: &Value, key: &Value) -> Result<Counter> {
    let key = key.as_string()?.as_ref();
    match scope.as_string()?.as_ref() {
        "run" => Ok(Counter::run(key)),
        "tenant" => Ok(Counter::tenant(key)),
        _ => bail!("a counter's scope is run or tenant"),
    }
}

fn match_paths(args: Vec<Value>) -> Result<Value> {
    let word = |found| match found {
        Match::Never => "never",
        Match::Maybe => "maybe",
        Match::Always => "always",
    };
    Ok(list(Context::current().match_paths(args[0].as_string()?).into_iter().map(word)))
}

/// In regorus a pattern that does not compile is undefined, which would skip a denial.
fn regex_replace(args: Vec<Value>) -> Result<Value> {
    let (text, pattern) = (args[0].as_string()?, Regex::new(args[1].as_string()?)?);
    Ok(pattern.replace_all(text, args[2].as_string()?.as_ref()).as_ref().into())
}

/// As in OPA, `**` crosses delimiters wherever it stands.
fn glob_match(args: Vec<Value>) -> Result<Value> {
    let delimiters = match &args[1] {
        Value::Null => String::new(),
        list if list.as_array()?.is_empty() => ".".into(),
        list => list
            .as_array()?
            .iter()
            .map(|one| Ok(one.as_string()?.to_string()))
            .collect::<Result<_>>()?,
    };
    let one = if delimiters.is_empty() {
        ".".into()
    } else {
        format!("[^{}]", regex::escape(&delimiters))
    };
    let (mut pattern, mut braces, mut in_class) = (String::new(), 0, false);
    let mut letters = args[0].as_string()?.chars().peekable();
    while let Some(c) = letters.next() {
        let literal = |c: char| regex::escape(&c.to_string());
        pattern += &match c {
            '\\' => literal(letters.next().unwrap_or(c)),
            ']' | '-' if in_class => c.into(),
            _ if in_class => literal(c),
            '[' => if letters.next_if_eq(&'!').is_some() { "[^" } else { "[" }.into(),
            '*' if letters.next_if_eq(&'*').is_some() => ".*".into(),
            '*' => format!("{one}*"),
            '?' => one.clone(),
            '{' => "(?:".into(),
            ',' if braces > 0 => "|".into(),
            '}' if braces > 0 => ")".into(),
            _ => literal(c),
        };
        braces += i32::from(!in_class && c == '{') - i32::from(!in_class && c == '}' && braces > 0);
        in_class = if in_class { c != ']' } else { c == '[' };
    }
    Ok(Regex::new(&format!("(?s)^(?:{pattern})$"))?.is_match(args[2].as_string()?).into())
}

fn cidr_contains(args: Vec<Value>) -> Result<Value> {
    let (outer, inner) = (args[0].as_string()?.parse::<IpNet>()?, args[1].as_string()?);
    let inner = inner
        .parse::<IpNet>()
        .or_else(|_| inner.parse::<IpAddr>().map(|ip| ip.to_canonical().into()))?;
    Ok(outer.contains(&inner).into())
}

fn weekday(args: Vec<Value>) -> Result<Value> {
    const FROM_THE_EPOCH: [&str; 7] =
        ["Thursday", "Friday", "Saturday", "Sunday", "Monday", "Tuesday", "Wednesday"];
    Ok(FROM_THE_EPOCH[(seconds(&args[0])? / DAY % 7) as usize].into())
}

fn clock(args: Vec<Value>) -> Result<Value> {
    let seconds = seconds(&args[0])? % DAY;
    Ok(list([seconds / 3_600, seconds / 60 % 60, seconds % 60]))
}

fn date(args: Vec<Value>) -> Result<Value> {
    let (mut year, mut month, mut day) = (1970, 1, seconds(&args[0])? / DAY);
    loop {
        let length = match month {
            2 => 28 + i64::from(year % 4 == 0 && (year % 100 != 0 || year % 400 == 0)),
            4 | 6 | 9 | 11 => 30,
            _ => 31,
        };
        if day < length {
            return Ok(list([year, month, day + 1]));
        }
        (year, month, day) = (year + month / 12, month % 12 + 1, day - length);
    }
}

/// Of nanoseconds since 1970, alone or with a zone.
fn seconds(time: &Value) -> Result<i64> {
    let nanoseconds = match time {
        Value::Array(_) => {
            ensure!(
                matches!(time[1].as_string()?.as_ref(), "" | "UTC"),
                "the only time zone is UTC"
            );
            time[0].as_i64()?
        }
        _ => time.as_i64()?,
    };
    ensure!(nanoseconds >= 0, "the time is before 1970");
    Ok(nanoseconds / 1_000_000_000)
}

fn list<T: Into<Value>>(items: impl IntoIterator<Item = T>) -> Value {
    items.into_iter().map(Into::into).collect::<Vec<Value>>().into()
}
