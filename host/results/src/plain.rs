//! A text without its colour codes and escapes, which would otherwise join the word after them.

use std::ops::Range;

use memchr::memchr3_iter;

/// The ways in which a program prints the byte that starts a colour code, after their backslash.
const PRINTED_ESCAPES: [&[u8]; 5] = [b"x1b", b"x1B", b"u001b", b"033", b"e"];

pub struct Plain {
    pub text: String,
    escapes: Vec<Escape>,
}

struct Escape {
    /// What it became, which is one byte or none.
    range: Range<usize>,
    source_end: usize,
}

impl Plain {
    /// `None` if the text has none.
    pub fn of(source: &str) -> Option<Self> {
        let (bytes, mut text, mut escapes, mut at) =
            (source.as_bytes(), String::new(), Vec::new(), 0);
        for start in memchr3_iter(0x1b, b'\\', b'%', bytes) {
            if start >= at
                && let Some((letter, length)) = first_escape(&bytes[start..])
            {
                text.push_str(&source[at..start]);
                let before = text.len();
                text.extend(letter);
                at = start + length;
                escapes.push(Escape { range: before..text.len(), source_end: at });
            }
        }
        (at > 0).then(|| Self { text: text + &source[at..], escapes })
    }

    /// Where the letter at this position starts in the source.
    pub fn start_in_source(&self, at: usize) -> usize {
        self.after(self.escapes.partition_point(|escape| escape.range.end <= at), at)
    }

    pub fn in_source(&self, Range { start, end }: Range<usize>) -> Range<usize> {
        let before_end = self.escapes.partition_point(|escape| escape.range.start < end);
        self.start_in_source(start)..self.after(before_end, end)
    }

    /// The source of a position that has so many escapes before it.
    fn after(&self, escapes: usize, at: usize) -> usize {
        self.escapes[..escapes].last().map_or(at, |last| last.source_end + at - last.range.end)
    }
}

/// The letter that the escape at the start of `bytes` stands for, if any, and the escape's length.
fn first_escape(bytes: &[u8]) -> Option<(Option<char>, usize)> {
    // Each time that a text is quoted again, its backslashes double.
    let slashes = bytes.iter().take(8).take_while(|byte| **byte == b'\\').count();
    let rest = &bytes[slashes..];
    let colour = |after: usize| Some((None, slashes + after + colour_length(&rest[after..])?));
    let (letter, length) = match (slashes, rest) {
        (0, [b'%', b'2', b'5', high, low, ..]) if let Some(letter) = of_hex(*high, *low) => {
            (letter, 5)
        }
        (0, [b'%', high, low, ..]) => (of_hex(*high, *low)?, 3),
        (0, [0x1b, ..]) => return colour(1),
        (0, _) => return None,
        _ if let Some(name) = PRINTED_ESCAPES.iter().find(|name| rest.starts_with(name)) => {
            return colour(name.len());
        }
        (_, [b'n', ..]) => ('\n', 1),
        (_, [b'r', ..]) => ('\r', 1),
        (_, [b't', ..]) => ('\t', 1),
        (_, [b'x', high, low, ..]) => (of_hex(*high, *low)?, 3),
        (_, [b'u', b'0', b'0', high, low, ..]) => (of_hex(*high, *low)?, 5),
        _ => return None,
    };
    Some((Some(letter), slashes + length))
}

/// A byte that is not ASCII only parts words, so a space stands for it.
fn of_hex(high: u8, low: u8) -> Option<char> {
    let code = char::from(high).to_digit(16)? * 16 + char::from(low).to_digit(16)?;
    Some(char::from_u32(code).filter(char::is_ascii).unwrap_or(' '))
}

/// The length of a terminal's control sequence, such as `[1;32m`.
fn colour_length(bytes: &[u8]) -> Option<usize> {
    let [b'[' | b'(', rest @ ..] = bytes else { return None };
    let parameters = rest.iter().take_while(|byte| matches!(byte, b'0'..=b'?')).count();
    rest.get(parameters)?.is_ascii_alphabetic().then_some(parameters + 2)
}
