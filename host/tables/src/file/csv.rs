//! CSV as people and spreadsheets save it. Each cell stays text.
//!
//! A key that is misread is silently absent, and a list of what to deny would then allow it. So
//! whatever could be read in two ways is refused.

use std::{
    collections::HashSet,
    io::{self, BufRead, BufReader, Read},
};

use csv::{ByteRecord, ReaderBuilder};
use serde_json::{Map, Value};

use super::{FileError, Keying, Layout, Sink, Source};

const DELIMITERS: [u8; 4] = *b",;\t|";
/// A column's name may have this many digits in a row, and an account's number has more.
const DIGITS_IN_A_NAME_MAX: usize = 3;

struct Header {
    columns: Vec<String>,
    key: usize,
    /// Whether a `sep=` line or a second column has shown what the delimiter is.
    is_delimiter_known: bool,
}

pub fn read<R: Read>(
    source: &Source<R>,
    key: &Keying,
    sink: &mut Sink<'_>,
) -> Result<Option<Layout>, FileError> {
    // With a last line break, a quote that is never closed always makes a cell of several lines.
    let mut text = BufReader::new(source.chain(&b"\n"[..]));
    let Some(mut first) = next_line(source, &mut text)? else { return Ok(None) };
    let stated = stated_delimiter(&first);
    if stated.is_some() {
        source.take_row(first.len(), b"");
        first = next_line(source, &mut text)?.unwrap_or_default();
    }
    let delimiter = stated.map_or_else(|| delimiter_of(&first), Ok);
    let mut records = ReaderBuilder::new()
        .delimiter(delimiter.map_err(|problem| source.error(problem))?)
        .has_headers(false)
        .flexible(true)
        .from_reader(first.as_slice().chain(text));

    let (mut record, mut taken, mut header) = (ByteRecord::new(), 0, None::<Header>);
    while records.read_byte_record(&mut record).map_err(|error| source.error(error))? {
        let end = records.position().byte();
        let (line, raw) = source.take_row((end - taken) as usize, b"\r\n");
        taken = end;
        let at_line = |problem: String| FileError::at(line, problem);
        let cells = cells_of(&record, &raw).map_err(at_line)?;
        match &header {
            _ if cells.iter().all(|cell| cell.is_empty()) => {}
            Some(header) => {
                let value = header.value_of(&cells).map_err(at_line)?;
                sink.add(line, cells[header.key], &value)?;
            }
            None => header = Some(Header::new(&cells, key, stated.is_some()).map_err(at_line)?),
        }
    }
    Ok(header.map(|mut header| Layout::Column(header.columns.swap_remove(header.key))))
}

/// The next line that is not blank. It is left in `source` for its row to take.
fn next_line<R: Read>(
    source: &Source<R>,
    text: &mut impl BufRead,
) -> Result<Option<Vec<u8>>, FileError> {
    let mut line = Vec::new();
    for byte in text.bytes() {
        let byte = byte.map_err(|error: io::Error| source.error(error))?;
        line.push(byte);
        if matches!(byte, b'\r' | b'\n') {
            if !line.trim_ascii().is_empty() {
                return Ok(Some(line));
            }
            source.take_row(std::mem::take(&mut line).len(), b"");
        }
    }
    Ok(None)
}

/// The delimiter that Excel's `sep=;` line names.
fn stated_delimiter(line: &[u8]) -> Option<u8> {
    let line = line.strip_prefix(b"\"").unwrap_or(line);
    let (delimiter, rest) = line.strip_prefix(b"sep=")?.split_first()?;
    let is_padding = |byte: &u8| byte == delimiter || b"\" \r\n".contains(byte);
    rest.iter().all(is_padding).then_some(*delimiter)
}

/// The delimiter that the header has most of, outside quotes.
fn delimiter_of(header: &[u8]) -> Result<u8, &'static str> {
    let unquoted = || header.split(|byte| *byte == b'"').step_by(2).flatten();
    let mut counts =
        DELIMITERS.map(|delimiter| (unquoted().filter(|b| **b == delimiter).count(), delimiter));
    counts.sort_unstable();
    match counts {
        [.., (0, _)] => Ok(b','),
        [.., (second, _), (most, delimiter)] if most > second => Ok(delimiter),
        _ => Err("the header has two kinds of delimiter: put a line such as `sep=;` above it"),
    }
}

