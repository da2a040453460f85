//! The broker's time limits.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct BrokerLimits {
    /// A server's tools are listed again before a call, if the last list is this old.
    pub tools_age_seconds: u32,
    /// A tool that has not answered by then leaves its call ambiguous.
    pub tool_seconds: u32,
    /// For a model's whole answer, or a whole git response.
    pub stream_seconds: u32,
}

impl Default for BrokerLimits {
    fn default() -> Self {
        Self { tools_age_seconds: 30, tool_seconds: 300, stream_seconds: 1800 }
    }
}
