//! Reads the files that users write. Each error names the file, and the line or the field.

use std::{borrow::Cow, fs::File, io::Read, path::Path};

use lockgate_api::DocumentError;
use lockgate_gate::text::{self, NotText};
use serde::de::DeserializeOwned;

use crate::{Error, Result};

pub(crate) const TEXT_BYTES_MAX: u64 = 32 << 20;

type Decode = fn(&[u8]) -> std::result::Result<Cow<'_, str>, NotText>;

/// Reads a text file that a person saved, in any encoding that [`text::decode`] accepts.
pub fn read_text(path: &Path) -> Result<String> {
    read(path, text::decode)
}

/// Reads a file of another program, which may take nothing but UTF-8. If more were accepted here,
/// Lockgate would rely on settings that the program never sees.
pub fn read_utf8(path: &Path) -> Result<String> {
    read(path, text::decode_utf8)
}

fn read(path: &Path, decode: Decode) -> Result<String> {
    // Most of these files then take one read.
    let mut bytes = Vec::with_capacity(8 << 10);
    File::open(path)
        .and_then(|file| file.take(TEXT_BYTES_MAX + 1).read_to_end(&mut bytes))
        .map_err(|cause| Error::io(path, cause))?;
    if bytes.len() as u64 > TEXT_BYTES_MAX {
        return Err(Error::TooLarge(path.into()));
    }
    let text = decode(&bytes)
        .map_err(|error| Error::Malformed(format!("{}:{}: {error}", path.display(), error.line)))?;
    Ok(text.into_owned())
}

/// Reads a file of JSON or YAML.
pub fn read_document<T: DeserializeOwned>(path: &Path) -> Result<T> {
    lockgate_api::read_document(&read_text(path)?).map_err(|error| located(path, error))
}

/// `FILE:LINE: problem`, or `FILE: problem` if the line is not known.
pub fn located(path: &Path, error: impl Into<DocumentError>) -> Error {
    Error::Malformed(match error.into() {
        DocumentError::AtLine(error) => {
            format!("{}:{}: {}", path.display(), error.line, error.problem)
        }
        error => format!("{}: {error}", path.display()),
    })
}

/// What is wrong with some JSON, and in which column. The caller says which line.
pub fn cause(error: &serde_json::Error) -> String {
    let message = lockgate_gate::json::error_message(error);
    match error.line() {
        0 => message,
        _ => format!("{message:.500} (column {})", error.column()),
    }
}
