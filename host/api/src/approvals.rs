//! Cards, and votes on them.

use lockgate_gate::{ApprovalId, Ask, CallId, Decision, Name, Provenance, RuleScope, RunId};
use lockgate_ledger::{ApprovalStatus, CastVote};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::{IntoParams, ToSchema};

use crate::remembered::{Project, RememberedRule};

/// A request for people to approve one call. The routes call it an approval.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Card {
    /// The card's id, which the call's decision gives as `approval_id`.
    pub id: ApprovalId,
    /// The run that made the call.
    pub run_id: RunId,
    /// The call that waits for this card.
    pub tool_call_id: CallId,
    /// Whether the card is pending, or how it closed.
    pub status: ApprovalStatus,
    /// When the card was opened, in Unix milliseconds.
    pub created_at_ms: u64,
    /// When the card becomes a denial if it is still pending, in Unix milliseconds.
    pub expires_at_ms: u64,
    /// Who closed the card, if anyone did.
    pub decided_by: Option<Name>,
    /// When the card closed, in Unix milliseconds.
    pub decided_at_ms: Option<u64>,
    /// The call's tool. Null, like `arguments`, once the call's evidence is gone.
    pub tool: Option<String>,
    /// The call's whole arguments, exactly as the gate saw them.
    #[schema(value_type = Option<Object>)]
    pub arguments: Option<Box<RawValue>>,
    /// Why the call needs approval: one entry for each policy or permission that asked.
    pub asks: Vec<Ask>,
    /// Where each value that a policy asked about came from, with the least trustworthy first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub origins: Vec<Provenance>,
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
    /// What the scope `project` would mean for those rules. Absent if the run has no workspace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub project: Option<Project>,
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
            origins: Vec::new(),
            votes: Vec::new(),
            approvals_missing: 0,
            reserved_for: None,
            quotation: None,
            remember: Vec::new(),
            project: None,
        }
    }
}

/// Which cards to list. The default is every pending card.
#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ApprovalQuery {
    /// Only the cards with this status: `pending` by default.
    pub status: Option<ApprovalStatus>,
    /// Only this run's cards.
    pub run: Option<RunId>,
    /// Only the cards that are reserved for the caller, who then needs no role.
    #[serde(default)]
    pub mine: bool,
    /// The `next` of the page before.
    pub after: Option<ApprovalId>,
}

/// One page of cards.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct CardPage {
    /// The cards, oldest first.
    pub approvals: Vec<Card>,
    /// The `after` of the next page. Null on the last page.
    pub next: Option<ApprovalId>,
}

impl CardPage {
    #[doc(hidden)]
    pub fn new(approvals: Vec<Card>, next: Option<ApprovalId>) -> Self {
        Self { approvals, next }
    }
}

/// A person's answer to a request for approval.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Vote {
    /// The call may run.
    Approve,
    /// The call must not run.
    Deny,
}

/// One person's vote on a card.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct CardDecision {
    /// A denial closes the card. An approval closes it once nobody else is needed.
    pub decision: Vote,
    /// With a denial: what to tell the agent.
    pub message: Option<String>,
    /// With an approval: also store the card's rules, so that they answer such asks from now on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub remember: Option<RuleScope>,
}

impl CardDecision {
    /// A denial, with what to tell the agent.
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

/// What a vote did to a card and to its call.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct CardDecided {
    /// The card that was voted on.
    pub id: ApprovalId,
    /// The card's status. It is still `pending` if more people must approve.
    pub status: ApprovalStatus,
    /// How many more people must approve.
    #[serde(default)]
    pub approvals_missing: usize,
    /// Where the call stands now. An approved call may have been denied, or need another card.
    pub call: Decision,
    /// The rules that `remember` stored.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub remembered: Vec<RememberedRule>,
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

/// An outside system's vote on a card that is reserved for it.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ExternalAnswer {
    /// The card. It is in the signed body, so that an answer cannot be moved to another card.
    pub approval_id: ApprovalId,
    /// Whether the call may run.
    pub decision: Vote,
    /// With a denial: what to tell the agent.
    pub message: Option<String>,
}
