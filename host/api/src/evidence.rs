//! What is kept of a call beside the ledger, for auditors and backtests.

use std::collections::BTreeMap;

use lockgate_gate::{
    Answer, ApprovalId, Ask, Call, CallId, Code, Digest, FrozenRun, Observed, Provenance, Reading,
    Reason, ResultVerdict, RunState, Site, Source, TurnRef, Verdict, permissions::Reach,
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
    /// What the tool returned, if policies screened it or the run keeps history.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Object>)]
    pub result: Option<ResultRecord>,
}

impl Evidence {
    pub fn of(call: &Call, explanation: Option<String>) -> Result<Self> {
        Ok(Self {
            tool: call.tool.clone(),
            arguments: call.arguments.raw().to_owned(),
            site: call.site.clone(),
            explanation,
            turn: TurnRef::default(),
            salt: Salt::from_random(rand::random()),
            evaluations: Vec::new(),
            approver_message: None,
            result: None,
        })
    }

    /// Appends this evidence to `json`, with `next` as its last evaluation. It returns the salted digest
    /// of `next` as it stands there, so that `next` is serialised only once.
    #[doc(hidden)]
    pub fn write_with(&self, next: &EvaluationRecord, json: &mut Vec<u8>) -> Result<Digest> {
        const END: &[u8] = b"]}";
        serde_json::to_writer(&mut *json, self).map_err(Error::damaged)?;
        // The fields after `evaluations` are absent until the call has its final decision.
        if !json.ends_with(END) {
            return Err(Error::damaged("a call that is decided was evaluated again"));
        }
        json.truncate(json.len() - END.len());
        if !self.evaluations.is_empty() {
            json.push(b',');
        }
        let start = json.len();
        serde_json::to_writer(&mut *json, next).map_err(Error::damaged)?;
        let digest = self.salt.digest(str::from_utf8(&json[start..]).map_err(Error::damaged)?);
        json.extend_from_slice(END);
        Ok(digest)
    }

    /// What each card of this call has asked, oldest first.
    pub fn cards(&self) -> impl Iterator<Item = &(ApprovalId, Vec<Ask>)> {
        self.evaluations.iter().filter_map(|evaluation| evaluation.card.as_ref())
    }

    /// The origins that policies were told in the pass that opened a card.
    pub fn origins_of(&self, card: &ApprovalId) -> Vec<Provenance> {
        let opened =
            |pass: &&EvaluationRecord| pass.card.as_ref().is_some_and(|(id, _)| id == card);
        Provenance::all_in(self.evaluations.iter().filter(opened).flat_map(|pass| &pass.answers))
    }

    pub fn asks_of(&self, card: &ApprovalId) -> Option<Vec<Ask>> {
        self.cards().find(|(id, _)| id == card).map(|(_, asks)| asks.clone())
    }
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

/// A result, and all that its screening read. What the agent was shown follows from these.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ResultRecord {
    /// Before any redaction. Absent if it was past the size limit.
    pub text: Option<String>,
    pub failed: bool,
    /// If not, the agent may have made it up.
    pub is_vouched: bool,
    pub now_ms: u64,
    #[serde(default, skip_serializing_if = "Observed::is_empty")]
    pub observed: Observed,
    /// One for each policy that screens the tool's results.
    pub answers: Vec<Answer>,
    /// What a policy was told that the call touches.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub facts: Option<Box<RawValue>>,
    pub verdict: ResultVerdict,
    /// Why it was withheld.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub codes: Vec<Code>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct RecordedQuery {
    /// Only the calls made at this time or later, however old their runs are.
    pub from_ms: Option<u64>,
    /// The `next` of the page before.
    pub after: Option<String>,
    /// Also what it takes to rebuild each run's history: its intent, and its calls before `from_ms`.
    #[serde(default)]
    pub with_history: bool,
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
    /// What happened between and after those calls, in the order of the ledger.
    #[serde(default)]
    pub events: Vec<RecordedEvent>,
    /// Whether the run kept its history. If not, a call with no result may have had one.
    #[serde(default)]
    pub keeps_history: bool,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct RecordedEvent {
    pub seq: u64,
    pub kind: RecordedEventKind,
    /// Null for intent.
    pub tool_call_id: Option<CallId>,
    /// The user's words, for intent that has not been erased.
    pub text: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum RecordedEventKind {
    Intent,
    /// The call's card was approved, and the call went through the gate again.
    Approved,
    /// The call's result came.
    Screened,
    /// What the call had added to counters was given back.
    GivenBack,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct RecordedCall {
    pub tool_call_id: CallId,
    /// The `seq` of its `tool.requested` event.
    #[serde(default)]
    pub seq: u64,
    /// It was made before `from_ms`, and is here only for its run's history.
    #[serde(default)]
    pub is_earlier: bool,
    /// Null if it was erased, or never kept.
    #[schema(value_type = Option<Evidence>)]
    pub evidence: Option<Box<RawValue>>,
}

#[cfg(test)]
mod tests {
    use lockgate_gate::{Arguments, Limits};
    use serde_json::json;

    use super::*;

    #[test]
    fn evidence_written_with_an_evaluation_is_as_if_it_held_it() {
        let arguments = Arguments::parse(Some(r#"{"a": ["]}"]}"#), &Limits::default()).unwrap();
        let call = Call { id: "c".parse().unwrap(), tool: "t".into(), arguments, site: None };
        let mut evidence = Evidence::of(&call, Some("why".into())).unwrap();
        let next = json!({
            "now_ms": 1, "state": RunState::default(), "answers": [], "verdict": "allow",
            "source": "policy", "reason": {"code": "allowed", "message": "é"},
        });
        let next: EvaluationRecord = serde_json::from_str(&next.to_string()).unwrap();
        for _ in 0..3 {
            let mut json = b"head".to_vec();
            let digest = evidence.write_with(&next, &mut json).unwrap();
            evidence.evaluations.push(next.clone());
            assert_eq!(json[4..], serde_json::to_vec(&evidence).unwrap());
            assert_eq!(digest, evidence.salt.digest(&serde_json::to_string(&next).unwrap()));
        }
        evidence.approver_message = Some("]}".into());
        assert!(evidence.write_with(&next, &mut Vec::new()).is_err());
    }
}
