//! Lockgate as a library: the whole gate inside your program, with no server.
//!
//! What this page lists keeps working in later releases. The other `lockgate-*` host crates are
//! Lockgate's own, and may change.
//!
//! ```no_run
//! # async fn example(tools: &str) -> Result<(), Box<dyn std::error::Error>> {
//! use lockgate_service::{Bundle, CallRequest, Caller, Config, Lockgate, NewRun};
//!
//! let config = Config::in_memory();
//! let bundle = Bundle::read_dir("examples/refunds".as_ref(), &config.limits.guest)?;
//! let gate = Lockgate::open(config).await?;
//! let admin = Caller::admin();
//! gate.publish(&admin, bundle).await?;
//!
//! let run = gate.create_run(&admin, NewRun::new("refunds", tools)?).await?;
//! let call = CallRequest::new("call-1", "refund", r#"{"customer": "c1", "amount": 20}"#)?;
//! let decision = gate.decide(&admin, &run.id, call).await?;
//! println!("{}", decision.verdict);
//! # Ok(()) }
//! ```
//!
//! Every request has a constructor, a default or a `From`. Set its other fields afterwards.
//! Names and ids are parsed from text, as in `"alice".parse::<Name>()`.
//!
//! A denial is a [`Decision`], and not an [`Error`]. No error lets a call run. Match an error by
//! its variant, its [`ConflictKind`] or its [`UnavailableKind`], since its text may change.
//!
//! The library reaches no MCP server, so it creates no run that names a connection or a capability
//! bundle, and decides no call to a connection's tool. Those need `lockgate serve`, which can open
//! the same [`DataDir`].

#![deny(missing_docs)]

mod caller;
mod config;
mod gate;

pub use caller::Caller;
pub use config::Config;
pub use gate::Lockgate;
pub use lockgate_api::{
    AgentView, ApprovalQuery, CallRequest, Card, CardDecided, CardDecision, CardPage, Conflict,
    ConflictKind, Error, ExportQuery, Interrupt, Interrupted, InvalidInput, LogKeys, Member,
    ModelPrices, Named, NewIntent, NewMember, NewReservation, NewRun, NewToken, NewTurn,
    PolicyWarning, Posted, Project, RememberedRule, Reservation, Result, ResultForAgent, Role, Run,
    RunCreated, RunStatus, Settlement, SourceMark, Table, TableLoad, TablePatch, TableShape,
    ThreadMessage, ThreadStatus, ThreadView, TokenCreated, ToolResult, Unavailable,
    UnavailableKind, Uncallable, UnknownTool, UserAnswer, Vote, WAIT_MAX,
};
pub use lockgate_engine::{
    Bundle, BundleError, Package, PolicyFiles, Report, Reporter, Source as BundleSource, Tests,
};
pub use lockgate_gate::{
    ApprovalId, Ask, AutoEvaluation, AutoReason, Binding, Budget, BundleRef, CallId, CapabilityRef,
    Code, ConnectionKind, Decision, Digest, Fallback, GuestLimits, IntentType, InvalidDigest,
    InvalidName, Limits, Name, Origin, PermissionEvaluation, PermissionPolicy,
    PermissionPolicyType, Person, Provenance, Reason, ReservationKey, ResultField, ResultVerdict,
    Reviewer, RuleScope, Ruling, RunId, SchemaLimits, Site, Source, ThreadMessageType, ToolName,
    TrustTier, Turn, Usage, ValueOrigin, Verdict, json::UniqueMap, permissions::RunKind,
};
pub use lockgate_judge::{Advisor, Completion, Failure, HttpModel, Model, ModelApi, Prompt};
pub use lockgate_ledger::{
    ApprovalStatus, CastVote, Entry, KeyError, PublicKey, ReservationStatus, Signature, SigningKey,
    Tokens,
};
pub use lockgate_runtime::{
    Clock, DataDir,
    audit::Export,
    runs::{EVENTS_IN_A_PAGE_MAX, EventFeed},
    secrets::Keyring,
};
pub use lockgate_store::Location;
pub use lockgate_tables::{Format as TableFormat, Rows as TableRows};
pub use serde_json::value::RawValue;

/// What a run's agent may do and has done, as a [`Run`], an [`AgentView`] or an [`Ask`] shows it.
pub mod permissions {
    pub use lockgate_gate::permissions::{
        Answerer, Bounds, Grant, Holdings, IndexMarks, Limit, LoopRef, LoopTerms, Mark, NativeAsk,
        Permission, Question, RunAgent, Standing,
    };
}

/// One policy's answer to one call, as a [`Report`] shows it.
pub mod policy {
    pub use lockgate_gate::{
        Addition, Answer, Counter, ModuleVerdict, Scope, TotalRead, ZoneOffset, ZoneRead,
    };
}
