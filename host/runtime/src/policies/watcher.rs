//! Pushes and activates the bundle that a server finds in a watched directory or registry tag.

use std::sync::Arc;

use lockgate_api::{ConflictKind, Error, MoveKind, Result, WatcherState, WatcherStatus, Writer};
use lockgate_engine::{Package, builtin};
use lockgate_gate::{BundleRef, Name};

use super::{
    bundles::Bundles,
    names::{Pointer, Swap},
};
use crate::identity::{Caller, WATCHER};

/// Writes one name in the default tenant, whenever it is that name's writer.
pub struct Watcher {
    bundles: Arc<Bundles>,
    tenant: Name,
    status: WatcherStatus,
    /// Whether the source's bundle has yet to be activated. Each change is activated only once,
    /// because another server on the same files may already have seen a newer one.
    is_pending: bool,
}

impl Bundles {
    /// Watchers with the same `host` and `source` see the same files, and count as one writer.
    pub fn watcher(self: &Arc<Self>, host: &str, source: &str) -> Watcher {
        let status = WatcherStatus {
            host: host.into(),
            source: source.into(),
            name: None,
            digest: None,
            state: WatcherState::Loading,
            detail: None,
        };
        Watcher {
            bundles: Arc::clone(self),
            tenant: Caller::admin().tenant,
            status,
            is_pending: false,
        }
    }
}

impl Watcher {
    /// Checks and stores what the source now holds, and moves its name if this watcher may.
    pub async fn offer(&mut self, package: Package) -> Result<()> {
        let is_starting = self.status.state == WatcherState::Loading;
        for policy in &package.bundle.manifest().policies {
            if let Some(why) = builtin::outdated(policy.module) {
                tracing::warn!(source = self.status.source, policy = %policy.name, "{why}");
            }
        }
        let by = Name::constant(WATCHER);
        let bundle = self.bundles.push_as(&self.tenant, &by, package, Default::default()).await?;
        self.is_pending |= self.status.digest != Some(bundle.digest);
        (self.status.name, self.status.digest) = (Some(bundle.name.clone()), Some(bundle.digest));
        // This comes first, so that no other watcher thinks that the name's writer has gone.
        self.bundles.replicas.announce(self.status.clone()).await;
        self.reconcile(bundle, is_starting).await
    }

    /// Takes the name if it has been released, or its writer has gone. Call it every second or so.
    pub async fn look_again(&mut self) -> Result<()> {
        match (self.status.state, self.status.name.clone().zip(self.status.digest)) {
            (WatcherState::Failing, _) | (_, None) => Ok(()),
            (_, Some((name, digest))) => self.reconcile(BundleRef { name, digest }, false).await,
        }
    }

    /// Shows a failure in the log, the API and the metrics, unless it is showing already.
    pub async fn failed(&mut self, problem: &str) {
        if self.report(WatcherState::Failing, Some(problem.into())).await {
            self.bundles
                .metrics
                .bundle_load_failures
                .get_or_create(&[("source", self.source_label())])
                .inc();
            tracing::error!(
                source = self.status.source,
                "the bundle did not load, so nothing changed: {problem}"
            );
        }
    }

    /// Whether this source was the last to write some name. If so, that name has a good bundle.
    pub async fn recall(&mut self) -> Result<bool> {
        let names = self.bundles.objects.page::<Pointer>(&self.tenant, None, u64::MAX).await?.items;
        let own = names
            .into_iter()
            .find(|named| named.value.watched.as_ref() == Some(&self.status.source));
        self.status.name = own.map(|named| named.name);
        Ok(self.status.name.is_some())
    }

