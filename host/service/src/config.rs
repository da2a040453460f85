use std::{
    path::PathBuf,
    sync::Arc,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use lockgate_engine::Reporter;
use lockgate_gate::{Digest, Limits};

use crate::{Advisor, BrokerLimits, Keyring, LoadLimits, Location, OidcProvider};

#[derive(Clone)]
#[non_exhaustive]
pub struct Config {
    pub location: Location,
    pub keyring: Keyring,
    /// Where compiled policies are kept between starts.
    pub cache_dir: Option<PathBuf>,
    /// The digest of the token that holds every role.
    pub admin_token: Option<Digest>,
    /// The digest of a token that can only read metrics.
    pub metrics_token: Option<Digest>,
    /// Lets tenants aim webhooks at loopback and private networks.
    pub webhooks_to_private_addresses: bool,
    /// The same for connections.
    pub connections_to_private_addresses: bool,
    /// Where browsers reach this server. OAuth providers send them back to it.
    pub public_url: String,
    /// Lets members sign in to the console without a token.
    pub oidc: Option<OidcProvider>,
    pub broker: BrokerLimits,
    /// Without one, each call that is left to the judge goes to a person.
    pub judge: Option<Advisor>,
    /// Without one, each quarantined result is withheld.
    pub reader: Option<Advisor>,
    pub load: LoadLimits,
    /// What new runs freeze.
    pub limits: Limits,
    /// Patterns for secret paths that new runs freeze, on top of the built-in ones.
    pub secrets: Vec<String>,
    /// The longest that an event waits to enter the log, which takes a commit each time.
    pub log_delay: Duration,

    pub clock: Clock,
    /// Hears what each policy printed, and where it trapped.
    pub reporter: Option<Reporter>,
}

/// Milliseconds since the Unix epoch. The default is the system's clock.
#[derive(Clone)]
pub struct Clock(Arc<dyn Fn() -> u64 + Send + Sync>);

impl Config {
    pub fn new(location: Location, keyring: Keyring) -> Self {
        Self {
            location,
            keyring,
            cache_dir: None,
            admin_token: None,
            metrics_token: None,
            webhooks_to_private_addresses: false,
            connections_to_private_addresses: false,
            public_url: "http://127.0.0.1:8484".into(),
            oidc: None,
            broker: BrokerLimits::default(),
            judge: None,
            reader: None,
            load: LoadLimits::default(),
            limits: Limits::default(),
            secrets: Vec::new(),
            log_delay: Duration::from_secs(5),

            clock: Clock::default(),
            reporter: None,
        }
    }

    /// A gate that keeps nothing.
    pub fn in_memory() -> Self {
        Self::new(Location::Memory, Keyring::random())
    }
}

impl Clock {
    pub fn new(now_ms: impl Fn() -> u64 + Send + Sync + 'static) -> Self {
        Self(Arc::new(now_ms))
    }

    pub fn now_ms(&self) -> u64 {
        (self.0)()
    }
}

impl Default for Clock {
    fn default() -> Self {
        Self::new(|| {
            SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |age| age.as_millis() as u64)
        })
    }
}
