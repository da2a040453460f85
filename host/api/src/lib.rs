//! What goes over the wire: the requests and answers of Lockgate's HTTP API, and its errors.
//!
//! Nothing here does I/O, so a client can use these types without the server's dependencies.

mod agents;
mod approvals;
mod audit;
mod budget;
mod bundles;
mod calls;
mod capabilities;
mod connections;
mod console;
mod definitions;
mod document;
mod error;
mod evidence;
mod executions;
mod ids;
mod indexes;
mod members;
mod moves;
mod new_run;
mod objects;
mod prices;
mod profiles;
mod remembered;
mod review;
mod roles;
mod runs;
mod settings;
mod shadow;
mod standing;
mod threads;
mod trials;
mod webhooks;

pub use agents::{
    AgentView, Applied, ApplyOptions, Loop, LoopVersion, SourceMark, StoredAgent, Yolo,
};
pub use approvals::{
    ApprovalQuery, Card, CardDecided, CardDecision, CardPage, ExternalAnswer, Vote,
};
pub use audit::{ActiveAt, ExportQuery, Hold, LogKeys, NewHold, RunPage, RunQuery, RunSummary};
pub use budget::{NewReservation, Reservation, Settlement};
pub use bundles::{
    BundleHistory, BundleList, BundleName, BundleVersion, NewRevocation, Revocation, Revoked,
    Unusable, WatcherState, WatcherStatus,
};
pub use calls::{CallRequest, ResultForAgent, ToolResult, WAIT_MAX};
pub use capabilities::{Capability, CapabilityBundle, CapabilityVersion, NewCapability, RunTools};
pub use connections::{
    Auth, AuthKind, Authorization, Connection, NewConnection, OAuthClient, Reconnection, Snapshot,
};
pub use console::{
    Argument, Briefing, ChangedLine, CommonReason, Inbox, InboxEntry, Latency, LineChange,
    Overview, OverviewStep, Span, TextEdit,
};
pub use definitions::{AgentDefinition, Definitions, Delivery, LoopDefinition, SourceDefinition};
pub use document::read_document;
pub use error::{
    Conflict, ConflictKind, Error, InvalidInput, Result, Unavailable, UnavailableKind,
};
pub use evidence::{
    EvaluationRecord, Evidence, RecordedCall, RecordedPage, RecordedQuery, RecordedRun,
};
pub use executions::{ExecutionReport, ExecutionRequest};
pub use ids::{new_id, system_ms};
pub use indexes::{Index, IndexChange, IndexSource, NewIndex};
pub use members::{Me, Member, MemberChange, NewMember, NewToken, Role, Token, TokenCreated};
pub use moves::{Activation, Expected, Move, MoveKind, Moved, Writer};
pub use new_run::{NewRun, PolicyWarning, RunCreated, Uncallable, UnknownTool};
pub use objects::{Named, Page, Versions, given};
pub use prices::ModelPrices;
pub use profiles::{NewProfile, Profile};
pub use remembered::{
    Acceptance, Accepted, Project, RememberedRule, RulePage, Suggestion, SuggestionQuery,
    Suggestions, UserAnswer,
};
pub use review::{AgentReview, IndexReview, MarkReview, PermissionReview, Review};
pub use roles::{AgentRole, WEB_READER, host_problem, path_problem};
pub use runs::{ListedRun, Run, RunList, RunSearch, RunStatus};
pub use settings::{Settings, SettingsChange};
pub use shadow::{Disagreement, ShadowReport};
pub use standing::Standing;
pub use threads::{
    Intent, IntentPage, Interrupt, Interrupted, NewIntent, NewTurn, Posted, ThreadMessage,
    ThreadStatus, ThreadView,
};
pub use trials::{
    BacktestReport, BundleDifference, ChangeExample, ChangeGroup, DroppedCounters, NewBacktest,
    PolicyChange, Step, TrialCall, Tried,
};
pub use webhooks::{NewWebhook, Topic, Webhook, WebhookChange, WebhookChanged, WebhookCreated};