    async fn reconcile(&mut self, to: BundleRef, is_starting: bool) -> Result<()> {
        let writer =
            Writer::Watcher { host: self.status.host.clone(), source: self.status.source.clone() };
        // Another writer may get in first, and then this one decides again.
        loop {
            let seen = self.bundles.objects.object::<Pointer>(&self.tenant, &to.name).await?;
            if let Some(pointer) = seen.as_ref().filter(|pointer| pointer.writer != writer)
                && let Some(why) = self.reason_to_stand_by(pointer, &to, is_starting).await?
            {
                self.stand_by(&to.name, why).await;
                return Ok(());
            }
            if self.is_pending || seen.as_ref().is_none_or(|pointer| pointer.writer != writer) {
                let (by, back_to) =
                    (&Name::constant(WATCHER), seen.as_ref().map(|seen| seen.moves));
                let swap = Swap {
                    tenant: &self.tenant,
                    by,
                    seen: seen.clone(),
                    to: to.clone(),
                    kind: MoveKind::Watch,
                    writer: writer.clone(),
                    back_to,
                };
                match self.bundles.swap(swap).await {
                    Ok(_) => {
                        tracing::info!(source = self.status.source, bundle = %to.name, digest = %to.digest, "active")
                    }
                    // The server must start all the same, since the table is loaded through it.
                    Err(Error::Conflict(why)) if why.kind() == ConflictKind::TableMissing => {
                        self.stand_by(&to.name, why.to_string()).await;
                        return Ok(());
                    }
                    Err(Error::Conflict(_))
                        if self
                            .bundles
                            .objects
                            .object::<Pointer>(&self.tenant, &to.name)
                            .await?
                            != seen =>
                    {
                        continue;
                    }
                    Err(error) => return Err(error),
                }
            }
            self.is_pending = false;
            self.report(WatcherState::Writing, None).await;
            return Ok(());
        }
    }

    async fn stand_by(&mut self, name: &Name, why: String) {
        if self.report(WatcherState::Standby, Some(why.clone())).await {
            tracing::warn!(source = self.status.source, bundle = %name, "standing by: {why}");
        }
    }

    async fn reason_to_stand_by(
        &self,
        pointer: &Pointer,
        own: &BundleRef,
        is_starting: bool,
    ) -> Result<Option<String>> {
        let (name, writer) = (&own.name, &pointer.writer);
        let Writer::Watcher { host, source } = writer else {
            let why =
                format!("`{name}` is written by {writer}, until `lockgate bundle release {name}`");
            return Ok((*writer != Writer::Nobody).then_some(why));
        };
        let is_writer = |other: &WatcherStatus| {
            (&other.host, &other.source, other.name.as_ref()) == (host, source, Some(name))
        };
        // A lone server is started with the files that its operator wants.
        if is_starting && pointer.digest != own.digest && self.bundles.replicas.is_alone().await? {
            return Ok(None);
        }
        if self.bundles.replicas.watchers().await?.iter().any(is_writer) {
            return Ok(Some(format!("`{name}` is written by {writer}")));
        }
        let goes_back = pointer.digest != own.digest
            && self.bundles.store.was_ever_active(&self.tenant, own).await?;
        Ok(goes_back.then(|| format!("these files hold a version that `{name}` has left; `lockgate bundle release {name}` goes back to it")))
    }

    /// Records the watcher's state, and returns whether it changed.
    async fn report(&mut self, state: WatcherState, detail: Option<String>) -> bool {
        let has_changed = (self.status.state, &self.status.detail) != (state, &detail);
        if has_changed {
            (self.status.state, self.status.detail) = (state, detail);
            let (metrics, labels) = (&self.bundles.metrics, [("source", self.source_label())]);
            metrics
                .bundle_source_failing
                .get_or_create(&labels)
                .set((state == WatcherState::Failing).into());
            metrics.bundle_load_failures.get_or_create(&labels).inc_by(0);
            self.bundles.replicas.announce(self.status.clone()).await;
        }
        has_changed
    }

    /// The source, escaped for a metric's label. The Prometheus encoder does not escape it.
    fn source_label(&self) -> String {
        self.status.source.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n")
    }
}
