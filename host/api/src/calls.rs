//! Asking for a decision, and passing on the result of a call.

use std::time::Duration;

use lockgate_gate::{CallId, Code, Name, Reason, ResultVerdict, Site, json::error_message};
use serde::{Deserialize, Deserializer, Serialize, de::Error as _};
use serde_json::value::RawValue;
use utoipa::ToSchema;

use crate::{
    error::{Error, Result},
    ids::{new_id, system_ms},
};

/// The longest that one request waits for a card.
pub const WAIT_MAX: Duration = Duration::from_secs(3600);

/// A tool call for the gate to decide.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct CallRequest {
    /// Names the call within its run. Sending it again is a retry.
    pub tool_call_id: CallId,
    /// The tool's name in the run's tool set.
    pub tool: String,
    /// The call's arguments, a JSON object. Absent or null means `{}`.
    #[schema(value_type = Option<Object>)]
    pub arguments: Option<Box<RawValue>>,
    /// What the caller saw on the agent's machine: the working `directory`, and the symbolic
    /// `links` on the way to the call's paths, each with its target.
    #[serde(default, deserialize_with = "lockgate_gate::json::optional_object")]
    #[schema(value_type = Option<Object>)]
    pub site: Option<Site>,
    /// The caller will put an ask to the agent's own user. If the run permits that and no group is
    /// named, the answer is then a final `require_approval`, with no card.
    #[serde(default)]
    pub hand_over: bool,
    /// The agent's own words, up to 2 KiB. They decide nothing, and a card shows them as a quotation.
    pub explanation: Option<String>,
    /// The thread that makes the call: `main` by default.
    pub thread: Option<Name>,
    /// The id of the turn that makes it: its thread's latest by default.
    pub turn: Option<u64>,
    /// The agent's conversation, which the judge takes as data. It is never stored.
    #[schema(value_type = Option<Vec<Object>>)]
    pub conversation: Option<Box<RawValue>>,
    /// The caller cannot pass a result through the reader, so a call whose result would be quarantined is denied.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub lacks_reader: bool,
    /// How long to wait for a card. Over HTTP it is in the query.
    #[serde(skip)]
    pub wait: Duration,
}

impl CallRequest {
    /// A call with every default. `arguments` is JSON text.
    pub fn new(tool_call_id: &str, tool: &str, arguments: &str) -> Result<Self> {
        let id = tool_call_id.parse().map_err(|rule| Error::invalid("tool_call_id", rule))?;
        let arguments =
            RawValue::from_string(arguments.into()).map_err(|e| Error::invalid("arguments", e))?;
        Ok(Self::of(id, tool.into(), Some(arguments), None))
    }

    /// An id for a call that came with none.
    pub fn new_id() -> String {
        format!("call_{}", hex::encode(new_id(system_ms())))
    }

    /// A call from parts that are already parsed.
    pub fn of(
        tool_call_id: CallId,
        tool: String,
        arguments: Option<Box<RawValue>>,
        site: Option<Site>,
    ) -> Self {
        Self {
            tool_call_id,
            tool,
            arguments,
            site,
            hand_over: false,
            explanation: None,
            thread: None,
            turn: None,
            conversation: None,
            lacks_reader: false,
            wait: Duration::ZERO,
        }
    }

    /// If the call needs approval or is paused, waits up to this long, an hour at most.
    pub fn waiting(self, wait: Duration) -> Self {
        Self { wait: wait.min(WAIT_MAX), ..self }
    }
}

/// The result of a tool that the caller executed.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ToolResult {
    /// The call's tool, as it was decided.
    pub tool: String,
    /// The call's arguments, as they were decided.
    #[schema(value_type = Option<Object>)]
    pub arguments: Option<Box<RawValue>>,
    /// The call's `site`, as it was decided.
    #[serde(default, deserialize_with = "lockgate_gate::json::optional_object")]
    #[schema(value_type = Option<Object>)]
    pub site: Option<Site>,
    /// What the tool returned, such as an MCP result. A string is text, and any other JSON is kept as it was written.
    #[serde(deserialize_with = "text_or_json")]
    #[schema(value_type = Value)]
    pub result: String,
    /// The tool answered with an error, and so did nothing. A timeout is no such answer.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub failed: bool,
}

impl ToolResult {
    /// The result of a call that had no `site`.
    pub fn new(tool: &str, arguments: Option<Box<RawValue>>, result: &str) -> Self {
        Self { tool: tool.into(), arguments, site: None, result: result.into(), failed: false }
    }

    /// The error that the tool answered a call with, where that had no `site`.
    pub fn failure(tool: &str, arguments: Option<Box<RawValue>>, error: &str) -> Self {
        Self { failed: true, ..Self::new(tool, arguments, error) }
    }
}

fn text_or_json<'de, D: Deserializer<'de>>(field: D) -> Result<String, D::Error> {
    let json = Box::<RawValue>::deserialize(field)?;
    if !json.get().starts_with('"') {
        return Ok(Box::<str>::from(json).into());
    }
    serde_json::from_str(json.get()).map_err(|error| D::Error::custom(error_message(&error)))
}

/// What the agent may be told of a tool's result.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct ResultForAgent {
    /// The result with its redactions, or the reader's extract of that, or a notice that it is withheld.
    pub text: String,
    /// Whether `text` is the reader's extract.
    pub quarantined: bool,
    /// What the run's policies made of the result.
    #[serde(default)]
    pub verdict: ResultVerdict,
    /// Why it is withheld.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
    /// The codes of the redactions that found something, or of each reason to withhold it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub codes: Vec<Code>,
}

impl ResultForAgent {
    #[doc(hidden)]
    pub fn new(text: String, quarantined: bool) -> Self {
        Self { text, quarantined, verdict: ResultVerdict::Pass, reason: None, codes: Vec::new() }
    }
}
