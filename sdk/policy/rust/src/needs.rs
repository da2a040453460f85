use serde::{Deserialize, Serialize};

use crate::Selector;

/// What a policy reads besides the call. A run pays only for what its policies need.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Needs {
    /// Whether it asks about earlier calls, origins or private values.
    pub history: bool,
    /// The tools whose results it screens. A final `*` stands for any ending.
    pub results: Vec<String>,
    /// The tables that it is known to read. One that the bundle does not declare refuses it.
    pub tables: Vec<String>,
    /// The selectors that it is known to use. A wrong one refuses the bundle.
    pub selectors: Vec<Selector>,
}

/// Whether a tool's name is `pattern`, or begins as one that ends in `*`.
pub(crate) fn covers(pattern: &str, tool: &str) -> bool {
    pattern.strip_suffix('*').map_or(pattern == tool, |start| tool.starts_with(start))
}
