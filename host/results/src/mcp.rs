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
    parse::{TooDeep, parse},
    search::Search,
    text::{Kind, Node, Text},
};

const KEYS: [&str; 5] = ["content", "structuredContent", "isError", "_meta", "resultType"];
const PART_TYPES: [&str; 5] = ["text", "image", "audio", "resource", "resource_link"];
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
        let is_part = |part: &Node| type_of(source, part).is_some();
        let has_parts = root.get(source, "content").map(|content| {
            matches!(content.kind, Kind::Array(_)) && content.items().iter().all(is_part)
        });
        // Other JSON has `content` too, such as a chat's message, but then it has more keys.
        let has_own_keys = has("isError")
            || has("structuredContent")
            || root.members().iter().all(|member| KEYS.contains(&member.key.as_str(source)));
        (has_parts.unwrap_or(has("structuredContent")) && has_own_keys)
            .then_some(Self { source, root })
    }

    pub fn is_error(self) -> bool {
        let flag = self.root.get(self.source, "isError");
        flag.is_some_and(|flag| matches!(flag.kind, Kind::Bool(true)))
    }

    pub fn structured_content(self) -> Option<Value> {
        let node = self.root.get(self.source, "structuredContent")?;
        Some(node.to_value(self.source)).filter(|value| !value.is_null())
    }

    /// Each part's text as JSON or as a string. A part with no text is described by its own members.
    pub fn parts(self) -> impl Iterator<Item = Part> {
        let source = self.source;
        let parts = self.root.get(source, "content").into_iter().flat_map(Node::items);
        parts.map(move |part| {
            let holder = part.get(source, "resource").unwrap_or(part);
            let text = holder.get(source, "text").and_then(|text| text.as_str(source));
            match (text, holder.get(source, "blob").map(|blob| &blob.kind)) {
                (Some(text), _) => Part::Text(
                    parse(text.into()).map_or_else(|TooDeep| text.into(), |text| text.to_value()),
                ),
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
                    value.items().iter().for_each(|part| self.search_part(part, search, edits));
                }
                "resultType" if value.as_str(source) == Some("complete") => {}
                key if KEYS.contains(&key) => search.node(source, value, edits),
                _ => search.member(source, member, &mut 0, edits),
            }
        }
    }

    /// Searches one of `content`, or the resource that it embeds.
    fn search_part(self, part: &'a Node, search: &mut Search<'a>, edits: &mut Vec<Edit>) {
        let source = self.source;
        if !matches!(part.kind, Kind::Object(_)) {
            return search.node(source, part, edits);
        }
        if let Some(code) = search.code_for_everything()
            && search.is_redacting
            && self.is_binary(part)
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
                "type" if value.as_str(source).is_some_and(|own| PART_TYPES.contains(&own)) => {}
                "data" | "blob" if matches!(value.kind, Kind::String(_)) => {}
                "resource" => self.search_part(value, search, edits),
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

    fn is_binary(self, part: &Node) -> bool {
        part.members().iter().any(|member| match member.key.as_str(self.source) {
            "data" | "blob" => matches!(member.value.kind, Kind::String(_)),
            "resource" => self.is_binary(&member.value),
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

/// Decodes each embedded resource of an envelope whose `blob` holds text.
pub fn decode_blobs(text: &mut Text) -> Result<(), TooDeep> {
    let source = text.source.as_str();
    let contents = text.nodes.iter_mut().flat_map(|root| values_of(source, root, "content"));
    let parts = contents.flat_map(|content| match &mut content.kind {
        Kind::Array(parts) => parts.as_mut_slice(),
        _ => &mut [],
    });
    let resources = parts.flat_map(|part| values_of(source, part, "resource"));
    for blob in resources.flat_map(|resource| values_of(source, resource, "blob")) {
        let bytes = blob.as_str(source).and_then(|encoded| BASE64.decode(encoded).ok());
        let decoded = bytes.and_then(|bytes| String::from_utf8(bytes).ok());
        // UTF-16 and some PDFs are valid UTF-8, but a search would not find their words.
        if let Some(text) = decoded.filter(|text| !text.contains('\0') && !text.starts_with("%PDF"))
        {
            blob.kind = Kind::Base64(Box::new(parse(text)?));
        }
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
