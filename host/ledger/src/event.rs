//! The shape of each event. No field is a plain string: each is a bounded name, a digest or a number.

use lockgate_gate::{
    ApprovalId, Budget, BundleRef, CallId, Code, Digest, ExecutionStatus, IntentType, Name,
    PermissionEvaluation, ReservationKey, ResultVerdict, Ruling, Source, ThreadMessageType,
    ToolName, TrustTier, TurnRef, Usage, Verdict,
    permissions::{Answerer, Permission},
};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Clone, Debug, Serialize)]
#[serde(tag = "type")]
pub(crate) enum Event {
    #[serde(rename = "run.created")]
    RunCreated {
        by: Name,
        run_digest: Digest,
        policy_digest: Digest,
        bundles: Vec<BundleRef>,
        tools_digest: Digest,
        trust_tier: TrustTier,
        autonomous: bool,
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        confined: bool,
        budget: Budget,
    },
    #[serde(rename = "run.ended")]
    RunEnded {
        by: Name,
        /// The bundle whose revocation ended it.
        #[serde(skip_serializing_if = "Option::is_none")]
        revoked: Option<Digest>,
    },
    #[serde(rename = "run.yolo")]
    YoloChosen { by: Name, on: bool },
    #[serde(rename = "tool.requested")]
    ToolRequested {
        tool_call_id: CallId,
        #[serde(flatten)]
        tool: RequestedTool,
        /// The pattern that matched a tool which is not in the set by name.
        #[serde(skip_serializing_if = "Option::is_none")]
        tool_pattern: Option<ToolName>,
        arguments_digest: Digest,
        #[serde(skip_serializing_if = "Option::is_none")]
        site_digest: Option<Digest>,
        #[serde(flatten)]
        turn: Option<TurnRef>,
    },
    #[serde(rename = "intent.posted")]
    IntentPosted {
        id: CallId,
        intent: IntentType,
        by: Name,
        thread: Name,
        #[serde(skip_serializing_if = "Option::is_none")]
        tool_call_id: Option<CallId>,
        text_digest: Digest,
    },
    #[serde(rename = "thread.messaged")]
    ThreadMessaged {
        id: CallId,
        message: ThreadMessageType,
        origin: u64,
        thread: Name,
        text_digest: Digest,
    },
    #[serde(rename = "turn.started")]
    TurnStarted { thread: Name, trigger: u64, attempt: u32 },
    #[serde(rename = "thread.interrupted")]
    ThreadInterrupted { thread: Name, by: Name },
    #[serde(rename = "thread.paused")]
    ThreadPaused { thread: Name, tool_call_id: CallId, code: Code },
    #[serde(rename = "thread.resumed")]
    ThreadResumed { thread: Name },
    #[serde(rename = "judge.ruled")]
    JudgeRuled(Receipt),
    #[serde(rename = "reader.read")]
    ReaderRead {
        tool_call_id: CallId,
        #[serde(flatten)]
        inference: Inference,
    },
    #[serde(rename = "run.erased")]
    RunErased { by: Name },
    #[serde(rename = "tool.decision")]
    ToolDecision(DecisionFields),
    #[serde(rename = "approval.requested")]
    ApprovalRequested {
        #[serde(flatten)]
        fields: DecisionFields,
        expires_at_ms: u64,
    },
    #[serde(rename = "approval.handed_over")]
    ApprovalHandedOver(DecisionFields),
    #[serde(rename = "approval.answered")]
    ApprovalAnswered { tool_call_id: CallId, decision: CardEnd },
    #[serde(rename = "approval.voted")]
    ApprovalVoted { tool_call_id: CallId, approval_id: ApprovalId, by: Name, groups: Vec<Name> },
    #[serde(rename = "approval.decided")]
    ApprovalDecided {
        tool_call_id: CallId,
        approval_id: ApprovalId,
        decision: CardEnd,
        #[serde(skip_serializing_if = "Option::is_none")]
        by: Option<Name>,
    },
    #[serde(rename = "tool.started")]
    ToolStarted {
        tool_call_id: CallId,
        /// Absent where the caller executes it.
        #[serde(skip_serializing_if = "Option::is_none")]
        connection: Option<Name>,
    },
    #[serde(rename = "tool.withheld")]
    ToolWithheld { tool_call_id: CallId, source: Source, code: Code },
    #[serde(rename = "tool.brokered")]
    ToolBrokered {
        tool_call_id: CallId,
        outcome: ExecutionStatus,
        latency_ms: u64,
        #[serde(skip_serializing_if = "Option::is_none")]
        result_digest: Option<Digest>,
    },
    #[serde(rename = "tool.screened")]
    ToolScreened {
        tool_call_id: CallId,
        verdict: ResultVerdict,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        codes: Vec<Code>,
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        failed: bool,
        /// The agent may have made the result up.
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        unvouched: bool,
        result_digest: Digest,
        #[serde(skip_serializing_if = "Option::is_none")]
        shown_digest: Option<Digest>,
        #[serde(skip_serializing_if = "Option::is_none")]
        inputs_digest: Option<Digest>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        modules: Vec<ModuleRecord>,
        engine: &'static str,
    },
    #[serde(rename = "counters.given_back")]
    CountersGivenBack {
        tool_call_id: CallId,
        outcome: ExecutionStatus,
        /// Absent where the broker saw the failure.
        #[serde(skip_serializing_if = "Option::is_none")]
        by: Option<Name>,
    },
    #[serde(rename = "model.called")]
    ModelCalled(ModelCall),
    #[serde(rename = "git.requested")]
    GitRequested { connection: Name },
    #[serde(rename = "budget.raised")]
    BudgetRaised { by: Name, from: Budget, to: Budget },
    #[serde(rename = "budget.reserved")]
    BudgetReserved(Booking),
    #[serde(rename = "budget.settled")]
    BudgetSettled(Booking),
    #[serde(rename = "budget.released")]
    BudgetReleased(Booking),
    #[serde(rename = "budget.expired")]
    BudgetExpired(Booking),
}

