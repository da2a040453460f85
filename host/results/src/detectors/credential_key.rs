//! Credentials that are known by the key that they are the value of.

use std::ops::Range;

use crate::{
    MARKER_PREFIX,
    pairs::{self, Pair, Setting},
};

/// How the keys end, in lower case and with no `_` or `-`.
const ENDINGS: &[&str] = &[
    "accesskey",
    "accountkey",
    "apikey",
    "encryptionkey",
    "masterkey",
    "passphrase",
    "passwd",
    "password",
    "privatekey",
    "secret",
    "secretkey",
    "secretkeybase",
    "signingkey",
];
/// What comes before `token` where it is a position in a list, a request's id or a piece of text.
const OTHER_TOKENS: &[&str] = &[
    "bos",
    "cancel",
    "cancellation",
    "cls",
    "continuation",
    "continue",
    "cursor",
    "delta",
    "eos",
    "first",
    "idempotency",
    "last",
    "mask",
    "max",
    "next",
    "pad",
    "page",
    "pagination",
    "paging",
    "per",
    "prev",
    "previous",
    "resume",
    "sep",
    "skip",
    "start",
    "starting",
    "stop",
    "sync",
    "unk",
];
const SCHEMES: &[&str] = &[
    "apikey",
    "aws4-hmac-sha256",
    "basic",
    "bearer",
    "digest",
    "negotiate",
    "ntlm",
    "oauth",
    "token",
];
/// What stands for no value at all.
const BLANKS: &[&str] = &["", "false", "nil", "no", "none", "null", "true", "undefined", "yes"];
/// What source code and its comments have after such a key.
const CODE_WORDS: &[&str] = &[
    "any",
    "await",
    "bool",
    "boolean",
    "bytes",
    "int",
    "new",
    "number",
    "optional",
    "required",
    "secretstr",
    "str",
    "string",
    "text",
    "value",
];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Key {
    Sure,
    /// A word with other meanings, so the value must look like a credential too.
    Unsure,
    Authorization,
}

/// Whether a JSON string or number at this key is a credential.
pub fn holds(key: &str, value: &str, is_number: bool) -> bool {
    match kind_of(key) {
        None => false,
        // A smaller number is a flag or a count.
        Some(Key::Sure) if is_number => value.len() >= 4 && !value.contains('.'),
        Some(Key::Sure) => !value.is_empty(),
        Some(Key::Authorization) if has_scheme(value) => true,
        Some(_) => !is_number && is_opaque(value),
    }
}

/// Adds the values of such keys in text that is not JSON.
pub fn find(text: &str, found: &mut Vec<Range<usize>>) {
    let key_length = |before: &str| {
        let key = pairs::last_word(before).trim_start_matches('-');
        kind_of(key).map(|_| key.len())
    };
    pairs::each(text, key_length, |pair| {
        let value = is_credential(pair).then(|| pair.word())?;
        let end = value.end;
        found.extend((!value.is_empty()).then_some(value));
        Some(end)
    });
}

fn is_credential(pair: &Pair<'_>) -> bool {
    let head = pair.head();
    let listed = head.strip_prefix('[').unwrap_or(head);
    let listed =
        listed.strip_prefix('b').filter(|rest| rest.starts_with(['"', '\''])).unwrap_or(listed);
    let unquoted = listed.trim_start_matches(['"', '\'']);
    let is_quoted = unquoted.len() < listed.len();
    let ends_word = |letter| " \t\"'".contains(letter) || (!is_quoted && ",;&)}".contains(letter));
    let (word, after) = unquoted.split_at(unquoted.find(ends_word).unwrap_or(unquoted.len()));
    let is_variable = pair.key.bytes().all(|byte| !byte.is_ascii_lowercase());
    if is_placeholder(unquoted) || is_one_of(word, BLANKS) || is_test_report(pair, word) {
        return false;
    }
    let is_argument = after.starts_with([',', ')']);
    let looks_like_code = is_expression(word) || word.starts_with(['{', '[', '(']);
    // A template may put an expression in braces anywhere.
    let is_code = word.strip_prefix('{').is_some_and(is_expression)
        || (looks_like_code && !pair.cannot_be_code());
    if kind_of(pair.key) != Some(Key::Sure) {
        return is_opaque(word) && (is_quoted || !is_code);
    }
    if is_quoted || pair.is_block() {
        return true;
    }
    // In JSON the search of its values decides, and in source code this is an expression.
    if pair.quote.is_some() {
        return word.len() >= 4 && word.bytes().all(|byte| byte.is_ascii_digit());
    }
    if pair.is_tight() && is_variable && after.len() != 1 {
        return true;
    }
    if is_code || (is_argument && word.contains('.') && !pair.cannot_be_code()) {
        return false;
    }
    if !word.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'_') {
        return word.len() >= 4;
    }
    // What is left is one word, which may as well be a variable's name or a type's.
    if pair.is_tight() {
        return !is_argument && word != pair.key;
    }
    let is_name = word.contains('_') || kind_of(word).is_some() || is_one_of(word, CODE_WORDS);
    let is_alone = after.is_empty() || after.trim_start().starts_with('#');
    let is_value = match pair.is_colon {
        true => !is_name || (is_variable && !is_one_of(word, CODE_WORDS)),
        false => !is_name && word.len() >= 6,
    };
    matches!(pair.setting, Setting::Line(_)) && is_alone && is_value
}

