//! Reads and writes YAML as OPA does, which is YAML 1.1: `no` is false, and `017` is 15.

mod emit;
mod scalar;

use std::collections::BTreeMap;

pub(crate) use emit::to_string;
use saphyr_parser::{Event, Parser, ScalarStyle};

use crate::{
    Value,
    json::{DEPTH_MAX, Error, Strings, too_deep},
};

/// The first document, with exact numbers. Every key becomes a string.
pub fn parse(text: &str) -> Result<Value, Error> {
    // YAML's grammar lets a stream start with U+FEFF, and OPA's `yaml.unmarshal` follows it.
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    if let Some(at) = text.find(is_forbidden) {
        let line = 1 + text[..at].matches('\n').count();
        return Err(Error { line, message: "expected text, and found a control character".into() });
    }
    let mut builder = Builder {
        open: Vec::new(),
        anchors: BTreeMap::new(),
        strings: Strings::for_document(text),
    };
    let mut root = Value::Null;
    for event in Parser::new_from_str(text) {
        let (event, span) = event
            .map_err(|error| Error { line: error.marker().line(), message: error.info().into() })?;
        if event == Event::DocumentEnd {
            break;
        }
        let finished =
            builder.take(event).map_err(|message| Error { line: span.start.line(), message })?;
        root = finished.unwrap_or(root);
    }
    Ok(root)
}

fn is_forbidden(letter: char) -> bool {
    letter.is_control() && !matches!(letter, '\t' | '\n' | '\r' | '\u{85}')
}

struct Builder {
    open: Vec<Collection>,
    /// Each anchor's value, and how many levels that has.
    anchors: BTreeMap<usize, (Value, usize)>,
    strings: Strings,
}

struct Collection {
    anchor: usize,
    height: usize,
    members: Members,
}

enum Members {
    List(Vec<Value>),
    Map(BTreeMap<Value, Value>, Option<Key>),
}

enum Key {
    Name(Value),
    /// `<<`, whose value's entries are taken in.
    Merge,
}

impl Builder {
    /// The root, once it is whole.
    fn take(&mut self, event: Event) -> Result<Option<Value>, String> {
        let (value, height, anchor) = match event {
            Event::Scalar(text, style, anchor, tag) => {
                let is_plain = style == ScalarStyle::Plain;
                if is_plain
                    && text == "<<"
                    && let Some(Collection { members: Members::Map(_, key @ None), .. }) =
                        self.open.last_mut()
                {
                    *key = Some(Key::Merge);
                    return Ok(None);
                }
                let typed = match tag {
                    Some(tag) if tag.is_yaml_core_schema() => scalar::tagged(&text, &tag.suffix)?,
                    None if is_plain => scalar::resolve(&text).transpose()?,
                    _ => None,
                };
                (typed.unwrap_or_else(|| self.strings.get(&text)), 0, anchor)
            }
            Event::Alias(anchor) => {
                let (value, height) =
                    self.anchors.get(&anchor).ok_or("an alias refers to itself")?;
                (value.clone(), *height, 0)
            }
            Event::SequenceStart(anchor, _) => {
                return self.start(anchor, Members::List(Vec::new()));
            }
            Event::MappingStart(anchor, _) => {
                return self.start(anchor, Members::Map(BTreeMap::new(), None));
            }
            Event::SequenceEnd | Event::MappingEnd if let Some(closed) = self.open.pop() => {
                (closed.members.into_value(), closed.height, closed.anchor)
            }
            _ => return Ok(None),
        };
        if self.open.len() + height > DEPTH_MAX {
            return Err(too_deep());
        }
        if anchor != 0 {
            self.anchors.insert(anchor, (value.clone(), height));
        }
        let Some(parent) = self.open.last_mut() else { return Ok(Some(value)) };
        parent.height = parent.height.max(height + 1);
        parent.members.push(value).map(|()| None)
    }

    fn start(&mut self, anchor: usize, members: Members) -> Result<Option<Value>, String> {
        self.open.push(Collection { anchor, height: 1, members });
        if self.open.len() > DEPTH_MAX { Err(too_deep()) } else { Ok(None) }
    }
}

impl Members {
    fn push(&mut self, value: Value) -> Result<(), String> {
        match self {
            Self::List(items) => items.push(value),
            Self::Map(entries, pending) => match pending.take() {
                None => *pending = Some(Key::Name(key(value)?)),
                Some(Key::Name(key)) => _ = entries.insert(key, value),
                Some(Key::Merge) => {
                    for source in
                        value.as_array().unwrap_or(std::slice::from_ref(&value)).iter().rev()
                    {
                        let source = source
                            .as_object()
                            .ok_or("expected a mapping, or a list of them, after `<<`")?;
                        entries.extend(source.clone());
                    }
                }
            },
        }
        Ok(())
    }

    fn into_value(self) -> Value {
        match self {
            Self::List(mut items) => {
                items.shrink_to_fit();
                items.into()
            }
            Self::Map(entries, _) => entries.into(),
        }
    }
}

fn key(value: Value) -> Result<Value, String> {
    match value {
        Value::String(_) => Ok(value),
        Value::Bool(_) | Value::Number(_) => Ok(value.to_string().into()),
        _ => Err(format!("expected text as a key, and found {}", value.type_name())),
    }
}
