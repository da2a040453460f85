//! Reads and writes JSON, with exact numbers.

use std::{
    collections::BTreeMap,
    fmt::{self, Write},
    rc::Rc,
};

use crate::{Value, bytes};

/// Values are compared and dropped by recursion, on a small stack.
pub(crate) const DEPTH_MAX: usize = 256;

/// A mistake in a JSON or YAML document.
#[derive(Debug, PartialEq, Eq)]
pub struct Error {
    pub line: usize,
    pub message: String,
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "line {}: {}", self.line, self.message)
    }
}

/// One document. Of a key that is given twice, the last value is kept.
pub fn parse(text: &str) -> Result<Value, Error> {
    let mut reader = Reader { text, at: 0, strings: Strings::for_document(text) };
    let read = reader.value(0).and_then(|value| match reader.peek() {
        None => Ok(value),
        Some(_) => Err(reader.expected("the end of the document")),
    });
    read.map_err(|message| {
        let line = 1 + text.bytes().take(reader.at).filter(|byte| *byte == b'\n').count();
        Error { line, message }
    })
}

/// Shares the strings that a large document repeats, such as the keys of its records.
pub(crate) struct Strings(Vec<Option<Rc<str>>>);

impl Strings {
    pub(crate) fn for_document(text: &str) -> Self {
        Self(vec![None; if text.len() > 1 << 14 { 1 << 12 } else { 0 }])
    }

    pub(crate) fn get(&mut self, text: &str) -> Value {
        if self.0.is_empty() || text.len() > 32 {
            return text.into();
        }
        let hash = text.bytes().fold(0_usize, |hash, byte| hash.wrapping_mul(31) ^ byte as usize);
        let at = hash % self.0.len();
        match &mut self.0[at] {
            Some(known) if **known == *text => known.clone().into(),
            slot => slot.insert(text.into()).clone().into(),
        }
    }
}

struct Reader<'a> {
    text: &'a str,
    at: usize,
    strings: Strings,
}

impl<'a> Reader<'a> {
    /// The next byte that is not a space.
    fn peek(&mut self) -> Option<u8> {
        self.take_while(|byte| matches!(byte, b' ' | b'\n' | b'\r' | b'\t'));
        self.text.as_bytes().get(self.at).copied()
    }

    fn take_while(&mut self, belongs: impl Fn(u8) -> bool) -> &'a str {
        let rest = &self.text[self.at..];
        let length = rest.bytes().position(|byte| !belongs(byte)).unwrap_or(rest.len());
        self.at += length;
        &rest[..length]
    }

    fn eat(&mut self, byte: u8) -> bool {
        let is_next = self.peek() == Some(byte);
        self.at += usize::from(is_next);
        is_next
    }

    fn expected(&self, what: &str) -> String {
        match self.text[self.at..].chars().next() {
            Some(found) if found.is_control() => format!("expected {what}, and found {found:?}"),
            Some(found) => format!("expected {what}, and found `{found}`"),
            None => format!("expected {what}, and found the end"),
        }
    }

    fn value(&mut self, depth: usize) -> Result<Value, String> {
        match self.peek() {
            Some(b'[' | b'{') if depth >= DEPTH_MAX => Err(too_deep()),
            Some(b'[') => self.array(depth + 1),
            Some(b'{') => self.object(depth + 1),
            Some(b'"') => self.string(),
            Some(b'-' | b'0'..=b'9') => self.number(),
            _ => match self.take_while(|byte| byte.is_ascii_alphabetic()) {
                "null" => Ok(Value::Null),
                "true" => Ok(true.into()),
                "false" => Ok(false.into()),
                "" => Err(self.expected("a value")),
                word => Err(format!("expected a value, and found `{word:.40}`")),
            },
        }
    }

    fn array(&mut self, depth: usize) -> Result<Value, String> {
        self.at += 1;
        let mut items = Vec::new();
        while !self.eat(b']') {
            if !items.is_empty() && !self.eat(b',') {
                return Err(self.expected("`,` or `]`"));
            }
            items.push(self.value(depth)?);
        }
        items.shrink_to_fit();
        Ok(items.into())
    }

    fn object(&mut self, depth: usize) -> Result<Value, String> {
        self.at += 1;
        let mut entries = BTreeMap::new();
        while !self.eat(b'}') {
            if !entries.is_empty() && !self.eat(b',') {
                return Err(self.expected("`,` or `}`"));
            }
            if self.peek() != Some(b'"') {
                return Err(self.expected("a key in double quotes"));
            }
            let key = self.string()?;
            if !self.eat(b':') {
                return Err(self.expected("`:`"));
            }
            entries.insert(key, self.value(depth)?);
        }
        Ok(entries.into())
    }

    fn number(&mut self) -> Result<Value, String> {
        let text =
            self.take_while(|byte| matches!(byte, b'0'..=b'9' | b'-' | b'+' | b'.' | b'e' | b'E'));
        let has_digit_first = |part: &str| part.starts_with(|letter: char| letter.is_ascii_digit());
        let unsigned = text.strip_prefix('-').unwrap_or(text);
        if !has_digit_first(unsigned)
            || unsigned.strip_prefix('0').is_some_and(has_digit_first)
            || unsigned.split_once('.').is_some_and(|(_, fraction)| !has_digit_first(fraction))
        {
            return Err(format!("expected a number, and found `{text:.40}`"));
        }
        text.parse().map(Value::Number)
    }

    fn string(&mut self) -> Result<Value, String> {
        self.at += 1;
        let mut unescaped = String::new();
        loop {
            let plain = self.take_while(|byte| byte >= b' ' && byte != b'"' && byte != b'\\');
            match self.text.as_bytes().get(self.at) {
                Some(b'"') => {
                    self.at += 1;
                    if unescaped.is_empty() {
                        return Ok(self.strings.get(plain));
                    }
                    return Ok((unescaped + plain).into());
                }
                Some(b'\\') => {
                    unescaped += plain;
                    unescaped.push(self.escape()?);
                }
                _ => return Err(self.expected("a closing `\"`")),
            }
        }
    }

    fn escape(&mut self) -> Result<char, String> {
        if let Some(unit) = self.code_unit() {
            self.at += 6;
            let pair = char::decode_utf16([unit, self.code_unit().unwrap_or(0)]).next();
            let letter = pair.and_then(Result::ok).unwrap_or(char::REPLACEMENT_CHARACTER);
            self.at += 6 * (letter.len_utf16() - 1);
            return Ok(letter);
        }
        self.at += 1;
        let letter = match self.text.as_bytes().get(self.at) {
            Some(byte @ (b'"' | b'\\' | b'/')) => char::from(*byte),
            Some(b'b') => '\x08',
            Some(b'f') => '\x0c',
            Some(b'n') => '\n',
            Some(b'r') => '\r',
            Some(b't') => '\t',
            _ => return Err(self.expected("an escape such as `\\\\`, `\\n` or `\\u00e9`")),
        };
        self.at += 1;
        Ok(letter)
    }

    fn code_unit(&self) -> Option<u16> {
        let digits = self.text[self.at..].strip_prefix("\\u")?.get(..4)?;
        u16::from_str_radix(digits, 16).ok().filter(|_| !digits.starts_with('+'))
    }
}

