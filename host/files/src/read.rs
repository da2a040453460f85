//! Reads the files that users write. Each error names the file, and the line or the field.

use std::{fs::File, io::Read, path::Path};

use lockgate_gate::text;
use serde::de::DeserializeOwned;

use crate::{Error, Result};

pub(crate) const TEXT_BYTES_MAX: u64 = 32 << 20;

/// Reads a text file that a person saved, in any encoding that [`text::decode`] accepts.
pub fn read_text(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(TEXT_BYTES_MAX + 1).read_to_end(&mut bytes))
        .map_err(|cause| Error::io(path, cause))?;
    if bytes.len() as u64 > TEXT_BYTES_MAX {
        return Err(Error::TooLarge(path.into()));
    }
    let text = text::decode(&bytes)
        .map_err(|error| Error::Malformed(format!("{}:{}: {error}", path.display(), error.line)))?;
    Ok(text.into_owned())
}

/// Reads a file of JSON or YAML.
pub fn read_document<T: DeserializeOwned>(path: &Path) -> Result<T> {
    lockgate_api::read_document(&read_text(path)?).map_err(|why| located(path, &why))
}

/// `FILE:LINE: why`, if `why` starts with its line.
///
/// The YAML reader is shared with the guest modules, which can only fail with a string, so its
/// errors are text. Only the message depends on this.
pub fn located(path: &Path, why: &str) -> Error {
    Error::Malformed(match why.strip_prefix("line ") {
        Some(rest) => format!("{}:{rest}", path.display()),
        None => format!("{}: {why}", path.display()),
    })
}

/// The number of the line that holds the byte at `offset`.
pub fn line_at(text: &[u8], offset: usize) -> usize {
    1 + text.iter().take(offset).filter(|byte| **byte == b'\n').count()
}

/// What is wrong with some JSON, and in which column. The caller says which line.
pub fn cause(error: &serde_json::Error) -> String {
    let message = lockgate_gate::json::error_message(error);
    match error.line() {
        0 => message,
        _ => format!("{message:.500} (column {})", error.column()),
    }
}
