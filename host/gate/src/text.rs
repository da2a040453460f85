//! Turns bytes into text where they enter Lockgate, so that no parser meets a byte-order mark.

use std::borrow::Cow;

use encoding_rs::UTF_8;

/// Bytes that are not text in the encoding that they were read in.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("not UTF-8 text; save it as UTF-8")]
pub struct NotText {
    /// The line of the first such byte, from 1.
    pub line: usize,
    /// The text with U+FFFD for those bytes, for a reader that only searches it.
    pub lossy: String,
}

/// Reads a file that a person saved: UTF-8, or UTF-16 if its byte-order mark says so.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, NotText> {
    let (text, _, is_malformed) = UTF_8.decode(bytes);
    checked(text, is_malformed)
}

/// Reads what must be UTF-8, such as a protocol's message. It may start with a byte-order mark.
pub fn decode_utf8(bytes: &[u8]) -> Result<Cow<'_, str>, NotText> {
    let (text, is_malformed) = UTF_8.decode_with_bom_removal(bytes);
    checked(text, is_malformed)
}

fn checked(text: Cow<'_, str>, is_malformed: bool) -> Result<Cow<'_, str>, NotText> {
    if !is_malformed {
        return Ok(text);
    }
    let before = text.chars().take_while(|c| *c != char::REPLACEMENT_CHARACTER);
    Err(NotText { line: 1 + before.filter(|c| *c == '\n').count(), lossy: text.into_owned() })
}

#[cfg(test)]
mod tests {
    use super::{decode, decode_utf8};

    #[test]
    fn a_file_may_be_utf_16_and_a_message_may_not() {
        for (bytes, as_file, as_message) in [
            (&b"\xc3\xa9\n"[..], Ok("é\n"), Ok("é\n")),
            (b"\xef\xbb\xbf\xc3\xa9\n", Ok("é\n"), Ok("é\n")),
            (b"\xff\xfe\xe9\0\n\0", Ok("é\n"), Err(1)),
            (b"\xfe\xff\0\xe9\0\n", Ok("é\n"), Err(1)),
            (b"a\n\n\xe9\n", Err(3), Err(3)),
            (b"\xff\xfe\n\0a", Err(2), Err(1)),
        ] {
            assert_eq!(decode(bytes).as_deref().map_err(|error| error.line), as_file);
            assert_eq!(decode_utf8(bytes).as_deref().map_err(|error| error.line), as_message);
        }
    }
}
