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
use lockgate_runtime::{Runtime, policies::Watcher, tasks::Tasks};
use tokio::task::spawn_blocking;

use self::changes::Changes;
use crate::{
    bundles::{Location, read_package},
    registry::{Registries, RegistryFailed},
};

const POLL_INTERVAL: Duration = Duration::from_millis(100);
const RECHECK_INTERVAL: Duration = Duration::from_secs(1);
const RETRY_INTERVAL: Duration = Duration::from_secs(5);

/// Follows one directory, packed file or tag.
pub struct Watch {
    given: PathBuf,
    watcher: Watcher,
    registries: Registries,
    tasks: Tasks,
    tag_interval: Duration,
    changes: Arc<Mutex<Changes>>,
    /// The tag's manifest as last read.
    manifest: Vec<u8>,
    /// When to read the source even if no file has changed.
    due: Option<Instant>,
}

impl Watch {
    /// `tag_interval` is how often a registry is asked whether the tag has moved.
    pub fn new(
        runtime: &Runtime,
        given: &Path,
        registries: Registries,
        tag_interval: Duration,
    ) -> Result<Self> {
        let source = match Location::of(given) {
            // Links are left as they are, since swapping one is a way to change the files.
            Location::Path(path) => {
                lockgate_files::absolute_text(&path.components().collect::<PathBuf>())?
            }
            _ => given.display().to_string(),
        };
        Ok(Self {
            given: given.into(),
            watcher: runtime.bundles.watcher(&host_name(), &source),
            registries,
            tasks: runtime.core.tasks.clone(),
            tag_interval,
            changes: Arc::default(),
            manifest: Vec::new(),
            due: None,
        })
    }

    /// Publishes the first reading. A bad bundle is an error, unless this source published a good
    /// one earlier, which then stays active.
    pub async fn start(&mut self, read: Result<Option<Package>>) -> Result<()> {
        let offered = self.offer(read).await;
        match offered {
            Err(error) if self.watcher.recall().await? => self.failed(&error).await,
            offered => offered?,
        }
        Ok(())
    }

    pub async fn keep_watching(mut self) {
        let mut looked = Instant::now();
        while !self.tasks.is_stopping() {
            tokio::time::sleep(POLL_INTERVAL).await;
            let changed = self.with_changes(Changes::have_settled).await;
            let done = if changed || self.due.is_some_and(|due| due <= Instant::now()) {
                let read = self.read().await;
                self.offer(read).await
            } else if looked.elapsed() >= RECHECK_INTERVAL {
                looked = Instant::now();
                self.watcher.look_again().await.map_err(Into::into)
            } else {
                continue;
            };
            if let Err(error) = done
                && !self.tasks.is_stopping()
            {
                self.failed(&error).await;
            }
        }
    }

    async fn offer(&mut self, read: Result<Option<Package>>) -> Result<()> {
        let Some(package) = read? else { return Ok(()) };
        self.watcher.offer(package).await.with_context(|| self.given.display().to_string())
    }

    /// A mistake in the files is not retried until they change. Any other failure is, since the
    /// store, a registry, a replica or the tenant's keys may recover.
    async fn failed(&mut self, error: &anyhow::Error) {
        let is_transient = error.is::<RegistryFailed>()
            || error.downcast_ref().is_some_and(BundleError::is_from_a_registry)
            || error
                .downcast_ref::<Error>()
                .is_some_and(|error| !matches!(error, Error::Invalid(_)));
        if is_transient {
            self.manifest.clear();
            self.due = self.due.or(Some(Instant::now() + RETRY_INTERVAL));
        }
        self.watcher.failed(&format!("{error:#}")).await;
    }

    /// Runs `ask` off the threads that answer calls, since a network file system can hang.
    async fn with_changes(&self, ask: impl FnOnce(&mut Changes) -> bool + Send + 'static) -> bool {
        let changes = Arc::clone(&self.changes);
        spawn_blocking(move || ask(&mut changes.lock().unwrap_or_else(PoisonError::into_inner)))
            .await
            .unwrap_or(false)
    }

    /// Reads the bundle. Returns `None` if it comes from a tag that has not moved.
    pub async fn read(&mut self) -> Result<Option<Package>> {
        let (registries, limits, given) =
            (self.registries.clone(), *self.registries.limits(), self.given.clone());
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
                spawn_blocking(move || read_package(&given, &registries)).await?;
            if self.with_changes(|changes| changes.held_still(files)).await {
                return package.map(Some);
            }
            while !self.with_changes(Changes::have_settled).await {
                tokio::time::sleep(POLL_INTERVAL).await;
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
