//! `lockgate serve`.

mod listen;
pub mod private;
mod resources;

use std::{collections::HashMap, io::IsTerminal, path::PathBuf};

use anyhow::{Result, bail};
use lockgate_authoring::watch::Watch;
use lockgate_gate::Digest;
use lockgate_runtime::{
    DataDir,
    identity::{Caller, LoadLimits},
    secrets::Keyring,
};
use lockgate_server::{App, Config};
use lockgate_store::Location;
use tokio::signal::unix::{SignalKind, signal};

use crate::settings::{self, LogFormat, Settings};

pub use self::listen::Listener;

/// A shorter admin token could be guessed.
const ADMIN_TOKEN_BYTES_ADVISED: usize = 16;

/// Where a server's state is. Commands that work on it directly take the same flags.
#[derive(clap::Args)]
pub struct StateArgs {
    /// A TOML file of settings and limits.
    #[arg(long, value_name = "FILE", env = "LOCKGATE_CONFIG")]
    config: Option<PathBuf>,
    /// The directory for the database, keys and compiled policies [default: lockgate-data].
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// postgres://… or sqlite:FILE [default: SQLite in the data directory].
    #[arg(long, value_name = "URL")]
    database: Option<String>,
}

#[derive(clap::Args)]
pub struct Args {
    /// The address to listen on [default: 127.0.0.1:8484].
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
    /// Serve TLS with this PEM certificate chain. It is loaded again when it changes.
    #[arg(long, value_name = "FILE")]
    tls_cert: Option<PathBuf>,
    /// The certificate's PEM private key.
    #[arg(long, value_name = "FILE")]
    tls_key: Option<PathBuf>,
    /// A proxy ends TLS, so allow plain HTTP beyond loopback.
    #[arg(long)]
    behind_tls_proxy: bool,
    #[command(flatten)]
    state: StateArgs,
    /// A bundle to load and watch: a directory, a packed file, an oci:// tag or builtin:coding. May be given several times.
    #[arg(long = "bundle", value_name = "DIR")]
    bundles: Vec<PathBuf>,
}

impl StateArgs {
    pub fn settings(self) -> Result<Settings> {
        let mut settings = Settings::load(self.config.as_deref())?;
        settings.data = self.data.unwrap_or(settings.data);
        settings.database = self.database.unwrap_or(settings.database);
        Ok(settings)
    }
}

pub async fn run(args: Args) -> Result<()> {
    let mut settings = args.state.settings()?;
    settings.listen = args.listen.unwrap_or(settings.listen);
    settings.tls_cert = args.tls_cert.unwrap_or(settings.tls_cert);
    settings.tls_key = args.tls_key.unwrap_or(settings.tls_key);
    settings.behind_tls_proxy |= args.behind_tls_proxy;
    if !args.bundles.is_empty() {
        settings.bundles = args.bundles;
    }
    start_logging(settings.log_format);
    let mut stop = Box::pin(stop_signal()?);

    // This comes before anything is published, because a second server started by mistake must change nothing.
    let listener = Listener::open(&settings).await?;
    if settings.public_url.is_empty() {
        settings.public_url.clone_from(&listener.url);
    }
    let gate = tokio::select! {
        gate = open_gate(config(&settings)?) => gate?,
        () = &mut stop => return Ok(()),
    };
    let started = tokio::select! {
        started = watch_bundles(&gate, &settings) => Some(started),
        () = &mut stop => None,
    };
    if !matches!(started, Some(Ok(()))) {
        gate.runtime.close().await;
        return started.unwrap_or(Ok(()));
    }
    let warming = gate.clone();
    tokio::spawn(async move {
        if let Err(error) = warming.runtime.bundles.warm_active_bundles().await {
            tracing::warn!("bundles will be compiled when they are needed: {error}");
        }
    });
    match gate.sign_in.first_link(&Caller::admin()).await? {
        Some(link) => tracing::info!(
            "open the console with this link, which works once, for 15 minutes: {}",
            link_url(&gate, &link)
        ),
        None => tracing::info!("the console is at {}/", gate.public_url()),
    }
    tracing::info!("listening on {}", listener.url);
    lockgate_server::serve(gate, listener.socket, listener.tls, stop).await;
    tracing::info!("stopped");
    Ok(())
}

/// Opens a gate that this process will serve, with its limits fitted to the process's own.
pub async fn open_gate(mut config: Config) -> Result<App> {
    let wanted = config.runtime.load;
    config.runtime.load.connections = wanted.connections.min(resources::room_for_connections());
    resources::keep_releasing_memory();
    let gate = App::open(config).await?;
    let LoadLimits { connections, requests, tenant_waiters, .. } =
        *gate.runtime.core.load.load_limits();
    if requests < wanted.requests || tenant_waiters < wanted.tenant_waiters {
        tracing::warn!(
            "there is room for {connections} connections, so load.requests is {requests} and \
             load.tenant_waiters is {tenant_waiters}; raise `ulimit -Hn` or load.connections for more"
        );
    }
    Ok(gate)
}

