//! What a scalar without quotes means.

use base64::{Engine, prelude::BASE64_STANDARD};

use crate::{Number, Value, bytes};

/// `None` if it is a string.
pub fn resolve(text: &str) -> Option<Result<Value, String>> {
    Some(Ok(match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => {
            true.into()
        }
        "n" | "N" | "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => {
            false.into()
        }
        _ if !text.starts_with(|first| matches!(first, '0'..='9' | '+' | '-' | '.')) => {
            return None;
        }
        _ if matches!(text, ".nan" | ".NaN" | ".NAN")
            || matches!(
                text.strip_prefix(['+', '-']).unwrap_or(text),
                ".inf" | ".Inf" | ".INF"
            ) =>
        {
            return Some(Err(format!("expected a finite number, and found `{text}`")));
        }
        _ if text.starts_with("._") => return None,
        _ => number(&text.replace('_', ""))?.into(),
    }))
}

/// With one of YAML's own tags, such as `!!str`.
pub fn tagged(text: &str, tag: &str) -> Result<Option<Value>, String> {
    let mismatch = || format!("the value is not what its tag `!!{tag}` says");
    match tag {
        "binary" => {
            let decoded = BASE64_STANDARD.decode(text.replace(['\r', '\n'], ""));
            Ok(Some(bytes::to_text(&decoded.map_err(|_| mismatch())?).into()))
        }
        "null" | "bool" | "int" | "float" => match (tag, resolve(text).transpose()?) {
            ("null", typed @ Some(Value::Null))
            | ("bool", typed @ Some(Value::Bool(_)))
            | ("float", typed @ Some(Value::Number(_))) => Ok(typed),
            ("int", Some(Value::Number(number))) if !text.contains('.') => Ok(Some(number.into())),
            _ => Err(mismatch()),
        },
        _ => Ok(None),
    }
}

fn number(text: &str) -> Option<Number> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', ..] => (8, unsigned),
        _ => (10, unsigned),
    };
    if let Ok(magnitude) = u64::from_str_radix(digits, radix)
        && !digits.starts_with('+')
    {
        return Number::from(magnitude)
            .times(&if text.starts_with('-') { -1 } else { 1 }.into())
            .ok();
    }
    // `1.50` loses its zero in OPA, and what is too large for a float stays a string.
    let number = text.parse::<Number>().ok().filter(|number| number.to_f64().is_finite())?;
    number.times(&1.into()).ok()?.to_plain_string().parse().ok()
}
