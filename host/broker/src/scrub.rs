//! Takes a credential out of what a server sends back, as it is or in its usual encodings.

use aho_corasick::{AhoCorasick, MatchKind};
use base64::{
    Engine as _,
    prelude::{BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD},
};
use lockgate_api::{Error, Result};
use lockgate_mcp::Fault;
use serde_json::Value;

/// Anything shorter turns up by chance.
pub const SECRET_BYTES_MIN: usize = 6;
const MASK: &str = "[redacted]";

pub struct Scrubber(AhoCorasick);

impl Scrubber {
    pub fn new<'a>(secrets: impl IntoIterator<Item = &'a str>) -> Result<Self> {
        let spellings = secrets.into_iter().flat_map(spellings);
        AhoCorasick::builder()
            .match_kind(MatchKind::LeftmostLongest)
            .ascii_case_insensitive(true)
            .build(spellings.filter(|spelling| spelling.len() >= SECRET_BYTES_MIN))
            .map(Self)
            .map_err(|error| Error::Unavailable(error.to_string().into()))
    }

    pub fn text(&self, text: &str) -> String {
        let mut clean = String::new();
        self.0.replace_all_with(text, &mut clean, |_, _, clean| {
            clean.push_str(MASK);
            true
        });
        clean
    }

    /// JSON can spell any character as an escape, so it is also scrubbed as parsed.
    pub fn json_or_text(&self, text: &str) -> String {
        let text = self.text(text);
        let parsed = text.contains('\\').then(|| serde_json::from_str::<Value>(&text).ok());
        let scrubbed =
            parsed.flatten().and_then(|mut value| self.value(&mut value).then_some(value));
        scrubbed.map_or(text, |value| value.to_string())
    }

    /// Whether it found anything.
    pub fn value(&self, value: &mut Value) -> bool {
        match value {
            Value::String(text) if self.0.is_match(text.as_str()) => *text = self.text(text),
            Value::Number(number) if self.0.is_match(&number.to_string()) => *value = MASK.into(),
            Value::Array(items) => {
                return items.iter_mut().fold(false, |found, item| self.value(item) | found);
            }
            Value::Object(members) => {
                let is_in_a_key = members.keys().any(|key| self.0.is_match(key));
                if is_in_a_key {
                    let old = std::mem::take(members);
                    members.extend(old.into_iter().map(|(key, value)| (self.text(&key), value)));
                }
                return members
                    .values_mut()
                    .fold(is_in_a_key, |found, item| self.value(item) | found);
            }
            _ => return false,
        }
        true
    }

    pub fn fault(&self, fault: Fault) -> Fault {
        Fault { cause: format!("{:.500}", self.text(&fault.cause)), ..fault }
    }

    /// Overwrites in place, for a format that counts its bytes. Returns how many bytes at the end
    /// could be the start of a secret, and must wait for the next piece.
    pub fn overwrite(&self, bytes: &mut [u8]) -> usize {
        for found in self.0.find_iter(&*bytes).collect::<Vec<_>>() {
            bytes[found.range()].fill(b'*');
        }
        self.0.max_pattern_len().min(bytes.len())
    }
}

fn spellings(secret: &str) -> Vec<String> {
    let quoted = Value::from(secret).to_string();
    let escaped = &quoted[1..quoted.len() - 1];
    let in_a_form: String = url::form_urlencoded::byte_serialize(secret.as_bytes()).collect();
    let in_a_path = in_a_form.replace('+', "%20").replace("%7E", "~");
    let mut all =
        vec![secret.into(), escaped.into(), escaped.replace('/', "\\/"), hex::encode(secret)];
    all.extend([in_a_path.replace("%2F", "/"), in_a_path, in_a_form]);
    // Within longer base64 it can start at any of three offsets.
    for start in 0..3.min(secret.len()) {
        let rest = &secret.as_bytes()[start..];
        let whole_groups = &rest[..rest.len() / 3 * 3];
        all.extend(
            [BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD].map(|to| to.encode(whole_groups)),
        );
    }
    all
}

#[cfg(test)]
mod tests {
    use base64::prelude::BASE64_STANDARD;
    use serde_json::json;

    use super::*;

    const SECRET: &str = "sk/live+\"planted\"?~9";

    #[test]
    fn a_secret_is_found_in_each_usual_encoding() {
        let scrubber = Scrubber::new([SECRET]).unwrap();
        let in_base64 = ["", "a", "Bearer ", "ab"]
            .map(|lead| BASE64_STANDARD.encode(format!("{lead}{SECRET}!")));
        let plain = [
            SECRET.to_uppercase(),
            json!(SECRET).to_string(),
            hex::encode_upper(SECRET),
            "sk%2flive%2B%22planted%22%3F~9".into(),
            json!({SECRET: 1}).to_string().replace('k', "\\u006b"),
        ];
        for echo in in_base64.iter().chain(&plain) {
            assert!(scrubber.json_or_text(echo).contains(MASK), "{echo}");
        }
        let harmless = r#"{"b": "line\n", "a": 1.0}"#;
        assert_eq!(scrubber.json_or_text(harmless), harmless);
    }
}
