//! What goes over the wire: the requests and answers of Lockgate's HTTP API, and its errors.
//!
//! Nothing here reaches a file or the network, so a client can use these types without the
//! server's dependencies. Their doc comments are also the descriptions in the OpenAPI document.
//!
//! `lockgate-service` exports some of them. Those are `non_exhaustive`, their modules deny
//! `missing_docs`, and `scripts/check-semver` keeps them compatible. Their hidden constructors
//! are for the crates that build answers. The rest of this crate may change in any release.

#[deny(missing_docs)]
mod agents;
#[deny(missing_docs)]
mod approvals;
#[deny(missing_docs)]
mod audit;
#[deny(missing_docs)]
mod budget;
mod bundles;
#[deny(missing_docs)]
mod calls;
mod capabilities;
mod connections;
mod console;
mod definitions;
mod document;
#[deny(missing_docs)]
mod error;
mod evidence;
mod executions;
mod ids;
mod indexes;
#[deny(missing_docs)]
mod members;
mod moves;
#[deny(missing_docs)]
mod new_run;
#[deny(missing_docs)]
mod objects;
#[deny(missing_docs)]
mod prices;
mod profiles;
#[deny(missing_docs)]
mod remembered;
mod result_changes;
mod review;
mod roles;
#[deny(missing_docs)]
mod runs;
mod settings;
mod shadow;
mod standing;
#[deny(missing_docs)]
mod tables;
#[deny(missing_docs)]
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
    BundleContract, BundleHistory, BundleList, BundleName, BundleVersion, NewRevocation,
    Revocation, Revoked, Unusable, WatcherState, WatcherStatus,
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
pub use document::{DocumentError, read_document};
pub use error::{
    Conflict, ConflictKind, Error, InvalidInput, Result, Unavailable, UnavailableKind,
};
pub use evidence::{
    EvaluationRecord, Evidence, RecordedCall, RecordedEvent, RecordedEventKind, RecordedPage,
    RecordedQuery, RecordedRun, ResultRecord,
};
pub use executions::{ExecutionReport, ExecutionRequest};
pub use ids::{new_id, system_ms};
pub use indexes::{Index, IndexChange, IndexSource, NewIndex};
pub use members::{Me, Member, MemberChange, NewMember, NewToken, Role, Token, TokenCreated};
pub use moves::{Activation, Expected, Move, MoveKind, Moved, Writer};
pub use new_run::{NewRun, PolicyWarning, RunCreated, Uncallable, UnknownTool};
pub use objects::{Named, Page, Versions};
pub use prices::ModelPrices;
pub use profiles::{NewProfile, Profile};
pub use remembered::{
    Acceptance, Accepted, Project, RememberedRule, RulePage, Suggestion, SuggestionQuery,
    Suggestions, UserAnswer,
};
pub use result_changes::{ResultChange, ResultStanding, ScreenedResult};
pub use review::{AgentReview, IndexReview, MarkReview, PermissionReview, Review};
pub use roles::{AgentRole, WEB_READER, host_problem};
pub use runs::{ListedRun, Run, RunList, RunSearch, RunStatus};
pub use settings::{Settings, SettingsChange};
pub use shadow::{Disagreement, ShadowReport};
pub use standing::Standing;
pub use tables::{
    FoundRows, LoadProgress, RowQuery, Table, TableList, TableLoad, TablePatch, TableShape,
    TableStatus,
};
pub use threads::{
    Intent, IntentPage, Interrupt, Interrupted, NewIntent, NewTurn, Posted, ThreadMessage,
    ThreadStatus, ThreadView,
};
pub use trials::{
    BacktestReport, BundleDifference, ChangeExample, ChangeGroup, DroppedCounters, EarlierCall,
    NewBacktest, NotKnown, PolicyChange, ResultChangeGroup, Step, TrialCall, Tried,
};
pub use webhooks::{NewWebhook, Topic, Webhook, WebhookChange, WebhookChanged, WebhookCreated};
