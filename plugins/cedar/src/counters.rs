//! Totals that outlast a call.

use cedar_policy_core::{ast::Value, validator::types::Type};
use chrono::{Datelike, Timelike};
use lockgate_policy::{Context, Counter, Decimal, Result, description::Named};
use lockgate_yaml::{Node, Read};

use crate::{
    mapping::{read_path, read_zone},
    request::{arguments, parts::local_time},
    values,
};

const DAY: i64 = 86_400;

/// Each with its longest usual length in seconds.
const PERIODS: [(&str, i64); 5] =
    [("minute", 60), ("hour", 3_600), ("day", DAY), ("week", 7 * DAY), ("month", 31 * DAY)];

pub struct Definition {
    pub name: String,
    pub line: usize,
    /// A final `*` stands for any ending. With none, it counts every tool.
    pub tools: Vec<String>,
    across_runs: bool,
    /// Arguments whose values each get a total of their own.
    pub by: Vec<Vec<String>>,
    period: Option<(&'static str, i64)>,
    pub zone: Option<Named>,
    /// The argument to add up. Without one, calls are counted.
    pub add: Option<Vec<String>>,
    /// Whether a call that provably fails has its addition given back.
    pub gives_back: bool,
}

impl Definition {
    pub fn read((name, node): &(Node, Node), file: &str, zone: Option<&Named>) -> Read<Self> {
        let fields = node.fields(&["tool", "scope", "by", "per", "zone", "add", "give_back"])?;
        let period =
            fields.get("per", |node| node.one_of("period", &PERIODS.map(|(name, _)| name)))?;
        let own_zone = fields.get("zone", |node| match period {
            Some(_) => read_zone(node, file),
            None => {
                Err(node.error("a counter's `zone` says when its `per` starts, and it has none"))
            }
        })?;
        Ok(Self {
            name: name.text()?.into(),
            line: name.line(),
            tools: fields.get("tool", Node::texts)?.unwrap_or_default(),
            across_runs: fields.require("scope")?.one_of("scope", &["run", "tenant"])? == "tenant",
            by: fields.get("by", |node| node.each(read_path))?.unwrap_or_default(),
            period: PERIODS.into_iter().find(|(name, _)| Some(*name) == period),
            zone: own_zone.or(zone.cloned()),
            add: fields.get("add", read_path)?,
            gives_back: fields.get("give_back", Node::boolean)?.unwrap_or(false),
        })
    }

    pub fn counts(&self, tool: &str) -> bool {
        let names = |own: &String| {
            own.strip_suffix('*').map_or(own == tool, |start| tool.starts_with(start))
        };
        self.tools.is_empty() || self.tools.iter().any(names)
    }

    pub fn kind(&self) -> Type {
        if self.add.is_some() { values::extension_type("decimal") } else { Type::Long }
    }

    /// None if Cedar cannot hold it.
    pub fn value(&self, total: &Decimal) -> Option<Value> {
        if self.add.is_some() {
            values::decimal(&total.to_string())
        } else {
            values::long(&total.to_string())
        }
    }

    /// What a call to a tool that it counts adds.
    pub fn amount(&self, json: &str) -> Result<Decimal> {
        let Some(path) = &self.add else { return Ok(1.into()) };
        let number = self.argument(json, path)?;
        let needs = |what: &str| {
            format!("the counter `{}` needs `{}` to be {what}", self.name, path.join("."))
        };
        if !number.starts_with(|c: char| c.is_ascii_digit()) {
            return Err(needs("a number, 0 or more").into());
        }
        // One such amount would leave the total unreadable for every later call.
        values::decimal(number)
            .ok_or_else(|| format!("{}: {}", needs("a `decimal`"), values::DECIMAL_RANGE))?;
        number.parse()
    }

    /// The one that this call falls under.
    pub fn counter(&self, json: &str, context: &Context<'_>) -> Result<Counter> {
        // `17` and `"17"` are one customer.
        let by = self.by.iter().map(|path| Ok(self.argument(json, path)?.trim_matches('"')));
        let by = by.collect::<Result<Vec<_>>>()?;
        let key =
            serde_json::to_string(&(&self.name, self.period, self.period_number(context)?, by))?;
        let counter = if self.across_runs { Counter::tenant(key) } else { Counter::run(key) };
        Ok(match self.period {
            Some((_, seconds)) => counter.keep_seconds(2 * seconds.unsigned_abs()),
            None => counter,
        })
    }

    fn argument<'a>(&self, json: &'a str, path: &[String]) -> Result<&'a str, String> {
        arguments::find(json, path).ok_or_else(|| {
            format!("the counter `{}` needs the argument `{}`", self.name, path.join("."))
        })
    }

    /// Counted from 1970.
    fn period_number(&self, context: &Context<'_>) -> Result<Option<i64>> {
        let Some((name, seconds)) = self.period else { return Ok(None) };
        let local = local_time(self.zone.as_ref(), context)?;
        let day = local.and_utc().timestamp().div_euclid(DAY);
        Ok(Some(match name {
            "day" => day,
            // 1970 began on a Thursday, three days into its week.
            "week" => (day + 3).div_euclid(7),
            "month" => i64::from(local.year() - 1970) * 12 + i64::from(local.month0()),
            // By the moment that it began, so that an hour which the clocks repeat counts as two.
            _ => {
                let elapsed = i64::from(local.num_seconds_from_midnight()) % seconds;
                (i64::try_from(context.now_ms() / 1000)? - elapsed).div_euclid(seconds)
            }
        }))
    }
}