#[derive(Clone, Debug, Serialize)]
pub(crate) enum RequestedTool {
    #[serde(rename = "tool")]
    Known(ToolName),
    /// The agent chose this name, and could have put anything in it.
    #[serde(rename = "tool_digest")]
    Unknown(Digest),
}

/// What `tool.decision`, `approval.requested` and `approval.handed_over` have in common.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct DecisionFields {
    pub tool_call_id: CallId,
    pub verdict: Verdict,
    pub source: Source,
    pub code: Code,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub original_verdict: Option<Verdict>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval_id: Option<ApprovalId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trusted: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub evaluated_permission: Option<Ruling>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub evaluation: Option<PermissionEvaluation>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub quarantined: bool,
    /// What its card asks to be granted.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub asks_for: Vec<Permission>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub answered_by: Option<Answerer>,
    /// The ids of the rules that answered an ask.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub remembered: Vec<Name>,
    pub policy_digest: Digest,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inputs_digest: Option<Digest>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub modules: Vec<ModuleRecord>,
    pub engine: &'static str,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct ModuleRecord {
    pub bundle: Name,
    pub policy: Name,
    pub digest: Digest,
    pub verdict: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub code: Option<Code>,
    pub fuel: u64,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Booking {
    pub key: ReservationKey,
    pub usage: Usage,
}

/// One request through the model proxy, once its answer has drained.
#[derive(Clone, Debug, Serialize)]
pub struct ModelCall {
    /// The key of the request's reservation.
    pub key: ReservationKey,
    pub connection: Name,
    /// Present only if the operator's prices list it, since the agent could put anything in the name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<ToolName>,
    pub request_digest: Digest,
    pub response_digest: Digest,
    /// Absent if the provider did not answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<u16>,
    /// Absent if the provider reported none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reported: Option<Tokens>,
    pub charged: Usage,
}

/// One judgment. Neither the judge's reasoning nor its answer is kept anywhere.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Receipt {
    pub tool_call_id: CallId,
    pub thread: Name,
    pub trigger: u64,
    pub attempt: u32,
    /// A keyed hash of what the judge was given.
    pub input_digest: Digest,
    pub decision: Ruling,
    #[serde(flatten)]
    pub inference: Inference,
    /// It came after an interrupt or the run's end, and authorises nothing.
    pub late: bool,
}

/// One request to the judge's or the reader's model, or the reason that there was none.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Inference {
    /// As the operator named it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<ToolName>,
    /// `end_turn` if it answered as it should.
    pub stop_reason: Code,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reported: Option<Tokens>,
    pub charged: Usage,
}

/// A model's usage. No token is in two of these.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Tokens {
    /// Input that was neither read from a cache nor written to one.
    pub input: u64,
    /// Input that was read from the provider's prompt cache.
    pub cache_read: u64,
    /// Input that was written to a cache, other than one that lasts an hour.
    pub cache_write: u64,
    /// Written to a cache that lasts an hour.
    pub cache_write_1h: u64,
    /// What the model generated.
    pub output: u64,
}

impl Tokens {
    /// With nothing cached.
    pub fn new(input: u64, output: u64) -> Self {
        Self { input, output, ..Self::default() }
    }
}

/// How a card stopped waiting.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum CardEnd {
    Approve,
    Deny,
    Expire,
    /// Its run ended.
    Close,
}

/// What happened to a reservation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BudgetChange {
    Reserved,
    Settled,
    Released,
    Expired,
}