pub(crate) fn too_deep() -> String {
    format!("nested more than {DEPTH_MAX} levels deep")
}

/// As `json.marshal` writes it: a set is an array, and a key that is not a string is its own JSON.
pub fn to_string(value: &Value) -> String {
    let mut out = String::new();
    write(&mut out, value, None);
    out
}

/// Each line after the first starts with `prefix`, and with `indent` for each level.
pub(crate) fn to_indented_string(value: &Value, prefix: &str, indent: &str) -> String {
    let mut out = String::new();
    write(&mut out, value, Some((&format!("\n{prefix}"), indent)));
    out
}

/// The entries as JSON has them.
pub(crate) fn with_string_keys(entries: &BTreeMap<Value, Value>) -> BTreeMap<String, &Value> {
    let mut named = BTreeMap::new();
    for (key, value) in entries {
        named.insert(key.as_str().map_or_else(|| to_string(key), Into::into), value);
    }
    named
}

/// `layout` is what starts a line at this level, and what the next level adds to that.
fn write(out: &mut String, value: &Value, layout: Option<(&str, &str)>) {
    let (brackets, members): (_, Vec<(Option<String>, &Value)>) = match value {
        Value::String(text) => return write_string(out, text),
        Value::Array(items) => (['[', ']'], items.iter().map(|item| (None, item)).collect()),
        Value::Set(items) => (['[', ']'], items.iter().map(|item| (None, item)).collect()),
        Value::Object(entries) => {
            let entries = with_string_keys(entries).into_iter();
            (['{', '}'], entries.map(|(key, value)| (Some(key), value)).collect())
        }
        _ => return out.push_str(&value.to_string()),
    };
    let (margin, indent) = layout.unwrap_or_default();
    let inner_margin = [margin, indent].concat();
    out.push(brackets[0]);
    for (at, (key, member)) in members.iter().enumerate() {
        out.extend([if at == 0 { "" } else { "," }, &inner_margin]);
        if let Some(key) = key {
            write_string(out, key);
            out.push_str(if layout.is_some() { ": " } else { ":" });
        }
        write(out, member, layout.map(|_| (inner_margin.as_str(), indent)));
    }
    out.push_str(if members.is_empty() { "" } else { margin });
    out.push(brackets[1]);
}

fn write_string(out: &mut String, text: &str) {
    out.push('"');
    for letter in text.chars() {
        match letter {
            '"' | '\\' => out.extend(['\\', letter]),
            '\x08' => out.push_str("\\b"),
            '\x0c' => out.push_str("\\f"),
            '\n' => out.push_str("\\n"),
            '\r' => out.push_str("\\r"),
            '\t' => out.push_str("\\t"),
            '\0'..' ' | '<' | '>' | '&' | '\u{2028}' | '\u{2029}' => {
                _ = write!(out, "\\u{:04x}", u32::from(letter));
            }
            _ if bytes::stray_byte(letter).is_some() => out.push_str("\\ufffd"),
            _ => out.push(letter),
        }
    }
    out.push('"');
}
