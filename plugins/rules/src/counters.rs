//! Totals that outlast a call.

use lockgate_policy::{Context, Counter, Result};
use serde_json::Value;

use crate::{
    conditions::Tools,
    value::follow,
    yaml::{Node, Read},
};

pub const KEYS: [&str; 5] = ["tool", "scope", "by", "per", "add"];
const PERIODS: [(&str, u64); 3] = [("minute", 60), ("hour", 3_600), ("day", 86_400)];

pub struct Definition {
    pub name: String,
    tools: Option<Tools>,
    across_runs: bool,
    /// Arguments whose values each get a total of their own.
    by: Vec<String>,
    period_seconds: Option<u64>,
    /// The argument to add up. Without one, calls are counted.
    add: Option<String>,
}

/// A counter that this call adds to.
pub struct Booking {
    pub counter: Counter,
    pub amount: u64,
}

impl Definition {
    pub fn read((name, node): &(Node, Node)) -> Read<Self> {
        let fields = node.fields(&KEYS)?;
        let period =
            fields.get("per", |node| node.one_of("period", &PERIODS.map(|(name, _)| name)))?;
        Ok(Self {
            name: name.text()?.into(),
            tools: fields.get("tool", Tools::read)?,
            across_runs: fields.require("scope")?.one_of("scope", &["run", "tenant"])? == "tenant",
            by: fields.get("by", Node::texts)?.unwrap_or_default(),
            period_seconds: PERIODS.iter().find(|(name, _)| Some(*name) == period).map(|(_, s)| *s),
            add: fields.get("add", |node| node.text().map(Into::into))?,
        })
    }

    /// `None` if the tool is not one that it counts.
    pub fn booking(
        &self,
        tool: &str,
        arguments: &Value,
        context: &Context,
    ) -> Result<Option<Booking>> {
        if self.tools.as_ref().is_some_and(|tools| !tools.include(tool)) {
            return Ok(None);
        }
        let argument = |path: &String| {
            let found = follow(arguments, path).ok().flatten();
            found.ok_or_else(|| format!("the counter `{}` needs the argument `{path}`", self.name))
        };
        let amount = match &self.add {
            Some(path) => amount(argument(path)?).ok_or_else(|| {
                format!("the counter `{}` needs `{path}` to be 0 or more", self.name)
            })?,
            None => 1,
        };
        let by = self.by.iter().map(argument).collect::<Result<Vec<_>, _>>()?;
        let period = self.period_seconds.map(|seconds| context.now_ms() / 1000 / seconds);
        let key = serde_json::to_string(&(&self.name, self.period_seconds, period, by))?;
        let counter = if self.across_runs { Counter::tenant(key) } else { Counter::run(key) };
        let counter = match self.period_seconds {
            Some(seconds) => counter.keep_seconds(2 * seconds),
            None => counter,
        };
        Ok(Some(Booking { counter, amount }))
    }
}

/// Totals are whole numbers, so a fraction rounds up.
fn amount(value: &Value) -> Option<u64> {
    value
        .as_u64()
        .or_else(|| value.as_f64().filter(|amount| *amount >= 0.0).map(|a| a.ceil() as u64))
}
