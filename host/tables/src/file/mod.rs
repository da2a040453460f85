//! Reads a file of CSV, JSON or JSON Lines as rows, one at a time.

mod csv;
mod json;
mod keying;
mod source;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, HashMap},
    fs::File,
    io::Read,
    path::Path,
    str::FromStr,
};

use lockgate_api::Error;
use serde_json::Value;

pub use self::keying::{Keying, Layout};
use self::source::Source;
use crate::limits::{FILE_BYTES_MAX, ROWS_MAX, checked_value};

/// A table's rows: each key, with its value as JSON.
pub type Rows = BTreeMap<String, String>;

/// How a table's file is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// A header and rows, with commas, semicolons, tabs or bars between the cells.
    Csv,
    /// An object that maps keys to values, or an array of objects or of keys.
    Json,
    /// One object or one key on each line.
    JsonLines,
}

pub(crate) struct FileRow<'a> {
    pub line: u64,
    pub key: &'a str,
    pub value: String,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum FileError {
    #[error("line {line}: {problem}")]
    AtLine { line: u64, problem: String },
    #[error(transparent)]
    Other(#[from] Error),
}

/// Checks each row, and passes it on.
struct Sink<'a> {
    take: &'a mut dyn FnMut(FileRow<'_>) -> Result<(), FileError>,
    rows: u64,
    bytes: u64,
}

/// Reads a whole file, whose extension gives its format. `key` names the column that holds the keys.
pub fn read_file(path: &Path, key: Option<&str>) -> Result<Rows, Error> {
    Ok(read_file_for(path, &Keying::by(key))?.0)
}

/// As [`read_file`], for a table that may exist. It also says where the keys were.
pub fn read_file_for(path: &Path, key: &Keying) -> Result<(Rows, Layout), Error> {
    let name = path.display().to_string();
    let file = File::open(path).map_err(|cause| Error::invalid(&name, cause))?;
    collect(file, Format::of(path)?, key).map_err(|error| error.in_file(&name))
}

/// As [`read_file`], for a file that is already in memory.
pub fn read_bytes(name: &str, bytes: &[u8], key: Option<&str>) -> Result<Rows, Error> {
    collect(bytes, Format::of(name.as_ref())?, &Keying::by(key))
        .map(|(rows, _)| rows)
        .map_err(|error| error.in_file(name))
}

/// As [`read_file`], for text that has no file.
pub fn read_text(text: &str, format: Format, key: Option<&str>) -> Result<Rows, Error> {
    Ok(collect(text.as_bytes(), format, &Keying::by(key))?.0)
}

fn collect(reader: impl Read, format: Format, key: &Keying) -> Result<(Rows, Layout), FileError> {
    let (mut rows, mut lines) = (Rows::new(), HashMap::new());
    let layout = read_rows(reader, format, key, &mut |FileRow { line, key, value }| {
        if let Some(first) = lines.insert(key.to_owned(), line) {
            return Err(FileError::repeated_key(line, first));
        }
        rows.insert(key.into(), value);
        Ok(())
    })?;
    let layout = layout.filter(|_| !rows.is_empty());
    Ok((rows, layout.ok_or_else(|| FileError::at(1, "the file has no rows"))?))
}

/// Gives each row to `take`, which must look for repeated keys. Returns where the keys were, unless it is empty.
pub(crate) fn read_rows(
    reader: impl Read,
    format: Format,
    key: &Keying,
    take: &mut dyn FnMut(FileRow<'_>) -> Result<(), FileError>,
) -> Result<Option<Layout>, FileError> {
    let (source, mut sink) = (Source::new(reader), Sink { take, rows: 0, bytes: 0 });
    match format {
        Format::Csv => csv::read(&source, key, &mut sink),
        Format::Json => json::read_document(&source, key, &mut sink),
        Format::JsonLines => json::read_lines(&source, key, &mut sink),
    }
}

impl Sink<'_> {
    fn add(&mut self, line: u64, key: &str, value: &Value) -> Result<(), FileError> {
        let value = checked_value(key, value).map_err(|problem| FileError::at(line, problem))?;
        self.rows += 1;
        self.bytes += (key.len() + value.len()) as u64;
        if self.rows > ROWS_MAX || self.bytes > FILE_BYTES_MAX {
            let limit = format!("{ROWS_MAX} rows, or of {FILE_BYTES_MAX} bytes as JSON");
            return Err(FileError::at(line, format!("the table is past the limit of {limit}")));
        }
        (self.take)(FileRow { line, key, value })
    }
}

impl Format {
    /// The format that a file's extension stands for.
    pub fn of(path: &Path) -> Result<Self, Error> {
        let extension = path.extension().unwrap_or_default().to_string_lossy();
        extension.parse().map_err(|_| {
            let problem = "the name must end in .csv, .tsv, .json, .jsonl or .ndjson";
            Error::invalid(&path.display().to_string(), problem)
        })
    }

    /// The format that a `Content-Type` stands for.
    pub fn of_media_type(media_type: &str) -> Option<Self> {
        let essence = media_type.split(';').next()?.trim().to_ascii_lowercase();
        match essence.as_str() {
            "text/csv" | "text/tab-separated-values" => Some(Self::Csv),
            "application/json" => Some(Self::Json),
            "application/jsonl" | "application/x-ndjson" => Some(Self::JsonLines),
            _ => None,
        }
    }

    /// The `Content-Type` to send it as.
    pub fn media_type(self) -> &'static str {
        match self {
            Self::Csv => "text/csv",
            Self::Json => "application/json",
            Self::JsonLines => "application/jsonl",
        }
    }
}

impl FromStr for Format {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        match name.to_ascii_lowercase().as_str() {
            "csv" | "tsv" => Ok(Self::Csv),
            "json" => Ok(Self::Json),
            "jsonl" | "ndjson" => Ok(Self::JsonLines),
            _ => Err(Error::Invalid("expected csv, json or jsonl".into())),
        }
    }
}

impl FileError {
    pub fn at(line: u64, problem: impl ToString) -> Self {
        Self::AtLine { line, problem: problem.to_string() }
    }

    pub fn repeated_key(line: u64, first: u64) -> Self {
        Self::at(line, format!("the key is repeated: it is on line {first} too"))
    }

    fn in_file(self, name: &str) -> Error {
        match self {
            Self::AtLine { line, problem } => Error::invalid(&format!("{name}:{line}"), problem),
            Self::Other(error) => error,
        }
    }
}

impl From<FileError> for Error {
    fn from(error: FileError) -> Self {
        match error {
            FileError::Other(error) => error,
            at_line => Self::Invalid(at_line.to_string().into()),
        }
    }
}
