//! Reads an archive one line at a time, and keeps the digest of all that came before it.

use std::io::{BufRead, Read};

use sha2::{Digest, Sha256};

use super::{Checked, Flaw, check_limit, require, wrong};
use crate::archive::seal_text;

const LINE_BYTES_MAX: usize = 32 << 20;
const OPENING: &[u8] = b"{\"archive\":";

pub struct Lines<R> {
    reader: R,
    line: String,
    number: u64,
    hasher: Sha256,
}

impl<R: BufRead> Lines<R> {
    pub fn new(reader: R) -> Self {
        Self { reader, line: String::new(), number: 0, hasher: Sha256::new() }
    }

    pub fn number(&self) -> u64 {
        self.number
    }

    pub fn start(&mut self) -> Checked {
        let bytes = self.read()?;
        if !bytes.starts_with(OPENING) {
            return Err(Flaw::Unreadable(
                "not an audit archive, as `lockgate audit export` writes it".into(),
            ));
        }
        self.keep(bytes)
    }

    /// False at the end of the file.
    pub fn advance(&mut self) -> Checked<bool> {
        let bytes = self.read()?;
        if bytes.is_empty() { Ok(false) } else { self.keep(bytes).map(|()| true) }
    }

    /// Returns the line's kind and its payload.
    pub fn current(&self) -> (&str, &str) {
        self.split().unwrap_or_default()
    }

    /// What the seal must say, if this line is the seal.
    pub fn seal_text(&self) -> String {
        seal_text(&self.hasher)
    }

    /// The format fixes a line's framing byte for byte, since hashes are of the payload as it stands.
    fn split(&self) -> Option<(&str, &str)> {
        self.line.strip_prefix("{\"")?.strip_suffix("}\n")?.split_once("\":")
    }

    fn read(&mut self) -> Checked<Vec<u8>> {
        self.hasher.update(&self.line);
        self.number += 1;
        let mut bytes = std::mem::take(&mut self.line).into_bytes();
        bytes.clear();
        let read =
            self.reader.by_ref().take(LINE_BYTES_MAX as u64 + 1).read_until(b'\n', &mut bytes);
        check_limit(
            read.map_err(|error| Flaw::Unreadable(error.to_string()))?,
            LINE_BYTES_MAX,
            "bytes in a line",
        )?;
        Ok(bytes)
    }

    fn keep(&mut self, bytes: Vec<u8>) -> Checked {
        self.line = String::from_utf8(bytes).map_err(|_| wrong("the line is not UTF-8"))?;
        require!(
            !self.line.ends_with("\r\n"),
            "the line ends in CRLF: the file was converted, and must be copied as it is"
        );
        require!(self.split().is_some(), "the line is cut short or malformed");
        Ok(())
    }
}
