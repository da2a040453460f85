//! Everything is printed through here, so that an agent's text cannot steer a terminal or hide.

use std::{
    fmt::{Display, Write as _},
    io::{self, Write},
};

use serde::Serialize;

/// Prints one line, whatever `text` holds.
pub fn line(text: impl Display) -> anyhow::Result<()> {
    Ok(writeln!(io::stdout().lock(), "{}", visible(&text.to_string()))?)
}

/// Prints one line of JSON. The escapes that [`line`] adds are JSON's own.
pub fn json(value: &impl Serialize) -> anyhow::Result<()> {
    line(serde_json::to_string(value)?)
}

pub fn report(level: &str, text: impl Display) {
    aside(&format!("{level}: {text}"));
}

/// The later lines are indented, so that none can pass for a report of its own.
pub fn report_lines(level: &str, text: &str) {
    let mut lines = text.split('\n');
    report(level, lines.next().unwrap_or_default());
    lines.for_each(|line| aside(&format!("{:indent$}{line}", "", indent = level.len() + 2)));
}

/// Prints one line on standard error.
pub fn aside(text: &str) {
    // If standard error is closed, there is nowhere to report the failure.
    let _ = writeln!(io::stderr().lock(), "{}", visible(text));
}

pub fn visible(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if is_visible(c) {
            shown.push(c);
        } else {
            for unit in c.encode_utf16(&mut [0; 2]) {
                let _ = write!(shown, "\\u{unit:04x}");
            }
        }
    }
    shown
}

fn is_visible(c: char) -> bool {
    match c {
        ' '..='~' => true,
        // Unicode calls these letters or marks, but they draw nothing.
        '\u{34f}' | '\u{115f}' | '\u{1160}' | '\u{17b4}' | '\u{17b5}' | '\u{180b}'..='\u{180f}' => {
            false
        }
        '\u{3164}' | '\u{fe00}'..='\u{fe0f}' | '\u{ffa0}' | '\u{e0100}'..='\u{e01ef}' => false,
        // The standard library knows what is printable. After a letter, it leaves accents alone.
        _ => format!("a{c}").escape_debug().count() == 2,
    }
}

#[cfg(test)]
mod tests {
    use super::visible;

    #[test]
    fn what_would_hide_or_steer_is_spelled_out() {
        for (text, shown) in [
            ("naïve 日本語 नमस्ते \"a\\b\"", "naïve 日本語 नमस्ते \"a\\b\""),
            ("\x1b[2J\r\n\u{9b}", "\\u001b[2J\\u000d\\u000a\\u009b"),
            ("a\u{202e}b\u{200b}\u{3164}", "a\\u202eb\\u200b\\u3164"),
            ("\u{e0041}", "\\udb40\\udc41"),
        ] {
            assert_eq!(visible(text), shown);
        }
    }
}
