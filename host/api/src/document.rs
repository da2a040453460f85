//! Reads a document that a user wrote in JSON or YAML.

use lockgate_gate::json;
use serde::de::DeserializeOwned;

/// Reads JSON or YAML. An error starts with `line N: `, or else with the path of the field.
pub fn read_document<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    // Not all JSON is YAML: it may be indented with tabs.
    let document = json::parse(text, usize::MAX).or_else(|_| lockgate_yaml::parse(text)?.json());
    let comment = || text.lines().position(|line| line.trim_start().starts_with("//"));
    let document = match document {
        Ok(document) if document.is_object() => document,
        // Any other error would quote the whole file, which may hold a secret.
        other => {
            let of_comment = comment().map(|index| {
                format!("line {}: a comment starts with `#`, and not `//`", index + 1)
            });
            return Err(of_comment.or(other.err()).unwrap_or("line 1: expected a mapping".into()));
        }
    };
    serde_path_to_error::deserialize(document)
        .map_err(|error| format!("{:.1000}", error.to_string()))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_file_that_is_no_mapping_is_not_quoted() {
        for (text, expected) in [
            (
                "// servers\n{\"token\":\"secret\"}",
                "line 1: a comment starts with `#`, and not `//`",
            ),
            ("secret", "line 1: expected a mapping"),
        ] {
            assert_eq!(super::read_document::<serde_json::Value>(text).unwrap_err(), expected);
        }
    }
}
