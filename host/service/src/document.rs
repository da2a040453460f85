//! Reads a document that a user wrote in JSON or YAML.

use lockgate_gate::json;
use serde::de::DeserializeOwned;

/// An error starts with `line N: `, or else with the path of the field.
pub fn read_document<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    let text = json::without_bom(text);
    // Not all JSON is YAML: it may be indented with tabs.
    let document =
        json::parse(text, usize::MAX).or_else(|_| lockgate_yaml::parse(text.as_bytes())?.json())?;
    serde_path_to_error::deserialize(document)
        .map_err(|error| format!("{:.1000}", error.to_string()))
}
