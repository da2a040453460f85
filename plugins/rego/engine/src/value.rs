//! Rego's values. Undefined is not one of them: it is `None`.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::{self, Display, Write},
    rc::Rc,
};

use crate::{Number, bytes};

/// The variants are in the order in which OPA sorts values of different types.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Value {
    Null,
    Bool(bool),
    Number(Number),
    String(Rc<str>),
    Array(Rc<Vec<Value>>),
    Object(Rc<BTreeMap<Value, Value>>),
    Set(Rc<BTreeSet<Value>>),
}

impl Value {
    pub fn array<T: Into<Value>>(items: impl IntoIterator<Item = T>) -> Self {
        Self::Array(Rc::new(items.into_iter().map(Into::into).collect()))
    }

    pub fn set<T: Into<Value>>(items: impl IntoIterator<Item = T>) -> Self {
        // `collect` would compile a sort for each type of iterator.
        let mut set = BTreeSet::new();
        set.extend(items.into_iter().map(Into::into));
        set.into()
    }

    /// Of entries with one key, the last is kept.
    pub fn object<K: Into<Value>, V: Into<Value>>(
        entries: impl IntoIterator<Item = (K, V)>,
    ) -> Self {
        let mut object = BTreeMap::new();
        object.extend(entries.into_iter().map(|(key, value)| (key.into(), value.into())));
        object.into()
    }

    /// As `type_name` gives it.
    pub fn type_name(&self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Bool(_) => "boolean",
            Self::Number(_) => "number",
            Self::String(_) => "string",
            Self::Array(_) => "array",
            Self::Object(_) => "object",
            Self::Set(_) => "set",
        }
    }

    pub fn as_bool(&self) -> Option<bool> {
        if let Self::Bool(truth) = self { Some(*truth) } else { None }
    }

    pub fn as_number(&self) -> Option<&Number> {
        if let Self::Number(number) = self { Some(number) } else { None }
    }

    pub fn as_i64(&self) -> Option<i64> {
        self.as_number()?.as_i64()
    }

    pub fn as_str(&self) -> Option<&str> {
        if let Self::String(text) = self { Some(text) } else { None }
    }

    pub fn as_array(&self) -> Option<&[Value]> {
        if let Self::Array(items) = self { Some(items) } else { None }
    }

    pub fn as_object(&self) -> Option<&BTreeMap<Value, Value>> {
        if let Self::Object(entries) = self { Some(entries) } else { None }
    }

    pub fn as_set(&self) -> Option<&BTreeSet<Value>> {
        if let Self::Set(members) = self { Some(members) } else { None }
    }

    /// `self[key]`.
    pub fn get(&self, key: &Value) -> Option<&Value> {
        match self {
            Self::Array(items) => items.get(usize::try_from(key.as_i64()?).ok()?),
            Self::Object(entries) => entries.get(key),
            Self::Set(members) => members.get(key),
            _ => None,
        }
    }

    /// `self.name`.
    pub fn field(&self, name: &str) -> Option<&Value> {
        self.as_object()?.get(&name.into())
    }
}

impl Display for Value {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => out.write_str("null"),
            Self::Bool(truth) => write!(out, "{truth}"),
            Self::Number(number) => write!(out, "{number}"),
            Self::String(text) => out.write_str(&quote(text, '"', is_printable)),
            Self::Array(items) => write_list(out, '[', &mut items.iter(), ']'),
            Self::Set(members) if members.is_empty() => out.write_str("set()"),
            Self::Set(members) => write_list(out, '{', &mut members.iter(), '}'),
            Self::Object(entries) => {
                out.write_char('{')?;
                for (at, (key, value)) in entries.iter().enumerate() {
                    write!(out, "{}{key}: {value}", if at == 0 { "" } else { ", " })?;
                }
                out.write_char('}')
            }
        }
    }
}

impl fmt::Debug for Value {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(self, out)
    }
}

fn write_list(
    out: &mut fmt::Formatter<'_>,
    open: char,
    items: &mut dyn Iterator<Item = &Value>,
    close: char,
) -> fmt::Result {
    out.write_char(open)?;
    for (at, item) in items.enumerate() {
        write!(out, "{}{item}", if at == 0 { "" } else { ", " })?;
    }
    out.write_char(close)
}

/// Go's `strconv.Quote`, which escapes whatever is not `is_shown`.
pub(crate) fn quote(text: &str, mark: char, is_shown: fn(char) -> bool) -> String {
    let mut quoted = String::from(mark);
    for letter in text.chars() {
        match letter {
            _ if letter == mark || letter == '\\' => quoted.extend(['\\', letter]),
            _ if let Some(byte) = bytes::stray_byte(letter) => quoted += &format!("\\x{byte:02x}"),
            _ if is_shown(letter) => quoted.push(letter),
            '\x07'..='\r' => quoted.extend(['\\', char::from(b"abtnvfr"[letter as usize - 7])]),
            '\0'..='\x7f' => quoted += &format!("\\x{:02x}", u32::from(letter)),
            '\u{80}'..='\u{ffff}' => quoted += &format!("\\u{:04x}", u32::from(letter)),
            _ => quoted += &format!("\\U{:08x}", u32::from(letter)),
        }
    }
    quoted.push(mark);
    quoted
}

/// Go's `unicode.IsPrint`.
pub(crate) fn is_printable(letter: char) -> bool {
    if letter.is_ascii() {
        return !letter.is_ascii_control();
    }
    // Rust draws the same line, except that it escapes a combining mark at the start of a text.
    String::from_iter(['a', letter]).escape_debug().count() == 2
}

macro_rules! from {
    ($($source:ty => $variant:ident),* $(,)?) => {$(
        impl From<$source> for Value {
            fn from(value: $source) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

from! {
    bool => Bool,
    Number => Number,
    i32 => Number,
    i64 => Number,
    u64 => Number,
    usize => Number,
    &str => String,
    String => String,
    Rc<str> => String,
    Vec<Value> => Array,
    BTreeMap<Value, Value> => Object,
    BTreeSet<Value> => Set,
}

impl From<&Value> for Value {
    fn from(value: &Value) -> Self {
        value.clone()
    }
}
