//! A text, and where the JSON in it lies.

use std::ops::Range;

use lockgate_gate::json;
use serde_json::Value;

/// Some text, such as a whole result or what one of its strings holds.
#[derive(Debug)]
pub struct Text {
    pub source: String,
    /// The pieces of JSON in it, in order.
    pub nodes: Vec<Node>,
    /// Whether it holds nothing but those, each of them whole.
    pub is_json: bool,
}

/// A JSON value, with its position in the text that holds it.
#[derive(Debug)]
pub struct Node {
    pub span: Range<usize>,
    pub kind: Kind,
    /// Whether it has a mistake, at which its span ends.
    pub is_broken: bool,
    /// Whether it is a piece of larger JSON, whose keys around it were lost to a mistake.
    pub is_adrift: bool,
}

#[derive(Debug)]
pub enum Kind {
    /// Each member is kept, even if another has the same key.
    Object(Vec<Member>),
    Array(Vec<Node>),
    String(Quoted),
    /// A string of base64 in an MCP result, and the text that it stands for.
    Base64(Box<Text>),
    Number,
    Bool(bool),
    Null,
}

#[derive(Debug)]
pub struct Member {
    pub key: Quoted,
    pub value: Node,
}

/// A JSON string.
#[derive(Debug)]
pub struct Quoted {
    /// What lies between its quotes.
    pub content: Range<usize>,
    /// Present if it has escapes. Otherwise it has no quotes either, and so no JSON with keys.
    pub unescaped: Option<Box<Text>>,
}

impl Text {
    /// The object or array that the whole text is.
    pub fn root(&self) -> Option<&Node> {
        match self.nodes.as_slice() {
            [node @ Node { kind: Kind::Object(_) | Kind::Array(_), .. }] if self.is_json => {
                Some(node)
            }
            _ => None,
        }
    }

    /// Whether this position lies in a member or an item that was read whole, and whose path is known.
    pub fn is_known(&self, at: usize) -> bool {
        let piece = self.nodes[..self.nodes.partition_point(|node| node.span.start <= at)].last();
        piece.is_some_and(|piece| !piece.is_adrift && piece.is_known(at))
    }

    /// As JSON if it is an object or an array, and otherwise as a string.
    pub fn to_value(&self) -> Value {
        self.root().map_or_else(|| self.source.as_str().into(), |root| root.to_value(&self.source))
    }
}

impl Node {
    fn is_known(&self, at: usize) -> bool {
        if !self.is_broken || at < self.span.start {
            return self.span.contains(&at);
        }
        // The mistake may be within the last entry's value, even if that seemed whole.
        match (self.members().last(), self.items().last()) {
            (Some(last), _) => at < last.key.content.start || last.value.is_known(at),
            (_, Some(last)) => at < last.span.start || last.is_known(at),
            _ => false,
        }
    }

    /// Of two members with one key the last counts, as it does for most programs.
    pub fn to_value(&self, source: &str) -> Value {
        let literal = &source[self.span.clone()];
        match &self.kind {
            Kind::Object(members) => members
                .iter()
                .map(|member| (member.key.as_str(source), member.value.to_value(source)))
                .collect(),
            Kind::Array(items) => items.iter().map(|item| item.to_value(source)).collect(),
            Kind::String(quoted) => quoted.as_str(source).into(),
            Kind::Base64(text) => text.source.as_str().into(),
            // Numbers are spelt as in arguments. One that JSON does not have, such as NaN, is text.
            Kind::Number => json::parse(literal, 0).unwrap_or_else(|_| literal.into()),
            Kind::Bool(value) => Value::Bool(*value),
            Kind::Null => Value::Null,
        }
    }

    /// Empty unless it is an object.
    pub fn members(&self) -> &[Member] {
        if let Kind::Object(members) = &self.kind { members } else { &[] }
    }

    /// Empty unless it is an array.
    pub fn items(&self) -> &[Node] {
        if let Kind::Array(items) = &self.kind { items } else { &[] }
    }

    pub fn get(&self, source: &str, key: &str) -> Option<&Node> {
        let member = self.members().iter().rfind(|member| member.key.as_str(source) == key)?;
        Some(&member.value)
    }

    pub fn as_str<'a>(&'a self, source: &'a str) -> Option<&'a str> {
        if let Kind::String(quoted) = &self.kind { Some(quoted.as_str(source)) } else { None }
    }
}

impl Quoted {
    pub fn as_str<'a>(&'a self, source: &'a str) -> &'a str {
        self.unescaped.as_ref().map_or_else(|| &source[self.content.clone()], |text| &text.source)
    }
}
