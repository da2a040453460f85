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
    /// Absent if it has no escapes. It then has no quotes either, and so no JSON with keys.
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

    /// As JSON if it is an object or an array, and otherwise as a string.
    pub fn to_value(&self) -> Value {
        self.root().map_or_else(|| self.source.as_str().into(), |root| root.to_value(&self.source))
    }
}

impl Node {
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
