//! Lockgate as a library. Every door, the CLI and HTTP alike, calls [`Lockgate::decide`].
//!
//! What this page lists keeps working in later releases. The other `lockgate-*` host crates, and hidden
//! items, are Lockgate's own and may change.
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

mod access;
mod admin;
mod agents;
mod approvals;
mod audit;
mod auth;
mod batch;
mod broker;
mod budget;
mod byte_limit;
mod callback;
mod cards;
#[doc(hidden)]
pub mod cases;
mod catalog;
mod config;
mod console;
mod contract;
mod counters;
mod data_dir;
mod decide;
mod deliver;
mod document;
mod dry_run;
mod erase;
mod error;
mod events;
mod evidence;
mod explain;
mod http;
mod judge;
mod keyed_locks;
mod keys;
mod lanes;
mod load;
mod metrics;
mod new_run;
mod outbound;
mod pass;
mod record;
mod remembering;
mod rollout;
mod runs;
mod sweeper;
mod threads;
mod versions;
mod votes;
mod watched;

use std::sync::Arc;

pub use access::Caller;
#[doc(hidden)]
pub use access::Upload;
pub use admin::{
    Hold, Member, MemberChange, Named, NewHold, NewMember, NewProfile, NewToken, NewWebhook,
    Object, Page, Profile, Role, Settings, SettingsChange, Token, TokenCreated, Topic, Webhook,
    WebhookChange, WebhookChanged, WebhookCreated,
};
pub use agents::{
    AgentDefinition, AgentReview, AgentRole, AgentView, Applied, ApplyOptions, Definitions, Index,
    IndexChange, IndexReview, IndexSource, Loop, LoopVersion, MarkReview, NewIndex,
    PermissionReview, Review, SourceMark, StoredAgent, Yolo, lint,
};
pub use approvals::{ApprovalQuery, Card, CardDecided, CardDecision, CardPage, Vote};
pub use audit::{
    ActiveAt, Export, ExportQuery, Finding, LogKeys, Replay, Replayed, RunPage, RunQuery,
    RunSummary,
};
pub use broker::{
    Auth, AuthKind, Authorization, BrokerLimits, Capability, CapabilityBundle, CapabilityVersion,
    Connection, ExecutionReport, ExecutionRequest, ModelApi, ModelPrices, NewCapability,
    NewConnection, OAuthClient, RunTools, Snapshot,
};
#[doc(hidden)]
pub use broker::{GitRequest, Reconnection, Relayed};
pub use budget::{NewReservation, Reservation, Settlement};
#[doc(hidden)]
pub use callback::{ExternalAnswer, Signed};
pub use config::{Clock, Config};
#[doc(hidden)]
pub use console::{
    Argument, Briefing, ChangedLine, CommonReason, Inbox, InboxEntry, Latency, LineChange,
    ListedRun, Me, OidcAnswer, OidcStart, Overview, OverviewStep, RunList, RunSearch, SESSION_LIFE,
    Session, Span, TextEdit,
};
pub use console::{OidcClaim, OidcProvider};
#[doc(hidden)]
pub use contract::refuse_mistakes;
pub use contract::{PolicyWarning, UnknownTool};
pub use data_dir::DataDir;
pub use decide::{CallRequest, WAIT_MAX};
#[doc(hidden)]
pub use document::read_document;
#[doc(hidden)]
pub use dry_run::DryRun;
pub use error::Error;
pub use events::{EVENTS_IN_A_PAGE_MAX, EventFeed};
pub use evidence::{EvaluationRecord, Evidence};
pub use explain::Step;
pub use judge::{
    Advisor, Completion, Failure, HttpModel, JudgeCase, Model, Prompt, ResultForAgent, ToolResult,
    Trial,
};
pub use keys::Keyring;
pub use load::LoadLimits;
#[doc(hidden)]
pub use load::{AnswerLimits, AnswerReservation};
pub use lockgate_engine::{
    Bundle, Package, PolicyFiles, PublicKey, Report, Reporter, Signature, SigningKey,
    Source as BundleSource,
};
pub use lockgate_gate::{
    ApprovalId, Budget, CallId, Code, Decision, Digest, Executed, ExecutionStatus, GuestLimits,
    Limits, Name, Reason, RuleScope, RunId, SchemaLimits, Source, TrustTier, Usage, Verdict,
};
pub use lockgate_ledger::{Entry, Tokens};
#[doc(hidden)]
pub use lockgate_ledger::{Inference, Receipt};
#[doc(hidden)]
pub use lockgate_store::CastVote;
use lockgate_store::Store;
pub use lockgate_store::{ApprovalStatus, Location, ReservationStatus};
pub use new_run::{NewRun, RunCreated, Uncallable};
#[doc(hidden)]
pub use outbound::install_tls;
pub use remembering::{
    Acceptance, Accepted, Project, RememberedRule, RulePage, Suggestion, SuggestionQuery,
    Suggestions, UserAnswer,
};
pub use rollout::{
    Activation, Backtest, BacktestReport, BundleDifference, BundleHistory, BundleList, BundleName,
    BundleVersion, ChangeGroup, Disagreement, DroppedCounters, Expected, Move, MoveKind, Moved,
    NewBacktest, NewRevocation, PolicyChange, RecordedCall, RecordedPage, RecordedQuery,
    RecordedRun, Revocation, Revoked, ShadowReport, Standing, TrialCall, Tried, Unusable, Watcher,
    WatcherState, WatcherStatus, Writer,
};
#[doc(hidden)]
pub use rollout::{ChangeExample, Changes};
pub use runs::{Run, RunStatus};
pub use threads::{
    Intent, IntentPage, Interrupt, Interrupted, NewIntent, NewTurn, Posted, ThreadMessage,
    ThreadStatus, ThreadView,
};
use tokio_util::sync::CancellationToken;
pub use versions::Versions;

