//! JSON and JSON Lines. Only one row is parsed at a time, so a file may be far larger than memory.

use std::{fmt, io::Read};

use lockgate_gate::json::error_message;
use serde::{
    Deserializer as _,
    de::{self, IgnoredAny, MapAccess, SeqAccess, Visitor},
};
use serde_json::{Deserializer, Value, error::Category, value::RawValue};

use super::{FileError, KeyColumn, Sink, Source};
use crate::limits::parse;

/// What may stand between one row and the next.
const BETWEEN_ROWS: &[u8] = b" \t\r\n,";

struct RowReader<'a, 'b, R> {
    source: &'a Source<R>,
    key: &'a KeyColumn,
    sink: &'a mut Sink<'b>,
    /// The first row decides whether all are keys or objects.
    shape: Option<Shape>,
    /// A visitor's error is only text, so the real one is kept here.
    refusal: Option<FileError>,
}

enum Shape {
    Keys,
    Objects { key: String },
}

/// Finds an object's keys in the order that they were written.
struct MemberNames;

pub fn read_document<R: Read>(
    source: &Source<R>,
    key: &KeyColumn,
    sink: &mut Sink<'_>,
) -> Result<Option<String>, FileError> {
    let mut rows = RowReader { source, key, sink, shape: None, refusal: None };
    let mut parser = Deserializer::from_reader(source);
    match parser.deserialize_any(&mut rows).and_then(|()| parser.end()) {
        Ok(()) => Ok(rows.key_column()),
        Err(error) => Err(rows.refusal.unwrap_or_else(|| not_json(source, &error))),
    }
}

pub fn read_lines<R: Read>(
    source: &Source<R>,
    key: &KeyColumn,
    sink: &mut Sink<'_>,
) -> Result<Option<String>, FileError> {
    let mut rows = RowReader { source, key, sink, shape: None, refusal: None };
    for item in Deserializer::from_reader(source).into_iter::<Box<RawValue>>() {
        // A row that is cut short runs into the next line, so the line is where the row starts.
        rows.add_item(&item.map_err(|error| source.error(describe(&error)))?)?;
    }
    Ok(rows.key_column())
}

fn not_json<R: Read>(source: &Source<R>, error: &serde_json::Error) -> FileError {
    match error.line() {
        line @ 1.. if !error.is_io() => FileError::at(line as u64, describe(error)),
        _ => source.error(describe(error)),
    }
}

fn describe(error: &serde_json::Error) -> String {
    match error.classify() {
        Category::Syntax | Category::Eof => format!("not valid JSON: {}", error_message(error)),
        Category::Io | Category::Data => error_message(error),
    }
}

impl<R: Read> RowReader<'_, '_, R> {
    fn take_line(&self) -> u64 {
        self.source.take_row(usize::MAX, BETWEEN_ROWS).0
    }

    fn add_member(&mut self, key: &str, value: &RawValue) -> Result<(), FileError> {
        let line = self.take_line();
        self.sink.add(line, key, &parse(value.get()).map_err(|why| FileError::at(line, why))?)
    }

    fn add_item(&mut self, item: &RawValue) -> Result<(), FileError> {
        let line = self.take_line();
        let (key, value) = self.split(item).map_err(|problem| FileError::at(line, problem))?;
        self.sink.add(line, &key, &value)
    }

    /// An item's key and value.
    fn split(&mut self, item: &RawValue) -> Result<(String, Value), String> {
        let value = parse(item.get())?;
        let shape = match &mut self.shape {
            Some(shape) => shape,
            unknown => unknown.insert(shape_of(item, self.key)?),
        };
        match (shape, &value) {
            (Shape::Keys, _) => Ok((key_text(&value)?, true.into())),
            (Shape::Objects { key }, Value::Object(members)) => {
                let found =
                    members.get(key).ok_or_else(|| format!("the row has no `{key:.64}`"))?;
                Ok((key_text(found)?, value))
            }
            (Shape::Objects { .. }, _) => Err("expected an object, as the first row is".into()),
        }
    }

    fn key_column(self) -> Option<String> {
        match self.shape? {
            Shape::Keys => None,
            Shape::Objects { key } => Some(key),
        }
    }

    fn refuse<E: de::Error>(&mut self, refusal: FileError) -> E {
        E::custom(self.refusal.insert(refusal))
    }
}

fn shape_of(first: &RawValue, key: &KeyColumn) -> Result<Shape, String> {
    match (Deserializer::from_str(first.get()).deserialize_map(MemberNames), &key.named) {
        (Ok(names), _) if names.is_empty() => Err("the row has no fields".into()),
        (Ok(mut names), _) => Ok(Shape::Objects { key: names.swap_remove(key.among(&names)?) }),
        (Err(_), Some(named)) => Err(format!("expected an object with the field `{named}`")),
        (Err(_), None) if first.get().starts_with('[') => {
            Err("expected an object or a key, and not an array".into())
        }
        (Err(_), None) => Ok(Shape::Keys),
    }
}

fn key_text(key: &Value) -> Result<String, String> {
    match key {
        Value::String(text) => Ok(text.clone()),
        Value::Number(number) => Ok(number.to_string()),
        _ => Err("a key must be a string or a number".into()),
    }
}

impl<'de, R: Read> Visitor<'de> for &mut RowReader<'_, '_, R> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object or an array")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        self.take_line();
        while let Some(item) = items.next_element::<Box<RawValue>>()? {
            self.add_item(&item).map_err(|refusal| self.refuse::<A::Error>(refusal))?;
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
        let (line, opening) = self.source.take_row(usize::MAX, BETWEEN_ROWS);
        // serde_json presents a number as a map too.
        if !opening.ends_with(b"{") {
            return Err(self.refuse(FileError::at(line, "expected an object or an array")));
        }
        if let Some(named) = &self.key.named {
            let problem = format!(
                "an object's own keys are the table's; `{named}` can be the key only in an array of objects"
            );
            return Err(self.refuse(FileError::at(line, problem)));
        }
        while let Some((key, value)) = members.next_entry::<String, Box<RawValue>>()? {
            self.add_member(&key, &value).map_err(|refusal| self.refuse::<A::Error>(refusal))?;
        }
        Ok(())
    }
}

impl<'de> Visitor<'de> for MemberNames {
    type Value = Vec<String>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Vec<String>, A::Error> {
        let mut names = Vec::new();
        while let Some((name, IgnoredAny)) = members.next_entry()? {
            names.push(name);
        }
        Ok(names)
    }
}
