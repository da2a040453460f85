//! Totals that outlast a call.

use std::rc::Rc;

use chrono::{Datelike, Timelike};
use lockgate_policy::{Counter, Decimal, Result};
use serde_json::{Number, Value};

use crate::{
    Case,
    amount::Amount,
    clock::Zone,
    inserted, spelling,
    tools::Tools,
    value::{follow, read_path},
    yaml::{Node, Read},
};

pub const KEYS: [&str; 7] = ["tool", "scope", "by", "per", "zone", "add", "give_back"];
pub const PERIODS: [&str; 5] = ["minute", "hour", "day", "week", "month"];

pub struct Definition {
    pub name: String,
    pub line: usize,
    pub tools: Option<Rc<Tools>>,
    across_runs: bool,
    /// Arguments whose values each get a total of their own.
    pub by: Vec<Argument>,
    period: Option<Period>,
    pub zone: Option<Zone>,
    /// The argument to add up. Without one, calls are counted.
    pub add: Option<Argument>,
    /// Whether a call that provably fails gets back what it added.
    gives_back: bool,
}

pub struct Argument {
    pub path: String,
    pub line: usize,
}

/// Each is its usual length in seconds, which is a part of stored keys.
#[derive(Clone, Copy)]
enum Period {
    Minute = 60,
    Hour = 3_600,
    Day = 86_400,
    Week = 604_800,
    Month = 2_678_400,
}

/// What this call adds to a counter.
pub struct Booking {
    pub counter: Counter,
    pub amount: Decimal,
    pub gives_back: bool,
}

impl Definition {
    pub fn read((name, node): &(Node, Node), file_zone: Option<&Zone>) -> Read<Self> {
        let fields = node.fields(&KEYS)?;
        let period = fields.get("per", Period::read)?;
        let zone = fields.get("zone", |node| match period {
            Some(_) => Zone::read(node),
            None => {
                Err(node.error("a counter's `zone` says when its `per` starts, and it has none"))
            }
        })?;
        let argument = |node: &Node| Ok(Argument { path: read_path(node)?, line: node.line() });
        Ok(Self {
            name: name.text()?.into(),
            line: name.line(),
            tools: fields.get("tool", Tools::read)?.map(Rc::new),
            across_runs: fields.require("scope")?.one_of("scope", &["run", "tenant"])? == "tenant",
            by: fields.get("by", |node| node.each(argument))?.unwrap_or_default(),
            period,
            zone: zone.or(file_zone.cloned()),
            add: fields.get("add", argument)?,
            gives_back: fields.get("give_back", Node::boolean)?.unwrap_or(false),
        })
    }

    pub fn counts(&self, tool: &str) -> bool {
        self.tools.as_ref().is_none_or(|tools| tools.include(tool))
    }

    /// `None` if the tool is not one that it counts.
    pub fn booking(&self, case: &Case<'_, '_>) -> Result<Option<Booking>> {
        if !self.counts(case.call.tool()) {
            return Ok(None);
        }
        let amount = match &self.add {
            Some(add) => {
                let amount = self.argument(add, case)?.as_number().map(Number::as_str);
                let amount = amount.and_then(|json| json.parse::<Decimal>().ok());
                amount.filter(|amount| *amount >= Decimal::default()).ok_or_else(|| {
                    format!(
                        "the counter `{}` needs `{}` to be a number, 0 or more",
                        self.name, add.path
                    )
                })?
            }
            None => 1.into(),
        };
        let by = self.by_values(case)?;
        let counter = self.counter(self.period_number(case), &by)?;
        Ok(Some(Booking { counter, amount, gives_back: self.gives_back }))
    }

