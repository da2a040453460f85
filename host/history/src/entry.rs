//! One addition to a run's history, in the form in which it is stored.

use lockgate_gate::{CallId, Declaration, FieldPath, Verdict};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Entry {
    /// The user's own words.
    Intent {
        text: String,
    },
    Call(CallEntry),
    Result(ResultEntry),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CallEntry {
    pub(crate) id: CallId,
    pub(crate) tool: String,
    /// As JSON.
    pub(crate) arguments: String,
    pub(crate) verdict: Verdict,
    pub(crate) declared: Declared,
    pub(crate) at_ms: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ResultEntry {
    pub(crate) call: CallId,
    pub(crate) shown: Option<String>,
    pub(crate) failed: bool,
    pub(crate) is_vouched: bool,
}

/// The parts of a tool's declaration that say how its calls and results count.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Declared {
    pub read_only: bool,
    pub trusted_output: bool,
    pub trusted_fields: Vec<FieldPath>,
    pub private_fields: Vec<FieldPath>,
}

impl Entry {
    /// A call's verdict. A call whose card is approved gets a second entry, with the same id.
    pub fn call(
        id: &CallId,
        tool: &str,
        arguments: &str,
        verdict: Verdict,
        declaration: &Declaration,
        at_ms: u64,
    ) -> Self {
        let declared = Declared {
            read_only: declaration.read_only,
            trusted_output: declaration.trusted_output,
            trusted_fields: declaration.trusted_fields.clone(),
            private_fields: declaration.private_fields.clone(),
        };
        let (id, tool, arguments) = (id.clone(), tool.into(), arguments.into());
        Self::Call(CallEntry { id, tool, arguments, verdict, declared, at_ms })
    }

    /// What the agent was shown of a call's result, or `None` if it was withheld. A result that nobody
    /// vouches for may be the agent's own invention, so it counts only as untrusted text.
    pub fn result(call: &CallId, shown: Option<&str>, failed: bool, is_vouched: bool) -> Self {
        let (call, shown) = (call.clone(), shown.map(Into::into));
        Self::Result(ResultEntry { call, shown, failed, is_vouched })
    }
}
