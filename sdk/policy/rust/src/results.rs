//! Screening what a tool returned, before the agent sees it.

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{Context, Reason, Result, context::Host, mismatch};

/// A policy's answer about a result.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ResultVerdict {
    /// The agent may see it, with each redaction that was asked for.
    Pass,
    /// The agent sees the reason instead, so the reason should not quote the result.
    Withhold(Reason),
}

/// What to find in a result: a field, a pattern, a detector, or either of those within a field.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Selector {
    /// Keys joined by dots, found at any depth. `*` stands for any key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub field: Option<String>,
    /// A regular expression.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pattern: Option<String>,
    /// `card_number`, `iban` or `credential`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detector: Option<String>,
}

impl ResultVerdict {
    /// `code` reaches the ledger, and `message` the agent.
    pub fn withhold(code: &'static str, message: impl Into<String>) -> Self {
        Self::Withhold(Reason::new(code, message))
    }

    /// The reason's code, if the result is withheld.
    pub fn code(&self) -> Option<&'static str> {
        match self {
            Self::Pass => None,
            Self::Withhold(reason) => Some(reason.code),
        }
    }
}

impl Selector {
    /// Finds the whole value of a field, at any depth.
    pub fn field(path: impl Into<String>) -> Self {
        Self::default().within(path)
    }

    /// Finds each match of a regular expression.
    pub fn pattern(pattern: impl Into<String>) -> Self {
        Self { pattern: Some(pattern.into()), ..Self::default() }
    }

    /// Finds what a built-in detector does: `card_number`, `iban` or `credential`.
    pub fn detector(name: impl Into<String>) -> Self {
        Self { detector: Some(name.into()), ..Self::default() }
    }

    /// Looks for the pattern or detector only within a field.
    pub fn within(self, path: impl Into<String>) -> Self {
        Self { field: Some(path.into()), ..self }
    }
}

/// These are for screening a result, and fail a policy that is evaluating a call.
impl Context<'_> {
    /// What the tool returned, as any type that serde can read. Name only the fields that you need.
    pub fn result<T: DeserializeOwned>(&self) -> Result<T> {
        let json = self.result_json();
        serde_json::from_str(&json).map_err(|error| {
            format!("cannot read the result: {}", mismatch::explain(json.as_bytes(), &error)).into()
        })
    }

    /// What the tool returned, as JSON. Text that holds a JSON object or array is given as that. Of
    /// an MCP result it is the structured content, or else its one part, or else all its parts.
    pub fn result_json(&self) -> String {
        self.0.result_value()
    }

    /// Whether the result is an error.
    pub fn result_failed(&self) -> bool {
        self.0.result_failed()
    }

    /// How often a selector finds something in the result.
    pub fn count_in_result(&self, selector: &Selector) -> u32 {
        self.0.count_in_result(selector)
    }

    /// Has all that a selector finds replaced, if the result is passed. `code` is 1 to 64 of
    /// `a-z0-9_.-`. It reaches the ledger, so it must not come from the result.
    pub fn redact(&mut self, selector: &Selector, code: &str) {
        self.0.redact(selector, code);
    }
}
