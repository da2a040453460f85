//! Events as a verifier reads them. These types cannot be written to a ledger.

use lockgate_gate::{
    ApprovalId, Budget, BundleRef, CallId, Code, Digest, ExecutionStatus, Name, ReservationKey,
    ResultVerdict, Ruling, RunId, Source, ToolName, TrustTier, Usage, Verdict,
};
use serde::Deserialize;

#[derive(Deserialize)]
pub struct Common<'a> {
    pub run_id: RunId,
    pub at_ms: u64,
    pub r#type: &'a str,
}

#[derive(Deserialize)]
pub struct Created {
    pub run_digest: Digest,
    pub policy_digest: Digest,
    pub bundles: Vec<BundleRef>,
    pub tools_digest: Digest,
    pub trust_tier: TrustTier,
    pub autonomous: bool,
    #[serde(default)]
    pub confined: bool,
    pub budget: Budget,
}

#[derive(Deserialize)]
pub struct Requested {
    pub tool_call_id: CallId,
    pub tool: Option<ToolName>,
    pub tool_digest: Option<Digest>,
    pub arguments_digest: Digest,
    pub site_digest: Option<Digest>,
}

/// A `tool.decision`, `approval.requested` or `approval.handed_over`.
#[derive(Clone, Debug, Deserialize)]
#[non_exhaustive]
pub struct DecisionSeen {
    pub seq: u64,
    pub tool_call_id: CallId,
    pub verdict: Verdict,
    pub source: Source,
    pub code: Code,
    pub approval_id: Option<ApprovalId>,
    pub trusted: Option<bool>,
    pub evaluated_permission: Option<Ruling>,
    #[serde(default)]
    pub quarantined: bool,
    /// The ids of the rules that answered an ask.
    #[serde(default)]
    pub remembered: Vec<Name>,
    /// From the call's `judge.ruled`, unless that was late.
    #[serde(skip)]
    pub ruling: Option<Ruling>,
    pub policy_digest: Digest,
    pub expires_at_ms: Option<u64>,
    pub inputs_digest: Option<Digest>,
    #[serde(default)]
    pub modules: Vec<ModuleSeen>,
    pub engine: String,
}

/// A `tool.screened`.
#[derive(Clone, Debug, Deserialize)]
#[non_exhaustive]
pub struct ScreeningSeen {
    pub seq: u64,
    pub tool_call_id: CallId,
    pub verdict: ResultVerdict,
    #[serde(default)]
    pub codes: Vec<Code>,
    #[serde(default)]
    pub failed: bool,
    #[serde(default)]
    pub unvouched: bool,
    pub result_digest: Digest,
    pub shown_digest: Option<Digest>,
    pub inputs_digest: Option<Digest>,
    #[serde(default)]
    pub modules: Vec<ModuleSeen>,
    pub engine: String,
}

#[derive(Deserialize)]
pub struct GivenBack {
    pub tool_call_id: CallId,
    pub outcome: ExecutionStatus,
    pub by: Option<Name>,
}

#[derive(Clone, Debug, Deserialize)]
#[non_exhaustive]
pub struct ModuleSeen {
    pub bundle: Name,
    pub policy: Name,
    pub digest: Digest,
    pub verdict: String,
    pub code: Option<Code>,
    pub fuel: u64,
}

#[derive(Deserialize)]
pub struct OnCard<'a> {
    pub tool_call_id: CallId,
    pub approval_id: ApprovalId,
    pub at_ms: u64,
    pub by: Option<Name>,
    pub decision: Option<&'a str>,
}

#[derive(Deserialize)]
pub struct Answered<'a> {
    pub tool_call_id: CallId,
    pub decision: &'a str,
}

/// A `tool.started`, `tool.withheld` or `tool.brokered`.
#[derive(Deserialize)]
pub struct OnExecution {
    pub tool_call_id: CallId,
    pub outcome: Option<ExecutionStatus>,
}

#[derive(Deserialize)]
pub struct OnConnection {
    pub connection: Name,
}

#[derive(Deserialize)]
pub struct Chosen {
    pub by: Name,
}

#[derive(Deserialize)]
pub struct Raised {
    pub to: Budget,
}

#[derive(Deserialize)]
pub struct Booking {
    pub key: ReservationKey,
    pub usage: Usage,
}

#[derive(Deserialize)]
pub struct Ruled {
    pub tool_call_id: CallId,
    pub decision: Ruling,
    pub late: bool,
}
