//! International bank account numbers, by their country's length and their check digits.

use std::ops::Range;

use super::separator_length;

const LENGTH_MIN: usize = 15;

/// Adds where each IBAN is, in order and with no overlap.
pub fn find(text: &str, found: &mut Vec<Range<usize>>) {
    let (bytes, mut at) = (text.as_bytes(), 2);
    if bytes.len() < LENGTH_MIN {
        return;
    }
    while let Some(skipped) = bytes[at..].iter().position(u8::is_ascii_digit) {
        let start = at + skipped - 2;
        at += skipped + 1;
        let before = &bytes[..start];
        let starts_word = !before.last().is_some_and(u8::is_ascii_alphanumeric);
        if (starts_word || before.ends_with(b"IBAN"))
            && let Some(end) = end_of_iban(text, start)
        {
            found.push(start..end);
            at = end;
        }
    }
}

fn end_of_iban(text: &str, start: usize) -> Option<usize> {
    let bytes = text.as_bytes();
    let head @ [first, second, _, b'0'..=b'9'] = *bytes[start..].first_chunk()? else {
        return None;
    };
    let length = length_in([first, second].map(|letter| letter.to_ascii_uppercase()))?;
    let (mut at, mut remainder) = (start + head.len(), 0);
    for _ in head.len()..length {
        at += separator_length(&text[at..]).unwrap_or(0);
        remainder = append(remainder, *bytes.get(at)?)?;
        at += 1;
    }
    let ends_word = !bytes.get(at).is_some_and(u8::is_ascii_alphanumeric);
    (ends_word && head.into_iter().try_fold(remainder, append)? == 1).then_some(at)
}

/// The remainder by 97 once this digit or letter has been added to the number. `A` is 10.
fn append(remainder: u32, byte: u8) -> Option<u32> {
    let value = char::from(byte).to_digit(36)?;
    Some((remainder * if value < 10 { 10 } else { 100 } + value) % 97)
}

fn length_in(country: [u8; 2]) -> Option<usize> {
    Some(match &country {
        b"NO" => 15,
        b"BE" => 16,
        b"DK" | b"FI" | b"FK" | b"FO" | b"GL" | b"NL" | b"SD" => 18,
        b"MK" | b"SI" => 19,
        b"AT" | b"BA" | b"EE" | b"KZ" | b"LT" | b"LU" | b"MN" | b"XK" => 20,
        b"CH" | b"HR" | b"LI" | b"LV" => 21,
        b"BG" | b"BH" | b"CR" | b"DE" | b"GB" | b"GE" | b"IE" | b"ME" | b"RS" | b"VA" => 22,
        b"AE" | b"GI" | b"IL" | b"IQ" | b"OM" | b"SO" | b"TL" => 23,
        b"AD" | b"CZ" | b"ES" | b"MD" | b"PK" | b"RO" | b"SA" | b"SE" | b"SK" | b"TN" | b"VG" => 24,
        b"LY" | b"PT" | b"ST" => 25,
        b"IS" | b"TR" => 26,
        b"BI" | b"DJ" | b"FR" | b"GR" | b"IT" | b"MC" | b"MR" | b"SM" => 27,
        b"AL" | b"AZ" | b"BY" | b"CY" | b"DO" | b"GT" | b"HN" | b"HU" | b"LB" | b"NI" | b"PL"
        | b"SV" => 28,
        b"BR" | b"EG" | b"PS" | b"QA" | b"UA" => 29,
        b"JO" | b"KW" | b"MU" | b"YE" => 30,
        b"MT" | b"SC" => 31,
        b"LC" => 32,
        b"RU" => 33,
        _ => return None,
    })
}
