//! The values that a field has in a result, found just as a redaction would find them.

use lockgate_gate::{Code, FieldPath};

use crate::{Returned, Selector, search::Search};

/// Each text and number at or beneath the path. The path of the whole result finds none.
pub fn field_values(result: &Returned, path: &FieldPath) -> Vec<String> {
    let json = serde_json::json!({"field": path}).to_string();
    let Ok(selector) = Selector::parse(&json) else { return Vec::new() };
    let code = Code::constant("found");
    let mut search = Search::new([(&selector, &code)]);
    result.edits(&mut search);
    search.values.iter().map(|(value, _)| value.to_string()).collect()
}
