//! The views that are made for the console.

use std::collections::BTreeSet;

use lockgate_gate::{ApprovalId, Code, Name, Source, ToolName};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;

use crate::approvals::Card;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Argument {
    pub name: String,
    /// A string's own text, and otherwise JSON.
    pub text: String,
    pub is_string: bool,
    /// Whether the edits show all of it.
    pub is_in_edits: bool,
}

/// Every line of both sides.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct TextEdit {
    pub lines: Vec<ChangedLine>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ChangedLine {
    pub change: LineChange,
    /// With its line end.
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum LineChange {
    Kept,
    Removed,
    Added,
}

/// It holds no arguments, so it is cheap to ask for often.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Inbox {
    /// Each run's oldest five, oldest first, up to a thousand. Without a role, only those that are reserved for the caller.
    pub cards: Vec<InboxEntry>,
    /// With those that are not listed.
    pub pending: u64,
    /// By the server's clock, which is the one that cards expire by.
    pub now_ms: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct InboxEntry {
    pub id: ApprovalId,
    pub votes: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Briefing {
    /// Without its `arguments`.
    pub card: Card,
    /// Every one, whole. Null once the call's evidence is gone.
    pub arguments: Option<Vec<Argument>>,
    pub edits: Vec<TextEdit>,
    /// What the call touches, as policies see it.
    #[schema(value_type = Option<Object>)]
    pub facts: Option<Box<RawValue>>,
    /// The working directory that the caller reported.
    pub directory: Option<String>,
    /// The groups from which one more person would bring it nearer.
    pub waiting_for: BTreeSet<Name>,
    /// Why the caller cannot approve it, if they cannot.
    pub cannot_approve: Option<String>,
    pub cannot_deny: Option<String>,
    /// The run's invoker, or else its creator.
    pub on_behalf_of: Name,
    pub agent: Option<Name>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Span {
    #[default]
    Hour,
    Day,
    Week,
    Month,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Overview {
    pub step_ms: u64,
    /// Oldest first. The last is still filling.
    pub steps: Vec<OverviewStep>,
    /// The commonest first, like the next.
    pub denials: Vec<CommonReason>,
    pub asks: Vec<CommonReason>,
    /// Null if there was no call.
    pub latency: Option<Latency>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct OverviewStep {
    pub start_ms: u64,
    pub allow: u64,
    pub require_approval: u64,
    pub deny: u64,
    pub latency: Option<Latency>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct CommonReason {
    /// Null for a tool outside the run's set.
    pub tool: Option<ToolName>,
    pub source: Source,
    pub code: Code,
    pub count: u64,
}

/// From the first stage to the synced commit, without any wait for a judge. Up to 9% too high.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
pub struct Latency {
    pub median_us: u64,
    pub p99_us: u64,
}