/// Whether it is a test runner's line, such as Go's `--- PASS: TestSha256`.
fn is_test_report(pair: &Pair<'_>, word: &str) -> bool {
    let names_test = || {
        ["test_", "_test.", "tests/"].iter().any(|part| word.contains(part))
            || word.strip_prefix("Test").is_some_and(|rest| rest.starts_with(char::is_uppercase))
    };
    pair.key == "PASS" && pair.is_colon && (pair.before.ends_with("--- ") || names_test())
}

fn kind_of(key: &str) -> Option<Key> {
    // Most keys are ruled out by their last two letters.
    let [.., second_last, last] = *key.as_bytes() else { return None };
    let pair = [second_last, last].map(|letter| letter.to_ascii_lowercase());
    if !matches!(&pair, b"ey" | b"se" | b"wd" | b"rd" | b"et" | b"en" | b"on" | b"ss") {
        return None;
    }
    let (mut buffer, mut start) = ([0; 24], 24);
    for byte in key.bytes().rev().filter(|byte| !b"_- ".contains(byte)).take(start) {
        start -= 1;
        buffer[start] = byte.to_ascii_lowercase();
    }
    let letters = &buffer[start..];
    let is_last_word = |word: &str| {
        key.rsplit(['_', '-', '.']).next().is_some_and(|own| own.eq_ignore_ascii_case(word))
    };
    match letters {
        b"token" | b"secret" => Some(Key::Unsure),
        _ if letters.ends_with(b"authorization") => Some(Key::Authorization),
        _ if letters.ends_with(b"token") => (!is_other_token(key)).then_some(Key::Sure),
        _ if ENDINGS.iter().any(|ending| letters.ends_with(ending.as_bytes())) => Some(Key::Sure),
        _ => (is_last_word("pwd") || is_last_word("pass")).then_some(Key::Unsure),
    }
}

/// Whether the word before the `token` that ends this key gives it another meaning.
fn is_other_token(key: &str) -> bool {
    let before =
        key[..key.floor_char_boundary(key.len() - "token".len())].trim_end_matches(['_', '-', ' ']);
    OTHER_TOKENS.iter().any(|word| {
        let Some(at) = before.len().checked_sub(word.len()) else { return false };
        let (earlier, own) = before.as_bytes().split_at(at);
        let starts_word = earlier.last().is_none_or(|last| {
            !last.is_ascii_alphabetic()
                || (last.is_ascii_lowercase() && own[0].is_ascii_uppercase())
        });
        own.eq_ignore_ascii_case(word.as_bytes()) && (starts_word || *word == "page")
    })
}

fn is_one_of(word: &str, words: &[&str]) -> bool {
    words.iter().any(|known| known.eq_ignore_ascii_case(word))
}

fn has_scheme(value: &str) -> bool {
    value.split_once(' ').is_some_and(|(scheme, _)| is_one_of(scheme, SCHEMES))
}

/// Whether it is one word that is no plain word, number or path.
fn is_opaque(value: &str) -> bool {
    let has = |test: fn(&u8) -> bool| value.as_bytes().iter().any(test);
    let is_mixed = has(u8::is_ascii_digit) && has(u8::is_ascii_alphabetic);
    (value.len() >= 20 || (value.len() >= 7 && is_mixed))
        && !value.starts_with('/')
        && !has(u8::is_ascii_whitespace)
}

/// Whether it says where a value is to go, as `${KEY}` and `<key>` do.
fn is_placeholder(value: &str) -> bool {
    let name = |text: &str| {
        text.bytes().take_while(|byte| byte.is_ascii_alphabetic() || b"_-. ".contains(byte)).count()
    };
    match value.as_bytes() {
        [b'$', b'{' | b'(', ..] | [b'{', b'{', ..] | [b'*', b'*', b'*', ..] => true,
        [b'{' | b'<', ..] => value[1 + name(&value[1..])..].starts_with(['}', '>']),
        [b'$', rest @ ..] => {
            let mut word =
                rest.iter().take_while(|byte| byte.is_ascii_graphic() && !b"\"';&".contains(byte));
            word.all(|byte| byte.is_ascii_uppercase() || *byte == b'_')
        }
        _ => value.starts_with(MARKER_PREFIX),
    }
}

/// Whether it reads as a call, an index, a generic type or a member, as `os.environ[` and `self.key` do.
fn is_expression(word: &str) -> bool {
    let is_of_name = |letter: char| letter.is_ascii_alphanumeric() || "_.:".contains(letter);
    let (name, rest) = word.split_at(word.find(|letter| !is_of_name(letter)).unwrap_or(word.len()));
    let is_member = name.trim_end_matches('.').contains(['.', ':'])
        && !name.contains(|letter: char| letter.is_ascii_digit());
    // `Pa55(` starts a password, but `Base64.decode(` is a call.
    let last = name.rsplit(['.', ':']).next().unwrap_or(name);
    let is_mixed = last.contains(|letter: char| letter.is_ascii_digit())
        && name.contains(|letter: char| letter.is_ascii_uppercase());
    name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
        && !is_mixed
        && (rest.starts_with(['(', '[', '<']) || rest.starts_with("!(") || is_member)
}
