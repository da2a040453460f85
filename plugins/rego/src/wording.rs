//! Phrases that several messages share.

use lockgate_policy::description::Type;
use lockgate_yaml::nearest;
use rego_engine::Value;

const LETTERS_SHOWN_MAX: usize = 80;
const NAMES_SHOWN_MAX: usize = 16;

pub fn suggestion<'k>(name: &str, known: impl IntoIterator<Item = &'k str>) -> String {
    let known: Vec<_> = known.into_iter().collect();
    match nearest(name, known.iter().copied()) {
        Some(nearest) => format!("did you mean `{nearest}`?"),
        None if known.is_empty() => "it is empty".into(),
        None if known.len() > NAMES_SHOWN_MAX => {
            format!("expected one of: {}, …", known[..NAMES_SHOWN_MAX].join(", "))
        }
        None => format!("expected one of: {}", known.join(", ")),
    }
}

pub fn brief(value: &Value) -> String {
    let text = value.to_string();
    match text.char_indices().nth(LETTERS_SHOWN_MAX) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text,
    }
}

pub fn expected(what: &str, wanted: &str, found: &Value) -> String {
    format!("expected {what} to be {wanted}, and found {}", brief(found))
}

pub fn a_type(kind: Type) -> &'static str {
    match kind {
        Type::Null => "null",
        Type::Boolean => "a boolean",
        Type::Integer | Type::Number => "a number",
        Type::String => "a string",
        Type::Array => "a list",
        Type::Object => "an object",
    }
}
