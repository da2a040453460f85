//! The config file, and the environment variables that override it. Flags override both.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use lockgate_authoring::{bundles::Location, registry::Registries};
use lockgate_broker::BrokerLimits;
use lockgate_files::variable;
use lockgate_gate::Limits;
use lockgate_runtime::{identity::LoadLimits, policies::CacheLimits};
use lockgate_server::{OidcClaim, OidcProvider};
use serde::{Deserialize, Serialize};
use toml::{Table, Value};

use crate::judge::ModelSettings;

#[derive(Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub listen: String,
    /// A PEM certificate chain, and its key. Both are empty for plain HTTP.
    pub tls_cert: PathBuf,
    pub tls_key: PathBuf,
    /// The operator's word that a proxy ends TLS, which allows plain HTTP beyond loopback.
    pub behind_tls_proxy: bool,
    pub data: PathBuf,
    /// Empty for SQLite in the data directory.
    pub database: String,
    pub bundles: Vec<PathBuf>,
    /// How often to look whether a followed tag has moved.
    pub registry_poll_seconds: u64,
    /// Registries to reach without TLS, besides those on loopback.
    pub plain_http_registries: Vec<String>,
    /// Empty for the key in the data directory.
    pub evidence_key_file: PathBuf,
    /// Empty for the command's own default.
    pub cache_dir: PathBuf,
    /// Patterns for secret paths, on top of the built-in ones.
    pub secrets: Vec<String>,
    /// The longest that an event waits to enter the Merkle log.
    pub log_delay_seconds: u64,
    pub log_format: LogFormat,
    pub webhooks_to_private_addresses: bool,
    pub connections_to_private_addresses: bool,
    /// Where browsers reach the server. Empty for the address that it listens on.
    pub public_url: String,
    pub oidc: OidcSettings,
    pub broker: BrokerLimits,
    pub judge: ModelSettings,
    pub reader: ModelSettings,
    pub load: LoadLimits,
    pub caches: CacheLimits,
    pub limits: Limits,
}

/// The client's secret is only ever in the environment.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct OidcSettings {
    issuer: String,
    client_id: String,
    claim: OidcClaim,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LogFormat {
    /// Text for a terminal, and otherwise JSON.
    Auto,
    Text,
    Json,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            listen: "127.0.0.1:8484".into(),
            tls_cert: PathBuf::new(),
            tls_key: PathBuf::new(),
            behind_tls_proxy: false,
            data: "lockgate-data".into(),
            database: String::new(),
            bundles: Vec::new(),
            registry_poll_seconds: 10,
            plain_http_registries: Vec::new(),
            evidence_key_file: PathBuf::new(),
            cache_dir: PathBuf::new(),
            secrets: Vec::new(),
            log_delay_seconds: 5,
            log_format: LogFormat::Auto,
            webhooks_to_private_addresses: false,
            connections_to_private_addresses: false,
            public_url: String::new(),
            oidc: OidcSettings::default(),
            broker: BrokerLimits::default(),
            judge: ModelSettings::default(),
            reader: ModelSettings::default(),
            load: LoadLimits::default(),
            caches: CacheLimits::default(),
            limits: Limits::default(),
        }
    }
}

impl Settings {
    pub fn load(file: Option<&Path>) -> Result<Self> {
        let from_file = file.map(Self::read).transpose()?.unwrap_or_default();
        let mut table = Table::try_from(from_file)?;
        override_from_environment(&mut table, "LOCKGATE")?;
        table.try_into().map_err(|error: toml::de::Error| {
            anyhow!("in a LOCKGATE_ variable: {}", error.message())
        })
    }

    /// For a command that has no data directory.
    pub fn own_cache_dir(&self) -> Option<PathBuf> {
        Some(self.cache_dir.clone())
            .filter(|dir| is_set(dir))
            .or_else(lockgate_files::user_cache_dir)
    }

    pub fn registries(&self) -> Registries {
        Registries::new(self.plain_http_registries.clone(), self.own_cache_dir(), self.limits.guest)
    }

    fn read(file: &Path) -> Result<Self> {
        let text = lockgate_files::read_text(file)?;
        let mut settings: Self = toml::from_str(&text).map_err(|error| {
            let line =
                lockgate_yaml::line_at(text.as_bytes(), error.span().map_or(0, |span| span.start));
            anyhow!("{}:{line}: {}", file.display(), error.message())
        })?;
        // Paths in the file mean the same wherever the server is started from.
        let base = file.parent().unwrap_or(Path::new(""));
        let paths = [
            &mut settings.data,
            &mut settings.evidence_key_file,
            &mut settings.cache_dir,
            &mut settings.tls_cert,
            &mut settings.tls_key,
        ];
        for path in paths.into_iter().chain(&mut settings.bundles) {
            if is_set(path) && matches!(Location::of(path), Location::Path(_)) {
                *path = base.join(&path);
            }
        }
        Ok(settings)
    }
}

impl OidcSettings {
    pub fn provider(&self) -> Result<Option<OidcProvider>> {
        if self.issuer.is_empty() && self.client_id.is_empty() {
            return Ok(None);
        }
        ensure!(!self.client_id.is_empty(), "oidc.client_id: is missing");
        let secret = variable("LOCKGATE_OIDC_CLIENT_SECRET")?;
        let provider = OidcProvider::new(
            &self.issuer,
            &self.client_id,
            secret.as_deref().map(str::trim),
            self.claim,
        );
        provider.map(Some).map_err(|error| anyhow!("oidc.{error}"))
    }
}

pub fn is_set(path: &Path) -> bool {
    !path.as_os_str().is_empty()
}

/// `limits.guest.fuel` is `LOCKGATE_LIMITS_GUEST_FUEL`, and so on for every key.
fn override_from_environment(table: &mut Table, prefix: &str) -> Result<()> {
    for (key, value) in table.iter_mut() {
        let name = format!("{prefix}_{}", key.to_uppercase());
        if let Value::Table(inner) = value {
            override_from_environment(inner, &name)?;
        } else if let Some(text) = variable(&name)? {
            *value = match value {
                Value::Integer(_) => {
                    let number = text.parse::<i64>().ok().filter(|number| *number >= 0);
                    number.with_context(|| format!("{name}: expected a whole number"))?.into()
                }
                Value::Boolean(_) => text.parse::<bool>().with_context(|| name.clone())?.into(),
                Value::Array(_) => text.split(',').collect::<Vec<_>>().into(),
                _ => text.into(),
            };
        }
    }
    Ok(())
}
