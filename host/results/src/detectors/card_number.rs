//! Payment card numbers. One number in ten passes the checksum by chance, so the grouping, the first
//! digits and the length must be a card's too.

use std::ops::Range;

use super::{iban, separator_length};

const DIGITS_MIN: usize = 13;
const DIGITS_MAX: usize = 19;
const GROUPS_MAX: usize = 5;

pub fn find(text: &str, found: &mut Vec<Range<usize>>) {
    if text.len() < DIGITS_MIN {
        return;
    }
    let (bytes, mut cards, mut at) = (text.as_bytes(), Vec::new(), 0);
    while let Some(skipped) = bytes[at..].iter().position(u8::is_ascii_digit) {
        let start = at + skipped;
        at = end_of_digits(bytes, start);
        let is_fraction =
            at - start >= DIGITS_MIN && matches!(bytes[..start], [.., b'0'..=b'9', b'.']);
        if at - start >= 4 && !is_fraction {
            cards.extend(end_of_card(text, start).map(|end| start..end));
        }
    }
    if !cards.is_empty() {
        // Part of an IBAN can pass for a card.
        let mut accounts = Vec::new();
        iban::find(text, &mut accounts);
        found.extend(cards.into_iter().filter(|card| {
            let next = accounts.partition_point(|account| account.end < card.end);
            accounts.get(next).is_none_or(|account| account.start > card.start)
        }));
    }
}

/// Where the longest card number that starts here ends. More digits, such as an expiry, may follow it.
fn end_of_card(text: &str, start: usize) -> Option<usize> {
    let (mut digits, mut groups) = ([0; DIGITS_MAX], [0; GROUPS_MAX]);
    let (mut at, mut count, mut card_end) = (start, 0, None);
    for group in 0..GROUPS_MAX {
        let end = end_of_digits(text.as_bytes(), at);
        let Some(room) = digits.get_mut(count..count + end - at).filter(|room| !room.is_empty())
        else {
            break;
        };
        room.copy_from_slice(&text.as_bytes()[at..end]);
        (groups[group], count) = (end - at, count + end - at);
        let number = &digits[..count];
        if is_grouping(&groups[..=group]) && has_issuer(number) && passes_luhn(number) {
            card_end = Some(end);
        }
        let Some(length) = separator_length(&text[end..]) else { break };
        at = end + length;
    }
    card_end
}

fn end_of_digits(bytes: &[u8], start: usize) -> usize {
    start + bytes[start..].iter().take_while(|byte| byte.is_ascii_digit()).count()
}

fn is_grouping(lengths: &[usize]) -> bool {
    matches!(
        lengths,
        [(DIGITS_MIN..)]
            | [4, 4, 4, _]
            | [4, 4, 4, 4, _]
            | [4, 6, 4 | 5]
            | [4, 4, 5]
            | [4, 8, 4]
            | [6, 6, 4]
            | [6, 13]
            | [8, 8]
    )
}

/// Whether a card network issues numbers of this length with these first digits.
fn has_issuer(number: &[u8]) -> bool {
    let prefix = number.iter().take(4).fold(0, |sum, digit| sum * 10 + u32::from(digit - b'0'));
    matches!(
        (prefix, number.len()),
        // Mir, and Mastercard's second series.
        (2200..=2204, 16..) | (2221..=2720, 16)
        // American Express, JCB, and Diners Club.
        | (3400..=3499 | 3700..=3799, 15) | (3528..=3589, 16..)
        | (3000..=3099 | 3600..=3699 | 3800..=3999, 14 | 16)
        // Visa, and Mastercard.
        | (4000..=4999, 13 | 16 | 19) | (5100..=5599, 16)
        // Maestro, Discover, UnionPay, RuPay and Troy.
        | (5000..=5099 | 5600..=6999, 16..) | (8100..=8299 | 9792, 16)
    )
}

fn passes_luhn(number: &[u8]) -> bool {
    let weighted = number.iter().rev().enumerate().map(|(position, digit)| {
        let value = u32::from(digit - b'0') << (position % 2);
        value / 10 + value % 10
    });
    weighted.sum::<u32>().is_multiple_of(10)
}
