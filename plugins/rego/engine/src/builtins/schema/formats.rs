//! The values of `format` that OPA checks. Any other passes.

use std::net::IpAddr;

use crate::builtins::{matches_pattern, regex, time::is_written_as, url::Url};

const LABEL: &str = "[a-zA-Z0-9](?:[a-zA-Z0-9-]{0,61}[a-zA-Z0-9])?";
const ATOM: &str = r#"[^\x00-\x20\x7f()<>\[\]:;@\\,."]+"#;
const QUOTED: &str = r#""(?:[^"\\\x00-\x08\x0a-\x1f\x7f]|\\.)+""#;
const POINTER: &str = "(?:/(?:[^~/]|~0|~1)*)*";

pub fn has_format(text: &str, format: &str) -> bool {
    let matches =
        |pattern: &str, text: &str| matches_pattern(&format!("^(?:{pattern})$"), text) == Ok(true);
    let is_time = || is_written_as("15:04:05", text) || is_written_as("15:04:05Z07:00", text);
    let url = || Url::parse(text).ok().filter(|_| !text.contains('\\'));
    match format {
        "date" => is_written_as("2006-01-02", text),
        "time" => is_time(),
        "date-time" => {
            is_time()
                || is_written_as("2006-01-02", text)
                || is_written_as("2006-01-02T15:04:05Z07:00", text)
        }
        "hostname" => text.len() < 256 && matches(&format!(r"{LABEL}(?:\.{LABEL})*"), text),
        "email" | "idn-email" => matches(&email(), text),
        "ipv4" => text.contains('.') && text.parse::<IpAddr>().is_ok(),
        "ipv6" => text.contains(':') && text.parse::<IpAddr>().is_ok(),
        "uri" | "iri" => url().is_some_and(|url| !url.scheme.is_empty()),
        "uri-reference" | "iri-reference" => url().is_some(),
        "uri-template" => url().is_some_and(|url| matches(r"(?:[^{]*(?:\{[^}]*\})?)*", &url.path)),
        "uuid" => matches("[[:xdigit:]]{8}(?:-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}", text),
        "regex" => regex::compile(text).is_ok(),
        "json-pointer" => matches(POINTER, text),
        "relative-json-pointer" => matches(&format!("(?:0|[1-9][0-9]*)(?:#|{POINTER})"), text),
        _ => true,
    }
}

/// As in a mail's header, so `Name <a@example.com>` too.
fn email() -> String {
    let dotted = format!(r"{ATOM}(?:\.{ATOM})*");
    let address = format!(r"(?:{dotted}|{QUOTED})@ *(?:{dotted}|\[[0-9a-fA-F.:]+\])");
    format!(
        r"[ \t]*(?:{address}|(?:{ATOM}|{QUOTED}|[. \t])*< *{address}>)[ \t]*(?:\([^()]*\)[ \t]*)*"
    )
}