/// The secret is in the fragment, which no proxy or preview ever sees.
pub fn link_url(gate: &App, link: &str) -> String {
    format!("{}/#link={link}", gate.public_url())
}

async fn watch_bundles(gate: &App, settings: &Settings) -> Result<()> {
    let tag_interval = std::time::Duration::from_secs(settings.registry_poll_seconds.max(1));
    let mut watches = Vec::new();
    for path in &settings.bundles {
        let mut watch = Watch::new(&gate.runtime, path, settings.registries(), tag_interval)?;
        let package = watch.read().await;
        watches.push((path, watch, package));
    }
    let mut names = HashMap::new();
    for (path, _, package) in &watches {
        let Ok(Some(package)) = package else { continue };
        let name = &package.bundle.manifest().name;
        if let Some(other) = names.insert(name, path) {
            bail!("{} and {} are both named `{name}`", other.display(), path.display());
        }
    }
    for (_, mut watch, package) in watches {
        watch.start(package).await?;
        tokio::spawn(watch.keep_watching());
    }
    Ok(())
}

pub fn config(settings: &Settings) -> Result<Config> {
    let data = DataDir::open(&settings.data)?;
    let mut config = Config::new(lockgate_runtime::Config::new(
        location(settings, &data)?,
        keyring(settings, &data)?,
    ));
    config.runtime.limits = settings.limits;
    config.runtime.secrets.clone_from(&settings.secrets);
    config.runtime.load = settings.load;
    config.runtime.caches = settings.caches;
    config.broker = settings.broker;
    config.oidc = settings.oidc.provider()?;
    config.judge = settings.judge.advisor("judge")?;
    config.reader = settings.reader.advisor("reader")?;
    config.public_url.clone_from(&settings.public_url);
    config.connections_to_private_addresses = settings.connections_to_private_addresses;
    config.runtime.log_delay =
        std::time::Duration::from_secs(settings.log_delay_seconds.clamp(1, 86_400));
    config.runtime.webhooks_to_private_addresses = settings.webhooks_to_private_addresses;
    config.metrics_token =
        lockgate_files::variable("LOCKGATE_METRICS_TOKEN")?.map(|token| Digest::of(token.trim()));
    config.runtime.cache_dir = Some(if settings::is_set(&settings.cache_dir) {
        settings.cache_dir.clone()
    } else {
        data.cache()
    });
    config.runtime.admin_token = Some(Digest::of(admin_token(&data)?));
    Ok(config)
}

pub fn location(settings: &Settings, data: &DataDir) -> Result<Location> {
    match settings.database.as_str() {
        "" => Ok(data.database()),
        url => url.parse().map_err(|problem| anyhow::anyhow!("database: {problem}")),
    }
}

fn keyring(settings: &Settings, data: &DataDir) -> Result<Keyring> {
    const VARIABLE: &str = "LOCKGATE_EVIDENCE_KEY";
    let file = &settings.evidence_key_file;
    Ok(match lockgate_files::variable(VARIABLE)? {
        Some(keys) => Keyring::parse(&keys, VARIABLE)?,
        None if settings::is_set(file) => {
            Keyring::parse(&lockgate_files::read_text(file)?, &file.display().to_string())?
        }
        None => data.keyring()?,
    })
}

fn admin_token(data: &DataDir) -> Result<String> {
    const VARIABLE: &str = "LOCKGATE_ADMIN_TOKEN";
    let (token, source) = match lockgate_files::variable(VARIABLE)? {
        Some(token) => (token, VARIABLE.to_owned()),
        None => (data.admin_token()?, data.admin_token_file().display().to_string()),
    };
    let token = token.trim();
    if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
        bail!("{source}: a token is printable ASCII, without spaces");
    }
    if token.len() < ADMIN_TOKEN_BYTES_ADVISED {
        tracing::warn!("the admin token is short enough to guess");
    }
    tracing::info!("the admin token is in {source}");
    Ok(token.to_owned())
}

pub fn start_logging(format: LogFormat) {
    use tracing_subscriber::{
        filter::{LevelFilter, Targets},
        prelude::*,
    };

    // Other crates' detail could quote a statement or a request, and rmcp's errors a credential.
    let ours = Targets::new()
        .with_target("lockgate", tracing::Level::INFO)
        .with_target("rmcp", LevelFilter::OFF)
        .with_default(tracing::Level::ERROR);
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        .with_target(false)
        .log_internal_errors(false);
    let logs = tracing_subscriber::registry().with(ours);
    match (format, std::io::stderr().is_terminal()) {
        (LogFormat::Text, _) | (LogFormat::Auto, true) => logs.with(lines).init(),
        _ => logs.with(lines.json().flatten_event(true)).init(),
    }
}

/// Listens from now on, so that a signal during start-up also ends in a clean stop.
pub fn stop_signal() -> Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}
