//! What the ledger may not hold, sealed beside it: arguments, messages, and each input read.

use lockgate_gate::{
    Answer, ApprovalId, Ask, Call, CallId, Digest, Observed, Reading, Reason, RunId, RunState,
    Site, Source, TurnRef, Verdict, permissions::Reach,
};
use lockgate_ledger::Salt;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;

use crate::{
    Caller, Error, Lockgate, Result,
    access::Action,
    keys::{Key, Keys},
};

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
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
#[non_exhaustive]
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

/// Derived from a call's whole content. A retry brings the content, and so can be given the same
/// message again even when no evidence is kept.
pub(crate) struct ContentKey([u8; 32]);

impl Evidence {
    pub(crate) fn of(call: &Call, explanation: Option<String>) -> Result<Self> {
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

    pub(crate) fn seal(&self, keys: &Keys, run: &RunId, call: &CallId) -> Result<Vec<u8>> {
        keys.seal(&place(run, call), &serde_json::to_vec(self).map_err(Error::damaged)?)
    }

    /// What each card of this call has asked, oldest first.
    pub(crate) fn cards(&self) -> impl Iterator<Item = &(ApprovalId, Vec<Ask>)> {
        self.evaluations.iter().filter_map(|evaluation| evaluation.card.as_ref())
    }

    pub(crate) fn asks_of(&self, card: &ApprovalId) -> Option<Vec<Ask>> {
        self.cards().find(|(id, _)| id == card).map(|(_, asks)| asks.clone())
    }

    pub(crate) fn content_key(&self, keys: &Keys, run: &RunId, call: &CallId) -> ContentKey {
        ContentKey(self.hash(keys, b"call", &place(run, call)))
    }

    /// The same for every identical call in the run.
    pub(crate) fn content_without_id(&self, keys: &Keys, run: &RunId) -> [u8; 32] {
        self.hash(keys, b"content", run.as_str().as_bytes())
    }

    fn hash(&self, keys: &Keys, purpose: &[u8], place: &[u8]) -> [u8; 32] {
        let site = self.site.as_ref().and_then(|site| serde_json::to_vec(site).ok());
        let (tool, arguments) = (self.tool.as_bytes(), self.arguments.get().as_bytes());
        keys.hash(&[purpose, place, tool, arguments, &site.unwrap_or_default()])
    }
}

impl ContentKey {
    pub fn fingerprint(&self) -> [u8; 32] {
        *Digest::of(self.0).as_bytes()
    }

    pub fn seal(&self, message: &str) -> Result<Vec<u8>> {
        Key::from_bytes(self.0).seal(b"", message.as_bytes())
    }

    pub fn unseal(&self, sealed: &[u8]) -> Result<String> {
        String::from_utf8(Key::from_bytes(self.0).unseal(b"", sealed)?).map_err(Error::damaged)
    }
}

impl Lockgate {
    pub async fn evidence(&self, caller: &Caller, run: &RunId, call: &CallId) -> Result<Evidence> {
        self.run_for(caller, Action::Audit, run).await?;
        self.stored_evidence(run, call).await?.ok_or(Error::NotFound("evidence"))
    }

    pub(crate) async fn stored_evidence(
        &self,
        run: &RunId,
        call: &CallId,
    ) -> Result<Option<Evidence>> {
        let Some(sealed) = self.0.store.sealed_evidence(run, call).await? else { return Ok(None) };
        let plain = self.0.keys.unseal(&place(run, call), &sealed)?;
        serde_json::from_slice(&plain)
            .map_err(|_| Error::damaged("a call's evidence cannot be read"))
    }
}

/// Neither id can hold a slash.
pub(crate) fn place(run: &RunId, call: &CallId) -> Vec<u8> {
    [run.as_str(), call.as_str()].join("/").into_bytes()
}
