//! What a runtime is opened with.

use std::{path::PathBuf, time::Duration};

use lockgate_engine::Reporter;
use lockgate_gate::{Digest, Limits};
use lockgate_store::Location;

use crate::{clock::Clock, identity::LoadLimits, secrets::Keyring};

#[derive(Clone)]
pub struct Config {
    pub location: Location,
    pub keyring: Keyring,
    /// Where compiled policies are kept between starts.
    pub cache_dir: Option<PathBuf>,
    /// The digest of the token that holds every role.
    pub admin_token: Option<Digest>,
    /// Lets tenants aim webhooks at loopback and private networks.
    pub webhooks_to_private_addresses: bool,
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

impl Config {
    pub fn new(location: Location, keyring: Keyring) -> Self {
        Self {
            location,
            keyring,
            cache_dir: None,
            admin_token: None,
            webhooks_to_private_addresses: false,
            load: LoadLimits::default(),
            limits: Limits::default(),
            secrets: Vec::new(),
            log_delay: Duration::from_secs(5),
            clock: Clock::default(),
            reporter: None,
        }
    }

    /// For a runtime that keeps nothing.
    pub fn in_memory() -> Self {
        Self::new(Location::Memory, Keyring::random())
    }
}
