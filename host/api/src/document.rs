//! Reads a document that a user wrote in JSON or YAML.

use lockgate_gate::json;
use serde::de::DeserializeOwned;

use crate::Error;

/// Why a document cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum DocumentError {
    #[error(transparent)]
    AtLine(#[from] lockgate_yaml::Error),
    /// The text starts with the path of the field.
    #[error("{0}")]
    InField(String),
    #[error("past the size limit of {bytes_max} bytes")]
    TooLarge { bytes_max: usize },
}

impl From<DocumentError> for Error {
    fn from(error: DocumentError) -> Self {
        let message = error.to_string();
        match error {
            DocumentError::TooLarge { .. } => Self::TooLarge(message.into()),
            DocumentError::AtLine(_) | DocumentError::InField(_) => Self::Invalid(message.into()),
        }
    }
}

/// Reads JSON or YAML.
pub fn read_document<T: DeserializeOwned>(text: &str) -> Result<T, DocumentError> {
    // Not all JSON is YAML: it may be indented with tabs.
    let document = json::parse(text, usize::MAX).or_else(|_| lockgate_yaml::parse(text)?.json());
    let comment = || text.lines().position(|line| line.trim_start().starts_with("//"));
    let document = match document {
        Ok(document) if document.is_object() => document,
        // Any other error would quote the whole file, which may hold a secret.
        other => {
            let of_comment = comment().map(|index| {
                lockgate_yaml::Error::new(index + 1, "a comment starts with `#`, and not `//`")
            });
            let no_mapping = || lockgate_yaml::Error::new(1, "expected a mapping");
            return Err(of_comment.or(other.err()).unwrap_or_else(no_mapping).into());
        }
    };
    serde_path_to_error::deserialize(document)
        .map_err(|error| DocumentError::InField(format!("{:.1000}", error.to_string())))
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
            let error = super::read_document::<serde_json::Value>(text).unwrap_err();
            assert_eq!(error.to_string(), expected);
        }
    }
}