    /// Before this call. An error if the call lacks an argument of `by`.
    pub fn total_so_far(&self, case: &Case<'_, '_>) -> Result<Decimal> {
        // `17` and `"17"` are stored apart, and read together.
        let mut spellings = vec![self.by_values(case)?];
        for index in 0..self.by.len() {
            let Some(other) = other_spelling(&spellings[0][index]) else { continue };
            let mut others = spellings.clone();
            others.iter_mut().for_each(|by| by[index] = other.clone());
            spellings.extend(others);
        }
        let period = self.period_number(case);
        spellings.iter().map(|by| case.context.total_decimal(&self.counter(period, by)?)).sum()
    }

    fn argument<'v>(
        &self,
        Argument { path, .. }: &Argument,
        case: &'v Case<'_, '_>,
    ) -> Result<&'v Value> {
        let arguments = case.arguments().ok_or("the arguments cannot be read")?;
        let found = follow(arguments, path).ok().flatten();
        Ok(found
            .ok_or_else(|| format!("the counter `{}` needs the argument `{path}`", self.name))?)
    }

    fn by_values(&self, case: &Case<'_, '_>) -> Result<Vec<Value>> {
        self.by.iter().map(|by| self.argument(by, case).map(respelled)).collect()
    }

    /// The zone is no part of the key, so that naming one keeps the total of the same date.
    fn counter(&self, period: Option<i64>, by: &[Value]) -> Result<Counter> {
        let seconds = self.period.map(|period| period as u64);
        let key = serde_json::to_string(&(&self.name, seconds, period, by))?;
        let counter = if self.across_runs { Counter::tenant(key) } else { Counter::run(key) };
        Ok(match seconds {
            Some(seconds) => counter.keep_seconds(2 * seconds),
            None => counter,
        })
    }

    /// Counted from 1970.
    fn period_number(&self, case: &Case<'_, '_>) -> Option<i64> {
        let period = self.period?;
        let local = case.local_time(self.zone.as_ref().map_or("UTC", |zone| &zone.name));
        let day = local.and_utc().timestamp().div_euclid(Period::Day as i64);
        Some(match period {
            // By the moment that it began, so that an hour which the clocks repeat counts as two.
            Period::Minute | Period::Hour => {
                let elapsed = i64::from(local.num_seconds_from_midnight()) % period as i64;
                (case.unix_seconds() - elapsed).div_euclid(period as i64)
            }
            Period::Day => day,
            // 1970 began on a Thursday, three days into its week.
            Period::Week => (day + 3).div_euclid(7),
            Period::Month => i64::from(local.year() - 1970) * 12 + i64::from(local.month0()),
        })
    }
}

impl Period {
    fn read(node: &Node) -> Read<Self> {
        Ok(match node.one_of("period", &PERIODS)? {
            "minute" => Self::Minute,
            "hour" => Self::Hour,
            "day" => Self::Day,
            "week" => Self::Week,
            _ => Self::Month,
        })
    }
}

/// With one spelling for each number: an integer's, a float's if that is exact, or else its digits.
fn respelled(value: &Value) -> Value {
    match value {
        Value::Number(number) if !number.is_u64() => {
            let digits = number.as_str().parse::<Decimal>().unwrap_or_default().to_string();
            let exact = Amount::new(&digits);
            let is_integer = digits.parse::<i64>().is_ok() || digits.parse::<u64>().is_ok();
            let float = Number::from_f64(exact.rounded());
            let float = float.filter(|float| !is_integer && exact.place(float).is_eq());
            float.map_or_else(|| exact.to_json(), Value::Number)
        }
        Value::Array(items) => items.iter().map(respelled).collect(),
        Value::Object(fields) => Value::Object(inserted(
            fields.iter().map(|(key, value)| (key.clone(), respelled(value))),
        )),
        _ => value.clone(),
    }
}

/// A number as text, or such a text as its number.
fn other_spelling(value: &Value) -> Option<Value> {
    match value {
        Value::Number(number) => Some(number.as_str().into()),
        Value::String(text) => Some(respelled(&spelling::number(text)?.to_json()))
            .filter(|number| number.as_number().is_some_and(|number| number.as_str() == text)),
        _ => None,
    }
}
