//! What a tool returned, as policies read it.

use std::sync::OnceLock;

use lockgate_gate::Code;
use serde_json::Value;

use crate::{
    edit::{self, Edit},
    mcp::{self, Envelope, Part},
    parse::{Limit, parse},
    search::Search,
    selector::Selector,
    text::Text,
};

/// A tool's result: any text, JSON, or an MCP `CallToolResult`.
#[derive(Debug)]
pub struct Returned {
    text: Text,
    failed: bool,
    unread: Option<Unread>,
    /// Most policies only name what to redact, so these are built when they are first asked for.
    values: OnceLock<Values>,
}

/// Why a result cannot be searched.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Unread {
    TooLarge { bytes_max: usize },
    Past(Limit),
}

#[derive(Debug)]
struct Values {
    documents: Vec<Value>,
    /// Absent if it is the first of the documents.
    value: Option<Value>,
}

impl Returned {
    /// An MCP result is known by its shape, and has also failed if it says so.
    pub fn new(text: &str, failed: bool) -> Self {
        Self::within(text.into(), failed, usize::MAX)
    }

    /// As [`Returned::new`], but a text of more than `bytes_max` is not read.
    pub fn within(text: String, failed: bool, bytes_max: usize) -> Self {
        let unread = |source, why| Self {
            text: Text { source, nodes: Vec::new(), is_json: false },
            failed,
            unread: Some(why),
            values: OnceLock::new(),
        };
        if text.len() > bytes_max {
            return unread(text, Unread::TooLarge { bytes_max });
        }
        let mut values = 0;
        let parsed = parse(text.clone(), &mut values).and_then(|mut text| {
            if Envelope::of(&text).is_some() {
                mcp::read_parts(&mut text, &mut values)?;
            }
            Ok(text)
        });
        let text = match parsed {
            Ok(parsed) => parsed,
            Err(limit) => return unread(text, Unread::Past(limit)),
        };
        let failed = failed || Envelope::of(&text).is_some_and(Envelope::is_error);
        Self { text, failed, unread: None, values: OnceLock::new() }
    }

    pub fn text(&self) -> &str {
        &self.text.source
    }

    pub fn failed(&self) -> bool {
        self.failed
    }

    /// Whether it has the shape of an MCP `CallToolResult`.
    pub fn is_mcp(&self) -> bool {
        Envelope::of(&self.text).is_some()
    }

    /// Text that holds a JSON object or array is given as that, and other text as a string. Of an MCP
    /// result it is the structured content, or else its one part, or else the list of its parts.
    /// Structured content that only wraps what the parts hold, as `{"result": …}`, is given unwrapped.
    pub fn value(&self) -> &Value {
        let Values { documents, value } = self.values();
        value.as_ref().or(documents.first()).unwrap_or(&Value::Null)
    }

    /// The structured content and each part that has text, or the result itself if it is not MCP's.
    pub fn documents(&self) -> impl Iterator<Item = &Value> {
        self.values().documents.iter()
    }

    /// How often the selector finds something. It finds nothing in a binary part.
    pub fn count(&self, selector: &Selector) -> u32 {
        let code = Code::constant("counted");
        let found = self.edits(&mut Search::new([(selector, &code)]));
        found.len().try_into().unwrap_or(u32::MAX)
    }

    /// Whether it is past the size that it was to be read within. No policy is asked about such a result.
    pub fn is_too_large(&self) -> bool {
        matches!(self.unread, Some(Unread::TooLarge { .. }))
    }

    pub(crate) fn unread(&self) -> Option<Unread> {
        self.unread
    }

    /// The merged edits that hide what the search finds.
    pub(crate) fn edits<'a>(&'a self, search: &mut Search<'a>) -> Vec<Edit> {
        let Some(envelope) = Envelope::of(&self.text) else { return search.text(&self.text) };
        let mut edits = Vec::new();
        envelope.search(search, &mut edits);
        edit::merge(&mut edits);
        edits
    }

    fn values(&self) -> &Values {
        self.values.get_or_init(|| {
            let Some(envelope) = Envelope::of(&self.text) else {
                return Values { documents: vec![self.text.to_value()], value: None };
            };
            let mut documents = Vec::from_iter(envelope.structured_content());
            let parts: Vec<_> = envelope.parts().collect();
            let value = match parts.as_slice() {
                _ if !documents.is_empty() => envelope.unwrapped(),
                [Part::Text(_)] => None,
                [Part::Other(only)] => Some(only.clone()),
                all => Some(
                    all.iter().map(|(Part::Text(each) | Part::Other(each))| each.clone()).collect(),
                ),
            };
            documents.extend(parts.into_iter().filter_map(|part| match part {
                Part::Text(document) => Some(document),
                Part::Other(_) => None,
            }));
            Values { documents, value }
        })
    }
}
