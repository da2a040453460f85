//! The stages that evaluate a tool call, as pure functions of values.
//!
//! [`evaluate`] is the gate. Time, the run's state and the policies' answers are its inputs, so
//! that the same inputs give the same verdict anywhere. Nothing here does I/O.

mod ancestry;
mod binding;
mod budget;
mod cache_usage;
mod call;
mod digest;
mod execution;
mod facts;
mod field_path;
pub mod json;
mod limits;
mod names;
mod observed;
mod permission_policy;
pub mod permissions;
mod platform;
mod policy;
mod reads;
mod remembered;
mod result_schema;
mod review;
mod run;
pub mod schema;
mod stages;
pub mod text;
mod threads;
mod tools;
mod trust;
mod verdict;

pub use ancestry::{Ancestry, Horizon};
pub use binding::{
    Binding, CapabilityRef, ConnectionKind, ConnectionState, ConnectionStatus, Person,
};
pub use budget::{AMOUNT_MAX, Budget, Usage};
pub use cache_usage::CacheUsage;
pub use call::{Arguments, Call};
pub use digest::{Digest, InvalidDigest};
pub use execution::{Executed, ExecutionStatus};
pub use facts::{CallFacts, Reading, RecordedFacts};
pub use field_path::{FieldPath, InvalidFieldPath, PathStep};
pub use limits::{GuestLimits, Limits, SchemaLimits};
pub use lockgate_facts::{Facts, Match, Site, Touches};
pub use names::{ApprovalId, CallId, Code, InvalidName, Name, ReservationKey, RunId, ToolName};
pub use observed::{CallProgress, Observed};
pub use permission_policy::{
    AutoEvaluation, AutoReason, Evaluated, PermissionEvaluation, PermissionPolicy,
    PermissionPolicyType, Ruling, ToolKind, permission_denied,
};
pub use platform::Platform;
pub use policy::{
    Addition, Answer, Counter, Fallback, ModuleVerdict, Reviewer, Scope, TotalRead, ZoneOffset,
    ZoneRead,
};
pub use reads::{
    HistoryRead, Provenance, Question, Redaction, ResultField, Row, RowRead, ValueOrigin,
};
pub use remembered::{RuleInForce, RuleScope};
pub use review::Ask;
pub use run::{BundleRef, FrozenRun, RunState};
pub use stages::{
    Effort, Evaluation, Inputs, Policies, Stage, Unfinished, check_budget, evaluate,
    must_see_result, refuse_if_late,
};
pub use threads::{Cause, IntentType, Pause, Thread, ThreadMessageType, Threads, Turn, TurnRef};
pub use tools::{Declaration, Tool, ToolSet, ToolSetError, tool_matches};
pub use trust::{Origin, TrustTier};
pub use verdict::{Decision, Outcome, Reason, ResultVerdict, Source, Verdict};
