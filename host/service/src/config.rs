use std::{path::PathBuf, time::Duration};

use crate::{Advisor, Clock, Digest, Keyring, Limits, Location, Reporter};

/// What a [`Lockgate`](crate::Lockgate) is opened with.
#[derive(Clone)]
#[non_exhaustive]
pub struct Config {
    /// The database.
    pub location: Location,
    /// The keys that seal evidence. A database opens only with the keys that it was sealed with.
    pub keyring: Keyring,
    /// Where compiled policies are kept between starts.
    pub cache_dir: Option<PathBuf>,
    /// The digest of a token that stands for [`Caller::admin`](crate::Caller::admin).
    pub admin_token: Option<Digest>,
    /// Lets the database's webhooks reach loopback and private networks.
    pub webhooks_to_private_addresses: bool,
    /// Without one, each call that is left to the judge goes to a person.
    pub judge: Option<Advisor>,
    /// Without one, each quarantined result is withheld.
    pub reader: Option<Advisor>,
    /// The limits that new runs freeze.
    pub limits: Limits,
    /// Patterns for secret paths that new runs freeze, on top of the built-in ones.
    pub secrets: Vec<String>,
    /// The longest that an event waits to enter the signed log, which takes a commit each time.
    pub log_delay: Duration,
    /// The time that policies, budgets and cards go by.
    pub clock: Clock,
    /// Hears what each policy printed, and where it trapped.
    pub reporter: Option<Reporter>,
}

impl Config {
    /// A gate on this database, with every default.
    pub fn new(location: Location, keyring: Keyring) -> Self {
        let defaults = lockgate_runtime::Config::new(location, keyring);
        Self {
            location: defaults.location,
            keyring: defaults.keyring,
            cache_dir: defaults.cache_dir,
            admin_token: defaults.admin_token,
            webhooks_to_private_addresses: defaults.webhooks_to_private_addresses,
            judge: None,
            reader: None,
            limits: defaults.limits,
            secrets: defaults.secrets,
            log_delay: defaults.log_delay,
            clock: defaults.clock,
            reporter: defaults.reporter,
        }
    }

    /// A gate that keeps nothing.
    pub fn in_memory() -> Self {
        Self::new(Location::Memory, Keyring::random())
    }

    pub(crate) fn into_runtime(self) -> lockgate_runtime::Config {
        lockgate_runtime::Config {
            location: self.location,
            keyring: self.keyring,
            cache_dir: self.cache_dir,
            admin_token: self.admin_token,
            webhooks_to_private_addresses: self.webhooks_to_private_addresses,
            load: Default::default(),
            caches: Default::default(),
            limits: self.limits,
            secrets: self.secrets,
            log_delay: self.log_delay,
            clock: self.clock,
            reporter: self.reporter,
        }
    }
}
