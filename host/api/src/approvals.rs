//! Cards, and votes on them.

use lockgate_gate::{ApprovalId, Ask, CallId, Decision, Name, RuleScope, RunId};
use lockgate_ledger::{ApprovalStatus, CastVote};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::{IntoParams, ToSchema};

use crate::remembered::{Project, RememberedRule};

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Card {
    pub id: ApprovalId,
    pub run_id: RunId,
    pub tool_call_id: CallId,
    pub status: ApprovalStatus,
    pub created_at_ms: u64,
    pub expires_at_ms: u64,
    pub decided_by: Option<Name>,
    pub decided_at_ms: Option<u64>,
    /// Null, like `arguments`, once the call's evidence is gone.
    pub tool: Option<String>,
    /// Whole, exactly as the gate saw them.
    #[schema(value_type = Option<Object>)]
    pub arguments: Option<Box<RawValue>>,
    pub asks: Vec<Ask>,
    /// Who has approved. Each group that its asks name needs a different person.
    pub votes: Vec<CastVote>,
    /// How many more people must approve: none once it is no longer pending.
    #[serde(default)]
    pub approvals_missing: usize,
    /// The member who must decide it, or `external`. Nobody else can, unless an ask names a group or
    /// needs several people.
    pub reserved_for: Option<Name>,
    /// The agent's own words. Show them apart from the rest: nothing has checked them.
    pub quotation: Option<String>,
    /// The rules that approving it with `remember` would store. Absent if it cannot be remembered.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub remember: Vec<String>,
    /// What the scope `project` means for those. Absent if its run has no workspace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub project: Option<Project>,
}

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ApprovalQuery {
    /// `pending` by default.
    pub status: Option<ApprovalStatus>,
    pub run: Option<RunId>,
    /// Only the cards that are reserved for the caller, who then needs no role.
    #[serde(default)]
    pub mine: bool,
    /// The `next` of the page before.
    pub after: Option<ApprovalId>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct CardPage {
    /// Oldest first.
    pub approvals: Vec<Card>,
    /// Null on the last page.
    pub next: Option<ApprovalId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Vote {
    Approve,
    Deny,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct CardDecision {
    pub decision: Vote,
    /// With a denial: what to tell the agent.
    pub message: Option<String>,
    /// With an approval: also store the card's rules, so that they answer such asks from now on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub remember: Option<RuleScope>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct CardDecided {
    pub id: ApprovalId,
    /// Still `pending` if more people must approve.
    pub status: ApprovalStatus,
    /// How many.
    #[serde(default)]
    pub approvals_missing: usize,
    /// Where the call stands now. An approved call may have been denied, or need another card.
    pub call: Decision,
    /// The rules that `remember` stored.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub remembered: Vec<RememberedRule>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ExternalAnswer {
    /// In the signed body, so that an answer cannot be moved to another card.
    pub approval_id: ApprovalId,
    pub decision: Vote,
    pub message: Option<String>,
}

impl CardDecision {
    pub fn deny(message: Option<String>) -> Self {
        Self { decision: Vote::Deny, message, remember: None }
    }

    /// An approval that also stores the card's rules.
    pub fn remember(scope: RuleScope) -> Self {
        Self { decision: Vote::Approve, message: None, remember: Some(scope) }
    }
}

impl From<Vote> for CardDecision {
    fn from(decision: Vote) -> Self {
        Self { decision, message: None, remember: None }
    }
}

impl Card {
    #[doc(hidden)]
    pub fn new(
        id: ApprovalId,
        run_id: RunId,
        tool_call_id: CallId,
        status: ApprovalStatus,
        created_at_ms: u64,
        expires_at_ms: u64,
    ) -> Self {
        Self {
            id,
            run_id,
            tool_call_id,
            status,
            created_at_ms,
            expires_at_ms,
            decided_by: None,
            decided_at_ms: None,
            tool: None,
            arguments: None,
            asks: Vec::new(),
            votes: Vec::new(),
            approvals_missing: 0,
            reserved_for: None,
            quotation: None,
            remember: Vec::new(),
            project: None,
        }
    }
}

impl CardPage {
    #[doc(hidden)]
    pub fn new(approvals: Vec<Card>, next: Option<ApprovalId>) -> Self {
        Self { approvals, next }
    }
}

impl CardDecided {
    #[doc(hidden)]
    pub fn new(
        id: ApprovalId,
        status: ApprovalStatus,
        approvals_missing: usize,
        call: Decision,
        remembered: Vec<RememberedRule>,
    ) -> Self {
        Self { id, status, approvals_missing, call, remembered }
    }
}
