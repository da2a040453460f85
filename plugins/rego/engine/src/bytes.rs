//! A string in OPA is any bytes, and `base64.decode` can make one that is not UTF-8, such as a key
//! for an HMAC. Here each byte that is not UTF-8 is held as one of the last 128 code points, which
//! are for private use, so that it survives to be encoded or hashed, and counts as one character.

use std::borrow::Cow;

const FIRST_STAND_IN: u32 = 0x10_ff00;

pub fn to_text(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text += chunk.valid();
        let stand_in = |byte: &u8| char::from_u32(FIRST_STAND_IN + u32::from(*byte));
        text.extend(chunk.invalid().iter().filter_map(stand_in));
    }
    text
}

pub fn from_text(text: &str) -> Cow<'_, [u8]> {
    if text.as_bytes().contains(&0xf4) {
        let mut bytes = Vec::with_capacity(text.len());
        for letter in text.chars() {
            match stray_byte(letter) {
                Some(byte) => bytes.push(byte),
                None => bytes.extend(letter.encode_utf8(&mut [0; 4]).bytes()),
            }
        }
        // Otherwise an argument could spell other text in stand-ins, and take its hash.
        if to_text(&bytes) == text {
            return bytes.into();
        }
    }
    text.as_bytes().into()
}

/// The byte for which `letter` stands in.
pub fn stray_byte(letter: char) -> Option<u8> {
    u8::try_from(u32::from(letter).checked_sub(FIRST_STAND_IN)?).ok().filter(|byte| *byte >= 0x80)
}
