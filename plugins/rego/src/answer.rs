//! From the values of a module's rules to a verdict.

use std::collections::BTreeMap;

use lockgate_policy::{Approval, Context, Fallback, Result, Reviewer, Verdict};
use regorus::Value;

use crate::functions::counter;

pub const DECIDING: [&str; 5] = ["verdict", "allow", "deny", "ask", "require_approval"];
pub const RULES: [&str; 10] = [
    "verdict",
    "allow",
    "deny",
    "ask",
    "require_approval",
    "reason",
    "reviewer",
    "approvers",
    "fallback",
    "additions",
];

/// The strictest of the rules wins. Anything that is not understood is an error, and so denies.
pub fn read(
    values: &BTreeMap<&str, Value>,
    source: &'static str,
    context: &mut Context,
) -> Result<Verdict> {
    let rule = |name| values.get(name).unwrap_or(&Value::Undefined);
    let stated = rule("verdict");
    let word =
        match values.get("verdict").map(|verdict| field(verdict, "verdict").unwrap_or(verdict)) {
            None => None,
            Some(Value::Undefined) => Some("deny"),
            Some(word) => Some(text(word, "verdict")?),
        };
    if !matches!(word, None | Some("allow" | "deny" | "ask" | "require_approval")) {
        return Err(
            format!("`verdict` is {stated}, and not allow, deny or require_approval").into()
        );
    }
    let is_allowed = match values.get("allow") {
        None | Some(Value::Bool(true)) => true,
        Some(Value::Bool(false) | Value::Undefined) => false,
        Some(other) => return Err(format!("`allow` is {other}, and not true or false").into()),
    };
    let stated_if =
        |words: &[&str]| word.is_some_and(|word| words.contains(&word)).then_some(stated);
    let denial = first(rule("deny")).or(stated_if(&["deny"]));
    let ask = first(rule("ask")).or(first(rule("require_approval")));
    let ask = ask.or(stated_if(&["ask", "require_approval"]));

    // A detail comes from the rule's own value, or else from the rule of that name.
    let detail = |value: &'_ Value, name: &'static str| {
        let general = field(rule("reason"), name).or(values.get(name));
        let found = field(value, name).or(general).filter(|found| **found != Value::Undefined);
        found.map(|found| text(found, name).map(String::from)).transpose()
    };
    let reason = |value: &Value, code: &'static str, message: &str| -> Result<_> {
        let own = [
            Some(value).filter(|value| *value != stated),
            field(value, "msg"),
            Some(rule("reason")),
        ];
        let own = own.into_iter().flatten().find_map(|value| text(value, "").ok());
        let message = detail(value, "message")?.or(own.map(Into::into)).unwrap_or(message.into());
        // A code reaches the ledger, so it cannot be made from the arguments.
        let constant = |code: String| {
            let start = source
                .find(&format!("\"{code}\""))
                .ok_or("a `code` must be written out in the module")?;
            Ok::<_, &str>(&source[start + 1..][..code.len()])
        };
        Ok((detail(value, "code")?.map_or(Ok(code), constant)?, message))
    };

    if let Some(value) = denial.or((!is_allowed && ask.is_none()).then_some(&Value::Undefined)) {
        let (code, message) = reason(value, "denied", "the Rego policy does not allow this call")?;
        return Ok(Verdict::deny(code, message));
    }
    add(rule("additions"), context)?;
    let Some(value) = ask else { return Ok(Verdict::Allow) };
    let (code, message) = reason(value, "needs_approval", "the Rego policy asks for approval")?;
    let reviewer = match detail(value, "reviewer")?.as_deref() {
        None | Some("human") => Reviewer::AnyApprover,
        Some("auto") => Reviewer::Auto,
        Some(other) => Reviewer::Group(
            other.strip_prefix("group:").ok_or("`reviewer` is human, auto or group:NAME")?.into(),
        ),
    };
    // One ask cannot speak for the others. A `verdict` that is a bare word only sums them up.
    let stated_ask = stated_if(&["ask", "require_approval"]).filter(|ask| ask.as_object().is_ok());
    let asks = [rule("ask"), rule("require_approval")].into_iter().flat_map(items);
    let asks = asks.chain([value]).chain(stated_ask);
    let (mut fallback, wanted) = (Fallback::Allow, detail(value, "reviewer")?);
    let mut approvers = 1;
    let mut offers = Vec::new();
    for other in asks {
        approvers = approvers.max(approvers_of(other, rule("approvers"))?);
        offers.push(rules_of(other)?);
        if detail(other, "reviewer")? != wanted {
            return Err("the asks of one call name different reviewers".into());
        }
        if detail(other, "fallback")?.as_deref() != Some("allow") {
            fallback = Fallback::Deny;
        }
    }
    // Remembering the others' rules must not answer an ask that offers none.
    let rules = if offers.iter().any(Vec::is_empty) { Vec::new() } else { offers.concat() };
    let approval = Approval::new(code, message).reviewer(reviewer).remember(rules);
    Ok(approval.approvers(approvers).fallback(fallback).into())
}

/// The `general` rule counts only if it is a number: a rule of that name is often a list of people.
fn approvers_of(ask: &Value, general: &Value) -> Result<u32> {
    let general = Some(general).filter(|general| matches!(general, Value::Number(_)));
    let Some(value) = field(ask, "approvers").or(general) else { return Ok(1) };
    let count = value.as_u32().ok().filter(|count| *count > 0);
    Ok(count.ok_or_else(|| format!("`approvers` is {value}, and not a number of people"))?)
}

/// The rules that an ask may be remembered as.
fn rules_of(ask: &Value) -> Result<Vec<&str>> {
    let Some(rules) = field(ask, "remember") else { return Ok(Vec::new()) };
    if !matches!(rules, Value::Array(_) | Value::Set(_)) {
        return Err(format!("`remember` is {rules}, and not a list of strings").into());
    }
    items(rules).into_iter().map(|rule| text(rule, "remember[_]")).collect()
}

fn add(additions: &Value, context: &mut Context) -> Result<()> {
    for addition in items(additions) {
        let mut counter = counter(&addition["scope"], &addition["key"])?;
        if let Some(seconds) = field(addition, "keep_seconds") {
            counter = counter.keep_seconds(seconds.as_u64()?);
        }
        context.add(&counter, addition["amount"].as_u64()?);
    }
    Ok(())
}

/// A set or a list stands for its items, and `false` for none.
fn items(value: &Value) -> Vec<&Value> {
    match value {
        Value::Undefined | Value::Bool(false) => Vec::new(),
        Value::Set(items) => items.iter().collect(),
        Value::Array(items) => items.iter().collect(),
        // `deny[message] if …` makes an object of its messages.
        Value::Object(fields) if fields.iter().all(|(_, value)| *value == Value::Bool(true)) => {
            fields.iter().map(|(key, _)| key).collect()
        }
        _ => vec![value],
    }
}

fn first(value: &Value) -> Option<&Value> {
    items(value).first().copied()
}

fn field<'v>(value: &'v Value, name: &str) -> Option<&'v Value> {
    value.as_object().ok()?.get(&Value::from(name))
}

fn text<'v>(value: &'v Value, name: &str) -> Result<&'v str> {
    Ok(value.as_string().map_err(|_| format!("`{name}` is {value}, and not a string"))?)
}
