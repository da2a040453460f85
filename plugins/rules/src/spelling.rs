//! Numbers, durations and comparisons as people type them.

use std::borrow::Cow;

use lockgate_policy::Decimal;
use serde_json::Value;

use crate::{
    amount::Amount,
    yaml::{Error, Node, Read},
};

/// The host's bounds on an argument, which keep exact arithmetic cheap.
const LENGTH_MAX: usize = 400;
const EXPONENT_MAX: u32 = 400;
const CURRENCY_SIGNS: [char; 6] = ['$', '€', '£', '¥', '₹', ' '];

/// An operator comes before any that it starts with.
const OPERATORS: [(&str, &str); 21] = [
    (">=", "at_least"),
    ("=>", "at_least"),
    ("≥", "at_least"),
    ("<=", "at_most"),
    ("=<", "at_most"),
    ("≤", "at_most"),
    ("!=", "not"),
    ("<>", "not"),
    (">", "above"),
    ("<", "below"),
    ("==", "equals"),
    ("=", "equals"),
    ("above", "above"),
    ("over", "above"),
    ("more than", "above"),
    ("greater than", "above"),
    ("below", "below"),
    ("under", "below"),
    ("less than", "below"),
    ("at least", "at_least"),
    ("at most", "at_most"),
];

/// A number that has only one reading: as in JSON, or such as `1_000`, `+5` or `.5`.
pub fn number(text: &str) -> Option<Amount> {
    let is_digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    let (sign, unsigned) = match text.strip_prefix('-') {
        Some(unsigned) => ("-", unsigned),
        None => ("", text.strip_prefix('+').unwrap_or(text)),
    };
    if text.len() > LENGTH_MAX || !unsigned.starts_with(|c: char| c.is_ascii_digit() || c == '.') {
        return None;
    }
    let (digits, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
    let exponent = exponent.parse::<i32>().ok().filter(|e| e.unsigned_abs() <= EXPONENT_MAX)?;
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let whole = without_separators(whole, '_')?;
    // Older YAML reads a leading zero as octal.
    let is_padded = whole.len() > 1 && whole.starts_with('0');
    if digits == "." || is_padded || !is_digits(&whole) || !is_digits(fraction) {
        return None;
    }
    let mut json = [sign, if whole.is_empty() { "0" } else { &whole }].concat();
    if !fraction.is_empty() {
        json.extend([".", fraction]);
    }
    if exponent != 0 {
        json += &format!("e{exponent}");
    }
    Some(Amount::new(&json))
}

/// A text, or a number as a plain decimal. `None` for any other value.
pub fn plain_text(value: &Value) -> Option<Cow<'_, str>> {
    match value {
        Value::String(text) => Some(text.into()),
        // A result's number has no bounds, and its plain form could fill the memory.
        Value::Number(json) if number(json.as_str()).is_some() => {
            Some(json.as_str().parse::<Decimal>().ok()?.to_string().into())
        }
        _ => None,
    }
}

/// In seconds, from text such as `30m` or `2 hours`.
pub fn read_duration(node: &Node) -> Read<u64> {
    const EXPECTED: &str =
        "a whole number above 0 and one unit, such as `90s`, `30m`, `2h` or `7d`";
    let text = node.text().map_err(|_| node.expected(EXPECTED))?;
    let unit = text.trim_start_matches(|c: char| c.is_ascii_digit());
    let seconds = match unit.trim() {
        "s" | "sec" | "second" | "seconds" => 1,
        "m" | "min" | "minute" | "minutes" => 60,
        "h" | "hour" | "hours" => 3_600,
        "d" | "day" | "days" => 86_400,
        _ => 0,
    };
    let count = text[..text.len() - unit.len()].parse::<u32>().unwrap_or(0);
    match u64::from(count) * seconds {
        0 => Err(node.error(format_args!("expected {EXPECTED}, and found `{text:.64}`"))),
        seconds => Ok(seconds),
    }
}

/// `None` unless each separator stands before three digits.
fn without_separators(whole: &str, separator: char) -> Option<String> {
    let is_regular = whole.split(separator).skip(1).all(|group| group.len() == 3);
    is_regular.then(|| whole.replace(separator, ""))
}

