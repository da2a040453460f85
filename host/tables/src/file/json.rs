//! JSON and JSON Lines. Only one row is parsed at a time, so a file may be far larger than memory.

use std::{fmt, io::Read};

use lockgate_api::TableShape;
use lockgate_gate::json::error_message;
use serde::{
    Deserializer as _,
    de::{self, IgnoredAny, MapAccess, SeqAccess, Visitor},
};
use serde_json::{Deserializer, Value, error::Category, value::RawValue};

use super::{FileError, Keying, Layout, Sink, Source, keying::JSON_LINES_ADVICE};
use crate::limits::parse;

/// What may stand between one row and the next.
const BETWEEN_ROWS: &[u8] = b" \t\r\n,";

struct RowReader<'a, 'b, R> {
    source: &'a Source<R>,
    key: &'a Keying,
    sink: &'a mut Sink<'b>,
    /// The first row decides whether all are keys or objects.
    layout: Option<Layout>,
    /// A visitor's error is only text, so the real one is kept here.
    refusal: Option<FileError>,
}

/// Finds an object's keys in the order that they were written.
struct MemberNames;

pub fn read_document<R: Read>(
    source: &Source<R>,
    key: &Keying,
    sink: &mut Sink<'_>,
) -> Result<Option<Layout>, FileError> {
    let mut rows = RowReader { source, key, sink, layout: None, refusal: None };
    let mut parser = Deserializer::from_reader(source);
    if let Err(error) = parser.deserialize_any(&mut rows) {
        let is_a_lone_key = error.is_data();
        return Err(rows.refusal.unwrap_or_else(|| not_json(source, &error, is_a_lone_key)));
    }
    parser.end().map_err(|error| not_json(source, &error, error.is_syntax()))?;
    Ok(rows.layout)
}

pub fn read_lines<R: Read>(
    source: &Source<R>,
    key: &Keying,
    sink: &mut Sink<'_>,
) -> Result<Option<Layout>, FileError> {
    let mut rows = RowReader { source, key, sink, layout: None, refusal: None };
    for item in Deserializer::from_reader(source).into_iter::<Box<RawValue>>() {
        // A row that is cut short runs into the next line, so the line is where the row starts.
        rows.add_item(&item.map_err(|error| source.error(describe(&error)))?)?;
    }
    Ok(rows.layout)
}

fn not_json<R: Read>(
    source: &Source<R>,
    error: &serde_json::Error,
    may_be_lines: bool,
) -> FileError {
    let advice = if may_be_lines { format!("; {JSON_LINES_ADVICE}") } else { String::new() };
    let problem = describe(error) + &advice;
    match error.line() {
        line @ 1.. if !error.is_io() => FileError::at(line as u64, problem),
        _ => source.error(problem),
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
        if self.layout.replace(Layout::Object).is_none() {
            self.key.check_first_key(key).map_err(|problem| FileError::at(line, problem))?;
        }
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
        let layout = match &mut self.layout {
            Some(layout) => layout,
            unknown => unknown.insert(layout_of(item, self.key)?),
        };
        match (layout, &value) {
            (Layout::Keys, _) => Ok((key_text(&value)?, true.into())),
            (Layout::Column(key), Value::Object(members)) => {
                let found =
                    members.get(key).ok_or_else(|| format!("the row has no `{key:.64}`"))?;
                Ok((key_text(found)?, value))
            }
            _ => Err("expected an object, as the first row is".into()),
        }
    }

    fn refuse<E: de::Error>(&mut self, refusal: FileError) -> E {
        E::custom(self.refusal.insert(refusal))
    }
}

fn layout_of(first: &RawValue, key: &Keying) -> Result<Layout, String> {
    match (Deserializer::from_str(first.get()).deserialize_map(MemberNames), &key.column) {
        (Ok(names), _) if names.is_empty() => Err("the row has no fields".into()),
        (Ok(mut names), _) => Ok(Layout::Column(names.swap_remove(key.among(&names)?))),
        (Err(_), Some(named)) => Err(format!("expected an object with the field `{named}`")),
        (Err(_), None) if first.get().starts_with('[') => {
            Err("expected an object or a key, and not an array".into())
        }
        (Err(_), None) => key.check_shape(TableShape::Keys).map(|()| Layout::Keys),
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
        if let Some(named) = &self.key.column {
            let problem = format!(
                "an object's own keys are the table's; `{named}` can be the key only in an array of objects; {JSON_LINES_ADVICE}"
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