/// The record's cells as text, without the spaces round them.
fn cells_of<'a>(record: &'a ByteRecord, raw: &[u8]) -> Result<Vec<&'a str>, String> {
    let not_text = || "not UTF-8 text; save it as UTF-8".to_owned();
    let raw = str::from_utf8(raw).ok().filter(|raw| !raw.contains('\0')).ok_or_else(not_text)?;
    let is_padding = |c: char| c.is_whitespace() || matches!(c, '\u{200b}' | '\u{feff}');
    let cell = |bytes| {
        let cell = str::from_utf8(bytes).map_err(|_| not_text())?;
        // The parser lets a stray quote swallow the rows after it.
        if cell.contains(['\r', '\n'])
            && !raw.contains(&format!("\"{}\"", cell.replace('"', "\"\"")))
        {
            return Err("a quote is opened, and not closed where its cell ends".into());
        }
        // After `, ` the parser takes a quote as part of the cell.
        if cell.starts_with(' ') && cell.trim_start().starts_with('"') {
            return Err("there is a space before a cell's opening quote".into());
        }
        Ok(cell.trim_matches(is_padding))
    };
    record.iter().map(cell).collect()
}

impl Header {
    fn new(cells: &[&str], key: &Keying, is_delimiter_stated: bool) -> Result<Self, String> {
        let width = cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1);
        let columns: Vec<String> = cells[..width].iter().map(|&cell| cell.into()).collect();
        let mut names = HashSet::new();
        for (number, name) in (1..).zip(&columns) {
            if name.is_empty() {
                return Err(format!("column {number} has no name in the header"));
            }
            if !names.insert(name) {
                return Err(format!("column {number} has the name of an earlier one"));
            }
        }
        let position = key.among(&columns)?;
        if key.chosen().is_none() && looks_like_a_value(&columns[position]) {
            return Err("the first line must name the columns, and this one looks like a row: \
                add a header, or name the key's column if this is one"
                .into());
        }
        let is_delimiter_known = is_delimiter_stated || cells.len() > 1;
        Ok(Self { columns, key: position, is_delimiter_known })
    }

    /// A row's value: an object of all its columns.
    fn value_of(&self, cells: &[&str]) -> Result<Value, String> {
        let width = self.columns.len();
        if cells.len() < width || cells[width..].iter().any(|cell| !cell.is_empty()) {
            let count = cells.len();
            let hint = if width == 1 { "; remove any title above the header" } else { "" };
            return Err(format!("the row has {count} cells, and the header names {width}{hint}"));
        }
        if self.columns == cells[..width] {
            return Err("the header is repeated".into());
        }
        let key = cells[self.key];
        if !self.is_delimiter_known && key.contains([';', '\t', '|']) {
            return Err("the row seems to have more columns than the first line, which must be \
                the header; if it has one, put the line `sep=,` above the header"
                .into());
        }
        if is_from_a_spreadsheet(key) {
            return Err("the key is a formula, or a number that a spreadsheet has shortened: \
                format its column as text, and save the file again"
                .into());
        }
        let named = self.columns.iter().zip(cells);
        Ok(Map::from_iter(named.map(|(column, cell)| (column.clone(), (*cell).into()))).into())
    }
}

/// Whether a supposed header is more likely a number, an account or an address.
fn looks_like_a_value(name: &str) -> bool {
    let mut runs = name.split(|c: char| !c.is_ascii_digit());
    !name.contains(char::is_alphabetic)
        || name.split_once('@').is_some_and(|(user, _)| !user.is_empty())
        || runs.any(|digits| digits.len() > DIGITS_IN_A_NAME_MAX)
}

/// Whether it is written like `="007"` or `1.23457E+11`.
fn is_from_a_spreadsheet(key: &str) -> bool {
    let is_number = |text: &str| {
        !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit() || b".,".contains(&byte))
    };
    key.starts_with("=\"")
        || key.split_once("E+").is_some_and(|(digits, power)| is_number(digits) && is_number(power))
}