use crate::{
    broker::Broker,
    catalog::Catalog,
    console::Tallies,
    counters::Counters,
    judge::Flights,
    keys::Keys,
    lanes::Lanes,
    load::Load,
    metrics::Metrics,
    rollout::{Replica, Shadows},
    runs::LiveRuns,
    watched::Watched,
};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// For calls in flight whose callers have gone. Any that is left becomes ambiguous.
const CLOSING_PATIENCE: std::time::Duration = std::time::Duration::from_secs(5);

/// The gate and its state. Clones share both.
#[derive(Clone)]
pub struct Lockgate(Arc<Shared>);

struct Shared {
    config: Config,
    store: Store,
    keys: Arc<Keys>,
    catalog: Catalog,
    runs: LiveRuns,
    counters: Arc<Counters>,
    lanes: Lanes,
    load: Load,
    metrics: Arc<Metrics>,
    replica: Replica,
    shadows: Shadows,
    broker: Broker,
    flights: Flights,
    tallies: Tallies,
    watched: Watched,
    /// Held while the runs that have grown are logged, so that whoever asks next finds them in.
    logging: tokio::sync::Mutex<()>,
    stopping: CancellationToken,
}

impl Lockgate {
    /// Opens the store, checks the keys against it, and starts expiring what is overdue.
    pub async fn open(config: Config) -> Result<Self> {
        let store = Store::open(&config.location).await?;
        let keys = Arc::new(Keys::open(&config.keyring, &store).await?);
        let lanes = Lanes::new();
        let gate = Self(Arc::new(Shared {
            catalog: Catalog::new(&config, lanes.guests_at_once())?,
            runs: LiveRuns::default(),
            load: Load::new(config.load, lanes.slow_turns_for_a_tenant()),
            metrics: Arc::new(Metrics::new()),
            counters: Arc::new(Counters::new(Arc::clone(&keys))),
            replica: Replica::new(),
            shadows: Shadows::default(),
            broker: Broker::default(),
            flights: Flights::default(),
            tallies: Tallies::default(),
            watched: Watched::default(),
            logging: Default::default(),
            stopping: CancellationToken::new(),
            config,
            store,
            keys,
            lanes,
        }));
        let admin = Caller::admin();
        match gate.create_tenant(&admin, &admin.tenant).await {
            Ok(_) | Err(Error::Conflict(_)) => sweeper::start(&gate),
            Err(error) => return Err(error),
        }
        gate.join_replicas().await?;
        Ok(gate)
    }

    pub fn limits(&self) -> &Limits {
        &self.0.config.limits
    }

    /// Where clients and browsers reach this server.
    pub fn public_url(&self) -> &str {
        self.0.config.public_url.trim_end_matches('/')
    }

    /// Fails if the store does not answer.
    pub async fn check_health(&self) -> Result<()> {
        Ok(self.0.store.ping().await?)
    }

    /// Fails if the store could not record a decision, as when its disk is full.
    pub async fn check_writable(&self) -> Result<()> {
        Ok(self.0.store.check_writable().await?)
    }

    pub fn is_stopping(&self) -> bool {
        self.0.stopping.is_cancelled()
    }

    /// Ends every wait and event feed, so that a server can drain. Calls are still decided.
    pub fn stop_waiting(&self) {
        self.0.stopping.cancel();
    }

    pub async fn close(&self) {
        self.stop_waiting();
        self.0.broker.tasks.close();
        drop(tokio::time::timeout(CLOSING_PATIENCE, self.0.broker.tasks.wait()).await);
        self.leave_replicas().await;
        drop(self.write_tallies().await);
        // If this fails, the next server to start logs it.
        drop(self.log_grown().await);
        self.0.store.close().await;
    }

    fn now_ms(&self) -> u64 {
        self.0.config.clock.now_ms()
    }
}

/// Starts with the time, so that new rows land together in an index and ids sort by age.
fn new_id(now_ms: u64) -> [u8; 16] {
    let mut bytes: [u8; 16] = rand::random();
    bytes[..6].copy_from_slice(&now_ms.to_be_bytes()[2..]);
    bytes
}
