//! Writes YAML with the quotes, the order of keys and the folded lines that OPA's has.

use std::cmp::Ordering;

use super::{is_forbidden, scalar};
use crate::{Value, builtins::matches_pattern, json, number::float};

/// A line is folded at its first space past this column.
const WIDTH: usize = 80;
/// A longer key is written after a `?`.
const KEY_BYTES_MAX: usize = 128;
/// Dates and base 60, which some readers would not take for strings.
const TYPED_ELSEWHERE: &str = concat!(
    r"^(?:[-+]?\d[\d_]*(?::[0-5]?\d)+(?:\.[\d_]*)?",
    r"|\d{4}-(?:0?[1-9]|1[0-2])-(?:0?[1-9]|[12]\d|3[01])",
    r"(?:[Tt]\d\d?:\d\d?:\d\d?(?:\.\d+)?(?:Z|[-+]\d\d:\d\d)| +\d\d?:\d\d?:\d\d?(?:\.\d+)?)?)$",
);

pub fn to_string(value: &Value) -> Result<String, String> {
    let mut emitter = Emitter { out: String::new(), column: 0 };
    emitter.node(value, 0, 2)?;
    emitter.new_line(0);
    Ok(emitter.out)
}

struct Emitter {
    out: String,
    column: usize,
}

impl Emitter {
    fn write(&mut self, text: &str) {
        self.out += text;
        self.column += text.chars().count();
    }

    fn new_line(&mut self, indent: usize) {
        if self.column > 0 {
            self.out.push('\n');
        }
        self.column = 0;
        self.write(&" ".repeat(indent));
    }

    /// Starts where the last write ended. Later entries start at `indent`, and later lines of a
    /// string at `text_indent`.
    fn node(&mut self, value: &Value, indent: usize, text_indent: usize) -> Result<(), String> {
        match value {
            Value::Set(members) => self.node(&Value::array(members.iter()), indent, text_indent)?,
            Value::Array(items) if !items.is_empty() => {
                for (at, item) in items.iter().enumerate() {
                    if at > 0 {
                        self.new_line(indent);
                    }
                    self.write("- ");
                    self.node(item, indent + 2, indent + 2)?;
                }
            }
            Value::Object(entries) if !entries.is_empty() => {
                for (at, (key, value)) in
                    in_natural_order(json::with_string_keys(entries)).iter().enumerate()
                {
                    if at > 0 {
                        self.new_line(indent);
                    }
                    self.entry(key, value, indent)?;
                }
            }
            Value::String(text) => self.string(text, Some(text_indent))?,
            Value::Number(number) => {
                let (text, nearest) = (number.to_string(), number.to_f64());
                let is_kept = number.as_spelt_i64().is_some()
                    || text.parse::<u64>().is_ok()
                    || nearest.is_infinite();
                self.write(&if is_kept { text } else { float::general(nearest, None) });
            }
            _ => self.write(&value.to_string()),
        }
        Ok(())
    }

    fn entry(&mut self, key: &str, value: &Value, indent: usize) -> Result<(), String> {
        if key.len() > KEY_BYTES_MAX || key.contains(is_break) {
            self.write("? ");
            self.string(key, Some(indent + 2))?;
            self.new_line(indent);
            self.write(": ");
            return self.node(value, indent + 2, indent + 2);
        }
        self.string(key, None)?;
        self.write(":");
        let inner = if value.as_object().is_some() { indent + 2 } else { indent };
        match value {
            Value::Array(items) if !items.is_empty() => self.new_line(inner),
            Value::Set(members) if !members.is_empty() => self.new_line(inner),
            Value::Object(entries) if !entries.is_empty() => self.new_line(inner),
            _ => self.write(" "),
        }
        self.node(value, inner, indent + 2)
    }

    /// A key has no `indent`, and is not folded.
    fn string(&mut self, text: &str, indent: Option<usize>) -> Result<(), String> {
        if text.contains(|letter| letter >= '\x7f' && is_forbidden(letter)) {
            return Err("a string has a control character that YAML cannot hold".into());
        }
        let needs_escapes =
            text.contains(|letter| needs_escape(letter) && letter != '\n') || text.contains(" \n");
        let is_typed = scalar::resolve(text).is_some()
            || (text.starts_with(|first| matches!(first, '0'..='9' | '+' | '-'))
                && matches_pattern(TYPED_ELSEWHERE, text)?);
        match indent {
            Some(indent) if text.contains('\n') && !needs_escapes && !text.ends_with(' ') => {
                self.block(text, indent)
            }
            _ if needs_escapes || is_typed || text.contains('\n') => {
                self.folded(&escaped(text), "\"", indent)
            }
            _ if can_be_plain(text) => self.folded(text, "", indent),
            _ => self.folded(&text.replace('\'', "''"), "'", indent),
        }
        Ok(())
    }

