use serde::Deserialize;

use crate::{Result, mismatch};

/// A tool call that has passed every native stage, its tool's schema included.
#[derive(Clone, Debug)]
pub struct Call {
    pub(crate) tool: String,
    pub(crate) arguments: String,
}

impl Call {
    pub fn tool(&self) -> &str {
        &self.tool
    }

    /// The arguments, as any type that serde can read. Name only the fields that you need.
    pub fn arguments<'a, T: Deserialize<'a>>(&'a self) -> Result<T> {
        serde_json::from_str(&self.arguments).map_err(|error| {
            let problem = mismatch::explain(self.arguments.as_bytes(), &error);
            format!("cannot read the arguments of `{}`: {problem}", self.tool).into()
        })
    }

    /// The arguments as JSON text, with sorted keys and exact numbers.
    pub fn arguments_json(&self) -> &str {
        &self.arguments
    }
}
