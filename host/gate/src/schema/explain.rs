//! Says where a value went wrong and what was expected, so that a model can correct itself.

use jsonschema::{ValidationError, error::ValidationErrorKind as Kind};

const MESSAGE_BYTES_MAX: usize = 2_000;
const ALTERNATIVES_SHOWN: usize = 8;
const ALTERNATIVES_DEPTH_MAX: usize = 2;

pub fn in_call(error: ValidationError<'_>) -> String {
    shorten(describe(&error, 0))
}

pub fn in_schema(error: &ValidationError<'_>) -> String {
    format!("at {:?}: {}", error.instance_path().as_str(), error.masked_with("the value"))
}

pub fn shorten(mut message: String) -> String {
    if message.len() > MESSAGE_BYTES_MAX {
        message.truncate(message.floor_char_boundary(MESSAGE_BYTES_MAX));
        message.push('…');
    }
    message
}

fn describe(error: &ValidationError<'_>, depth: usize) -> String {
    let expected = match error.kind() {
        Kind::AnyOf { context } | Kind::OneOfNotValid { context }
            if depth < ALTERNATIVES_DEPTH_MAX =>
        {
            let firsts =
                context.iter().filter_map(|errors| errors.first()).take(ALTERNATIVES_SHOWN);
            let failures: Vec<_> = firsts.map(|first| describe(first, depth + 1)).collect();
            format!("no alternative matches ({})", failures.join("; or "))
        }
        // The library's own message lists only the first few.
        Kind::Enum { options } => format!("expected one of {options}"),
        _ => error.masked_with("the value").to_string(),
    };
    match error.instance_path().as_str() {
        "" => format!(r#"at "" (the arguments): {expected}"#),
        pointer => format!("at {:?}: {expected}", shorten(pointer.to_owned())),
    }
}
