//! What a runtime is opened with.

use std::{path::PathBuf, time::Duration};

use lockgate_engine::Reporter;
use lockgate_gate::{Digest, Limits};
use lockgate_store::Location;

use crate::{clock::Clock, identity::LoadLimits, policies::CacheLimits, secrets::Keyring};

#[derive(Clone)]
pub struct Config {
    pub location: Location,
    pub keyring: Keyring,
    /// Where compiled policies are kept between starts.
    pub cache_dir: Option<PathBuf>,
    /// The digest of the token that holds every role.
    pub admin_token: Option<Digest>,
    /// Lets tenants send webhooks to loopback and private networks.
    pub webhooks_to_private_addresses: bool,
    pub load: LoadLimits,
    pub caches: CacheLimits,
    /// The limits that new runs freeze.
    pub limits: Limits,
    /// Patterns for secret paths that new runs freeze, on top of the built-in ones.
    pub secrets: Vec<String>,
    /// How long an event may wait to enter the log. Events are batched, as each append is a commit.
    pub log_delay: Duration,
    pub clock: Clock,
    /// Receives what each policy printed, and where it trapped.
    pub reporter: Option<Reporter>,
}

impl Config {
    pub fn new(location: Location, keyring: Keyring) -> Self {
        Self {
            location,
            keyring,
            cache_dir: None,
            admin_token: None,
            webhooks_to_private_addresses: false,
            load: LoadLimits::default(),
            caches: CacheLimits::default(),
            limits: Limits::default(),
            secrets: Vec::new(),
            log_delay: Duration::from_secs(5),
            clock: Clock::default(),
            reporter: None,
        }
    }

    /// A configuration with an in-memory store and a random key.
    pub fn in_memory() -> Self {
        Self::new(Location::Memory, Keyring::random())
    }
}
