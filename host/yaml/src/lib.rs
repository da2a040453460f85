//! YAML as a tree that remembers its lines, so that every mistake can name one.

mod error;
mod parse;

use std::{collections::BTreeSet, fmt::Display, rc::Rc};

pub use error::{Error, line_at};
pub use parse::parse;
use serde_json::Value;

pub type Read<T> = Result<T, Error>;

#[derive(Clone)]
pub struct Node {
    line: usize,
    /// How many levels are beneath it.
    height: usize,
    kind: Rc<Kind>,
}

#[derive(PartialEq)]
enum Kind {
    Scalar { text: String, is_plain: bool },
    List(Vec<Node>),
    Map(Vec<(Node, Node)>),
}

/// A mapping whose keys are all known.
pub struct Fields<'a> {
    node: &'a Node,
    entries: Vec<(&'a str, &'a Node)>,
}

/// The known name that `name` is most likely a slip for.
pub fn nearest<'k>(name: &str, known: impl IntoIterator<Item = &'k str>) -> Option<&'k str> {
    let name = name.to_lowercase();
    let scored =
        known.into_iter().map(|known| (strsim::jaro_winkler(&name, &known.to_lowercase()), known));
    scored
        .filter(|(likeness, _)| *likeness > 0.75)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, known)| known)
}

/// Whether two different names are so alike that one is probably a slip for the other.
pub fn is_slip(name: &str, other: &str) -> bool {
    let edits = strsim::damerau_levenshtein(&name.to_lowercase(), &other.to_lowercase());
    name != other && edits <= if other.len() > 7 { 2 } else { usize::from(other.len() > 2) }
}

/// Nodes are equal if they say the same, wherever they stand.
impl PartialEq for Node {
    fn eq(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.kind, &other.kind) || self.kind == other.kind
    }
}

impl Node {
    pub fn error(&self, problem: impl Display) -> Error {
        Error::new(self.line, problem)
    }

    /// Names the kind that was found and never the value, which may be a secret.
    pub fn expected(&self, what: &str) -> Error {
        let found = match &*self.kind {
            Kind::List(_) => "a list",
            Kind::Map(_) => "a mapping",
            _ if self.is_null() => "nothing",
            Kind::Scalar { is_plain: false, .. } => "text in quotes",
            Kind::Scalar { text, .. } => match serde_json::from_str(text) {
                Ok(Value::Number(_)) => "a number",
                Ok(Value::Bool(_)) => "a boolean",
                Ok(Value::Null) => "null",
                _ => "text",
            },
        };
        self.error(format_args!("expected {what}, and found {found}"))
    }

    pub fn line(&self) -> usize {
        self.line
    }

    pub fn is_map(&self) -> bool {
        matches!(*self.kind, Kind::Map(_))
    }

    pub fn is_list(&self) -> bool {
        matches!(*self.kind, Kind::List(_))
    }

    /// The text of a value that is not in quotes.
    pub fn plain(&self) -> Option<&str> {
        match &*self.kind {
            Kind::Scalar { text, is_plain: true } => Some(text),
            _ => None,
        }
    }

    fn is_null(&self) -> bool {
        matches!(self.plain(), Some("" | "~"))
    }

    pub fn text(&self) -> Read<&str> {
        match &*self.kind {
            Kind::Scalar { text, is_plain } if !is_plain || !text.is_empty() => Ok(text),
            Kind::Map(_) => {
                Err(self.expected("text").followed_by("; if it is text, put it in quotes"))
            }
            _ => Err(self.expected("text")),
        }
    }

    pub fn scalar(&self) -> Read<Value> {
        let text = self.text().map_err(|_| self.expected("text, a number or a boolean"))?;
        let is_plain = self.plain().is_some();
        // Older YAML takes these for booleans, and newer for text.
        if is_plain && ["yes", "no", "on", "off"].iter().any(|word| word.eq_ignore_ascii_case(text))
        {
            return Err(self.error(format_args!(
                "`{text}` is ambiguous: write true or false, or put it in quotes"
            )));
        }
        Ok(match serde_json::from_str(text) {
            Ok(typed) if is_plain => typed,
            _ if is_plain && matches!(text, "True" | "TRUE" | "False" | "FALSE") => {
                text.eq_ignore_ascii_case("true").into()
            }
            _ => text.into(),
        })
    }

