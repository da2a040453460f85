//! A file's text on its way to a parser. What the parser reads is kept until its row is taken, which
//! gives each row its line, and bounds the memory that one row can take.

use std::{
    cell::RefCell,
    collections::VecDeque,
    io::{self, BufReader, Read},
};

use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};

use super::FileError;
use crate::limits::FILE_BYTES_MAX;

/// Room for the largest value with much indentation or many escapes.
const ROW_TEXT_BYTES_MAX: usize = 1 << 20;

pub struct Source<R>(RefCell<State<R>>);

struct State<R> {
    text: BufReader<DecodeReaderBytes<R, Vec<u8>>>,
    untaken: VecDeque<u8>,
    bytes_read: u64,
    /// The line that `untaken` starts on.
    line: u64,
    is_after_carriage_return: bool,
}

impl<R: Read> Source<R> {
    /// Reads UTF-8, or UTF-16 if a byte-order mark says so. Bad UTF-8 is left to fail on its own line.
    pub fn new(reader: R) -> Self {
        let text =
            DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(reader);
        Self(RefCell::new(State {
            text: BufReader::new(text),
            untaken: VecDeque::new(),
            bytes_read: 0,
            line: 1,
            is_after_carriage_return: false,
        }))
    }

    /// Takes up to `length` bytes of what was read, and returns them with the line of the first that is
    /// not one of `leading`.
    pub fn take_row(&self, length: usize, leading: &[u8]) -> (u64, Vec<u8>) {
        let state = &mut *self.0.borrow_mut();
        let text: Vec<u8> = state.untaken.drain(..length.min(state.untaken.len())).collect();
        let mut first = None;
        for byte in &text {
            if first.is_none() && !leading.contains(byte) {
                first = Some(state.line);
            }
            let ends_line = *byte == b'\r' || (*byte == b'\n' && !state.is_after_carriage_return);
            state.line += u64::from(ends_line);
            state.is_after_carriage_return = *byte == b'\r';
        }
        (first.unwrap_or(state.line), text)
    }

    /// An error in the row that is being read.
    pub(crate) fn error(&self, problem: impl ToString) -> FileError {
        FileError::at(self.take_row(usize::MAX, b" \t\r\n,").0, problem)
    }
}

impl<R: Read> Read for &Source<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let state = &mut *self.0.borrow_mut();
        if state.untaken.len() > ROW_TEXT_BYTES_MAX {
            return Err(io::Error::other(format!(
                "the row is past the size limit of {ROW_TEXT_BYTES_MAX} bytes, or has a quote that is never closed"
            )));
        }
        let length = state.text.read(buffer)?;
        state.untaken.extend(&buffer[..length]);
        state.bytes_read += length as u64;
        if state.bytes_read > FILE_BYTES_MAX {
            let problem = format!("the file is past the size limit of {FILE_BYTES_MAX} bytes");
            return Err(io::Error::other(problem));
        }
        Ok(length)
    }
}
