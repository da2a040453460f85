//! Reads each part of an answer. The same readers check, at load, the parts that are constants.

use std::collections::BTreeSet;

use lockgate_policy::{Decimal, Fallback, Reviewer, Selector};
use rego_engine::Value;

use crate::wording::{expected, suggestion};

const APPROVERS_MAX: u32 = 16;
const CODE_LETTERS_MAX: usize = 64;
const SELECTOR_KEYS: [&str; 3] = ["field", "pattern", "detector"];
const DETECTORS: [&str; 3] = ["card_number", "iban", "credential"];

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

/// One of the `codes` that the policy writes out.
pub fn written_code(value: &Value, codes: &BTreeSet<&'static str>) -> Read<&'static str> {
    let found = codes.get(code(value)?).copied();
    let why = "since it reaches the ledger and so cannot come from the call";
    found.ok_or_else(|| format!("a `code` must be written out in the policy, {why}"))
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

pub fn gives_back(value: &Value) -> Read<bool> {
    value.as_bool().ok_or_else(|| expected("an addition's `give_back`", "true or false", value))
}

pub fn table(value: &Value) -> Read<&str> {
    value.as_str().ok_or_else(|| expected("a table's name", "a string", value))
}

pub fn selector(value: &Value) -> Read<Selector> {
    let wanted = "an object with a `field`, a `pattern` or a `detector`";
    let entries = value.as_object().filter(|entries| !entries.is_empty());
    for (key, part) in entries.ok_or_else(|| expected("a selector", wanted, value))? {
        let key = key.as_str().unwrap_or_default();
        selector_key(key)?;
        part.as_str().ok_or_else(|| expected(&format!("`{key}`"), "a string", part))?;
    }
    let [field, pattern, detector] =
        SELECTOR_KEYS.map(|key| value.field(key).and_then(Value::as_str).map(String::from));
    match detector.as_deref() {
        Some(name) if !DETECTORS.contains(&name) => {
            Err(format!("there is no detector `{name}`; {}", suggestion(name, DETECTORS)))
        }
        Some(_) if pattern.is_some() => {
            Err("a selector has a `pattern` or a `detector`, and this has both".into())
        }
        _ => Ok(Selector { field, pattern, detector }),
    }
}

pub fn selector_key(key: &str) -> Read<()> {
    match SELECTOR_KEYS.contains(&key) {
        true => Ok(()),
        false => Err(format!("a selector has no key `{key}`; {}", suggestion(key, SELECTOR_KEYS))),
    }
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
