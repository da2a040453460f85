//! The strict parser. `serde_json`'s own keeps the last of two equal keys, and with exact numbers
//! on it turns some objects into numbers, so the gate and a tool could read one text two ways.

use serde_json::{Map, Value};

use super::number::{DIGITS_MAX, EXPONENT_MAX, respell};

/// What is wrong and where. It never quotes the text, which may hold secrets.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum JsonError {
    #[error("not valid JSON at byte {at}")]
    Syntax { at: usize },
    #[error("a duplicate key at byte {at}")]
    DuplicateKey { at: usize },
    #[error("a string at byte {at} has an escape that is not valid Unicode")]
    Escape { at: usize },
    #[error(
        "a number at byte {at} is past the limit of {DIGITS_MAX} digits or an exponent of {EXPONENT_MAX}"
    )]
    Number { at: usize },
    #[error("nested past the depth limit of {limit} levels")]
    TooDeep { limit: usize },
    #[error("past the limit of {CONTAINERS_MAX} objects and arrays")]
    TooManyContainers,
    #[error("past the size limit of {limit} bytes")]
    TooLarge { limit: usize },
}

/// Parsing, comparing and dropping a value all recurse, whatever limit an operator sets.
const DEPTH_CEILING: usize = 512;
/// A small value takes up to a hundred times more memory when parsed than as text.
const CONTAINERS_MAX: usize = 200_000;

/// Parses one JSON value with at most `depth_max` levels of containers.
pub fn parse(text: &str, depth_max: usize) -> Result<Value, JsonError> {
    let mut parser =
        Parser { text, at: 0, containers: 0, depth: 0, depth_max: depth_max.min(DEPTH_CEILING) };
    let value = parser.value()?;
    match parser.next_token() {
        None => Ok(value),
        Some(_) => Err(parser.syntax()),
    }
}

struct Parser<'a> {
    text: &'a str,
    at: usize,
    containers: usize,
    depth: usize,
    depth_max: usize,
}

impl Parser<'_> {
    fn value(&mut self) -> Result<Value, JsonError> {
        match self.next_token() {
            Some(b'{') => self.object(),
            Some(b'[') => self.array(),
            Some(b'"') => self.string().map(Value::String),
            Some(b't') => self.word("true", Value::Bool(true)),
            Some(b'f') => self.word("false", Value::Bool(false)),
            Some(b'n') => self.word("null", Value::Null),
            _ => self.number(),
        }
    }

    fn object(&mut self) -> Result<Value, JsonError> {
        let mut members = Map::new();
        self.list(b'}', |parser| {
            if parser.next_token() != Some(b'"') {
                return Err(parser.syntax());
            }
            let at = parser.at;
            let key = parser.string()?;
            parser.punctuation(b':')?;
            match members.insert(key, parser.value()?) {
                None => Ok(()),
                Some(_) => Err(JsonError::DuplicateKey { at }),
            }
        })?;
        Ok(Value::Object(members))
    }

    fn array(&mut self) -> Result<Value, JsonError> {
        let mut items = Vec::new();
        self.list(b']', |parser| parser.value().map(|item| items.push(item)))?;
        Ok(Value::Array(items))
    }

    fn list(
        &mut self,
        close: u8,
        mut entry: impl FnMut(&mut Self) -> Result<(), JsonError>,
    ) -> Result<(), JsonError> {
        if self.depth == self.depth_max {
            return Err(JsonError::TooDeep { limit: self.depth_max });
        }
        self.containers += 1;
        if self.containers > CONTAINERS_MAX {
            return Err(JsonError::TooManyContainers);
        }
        self.depth += 1;
        self.at += 1;
        if self.next_token() != Some(close) {
            entry(self)?;
            while self.punctuation(b',').is_ok() {
                entry(self)?;
            }
        }
        self.depth -= 1;
        self.punctuation(close)
    }

    fn string(&mut self) -> Result<String, JsonError> {
        let start = self.at;
        let mut escaped = false;
        self.at += 1;
        loop {
            match self.peek() {
                Some(b'"') => break,
                Some(b'\\') => {
                    escaped = true;
                    self.at += 2;
                }
                Some(0x20..) => self.at += 1,
                _ => return Err(self.syntax()),
            }
        }
        self.at += 1;
        if escaped {
            serde_json::from_str(&self.text[start..self.at])
                .map_err(|_| JsonError::Escape { at: start })
        } else {
            Ok(self.text[start + 1..self.at - 1].to_owned())
        }
    }

    fn number(&mut self) -> Result<Value, JsonError> {
        let start = self.at;
        self.take(b"-");
        if !self.take(b"0") {
            self.digits()?;
        }
        if self.take(b".") {
            self.digits()?;
        }
        if self.take(b"eE") {
            self.take(b"+-");
            self.digits()?;
        }
        let literal = &self.text[start..self.at];
        if let Ok(small) = literal.parse::<i64>() {
            return Ok(small.into());
        }
        respell(literal)
            .and_then(|spelling| spelling.parse().ok())
            .map(Value::Number)
            .ok_or(JsonError::Number { at: start })
    }

    fn digits(&mut self) -> Result<(), JsonError> {
        let start = self.at;
        while self.take(b"0123456789") {}
        if self.at == start { Err(self.syntax()) } else { Ok(()) }
    }

    fn word(&mut self, word: &str, value: Value) -> Result<Value, JsonError> {
        if !self.text[self.at..].starts_with(word) {
            return Err(self.syntax());
        }
        self.at += word.len();
        Ok(value)
    }

    fn punctuation(&mut self, mark: u8) -> Result<(), JsonError> {
        self.next_token();
        if self.take(&[mark]) { Ok(()) } else { Err(self.syntax()) }
    }

    fn next_token(&mut self) -> Option<u8> {
        while self.take(b" \t\r\n") {}
        self.peek()
    }

    fn take(&mut self, any_of: &[u8]) -> bool {
        let found = self.peek().is_some_and(|byte| any_of.contains(&byte));
        self.at += usize::from(found);
        found
    }

    fn peek(&self) -> Option<u8> {
        self.text.as_bytes().get(self.at).copied()
    }

    fn syntax(&self) -> JsonError {
        JsonError::Syntax { at: self.at.min(self.text.len()) }
    }
}