    fn folded(&mut self, text: &str, mark: &str, indent: Option<usize>) {
        self.write(mark);
        for (at, letter) in text.char_indices() {
            let (before, after) = (&text[..at], &text[at + letter.len_utf8()..]);
            let is_gap =
                letter == ' ' && !before.is_empty() && !after.is_empty() && !before.ends_with(' ');
            match indent {
                Some(indent)
                    if is_gap
                        && self.column > WIDTH
                        && (mark == "\"" || !after.starts_with(' ')) =>
                {
                    self.new_line(indent);
                    self.write(if after.starts_with(' ') { "\\" } else { "" });
                }
                _ => self.write(letter.encode_utf8(&mut [0; 4])),
            }
        }
        self.write(mark);
    }

    fn block(&mut self, text: &str, indent: usize) {
        self.write(if text.starts_with([' ', '\n']) { "|2" } else { "|" });
        self.write(match text.strip_suffix('\n') {
            None => "-",
            Some(rest) if rest.is_empty() || rest.ends_with('\n') => "+",
            Some(_) => "",
        });
        for line in text.split('\n') {
            self.out.push('\n');
            self.column = 0;
            if !line.is_empty() {
                self.write(&(" ".repeat(indent) + line));
            }
        }
    }
}

fn is_break(letter: char) -> bool {
    matches!(letter, '\n' | '\r' | '\u{85}' | '\u{2028}' | '\u{2029}')
}

fn needs_escape(letter: char) -> bool {
    letter.is_control() || is_break(letter) || letter == '\u{feff}' || letter > '\u{fffd}'
}

fn can_be_plain(text: &str) -> bool {
    let is_indicator = |mark: char| {
        text.strip_prefix(mark).is_some_and(|rest| rest.is_empty() || rest.starts_with(' '))
    };
    !(text.starts_with(|first| " #,[]{}&*!|>'\"%@`".contains(first))
        || text.starts_with("---")
        || text.starts_with("...")
        || is_indicator('-')
        || is_indicator('?')
        || text.ends_with([' ', ':'])
        || text.contains(": ")
        || text.contains(" #"))
}

fn escaped(text: &str) -> String {
    let escape = |letter: char| match letter {
        '"' | '\\' => format!("\\{letter}"),
        _ if !needs_escape(letter) => letter.into(),
        '\0' => "\\0".into(),
        '\x07'..='\r' => format!("\\{}", char::from(b"abtnvfr"[letter as usize - 7])),
        '\x1b' => "\\e".into(),
        '\u{2028}' => "\\L".into(),
        '\u{2029}' => "\\P".into(),
        ..='\u{ff}' => format!("\\x{:02X}", u32::from(letter)),
        '\u{100}'..='\u{ffff}' => format!("\\u{:04X}", u32::from(letter)),
        _ => format!("\\U{:08X}", u32::from(letter)),
    };
    text.chars().map(escape).collect()
}

/// By insertion, because the order is not quite total, and `sort_by` may panic at such a one.
fn in_natural_order<T>(entries: impl IntoIterator<Item = (String, T)>) -> Vec<(String, T)> {
    let mut sorted = Vec::<(String, T)>::new();
    for entry in entries {
        sorted
            .insert(sorted.partition_point(|(key, _)| compare_keys(key, &entry.0).is_lt()), entry);
    }
    sorted
}

/// `a9` comes before `a10`, and a letter after anything else.
fn compare_keys(left: &str, right: &str) -> Ordering {
    let differing = left.char_indices().zip(right.chars()).find(|((_, left), right)| left != right);
    let Some(((at, left_letter), right_letter)) = differing else {
        return left.len().cmp(&right.len());
    };
    let shared_digits = left[..at].bytes().rev().take_while(u8::is_ascii_digit);
    let is_within_number = [left_letter, right_letter].contains(&'0')
        && shared_digits.into_iter().any(|digit| digit != b'0');
    let rank = |key: &str, letter: char| {
        let digits = key[at..].bytes().take_while(u8::is_ascii_digit);
        let start = (i64::from(is_within_number), 0);
        let number = digits.fold(start, |(number, length), digit| {
            (number.wrapping_mul(10).wrapping_add((digit - b'0').into()), length + 1)
        });
        (letter.is_alphabetic(), number, letter)
    };
    rank(left, left_letter).cmp(&rank(right, right_letter))
}
