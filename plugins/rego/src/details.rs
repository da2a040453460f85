//! Reads each part of an answer. The same readers check, at load, the parts that are constants.

use lockgate_policy::{Decimal, Fallback, Reviewer};
use rego_engine::Value;

use crate::wording::expected;

const APPROVERS_MAX: u32 = 16;
const CODE_LETTERS_MAX: usize = 64;

pub type Read<T> = Result<T, String>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Word {
    Allow,
    Deny,
    Ask,
}

pub fn word(value: &Value) -> Read<Word> {
    match value.as_str() {
        Some("allow") => Ok(Word::Allow),
        Some("deny") => Ok(Word::Deny),
        Some("ask" | "require_approval") => Ok(Word::Ask),
        _ => Err(expected("`verdict`", r#""allow", "deny" or "require_approval""#, value)),
    }
}

pub fn is_allowed(value: &Value) -> Read<bool> {
    value.as_bool().ok_or_else(|| expected("`allow`", "true or false", value))
}

pub fn message(value: &Value) -> Read<&str> {
    value.as_str().ok_or_else(|| expected("`message`", "a string", value))
}

pub fn code(value: &Value) -> Read<&str> {
    let code = value.as_str().filter(|code| is_code(code));
    code.ok_or_else(|| expected("`code`", "1 to 64 of a-z, 0-9, `_`, `.` and `-`", value))
}

pub fn is_code(text: &str) -> bool {
    (1..=CODE_LETTERS_MAX).contains(&text.len())
        && text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_' | b'.' | b'-'))
}

pub fn reviewer(value: &Value) -> Read<Reviewer> {
    match value.as_str() {
        Some("human") => Ok(Reviewer::AnyApprover),
        Some("auto") => Ok(Reviewer::Auto),
        Some(text) if let Some(group) = text.strip_prefix("group:") => {
            Ok(Reviewer::Group(group.into()))
        }
        _ => Err(expected("`reviewer`", r#""human", "auto" or "group:NAME""#, value)),
    }
}

pub fn fallback(value: &Value) -> Read<Fallback> {
    match value.as_str() {
        Some("allow") => Ok(Fallback::Allow),
        Some("deny") => Ok(Fallback::Deny),
        _ => Err(expected("`fallback`", r#""allow" or "deny""#, value)),
    }
}

pub fn approvers(value: &Value) -> Read<u32> {
    let count = value.as_i64().and_then(|count| u32::try_from(count).ok());
    let count = count.filter(|count| (1..=APPROVERS_MAX).contains(count));
    count.ok_or_else(|| expected("`approvers`", "a number of people from 1 to 16", value))
}

/// The rules that an ask may be remembered as.
pub fn remember(value: &Value) -> Read<Vec<&str>> {
    let rules = match value {
        Value::Array(rules) => rules.iter().map(Value::as_str).collect(),
        Value::Set(rules) => rules.iter().map(Value::as_str).collect(),
        _ => None,
    };
    rules.ok_or_else(|| expected("`remember`", "a list of strings", value))
}

pub fn amount(value: &Value) -> Read<Decimal> {
    let amount = value.as_number().filter(|number| !number.is_negative());
    let amount = amount.and_then(|number| number.to_string().parse().ok());
    amount.ok_or_else(|| expected("an addition's `amount`", "a number of 0 or more", value))
}

pub fn keep_seconds(value: &Value) -> Read<u64> {
    let seconds = value.as_number().and_then(|number| number.to_plain_string().parse().ok());
    let seconds = seconds.or_else(|| value.as_i64()?.try_into().ok());
    seconds.ok_or_else(|| {
        expected("an addition's `keep_seconds`", "a whole number of 0 or more", value)
    })
}

/// A set or a list stands for its items, and `false` for none.
pub fn items(value: &Value) -> Vec<&Value> {
    match value {
        Value::Bool(false) => Vec::new(),
        Value::Set(items) => items.iter().collect(),
        Value::Array(items) => items.iter().collect(),
        // `deny[message] if …` makes an object of its messages.
        Value::Object(fields) if fields.values().all(|value| *value == Value::Bool(true)) => {
            fields.keys().collect()
        }
        _ => vec![value],
    }
}
