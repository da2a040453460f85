//! The part of a result that its tool wrote itself, in which a field can be trusted.

use std::borrow::Cow;

use lockgate_results::Returned;
use serde_json::Value;

use crate::walk;

/// Of an MCP result it is the structured content, or else its only text part. Any other part may be an
/// attachment or the body of a mail, in which an outsider can write JSON with whatever fields they like.
pub fn of(result: &Returned) -> Option<Cow<'_, Value>> {
    let envelope = result.is_mcp().then(|| walk::document_in(result.text()));
    let Some(envelope) = envelope else { return Some(Cow::Borrowed(result.value())) };
    let envelope = envelope?;
    if !envelope["structuredContent"].is_null() {
        return Some(Cow::Borrowed(result.value()));
    }
    let mut texts = envelope["content"].as_array()?.iter().filter(|part| part["type"] == "text");
    let only = texts.next().filter(|_| texts.next().is_none())?;
    Some(Cow::Owned(walk::text_or_document(only["text"].as_str()?)))
}
