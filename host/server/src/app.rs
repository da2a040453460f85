//! Puts together all that a server runs. A handler takes the one part that it needs.

use std::{ops::Deref, sync::Arc, time::Duration};

use axum::extract::FromRef;
use lockgate_api::Result;
use lockgate_authoring::{Checks, trials::Trials};
use lockgate_broker::{
    BrokerLimits, Capabilities, Connections, Executor, GitProxy, ModelProxy, Sessions, ToolServers,
};
use lockgate_gate::{Digest, Limits};
use lockgate_judge::{Advisor, ModelJudge, Reader};
use lockgate_runtime::{
    Core, Extensions, Runtime,
    agents::Agents,
    approvals::{Approvals, Suggester, UserAnswers, Webhooks},
    audit::{AuditLog, Exports, RecordedCalls, Retention},
    decide::Decider,
    identity::Members,
    outbound::PrivateAddresses,
    policies::{Bundles, Shadows},
    remembered::RememberedRules,
    runs::{Budgets, Events, Messages, Profiles, RunAgents, RunCreator, RunEnder, Runs},
    tenants::Tenants,
};

use lockgate_store::Store;
use lockgate_tables::DataTables;

use crate::{
    body::BodyReader,
    console::{OidcProvider, SignIn, Views},
};

/// How often idle and expired sessions are dropped.
const SESSIONS_INTERVAL: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Config {
    pub runtime: lockgate_runtime::Config,
    /// Where browsers reach this server. OAuth providers send them back to it.
    pub public_url: String,
    /// The digest of a token that can only read metrics.
    pub metrics_token: Option<Digest>,
    /// Lets members sign in to the console without a token.
    pub oidc: Option<OidcProvider>,
    /// Lets tenants aim connections at loopback and private networks.
    pub connections_to_private_addresses: bool,
    pub broker: BrokerLimits,
    /// Without a judge, each call that a policy refers to it goes to a person.
    pub judge: Option<Advisor>,
    /// Without a reader, each quarantined result is withheld.
    pub reader: Option<Advisor>,
}

/// A server's state. Clones share it.
#[derive(Clone)]
pub struct App(Arc<AppParts>);

pub struct AppParts {
    pub runtime: Runtime,
    pub judge: Arc<ModelJudge>,
    pub reader: Arc<Reader>,
    pub connections: Arc<Connections>,
    pub capabilities: Arc<Capabilities>,
    pub executor: Arc<Executor>,
    pub tables: Arc<DataTables>,
    pub(crate) model_proxy: Arc<ModelProxy>,
    pub(crate) git_proxy: Arc<GitProxy>,
    pub trials: Arc<Trials>,
    pub sign_in: Arc<SignIn>,
    pub views: Arc<Views>,
    pub(crate) body_reader: Arc<BodyReader>,
    pub(crate) metrics_token: Option<Digest>,
    public_url: String,
}

impl Config {
    pub fn new(runtime: lockgate_runtime::Config) -> Self {
        Self {
            runtime,
            public_url: "http://127.0.0.1:8484".into(),
            metrics_token: None,
            oidc: None,
            connections_to_private_addresses: false,
            broker: BrokerLimits::default(),
            judge: None,
            reader: None,
        }
    }
}

impl App {
    /// Opens the store, and starts the background work.
    pub async fn open(config: Config) -> Result<Self> {
        let public_url = config.public_url.trim_end_matches('/').to_owned();
        let addresses = PrivateAddresses::allowed_if(
            config.connections_to_private_addresses,
            "connections_to_private_addresses",
        );
        let core = Core::open(config.runtime).await?;
        let judge = ModelJudge::new(&core, config.judge);
        let connections = Connections::new(&core, addresses, config.broker, public_url.clone());
        let capabilities = Capabilities::new(&core);
        let sessions = Sessions::new(&core, &connections, config.broker);
        let broker = ToolServers::new(&core, &capabilities, &connections, &sessions);
        let extensions = Extensions { checks: Checks::new(&core)?, judge: judge.clone(), broker };
        let runtime = Runtime::start(core, extensions).await?;

        let (sign_in, tasks) =
            (SignIn::new(&runtime, config.oidc, public_url.clone()), &runtime.core.tasks);
        tasks.repeat(&sign_in, SESSIONS_INTERVAL, "console sessions", async |sign_in| {
            sign_in.forget_expired().await
        });
        tasks.repeat(&sessions, SESSIONS_INTERVAL, "MCP sessions", async |sessions| {
            sessions.close_idle();
            Ok(())
        });
        let reader = Reader::new(&runtime, config.reader);
        Ok(Self(Arc::new(AppParts {
            executor: Executor::new(&runtime, &reader, &sessions, config.broker),
            model_proxy: ModelProxy::new(&runtime.core, &connections, config.broker),
            git_proxy: GitProxy::new(&runtime.core, &connections),
            tables: DataTables::new(&runtime.core),
            trials: Trials::new(&runtime),
            views: Views::new(&runtime),
            body_reader: BodyReader::new(&runtime.core),
            metrics_token: config.metrics_token,
            runtime,
            judge,
            reader,
            connections,
            capabilities,
            sign_in,
            public_url,
        })))
    }

    /// The limits that new runs freeze.
    pub fn limits(&self) -> &Limits {
        &self.runtime.core.config.limits
    }

    /// Where clients and browsers reach this server.
    pub fn public_url(&self) -> &str {
        &self.public_url
    }
}

impl Deref for App {
    type Target = AppParts;

    fn deref(&self) -> &AppParts {
        &self.0
    }
}

/// Lets a handler take `State<Arc<Part>>`.
macro_rules! parts {
    ($($part:ty = $($field:ident).+,)*) => {$(
        impl FromRef<App> for Arc<$part> {
            fn from_ref(app: &App) -> Self {
                Arc::clone(&app.$($field).+)
            }
        }
    )*};
}

parts! {
    Agents = runtime.agents,
    Approvals = runtime.approvals,
    AuditLog = runtime.log,
    BodyReader = body_reader,
    Budgets = runtime.budgets,
    Bundles = runtime.bundles,
    RecordedCalls = runtime.recorded,
    Capabilities = capabilities,
    Connections = connections,
    DataTables = tables,
    Decider = runtime.decider,
    Events = runtime.events,
    Executor = executor,
    Exports = runtime.exports,
    Members = runtime.members,
    Messages = runtime.core.messages,
    ModelJudge = judge,
    Profiles = runtime.profiles,
    Reader = reader,
    RememberedRules = runtime.rules,
    Retention = runtime.retention,
    RunAgents = runtime.core.run_agents,
    RunCreator = runtime.run_creator,
    RunEnder = runtime.run_ender,
    Runs = runtime.core.runs,
    Shadows = runtime.shadows,
    SignIn = sign_in,
    Store = runtime.core.store,
    Suggester = runtime.suggester,
    Tenants = runtime.tenants,
    Trials = trials,
    UserAnswers = runtime.user_answers,
    Views = views,
    Webhooks = runtime.webhooks,
}
