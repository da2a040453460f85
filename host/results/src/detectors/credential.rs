//! Common credentials, by their shape or by the key that they are the value of.

use std::{ops::Range, sync::LazyLock};

use regex::bytes::{Regex, RegexBuilder};

use super::{credential_key, private_key};

/// No shape below is shorter.
const LENGTH_MIN: usize = 12;

/// Where a shape has a group, only the group is the credential.
const SHAPES: &[&str] = &[
    r"-----BEGIN [A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----",
    // JSON Web Tokens.
    r"\beyJ[\w-]{8,}\.[\w-]{2,}\.[\w-]*(?:\.[\w-]+){0,2}",
    // AWS, and Google.
    r"\b(?:AKIA|ASIA)[A-Z0-9]{16}\b",
    r#"(?i:secret_?access_?key|aws_session_token)["']? *[:=] *["']?([\w/+=]{20,})"#,
    r"\bAIza[\w-]{35,}|\bya29\.[\w.-]{20,}|\bGOCSPX-[\w-]{20,}",
    // GitHub, GitLab, npm, PyPI, Hugging Face and Vault.
    r"\bgh[opsur]_\w{20,}|\bgithub_pat_\w{20,}|\bglpat-[\w.-]{20,}",
    r"\b(?:npm|hf)_[A-Za-z0-9]{30,}|\bpypi-AgE[\w-]{20,}|\bhvs\.[\w-]{20,}",
    // Models' providers, Stripe, Slack and SendGrid.
    r"\bsk-[\w-]{20,}|\b[sr]k_(?:live|test)_\w{10,}|\bwhsec_[\w/+=]{20,}",
    r"\b(?:xox[abeprs]|xapp)-[\w-]{10,}|hooks\.slack\.com/services/([\w/]{20,})",
    r"\bSG\.[\w-]{16,}\.[\w-]{16,}",
    // Authorization headers, and passwords in URLs.
    r#"(?i:authorization["']? *[:=] *\[?["']?(?:bearer|basic|token)) +([\w.~+/=-]+)"#,
    r"\b(?i:bearer) +([\w.~+/=-]{16,})",
    r#"://[^\s/:"'<>]*:([^\s/"<>]+)@"#,
];

/// With Unicode off, a word boundary does not slow the search of text that is not ASCII.
#[expect(clippy::expect_used, reason = "literal patterns, covered by a test")]
static ANY_SHAPE: LazyLock<Regex> = LazyLock::new(|| {
    RegexBuilder::new(&SHAPES.join("|")).unicode(false).build().expect("valid patterns")
});

pub fn find(text: &str, found: &mut Vec<Range<usize>>) {
    credential_key::find(text, found);
    if text.len() < LENGTH_MIN || !ANY_SHAPE.is_match(text.as_bytes()) {
        return;
    }
    for groups in ANY_SHAPE.captures_iter(text.as_bytes()) {
        let Some(range) = groups.iter().flatten().last().map(|group| group.range()) else {
            continue;
        };
        found.extend(match &groups[0] {
            [b'-', ..] => private_key::block(text, range),
            // Ordinary words follow `sk-` and `bearer` too.
            [b's', b'k', b'-', ..] | [b'b' | b'B', ..] => {
                is_random(&text[range.clone()]).then_some(range)
            }
            _ => Some(range),
        });
    }
}

/// Whether some part of it is unlike a word, a name or a number.
fn is_random(text: &str) -> bool {
    text.split(['-', '_', '.', '/']).any(|part| {
        let count = |test: fn(&u8) -> bool| part.bytes().filter(test).count();
        let (digits, capitals) = (count(u8::is_ascii_digit), count(u8::is_ascii_uppercase));
        part.len() >= 24
            || (part.len() >= 12 && digits > 0)
            || (part.len() >= 8 && (2..part.len()).contains(&digits))
            || (capitals >= 3 && count(u8::is_ascii_lowercase) > 0)
    })
}
