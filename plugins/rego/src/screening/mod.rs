//! The rule `results`, which holds what `lockgate.redact` and `lockgate.withhold` give.
//!
//! Those calls are what make a policy screen results. A rule of that name without them is a helper.

pub mod strict;

use std::collections::BTreeSet;

use lockgate_policy::{Context, ResultVerdict};
use rego_engine::{Value, builtins::Answer};

use crate::{
    analysis::{Case, Findings, RuleName},
    details::{self, Read},
    project::Project,
    wording::expected,
};

pub const RULE: &str = "results";
pub const FUNCTIONS: [&str; 2] = ["lockgate.redact", "lockgate.withhold"];
pub const ITEM: &str = "what `lockgate.redact` or `lockgate.withhold` gives";

/// Whether a file could be about results. One that is not is spared the checks.
pub fn is_mentioned(project: &Project, file: usize) -> bool {
    let words = ["redact", "withhold", "input.result", "count_in_result", "\"detector"];
    project.sources.get(file).is_some_and(|own| words.iter().any(|word| own.text.contains(word)))
}

/// Whether the rules that were followed redact or withhold anything.
pub fn is_done_in(found: &Findings) -> bool {
    found.result_uses.iter().any(|(_, name)| FUNCTIONS.contains(&name.as_str()))
}

/// The tools that some definition of the rule can hold for.
pub fn tools(found: &Findings, rule: &RuleName) -> Vec<String> {
    let cases = found.rules.get(rule).into_iter().flatten();
    let tools: Option<Vec<_>> = cases.map(|case: &Case| case.when.tools()).collect();
    let tools: BTreeSet<_> =
        tools.map_or(["*".into()].into(), |all| all.into_iter().flatten().collect());
    tools.into_iter().collect()
}

pub fn redaction(code: &Value, selector: &Value) -> Answer {
    details::code(code)?;
    details::selector(selector)?;
    Ok(Some(Value::object([("verdict", &"redact".into()), ("code", code), ("selector", selector)])))
}

pub fn withholding(code: &Value, message: &Value) -> Answer {
    details::code(code)?;
    details::message(message)?;
    Ok(Some(Value::object([("verdict", &"withhold".into()), ("code", code), ("message", message)])))
}

/// From the rule's value. Anything that is not understood is an error, and so withholds.
pub fn verdict(
    value: Option<&Value>,
    codes: &BTreeSet<&'static str>,
    context: &mut Context,
) -> Read<ResultVerdict> {
    let items = value.and_then(Value::as_set).ok_or("expected a set")?;
    let mut redactions = Vec::new();
    for item in items {
        let part = |key| item.field(key).ok_or_else(|| expected("an item", ITEM, item));
        let code = details::written_code(part("code")?, codes)?;
        if part("verdict")?.as_str() == Some("withhold") {
            return Ok(ResultVerdict::withhold(code, details::message(part("message")?)?));
        }
        redactions.push((details::selector(part("selector")?)?, code));
    }
    redactions.iter().for_each(|(selector, code)| context.redact(selector, code));
    Ok(ResultVerdict::Pass)
}
