//! The part of a result that its tool wrote itself, in which a field can be trusted.

use std::borrow::Cow;

use lockgate_results::Returned;
use serde_json::Value;

use crate::walk;

/// The roots that a trusted path may start at. Of an MCP result that is the structured content, or else
/// its only text part. Any other part may be an attachment or the body of a mail, in which an outsider
/// can write JSON with whatever fields they like.
pub fn roots(result: &Returned) -> Vec<Cow<'_, Value>> {
    if !result.is_mcp() {
        return vec![Cow::Borrowed(result.value())];
    }
    let Some(mut envelope) = walk::document_in(result.text()) else { return Vec::new() };
    let roots = match envelope.get_mut("structuredContent").map(Value::take) {
        None | Some(Value::Null) => {
            Vec::from_iter(only_text(&envelope).map(walk::text_or_document))
        }
        Some(structured) => wrapped(&structured).into_iter().chain([structured]).collect(),
    };
    roots.into_iter().map(Cow::Owned).collect()
}

fn only_text(envelope: &Value) -> Option<&str> {
    let mut texts = envelope["content"].as_array()?.iter().filter(|part| part["type"] == "text");
    texts.next().filter(|_| texts.next().is_none())?["text"].as_str()
}

/// FastMCP puts what a tool returns in `{"result": …}`, unless that is an object.
fn wrapped(structured: &Value) -> Option<Value> {
    let inner = structured.as_object().filter(|members| members.len() == 1)?.get("result")?;
    Some(inner.as_str().map_or_else(|| inner.clone(), walk::text_or_document))
}
