//! Finds the values of redacted fields wherever else a result has them.

use std::ops::Range;

use lockgate_gate::Code;

/// Anything shorter is in most texts by chance.
const BYTES_MIN: usize = 3;
/// A value as short as a card's security code is looked for only in prose, since another field may
/// well have the same value.
const SHORT_BYTES_MAX: usize = 5;
/// A value this long is no part of another word by chance.
const LONG_BYTES_MIN: usize = 16;
/// A longer value is looked for in pieces, which bounds the work at each position of a text.
const PIECE_BYTES_MAX: usize = 128;

/// The values to look for. They differ for each result, so sorting them is cheaper than an automaton.
pub struct Repeats<'a> {
    /// In order.
    values: Vec<(&'a [u8], &'a Code)>,
    /// A bit for each pair of bytes, which is set if a value starts with them.
    starts: Vec<u64>,
}

impl<'a> Repeats<'a> {
    /// `None` if there is nothing to look for.
    pub fn of(found: Vec<(&'a str, &'a Code)>) -> Option<Self> {
        let mut values = Vec::new();
        for (value, code) in found {
            let mut rest = value.trim();
            while rest.len() > PIECE_BYTES_MAX {
                let cut = rest.floor_char_boundary(PIECE_BYTES_MAX.min(rest.len() / 2));
                values.push((&rest.as_bytes()[..cut], code));
                rest = &rest[cut..];
            }
            values.extend((rest.len() >= BYTES_MIN).then_some((rest.as_bytes(), code)));
        }
        values.sort_unstable();
        values.dedup_by_key(|(value, _)| *value);
        let mut starts = vec![0; 1 << 10];
        for (value, _) in &values {
            let (word, bit) = bit_of(value);
            starts[word] |= bit;
        }
        (!values.is_empty()).then_some(Self { values, starts })
    }

    pub fn find(&self, text: &str, is_prose: bool) -> Vec<(Range<usize>, &'a Code)> {
        let bytes_min = if is_prose { BYTES_MIN } else { SHORT_BYTES_MAX + 1 };
        let (bytes, mut found, mut at) = (text.as_bytes(), Vec::<(Range<usize>, _)>::new(), 0);
        while at + bytes_min <= bytes.len() {
            let (word, bit) = bit_of(&bytes[at..]);
            let may_start = self.starts[word] & bit != 0;
            let Some((end, code)) = may_start.then(|| self.at(bytes, at, bytes_min)).flatten()
            else {
                at += 1;
                continue;
            };
            match found.last_mut() {
                Some((piece, _)) if piece.end == at => piece.end = end,
                _ => found.push((at..end, code)),
            }
            at = end;
        }
        found
    }

    /// The end of the longest value that starts at `start`, and is not part of a longer word or number.
    fn at(&self, text: &[u8], start: usize, bytes_min: usize) -> Option<(usize, &'a Code)> {
        let starts_word = is_boundary(text, start);
        let bytes_min = if starts_word { bytes_min } else { LONG_BYTES_MIN };
        let mut wanted = &text[start..];
        while wanted.len() >= bytes_min {
            let after = self.values.partition_point(|(value, _)| *value <= wanted);
            let (value, code) = self.values[after.checked_sub(1)?];
            let shared = value.iter().zip(wanted).take_while(|(own, other)| own == other).count();
            let (is_whole, end) = (shared == value.len(), start + shared);
            if is_whole
                && shared >= bytes_min
                && (shared >= LONG_BYTES_MIN || is_boundary(text, end))
            {
                return Some((end, code));
            }
            wanted = &wanted[..shared - usize::from(is_whole)];
        }
        None
    }
}

fn bit_of(bytes: &[u8]) -> (usize, u64) {
    let pair = usize::from(bytes[0]) << 8 | usize::from(bytes[1]);
    (pair / 64, 1 << (pair % 64))
}

fn is_boundary(text: &[u8], at: usize) -> bool {
    match text.split_at(at) {
        ([.., b'0'..=b'9'], [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..]) => false,
        ([.., b'0'..=b'9', b'.'], [b'0'..=b'9', ..]) => false,
        ([.., before], [after, ..]) => {
            !(before.is_ascii_alphabetic() && after.is_ascii_alphabetic())
        }
        _ => true,
    }
}
