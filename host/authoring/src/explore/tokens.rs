//! The words and numbers in a policy's settings, whatever their language.

use std::hash::{DefaultHasher, Hash, Hasher};

use super::{numbers, pattern};

const TOKEN_BYTES_MAX: usize = 200;

pub struct Token {
    pub text: String,
    pub origin: Origin,
    /// A hash of its line of settings or of its function, by which a changed one is known.
    pub line: Option<u64>,
}

/// The kinds are ordered by how likely the policy is to compare with such a token.
#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    ModuleData = 1,
    ModuleCode = 2,
    Word = 3,
    /// Made from a pattern or a host's name.
    Derived = 4,
    /// Quoted, or a number.
    Literal = 5,
    Described = 7,
}

impl Token {
    pub fn is_in_settings(&self) -> bool {
        self.line.is_some() && !matches!(self.origin, Origin::ModuleData | Origin::ModuleCode)
    }
}

pub fn in_settings(settings: &[u8]) -> Vec<Token> {
    let mut tokens = Vec::new();
    for line in String::from_utf8_lossy(settings).lines() {
        let mut hasher = DefaultHasher::new();
        line.trim().hash(&mut hasher);
        let hash = Some(hasher.finish());
        scan(line, &mut |text, origin| {
            if !text.is_empty() && text.len() <= TOKEN_BYTES_MAX {
                tokens.push(Token { text: text.into(), origin, line: hash });
            }
        });
    }
    tokens
}

/// The quoted parts of a sentence, such as a description's examples.
pub fn quoted_in(sentence: &str) -> Vec<String> {
    let (mut rest, mut found) = (sentence, Vec::new());
    while let Some((_, quoted, after)) = split_at_quotes(rest) {
        found.push(quoted);
        rest = after;
    }
    found
}

/// Texts that a constant may stand for: matches of a pattern, and addresses at a host.
pub fn derived_from(text: &str) -> Vec<String> {
    let mut derived = Vec::new();
    if text.contains(['^', '$', '\\', '[', '|', '+', '?']) || text.contains(".*") {
        derived.extend(pattern::samples(text).into_iter().take(4));
    }
    let filled = text.replace("**", "a").replace('*', "a");
    let is_host = filled.rsplit_once('.').is_some_and(|(_, last)| {
        (2..=8).contains(&last.len()) && last.bytes().all(|byte| byte.is_ascii_lowercase())
    });
    if is_host && filled.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-".contains(&byte)) {
        let host = if filled.starts_with('.') { format!("a{filled}") } else { filled.clone() };
        derived.extend([format!("a@{host}"), format!("https://{host}/")]);
    }
    if filled != text {
        derived.extend([filled, text.replace('*', "")]);
    }
    derived
}

fn scan(mut rest: &str, emit: &mut impl FnMut(&str, Origin)) {
    while let Some((before, quoted, after)) = split_at_quotes(rest) {
        scan_bare(before, emit);
        emit(&quoted, Origin::Literal);
        derived_from(&quoted).iter().for_each(|text| emit(text, Origin::Derived));
        rest = after;
    }
    scan_bare(rest, emit);
}

fn scan_bare(text: &str, emit: &mut impl FnMut(&str, Origin)) {
    // In YAML a value needs no quotes, and may be several words or a pattern.
    for phrase in text.split([',', '[', ']', '{', '}']).flat_map(|part| part.split(": ")) {
        let phrase = phrase.trim().trim_start_matches("- ");
        let words: Vec<_> = phrase
            .split(|c: char| !c.is_alphanumeric() && !"_-.".contains(c))
            .filter(|word| !word.is_empty())
            .collect();
        for word in &words {
            if numbers::parse(word).is_some() {
                emit(word, Origin::Literal);
            } else {
                word.split('.').for_each(|part| emit(part, Origin::Word));
            }
        }
        let is_code = phrase.contains(['=', '<', '>', '#']) || phrase.ends_with([':', '(']);
        if !is_code && (1..=5).contains(&words.len()) && numbers::parse(phrase).is_none() {
            if words != [phrase] || phrase.contains('.') {
                emit(phrase, Origin::Word);
            }
            derived_from(phrase).iter().for_each(|text| emit(text, Origin::Word));
        }
    }
}

/// What comes before the first quotation, what is in it, and what follows.
fn split_at_quotes(text: &str) -> Option<(&str, String, &str)> {
    let opens = |(at, quote): &(usize, &str)| {
        *quote != "'" || !text[..*at].ends_with(char::is_alphanumeric)
    };
    let (start, quote) = text.match_indices(['"', '\'', '`']).find(opens)?;
    let (inside, mut is_escaped) = (&text[start + 1..], false);
    let length = inside.find(|c: char| {
        let closes = !is_escaped && quote.starts_with(c);
        is_escaped = !is_escaped && c == '\\' && quote == "\"";
        closes
    })?;
    let unescaped = serde_json::from_str(&text[start..start + length + 2]);
    let quoted = unescaped.unwrap_or_else(|_| inside[..length].to_owned());
    Some((&text[..start], quoted, &inside[length + 1..]))
}
