//! The envelope of an MCP tool's result. Its own keys are no fields of the result, and a client must
//! still be able to read it after any redaction.

use base64::{
    Engine, alphabet,
    engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig},
};
use serde_json::Value;

use crate::{
    MARKER_PREFIX,
    edit::Edit,
    parse::{Limit, parse},
    search::Search,
    text::{Kind, Node, Quoted, Text},
};

const KEYS: [&str; 5] = ["content", "structuredContent", "isError", "_meta", "resultType"];
/// The keys that every kind of part may have.
const PART_KEYS: [&str; 3] = ["type", "annotations", "_meta"];
const RESOURCE_KEYS: &[&str] = &["uri", "mimeType", "text", "blob"];
const BASE64: GeneralPurpose = GeneralPurpose::new(
    &alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

/// A result that has the shape of a `CallToolResult`.
#[derive(Clone, Copy)]
pub struct Envelope<'a> {
    source: &'a str,
    root: &'a Node,
}

impl<'a> Envelope<'a> {
    pub fn of(text: &'a Text) -> Option<Self> {
        let (source, root) = (text.source.as_str(), text.root()?);
        let has = |key| root.get(source, key).is_some();
        let content = root.get(source, "content");
        let is_list = |content: &Node| {
            let is_typed = |part| type_of(source, part).is_some();
            matches!(content.kind, Kind::Array(_)) && content.items().iter().all(is_typed)
        };
        if !content.map_or(has("structuredContent"), is_list) {
            return None;
        }
        let parts = content.map_or(&[][..], Node::items);
        // Other JSON has `content` too, such as a chat's message, but with more keys or other types.
        let has_own_keys =
            root.members().iter().all(|member| KEYS.contains(&member.key.as_str(source)));
        let is_envelope = if parts.iter().any(|part| keys_of(source, part).is_some()) {
            has_own_keys || has("isError")
        } else {
            has_own_keys && (parts.is_empty() || has("isError"))
        };
        (is_envelope || has("structuredContent")).then_some(Self { source, root })
    }

    pub fn is_error(self) -> bool {
        let flag = self.root.get(self.source, "isError");
        flag.is_some_and(|flag| matches!(flag.kind, Kind::Bool(true)))
    }

    pub fn structured_content(self) -> Option<Value> {
        let node = self.root.get(self.source, "structuredContent")?;
        Some(node.to_value(self.source)).filter(|value| !value.is_null())
    }

    /// What structured content of the form `{"result": …}` holds, if the text parts say just that.
    /// FastMCP wraps so whatever is not an object, and gives a list as one part or as one for each item.
    pub fn unwrapped(self) -> Option<Value> {
        let source = self.source;
        let wrapper = self.root.get(source, "structuredContent")?;
        let inner = wrapper.get(source, "result").filter(|_| wrapper.members().len() == 1)?;
        let parts = self.root.get(source, "content").map_or(&[][..], Node::items);
        let texts: Vec<_> =
            parts.iter().filter_map(|part| quoted(part.get(source, "text")?)).collect();
        let said_by = |node: &Node, text: &Quoted| {
            let (document, written) = (document(source, text), text.as_str(source));
            if let Some(string) = node.as_str(source) {
                return (string == written).then_some(document);
            }
            let value = node.to_value(source);
            let is_same =
                value == document || source[node.span.clone()].eq_ignore_ascii_case(written);
            is_same.then_some(value)
        };
        if let [only] = texts.as_slice()
            && let Some(value) = said_by(inner, only)
        {
            return Some(value);
        }
        let Kind::Array(items) = &inner.kind else { return None };
        let values = items.iter().zip(&texts).map(|(item, text)| said_by(item, text));
        (items.len() == texts.len()).then(|| values.collect()).flatten()
    }

