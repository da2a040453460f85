//! JSON that means one thing: no duplicate keys, exact numbers, one spelling for each value.

mod number;
mod object;
mod parse;

use serde::{Serialize, Serializer};
use serde_json::{
    Value,
    value::{RawValue, to_raw_value},
};

pub use object::{UniqueMap, optional_object};
pub use parse::{JsonError, parse};

/// Compact text with sorted keys. Equal values from [`parse`] give equal text.
pub fn canonical(value: &Value) -> String {
    // A `Value` has only string keys, so this cannot fail.
    serde_json::to_string(&Sorted(value)).unwrap_or_default()
}

/// The same text, in a form that can be put in other JSON without being parsed again.
pub(crate) fn canonical_raw(value: &Value) -> Box<RawValue> {
    to_raw_value(&Sorted(value)).unwrap_or_default()
}

/// What went wrong, without the line and column, for a caller that reports the location itself.
pub fn error_message(error: &serde_json::Error) -> String {
    // serde_json offers the message only through `Display`, which appends the location.
    let (text, location) =
        (error.to_string(), format!(" at line {} column {}", error.line(), error.column()));
    text.strip_suffix(&location).unwrap_or(&text).to_owned()
}

/// How many containers enclose the most deeply nested value.
pub fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(members) => 1 + members.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

/// Serialises with sorted keys. Any crate in a build can switch `serde_json`'s maps to insertion
/// order, so their own order cannot be relied on.
struct Sorted<'a>(&'a Value);

impl Serialize for Sorted<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::Array(items) => serializer.collect_seq(items.iter().map(Sorted)),
            Value::Object(members) if members.keys().is_sorted() => {
                serializer.collect_map(members.iter().map(|(key, value)| (key, Sorted(value))))
            }
            Value::Object(members) => {
                let mut members: Vec<_> =
                    members.iter().map(|(key, value)| (key, Sorted(value))).collect();
                members.sort_unstable_by_key(|(key, _)| *key);
                serializer.collect_map(members)
            }
            scalar => scalar.serialize(serializer),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn respell(text: &str) -> String {
        canonical(&parse(text, 64).unwrap())
    }

    #[test]
    fn each_value_has_one_spelling() {
        for (text, expected) in [
            (r#" { "b" : [ true, null ], "a":"\u0041\/" } "#, r#"{"a":"A/","b":[true,null]}"#),
            ("[1.0, 1e0, 10E-1, 0.1e+1, 100, 1e2]", "[1,1,1,1,100,100]"),
            ("[-0, 0.0, -0e5, 0e-9]", "[0,0,0,0]"),
            ("[1.50, -25e-3, 0.5]", "[1.5,-0.025,0.5]"),
            ("[1e308, 12e-300, 1.2e-299]", "[1e+308,12e-300,12e-300]"),
            ("9007199254740993", "9007199254740993"),
            ("1000000000000000000000000000000", "1000000000000000000000000000000"),
            ("0.10000000000000000000000001", "0.10000000000000000000000001"),
        ] {
            assert_eq!(respell(text), expected);
            assert_eq!(respell(expected), expected);
        }
    }

    #[test]
    fn keys_that_serde_json_reserves_stay_keys() {
        for key in ["$serde_json::private::Number", "$serde_json::private::RawValue"] {
            let text = format!(r#"{{"{key}":"1"}}"#);
            assert!(parse(&text, 64).unwrap().is_object());
            assert_eq!(respell(&text), text);
        }
    }

    #[test]
    fn doubtful_text_is_refused_with_its_cause() {
        for (text, cause) in [
            (r#"{"a":1,"a":2}"#, "duplicate key"),
            (r#"{"x":[{"a":1,"\u0061":2}]}"#, "duplicate key"),
            ("[[[[1]]]]", "limit of 3 levels"),
            ("1e999999999999999999999", "number"),
            (&"9".repeat(401), "number"),
            (r#""\ud800""#, "escape"),
            ("\"a\nb\"", "not valid JSON"),
            (&format!("[{}{{}}]", "{},".repeat(200_000)), "200000 objects"),
            (&format!("[{}0]", "[0],".repeat(200_000)), "200000 objects and arrays"),
            ("01", "not valid JSON"),
            ("1.", "not valid JSON"),
            ("-", "not valid JSON"),
            ("[1,]", "not valid JSON"),
            ("{} x", "not valid JSON"),
            (r#""open\"#, "not valid JSON"),
            ("", "not valid JSON"),
        ] {
            let error = parse(text, 3).unwrap_err().to_string();
            assert!(error.contains(cause), "{text}: {error}");
        }
        assert!(parse("[[[1]]]", 3).is_ok());
    }
}
