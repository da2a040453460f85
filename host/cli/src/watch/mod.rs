//! Keeps a server's bundles in step with their directories and tags.

mod changes;
#[cfg_attr(not(target_os = "linux"), path = "writers/unknown.rs")]
mod writers;

use std::{
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use lockgate_api::Error;
use lockgate_engine::{BundleError, Package, Source};
use lockgate_gate::GuestLimits;
use lockgate_runtime::policies::Watcher;
use lockgate_server::App;
use tokio::task::spawn_blocking;

use self::changes::Changes;
use crate::{
    Failed,
    bundle::location::{self, Location},
    registry::Registries,
    settings::Settings,
};

const TICK: Duration = Duration::from_millis(50);
const LOOK_AGAIN: Duration = Duration::from_secs(1);
const RETRY: Duration = Duration::from_secs(5);

/// One `--bundle`.
pub struct Watch {
    given: PathBuf,
    watcher: Watcher,
    registries: Registries,
    limits: GuestLimits,
    tag_interval: Duration,
    changes: Arc<Mutex<Changes>>,
    /// The tag's manifest as last read.
    manifest: Vec<u8>,
    /// When to read the source even if no file has changed.
    due: Option<Instant>,
}

impl Watch {
    pub fn new(gate: &App, given: &Path, settings: &Settings) -> Result<Self> {
        let source = match Location::of(given) {
            // Links are left as they are, since swapping one is a way to change the files.
            Location::Path(path) => {
                lockgate_files::absolute_text(&path.components().collect::<PathBuf>())?
            }
            _ => given.display().to_string(),
        };
        Ok(Self {
            given: given.into(),
            watcher: gate.runtime.bundles.watcher(&host_name(), &source),
            registries: Registries::new(settings),
            limits: settings.limits.guest,
            tag_interval: Duration::from_secs(settings.registry_poll_seconds.max(1)),
            changes: Arc::default(),
            manifest: Vec::new(),
            due: None,
        })
    }

    /// A bad bundle is an error, unless this source has left a good one to stay on.
    pub async fn start(&mut self, read: Result<Option<Package>>) -> Result<()> {
        let offered = self.offer(read).await;
        match offered {
            Err(error) if self.watcher.recall().await? => self.failed(&error).await,
            offered => offered?,
        }
        Ok(())
    }

    pub async fn keep_watching(mut self, gate: App) {
        let mut looked = Instant::now();
        while !gate.runtime.core.tasks.is_stopping() {
            tokio::time::sleep(TICK).await;
            let changed = self.ask_changes(Changes::have_settled).await;
            let done = if changed || self.due.is_some_and(|due| due <= Instant::now()) {
                let read = self.read().await;
                self.offer(read).await
            } else if looked.elapsed() >= LOOK_AGAIN {
                looked = Instant::now();
                self.watcher.look_again().await.map_err(Into::into)
            } else {
                continue;
            };
            if let Err(error) = done
                && !gate.runtime.core.tasks.is_stopping()
            {
                self.failed(&error).await;
            }
        }
    }

    async fn offer(&mut self, read: Result<Option<Package>>) -> Result<()> {
        let Some(package) = read? else { return Ok(()) };
        self.watcher.offer(package).await.with_context(|| self.given.display().to_string())
    }

    /// What is wrong with the files waits for the next change. Anything else can mend by itself:
    /// the store, a registry, a replica, or the tenant's keys.
    async fn failed(&mut self, error: &anyhow::Error) {
        let may_mend = error.is::<Failed>()
            || error.downcast_ref().is_some_and(BundleError::is_from_a_registry)
            || error
                .downcast_ref::<Error>()
                .is_some_and(|error| !matches!(error, Error::Invalid(_)));
        if may_mend {
            self.manifest.clear();
            self.due = self.due.or(Some(Instant::now() + RETRY));
        }
        self.watcher.failed(&format!("{error:#}")).await;
    }

    /// Off the threads that answer calls, since a network file system can hang.
    async fn ask_changes(&self, ask: impl FnOnce(&mut Changes) -> bool + Send + 'static) -> bool {
        let changes = Arc::clone(&self.changes);
        spawn_blocking(move || ask(&mut changes.lock().unwrap_or_else(PoisonError::into_inner)))
            .await
            .unwrap_or(false)
    }

    /// `None` if a tag has not moved.
    pub async fn read(&mut self) -> Result<Option<Package>> {
        let (registries, limits, given) =
            (self.registries.clone(), self.limits, self.given.clone());
        self.due = None;
        if let Location::Registry(text) = Location::of(&self.given) {
            self.due = Some(Instant::now() + self.tag_interval);
            let name = text.to_owned();
            let artifact = spawn_blocking(move || registries.open(&name)).await??;
            let manifest = artifact.manifest().await?;
            if std::mem::replace(&mut self.manifest, manifest) == self.manifest {
                return Ok(None);
            }
            let (name, archive) = (text.to_owned(), artifact.archive(&self.manifest).await?);
            return Ok(Some(
                spawn_blocking(move || Source::archive(&name, &archive, &limits)?.package())
                    .await??,
            ));
        }
        // The files must be the same after the reading as before it, or it may have mixed two versions.
        loop {
            let (registries, given) = (registries.clone(), given.clone());
            let (package, files) =
                spawn_blocking(move || location::read_local(&given, &limits, &registries)).await?;
            if self.ask_changes(|changes| changes.held_still(files)).await {
                return package.map(Some);
            }
            while !self.ask_changes(Changes::have_settled).await {
                tokio::time::sleep(TICK).await;
            }
        }
    }
}

fn host_name() -> String {
    ["/proc/sys/kernel/hostname", "/etc/hostname"]
        .iter()
        .find_map(|file| std::fs::read_to_string(file).ok())
        .or_else(|| {
            String::from_utf8(std::process::Command::new("hostname").output().ok()?.stdout).ok()
        })
        .map_or("localhost".into(), |name| name.trim().into())
}