    /// Each part's text as JSON or as a string. A part with no text is described by its own members.
    pub fn parts(self) -> impl Iterator<Item = Part> {
        let source = self.source;
        let parts = self.root.get(source, "content").into_iter().flat_map(Node::items);
        parts.map(move |part| {
            if keys_of(source, part).is_none() {
                return Part::Text(part.to_value(source));
            }
            let holder = part.get(source, "resource").unwrap_or(part);
            let text = holder.get(source, "text").and_then(quoted);
            match (text, holder.get(source, "blob").map(|blob| &blob.kind)) {
                (Some(text), _) => Part::Text(document(source, text)),
                (_, Some(Kind::Base64(text))) => Part::Text(text.to_value()),
                _ => {
                    let members = holder.members().iter();
                    let members = members.map(|each| (each.key.as_str(source), &each.value));
                    let described = members.filter(|(key, _)| !matches!(*key, "data" | "blob"));
                    Part::Other(described.map(|(key, node)| (key, node.to_value(source))).collect())
                }
            }
        })
    }

    pub fn search(self, search: &mut Search<'a>, edits: &mut Vec<Edit>) {
        let source = self.source;
        for member in self.root.members() {
            let value = &member.value;
            match member.key.as_str(source) {
                "content" if matches!(value.kind, Kind::Array(_)) => {
                    for part in value.items() {
                        match keys_of(source, part) {
                            Some(keys) => self.search_part(part, keys, search, edits),
                            None => search.node(source, part, edits),
                        }
                    }
                }
                "resultType" if value.as_str(source) == Some("complete") => {}
                key if KEYS.contains(&key) => search.node(source, value, edits),
                _ => search.member(source, member, &mut 0, edits),
            }
        }
    }