/// The number that text such as `$1,000.50` most likely stands for.
pub fn likely_number(text: &str) -> Option<Amount> {
    let text = Some(text).filter(|text| text.len() <= LENGTH_MAX)?.trim_matches(CURRENCY_SIGNS);
    let (whole, fraction) = text.split_at(text.find('.').unwrap_or(text.len()));
    number(&(without_separators(whole, ',')? + fraction))
}

pub fn read_number(node: &Node) -> Read<Amount> {
    let text = node.text().map_err(|_| node.expected("a number"))?;
    if let Some(amount) = node.plain().and_then(number) {
        return Ok(amount);
    }
    let remedy = match (comparison(text), likely_number(text)) {
        _ if number(text).is_some() => "write it without quotes".into(),
        (Some(test), _) => format!("a comparison is written `{test}`"),
        _ if text.contains(',') => "write it without commas, as in 1000 or 19.99".into(),
        (_, Some(amount)) => format!("write {amount}"),
        _ => "write digits with no unit or leading zero, as in 1000 or 19.99".to_string(),
    };
    Err(node.error(format_args!("expected a number, and found the text `{text:.64}`: {remedy}")))
}

/// The test that text such as `> 500`, `500+` or `100..500` was most likely meant to be.
pub fn comparison(text: &str) -> Option<String> {
    if text.len() > LENGTH_MAX || !text.contains(|c: char| c.is_ascii_digit()) {
        return None;
    }
    let text = text.trim().to_lowercase();
    let led = OPERATORS.iter().find_map(|(operator, check)| {
        let bound = likely_number(text.strip_prefix(operator)?.trim_start_matches(':'))?;
        Some(format!("{{{check}: {bound}}}"))
    });
    let open_ended = || Some(format!("{{at_least: {}}}", likely_number(text.strip_suffix('+')?)?));
    let range = |dash| {
        let (low, high) = text.split_once(dash)?;
        let (low, high) = (likely_number(low)?, likely_number(high)?);
        (low < high).then(|| format!("{{at_least: {low}, at_most: {high}}}"))
    };
    led.or_else(open_ended).or_else(|| ["..", "-", "–", " to "].into_iter().find_map(range))
}

/// Refuses a value that is hardly ever meant as text. A range such as `18-25` often is, so that is
/// left to the tool's schema.
pub fn refuse_comparison(node: &Node) -> Read<()> {
    let Ok(text) = node.text() else { return Ok(()) };
    let is_evident = text.trim_start().starts_with(['<', '>', '≤', '≥'])
        || node.plain().is_some_and(|plain| plain.ends_with('+'));
    match is_evident.then(|| comparison(text)).flatten() {
        Some(test) => Err(node.error(format_args!(
            "`{text}` is text, which no number equals: write `{test}` to compare, \
             or `{{equals: '{text}'}}` if the text is meant"
        ))),
        None => Ok(()),
    }
}

/// `amount: >500` is not even YAML, so its remedy is found from the line that `error` names.
pub fn with_remedy(error: Error, settings: &str) -> Error {
    let remedy = || {
        let line = settings.lines().nth(error.line.checked_sub(1)?)?;
        let values = line.split(": ").skip(1).map(str::trim_start);
        let mut values = values.filter(|value| value.starts_with(['>', '!']));
        values.find_map(|value| comparison(value.split(['}', '#']).next()?.split(", ").next()?))
    };
    match remedy() {
        Some(test) => error.followed_by(&format!("; a comparison is written `{test}`")),
        None => error,
    }
}

/// A final `*` is a pattern in a tool's name, and is easily taken for one in a value.
pub fn refuse_prefix(node: &Node) -> Read<()> {
    let is_word = |text: &&str| text.len() > 1 && !text.contains(['*', ' ']);
    match node.text().ok().and_then(|text| text.strip_suffix('*')).filter(is_word) {
        Some(start) => Err(node.error(format_args!(
            "`*` is no pattern here: write `{{starts_with: '{start}'}}`, or `{{equals: '{start}*'}}` \
             for that very text"
        ))),
        None => Ok(()),
    }
}