    /// Numbers stay exact. A key cannot be given twice.
    pub fn json(&self) -> Read<Value> {
        match &*self.kind {
            _ if self.is_null() => Ok(Value::Null),
            Kind::Scalar { .. } => self.scalar(),
            Kind::List(items) => items.iter().map(Self::json).collect(),
            Kind::Map(entries) if entries.is_empty() => Ok(Value::Object(Default::default())),
            Kind::Map(_) => {
                let member =
                    |(key, value): &(Node, Node)| Ok((key.text()?.to_owned(), value.json()?));
                self.entries()?.iter().map(member).collect::<Read<_>>().map(Value::Object)
            }
        }
    }

    pub fn boolean(&self) -> Read<bool> {
        let value =
            if self.plain().is_some() && !self.is_null() { self.scalar()? } else { Value::Null };
        value.as_bool().ok_or_else(|| self.expected("true or false"))
    }

    /// One thing stands for a list of one. An empty list is a mistake: it would match nothing.
    pub fn each<'a, T>(&'a self, read: impl FnMut(&'a Node) -> Read<T>) -> Read<Vec<T>> {
        match self.items() {
            [] => Err(self.error("the list is empty")),
            items => items.iter().map(read).collect(),
        }
    }

    pub fn items(&self) -> &[Node] {
        match &*self.kind {
            Kind::List(items) => items,
            _ => std::slice::from_ref(self),
        }
    }

    pub fn texts(&self) -> Read<Vec<String>> {
        self.each(|item| item.text().map(Into::into))
    }

    pub fn one_of<'k>(&self, what: &str, known: &[&'k str]) -> Read<&'k str> {
        let text = self.text()?;
        if let Some(found) = known.iter().find(|candidate| **candidate == text) {
            return Ok(found);
        }
        let shown: String = text.chars().take(64).collect();
        Err(self.error(match nearest(&shown, known.iter().copied()) {
            Some(nearest) => format!("unknown {what} `{shown}`; did you mean `{nearest}`?"),
            None if known.is_empty() => format!("unknown {what} `{shown}`; there are none"),
            None => format!("unknown {what} `{shown}`; expected one of: {}", known.join(", ")),
        }))
    }

    /// Each key's node, and its value.
    pub fn entries(&self) -> Read<&[(Node, Node)]> {
        let Kind::Map(entries) = &*self.kind else { return Err(self.expected("a mapping")) };
        let mut seen = BTreeSet::new();
        for (key, _) in entries {
            if !seen.insert(key.text()?) {
                return Err(key.error(format_args!("`{}` is given twice", key.text()?)));
            }
        }
        if entries.is_empty() { Err(self.error("the mapping is empty")) } else { Ok(entries) }
    }

    pub fn fields(&self, known: &[&'static str]) -> Read<Fields<'_>> {
        let entries =
            self.entries()?.iter().map(|(key, value)| Ok((key.one_of("key", known)?, value)));
        Ok(Fields { node: self, entries: entries.collect::<Read<_>>()? })
    }
}

impl<'a> Fields<'a> {
    pub fn iter(&self) -> impl Iterator<Item = (&'a str, &'a Node)> {
        self.entries.iter().copied()
    }

    pub fn node(&self, key: &str) -> Option<&'a Node> {
        self.iter().find(|(name, _)| *name == key).map(|(_, node)| node)
    }

    pub fn get<T>(&self, key: &str, read: impl FnOnce(&'a Node) -> Read<T>) -> Read<Option<T>> {
        self.node(key).map(read).transpose()
    }

    pub fn require(&self, key: &str) -> Read<&'a Node> {
        self.node(key).ok_or_else(|| self.node.error(format_args!("`{key}` is missing")))
    }
}