    /// Searches one of `content`, or the resource that it embeds. `keys` are those that its kind has.
    fn search_part(
        self,
        part: &'a Node,
        keys: &[&str],
        search: &mut Search<'a>,
        edits: &mut Vec<Edit>,
    ) {
        let source = self.source;
        if !matches!(part.kind, Kind::Object(_)) {
            return search.node(source, part, edits);
        }
        if let Some(code) = search.code_for_everything()
            && search.is_redacting
            && self.is_binary(part, keys)
        {
            let note = format!("{MARKER_PREFIX}: {code}] (binary content that cannot be searched)");
            let replacement = format!(r#"{{"type":"text","text":"{note}"}}"#);
            edits.push(Edit { range: part.span.clone(), replacement });
            search.codes.insert(code);
            return;
        }
        for member in part.members() {
            let (key, value) = (member.key.as_str(source), &member.value);
            match key {
                _ if !keys.contains(&key) && !PART_KEYS.contains(&key) => {
                    search.member(source, member, &mut 0, edits);
                }
                "type" if keys != RESOURCE_KEYS => {}
                "data" | "blob" if matches!(value.kind, Kind::String(_)) => {}
                "resource" => self.search_part(value, RESOURCE_KEYS, search, edits),
                "text" | "blob" | "name" | "title" | "description" | "mimeType" | "_meta" => {
                    search.node(source, value, edits);
                }
                // A client checks the form of these, so no marker can stand within them.
                "uri" => self.search_whole(value, r#""about:redacted""#, search, edits),
                "annotations" => self.search_whole(value, "{}", search, edits),
                "icons" => self.search_whole(value, "[]", search, edits),
                "size" => self.search_whole(value, "0", search, edits),
                _ => search.member(source, member, &mut 0, edits),
            }
        }
    }

    /// Replaces all of a value if anything is found in it.
    fn search_whole(
        self,
        value: &'a Node,
        replacement: &str,
        search: &mut Search<'a>,
        edits: &mut Vec<Edit>,
    ) {
        let mut found = Vec::new();
        search.node(self.source, value, &mut found);
        if !found.is_empty() {
            edits.push(Edit { range: value.span.clone(), replacement: replacement.into() });
        }
    }

    fn is_binary(self, part: &Node, keys: &[&str]) -> bool {
        part.members().iter().any(|member| match member.key.as_str(self.source) {
            key if !keys.contains(&key) => false,
            "data" | "blob" => matches!(member.value.kind, Kind::String(_)),
            "resource" => self.is_binary(&member.value, RESOURCE_KEYS),
            _ => false,
        })
    }
}

/// One of a result's `content`.
pub enum Part {
    Text(Value),
    Other(Value),
}

fn type_of<'a>(source: &'a str, part: &'a Node) -> Option<&'a str> {
    part.get(source, "type")?.as_str(source)
}

/// The keys that MCP gives this kind of part. `None` if it is not one of MCP's kinds.
fn keys_of(source: &str, part: &Node) -> Option<&'static [&'static str]> {
    let keys: &[&str] = match type_of(source, part)? {
        "text" => &["text"],
        "image" | "audio" => &["data", "mimeType"],
        "resource" => &["resource"],
        "resource_link" => &["uri", "name", "title", "description", "mimeType", "size", "icons"],
        _ => return None,
    };
    // No part of that kind lacks the first.
    part.get(source, keys[0]).map(|_| keys)
}

fn quoted(node: &Node) -> Option<&Quoted> {
    if let Kind::String(quoted) = &node.kind { Some(quoted) } else { None }
}

fn document(source: &str, text: &Quoted) -> Value {
    text.unescaped.as_ref().map_or_else(|| text.as_str(source).into(), |text| text.to_value())
}

/// Reads the JSON in an envelope's texts that have no escapes, and each `blob` that holds text.
pub fn read_parts(text: &mut Text, values: &mut usize) -> Result<(), Limit> {
    let source = text.source.as_str();
    let contents = text.nodes.iter_mut().flat_map(|root| values_of(source, root, "content"));
    let parts = contents.flat_map(|content| match &mut content.kind {
        Kind::Array(parts) => parts.as_mut_slice(),
        _ => &mut [],
    });
    for part in parts {
        if keys_of(source, part).is_none() {
            continue;
        }
        values_of(source, part, "text").try_for_each(|text| read_text(source, text, values))?;
        if type_of(source, part) != Some("resource") {
            continue;
        }
        for resource in values_of(source, part, "resource") {
            values_of(source, resource, "text")
                .try_for_each(|text| read_text(source, text, values))?;
            values_of(source, resource, "blob")
                .try_for_each(|blob| read_blob(source, blob, values))?;
        }
    }
    Ok(())
}

fn read_text(source: &str, node: &mut Node, values: &mut usize) -> Result<(), Limit> {
    if let Kind::String(Quoted { content, unescaped: unread @ None }) = &mut node.kind
        && let written = &source[content.clone()]
        && written.trim_ascii_start().starts_with(['[', '{'])
    {
        *unread = Some(Box::new(parse(written.into(), values)?));
    }
    Ok(())
}

fn read_blob(source: &str, blob: &mut Node, values: &mut usize) -> Result<(), Limit> {
    let bytes = blob.as_str(source).and_then(|encoded| BASE64.decode(encoded).ok());
    let decoded = bytes.and_then(|bytes| String::from_utf8(bytes).ok());
    // UTF-16 and some PDFs are valid UTF-8, but a search would not find their words.
    if let Some(text) = decoded.filter(|text| !text.contains('\0') && !text.starts_with("%PDF")) {
        blob.kind = Kind::Base64(Box::new(parse(text, values)?));
    }
    Ok(())
}

fn values_of<'a>(
    source: &'a str,
    object: &'a mut Node,
    key: &'a str,
) -> impl Iterator<Item = &'a mut Node> {
    let members = match &mut object.kind {
        Kind::Object(members) => members.as_mut_slice(),
        _ => &mut [],
    };
    let named = members.iter_mut().filter(move |member| member.key.as_str(source) == key);
    named.map(|member| &mut member.value)
}
