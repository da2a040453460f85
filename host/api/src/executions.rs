//! Deciding and executing a call in one step.

use std::time::Duration;

use lockgate_gate::{CallId, Digest, ExecutionStatus, Name, Site};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;

use crate::calls::WAIT_MAX;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ExecutionRequest {
    /// Sending it again is a retry. Without one, an identical call is taken for a retry until its
    /// outcome has been collected.
    pub tool_call_id: Option<CallId>,
    pub tool: String,
    #[schema(value_type = Option<Object>)]
    pub arguments: Option<Box<RawValue>>,
    /// As for a call that is only decided.
    #[serde(default, deserialize_with = "lockgate_gate::json::optional_object")]
    #[schema(value_type = Option<Object>)]
    pub site: Option<Site>,
    /// The caller will execute a tool that is not brokered, if the answer says `claimed`.
    #[serde(default)]
    pub claim: bool,
    /// Picked at random for one attempt to execute. Its retry is `claimed` again, if an answer was lost.
    pub claim_key: Option<Name>,
    /// How the tool's sandbox server has changed, if the caller has seen that. It denies the call.
    pub drift: Option<String>,
    /// This field and those after it mean what they do in a call that is only decided.
    pub explanation: Option<String>,
    pub thread: Option<Name>,
    pub turn: Option<u64>,
    #[schema(value_type = Option<Vec<Object>>)]
    pub conversation: Option<Box<RawValue>>,
    #[serde(skip)]
    pub wait: Duration,
}

impl ExecutionRequest {
    pub fn new(tool: &str, arguments: Box<RawValue>) -> Self {
        Self {
            tool_call_id: None,
            tool: tool.into(),
            arguments: Some(arguments),
            site: None,
            claim: false,
            drift: None,
            explanation: None,
            claim_key: None,
            thread: None,
            turn: None,
            conversation: None,
            wait: Duration::ZERO,
        }
    }

    /// If the call needs approval or is paused, waits up to this long, an hour at most.
    pub fn waiting(self, wait: Duration) -> Self {
        Self { wait: wait.min(WAIT_MAX), ..self }
    }
}

/// How a claimed execution ended.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ExecutionReport {
    /// `succeeded`, `failed`, `not_sent` or `ambiguous`.
    pub execution: ExecutionStatus,
    /// The SHA-256 of the result's text.
    pub result_digest: Option<Digest>,
    /// The agent had stopped waiting, so an identical call is its retry.
    #[serde(default)]
    pub uncollected: bool,
    /// It failed in a way that does not show that the tool did nothing, so no counter is given back.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub may_have_run: bool,
}

impl ExecutionReport {
    pub fn new(execution: ExecutionStatus, result: Option<&str>) -> Self {
        Self {
            execution,
            result_digest: result.map(Digest::of),
            uncollected: false,
            may_have_run: false,
        }
    }
}
