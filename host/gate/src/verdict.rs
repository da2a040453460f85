//! What the gate answers.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{ApprovalId, CallId, Code, Digest, Evaluated, FrozenRun, PermissionEvaluation, Ruling};

/// Exhaustive on purpose: every caller must handle each verdict.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// The call may run.
    Allow,
    /// The call must not run. The reason's message is meant for the agent.
    Deny,
    /// The call must not run yet. It waits on an approval card.
    RequireApproval,
}

/// What becomes of a tool's result, from the mildest to the strictest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ResultVerdict {
    /// The agent may see it as it is.
    #[default]
    Pass,
    /// The agent may see it with parts replaced.
    Redact,
    /// The agent must not see it.
    Withhold,
}

/// Which part of the gate had the last word.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Source {
    /// The run's state forbids the call, as when it has ended.
    Run,
    /// The run has reached one of its caps.
    Budget,
    /// The tool is not in the run's frozen set, or it has changed since.
    Capability,
    /// The tool's connection is not bound to the run, or can no longer be used.
    Binding,
    /// The arguments were not valid for the tool.
    Schema,
    /// The run's trust tier forbids the call.
    TrustTier,
    /// The permissions stage, which applies the agent's role and loop.
    Permission,
    /// The policies of the run's bundles.
    Policy,
    /// A policy trapped or broke a limit, so the call was denied.
    PolicyError,
    /// A fallback answered an ask, because the run is autonomous.
    Autonomy,
    /// The model judge answered an ask.
    Judge,
    /// An approver or a remembered rule answered an ask, or its card expired.
    Approval,
}

/// Why a call got its verdict.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Reason {
    /// A constant for programs to match, such as `over_limit`.
    pub code: Code,
    /// For the agent and the approver. It may quote arguments, so it never enters the ledger.
    pub message: String,
}

/// A verdict with its grounds, before the ledger has it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outcome {
    pub verdict: Verdict,
    pub source: Source,
    pub reason: Reason,
    /// What the policies said, where review changed it.
    pub original_verdict: Option<Verdict>,
    pub trusted: Option<bool>,
    /// Absent for a `custom` tool.
    pub evaluated: Option<Evaluated>,
    pub quarantined: bool,
    pub wants_result: bool,
    /// The rules that an ask can be remembered as.
    pub remember: Vec<String>,
}

/// An outcome that is on disk.
#[derive(Clone, Debug, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Decision {
    /// The id that the caller gave the call.
    pub tool_call_id: CallId,
    /// The call may run only if this is `allow`.
    pub verdict: Verdict,
    /// Which part of the gate had the last word.
    pub source: Source,
    /// Why, as a code for programs and a message for the agent.
    pub reason: Reason,
    /// The digest of the run's bundle, or with several a digest of their digests.
    pub policy_digest: Digest,
    /// The event that records it: `tool.decision`, or `approval.requested` while it is pending, or
    /// `run.ended` for a call that came after that.
    pub seq: u64,
    /// The approval card, if the call has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approval_id: Option<ApprovalId>,
    /// What the policies said, where the judge, a person or the autonomous fallback had the last word.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub original_verdict: Option<Verdict>,
    /// For an allowed call of a run that has an agent: whether the tool's answer is trusted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trusted: Option<bool>,
    /// What its permission came to before any person or fallback. Absent for a `custom` tool.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub evaluated_permission: Option<Ruling>,
    /// How. Also absent where a native stage or a policy denied the call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub evaluation: Option<PermissionEvaluation>,
    /// The agent must not see the tool's result until it has been through Lockgate, where policies
    /// screen it or the reader reads it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub quarantined: bool,
    /// The run's policies ask about earlier results, so pass this one through Lockgate if you can.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub wants_result: bool,
    /// With `require_approval`: once an approver has these rules remembered, nobody is asked this again.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub remember: Vec<String>,
    /// The call was sent before, and this is that call's answer. It may have been run already.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub repeat: bool,
}

/// A retry gets the same decision, so `repeat` makes no difference.
impl PartialEq for Decision {
    fn eq(&self, other: &Self) -> bool {
        let Self {
            tool_call_id,
            verdict,
            source,
            reason,
            policy_digest,
            seq,
            approval_id,
            original_verdict,
            trusted,
            evaluated_permission,
            evaluation,
            quarantined,
            wants_result,
            remember,
            repeat: _,
        } = self;
        (tool_call_id, verdict, source, reason, policy_digest, seq)
            == (
                &other.tool_call_id,
                &other.verdict,
                &other.source,
                &other.reason,
                &other.policy_digest,
                &other.seq,
            )
            && (
                approval_id,
                original_verdict,
                trusted,
                evaluated_permission,
                evaluation,
                quarantined,
                wants_result,
                remember,
            ) == (
                &other.approval_id,
                &other.original_verdict,
                &other.trusted,
                &other.evaluated_permission,
                &other.evaluation,
                &other.quarantined,
                &other.wants_result,
                &other.remember,
            )
    }
}

impl Reason {
    #[doc(hidden)]
    pub fn new(code: &'static str, message: impl Into<String>) -> Self {
        Self::coded(Code::constant(code), message.into())
    }

    #[doc(hidden)]
    pub fn coded(code: Code, message: String) -> Self {
        Self { code, message }
    }
}

impl Outcome {
    pub fn new(verdict: Verdict, source: Source, reason: Reason) -> Self {
        let evaluated = Some(Evaluated::without_judge(verdict));
        Self {
            verdict,
            source,
            reason,
            original_verdict: None,
            trusted: None,
            evaluated,
            quarantined: false,
            wants_result: false,
            remember: Vec::new(),
        }
    }

    pub fn deny(source: Source, reason: Reason) -> Self {
        Self::new(Verdict::Deny, source, reason)
    }

    /// As the event `seq` of the run's ledger.
    pub fn recorded(
        self,
        run: &FrozenRun,
        call: &CallId,
        seq: u64,
        card: Option<ApprovalId>,
    ) -> Decision {
        Decision {
            tool_call_id: call.clone(),
            verdict: self.verdict,
            source: self.source,
            reason: self.reason,
            policy_digest: run.policy_digest,
            evaluated_permission: self.evaluated.map(Evaluated::permission),
            evaluation: self.evaluated.and_then(Evaluated::evaluation),
            quarantined: self.quarantined,
            wants_result: self.wants_result,
            remember: self.remember,
            repeat: false,
            seq,
            approval_id: card,
            original_verdict: self.original_verdict,
            trusted: self.trusted,
        }
    }

    /// The final answer to a call that the policies had sent for review.
    pub fn reviewed(verdict: Verdict, source: Source, reason: Reason) -> Self {
        Self {
            original_verdict: Some(Verdict::RequireApproval),
            evaluated: Some(Evaluated::AlwaysAsk),
            ..Self::new(verdict, source, reason)
        }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for ResultVerdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
