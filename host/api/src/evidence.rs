//! What is kept of a call beside the ledger, for auditors and backtests.

use std::collections::BTreeMap;

use lockgate_gate::{
    Answer, ApprovalId, Ask, Call, CallId, Digest, FrozenRun, Observed, Reading, Reason, RunState,
    Site, Source, TurnRef, Verdict, permissions::Reach,
};
use lockgate_ledger::Salt;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::{IntoParams, ToSchema};

use crate::error::{Error, Result};

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Evidence {
    pub tool: String,
    /// Any JSON, since a call that the schema denied is here too.
    #[schema(value_type = Value)]
    pub arguments: Box<RawValue>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Object>)]
    pub site: Option<Site>,
    /// Why the agent says that it makes the call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub explanation: Option<String>,
    #[serde(default, skip_serializing_if = "TurnRef::is_default")]
    pub turn: TurnRef,
    /// With the arguments, this gives the digest in `tool.requested`.
    #[schema(value_type = String)]
    pub salt: Salt,
    /// One for each pass through the gate.
    #[schema(value_type = Vec<Object>)]
    pub evaluations: Vec<EvaluationRecord>,
    /// What an approver who denied the call told the agent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approver_message: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EvaluationRecord {
    pub now_ms: u64,
    /// What stage 1 read. The commit found that the stored state gave the same answer.
    pub state: RunState,
    #[serde(default, skip_serializing_if = "Observed::is_empty")]
    pub observed: Observed,
    pub answers: Vec<Answer>,
    /// What the tier or a policy was told that the call touches.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub facts: Option<Box<RawValue>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reading: Option<Reading>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reach: Option<Reach>,
    pub verdict: Verdict,
    pub source: Source,
    pub reason: Reason,
    /// The card that this pass opened, and what it asks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub card: Option<(ApprovalId, Vec<Ask>)>,
    /// The asks that this pass handed over, of those that can be remembered.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub handed_over: Vec<Ask>,
}

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct RecordedQuery {
    /// Only the calls made at this time or later, however old their runs are.
    pub from_ms: Option<u64>,
    /// The `next` of the page before.
    pub after: Option<String>,
}

#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct RecordedPage {
    /// Oldest first. A run can go on in the next page.
    pub runs: Vec<RecordedRun>,
    /// These runs' tools, by digest.
    #[schema(value_type = Object)]
    pub tool_sets: BTreeMap<Digest, Box<RawValue>>,
    pub next: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct RecordedRun {
    pub run: FrozenRun,
    /// In the order of the ledger.
    pub calls: Vec<RecordedCall>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct RecordedCall {
    pub tool_call_id: CallId,
    /// Null if it was erased, or never kept.
    #[schema(value_type = Option<Evidence>)]
    pub evidence: Option<Box<RawValue>>,
}

impl Evidence {
    pub fn of(call: &Call, explanation: Option<String>) -> Result<Self> {
        Ok(Self {
            tool: call.tool.clone(),
            arguments: RawValue::from_string(call.arguments.text().into())
                .map_err(Error::damaged)?,
            site: call.site.clone(),
            explanation,
            turn: TurnRef::default(),
            salt: Salt::from_random(rand::random()),
            evaluations: Vec::new(),
            approver_message: None,
        })
    }

    /// What each card of this call has asked, oldest first.
    pub fn cards(&self) -> impl Iterator<Item = &(ApprovalId, Vec<Ask>)> {
        self.evaluations.iter().filter_map(|evaluation| evaluation.card.as_ref())
    }

    pub fn asks_of(&self, card: &ApprovalId) -> Option<Vec<Ask>> {
        self.cards().find(|(id, _)| id == card).map(|(_, asks)| asks.clone())
    }
}
