//! What a version of a bundle would do: the playground, diffs and backtests.

mod backtest;
mod calls_backtest;
mod changes;
mod comparison;
mod diff;
mod past_run;
mod playground;

use std::sync::Arc;

use lockgate_api::Result;
use lockgate_engine::{Engine, LoadedBundle, Urgency};
use lockgate_gate::{Digest, Limits, Name};
use lockgate_runtime::{
    Clock, Runtime,
    audit::RecordedCalls,
    identity::{Action, Caller, Load},
    objects::Objects,
    policies::{Bundles, Catalog, usable},
    runs::Runs,
    tables::TableReader,
};
use lockgate_store::{BundleRecord, Store};

pub use backtest::Backtest;
pub use calls_backtest::CallsBacktest;
pub use changes::Changes;
pub use diff::difference_between;

/// Shows what a pushed bundle would do. Nothing here changes anything.
pub struct Trials {
    store: Arc<Store>,
    clock: Clock,
    objects: Arc<Objects>,
    bundles: Arc<Bundles>,
    catalog: Arc<Catalog>,
    recorded: Arc<RecordedCalls>,
    load: Arc<Load>,
    runs: Arc<Runs>,
    tables: Arc<TableReader>,
    limits: Limits,
    secrets: Vec<String>,
}

impl Trials {
    pub fn new(runtime: &Runtime) -> Arc<Self> {
        Arc::new(Self {
            store: Arc::clone(&runtime.core.store),
            clock: runtime.core.config.clock.clone(),
            objects: Arc::clone(&runtime.core.objects),
            bundles: Arc::clone(&runtime.bundles),
            catalog: Arc::clone(&runtime.core.catalog),
            recorded: Arc::clone(&runtime.recorded),
            load: Arc::clone(&runtime.core.load),
            runs: Arc::clone(&runtime.core.runs),
            tables: Arc::clone(&runtime.core.tables),
            limits: runtime.core.config.limits,
            secrets: runtime.core.config.secrets.clone(),
        })
    }

    /// The engine, and a bundle that was pushed, for the commands that look inside its policies.
    pub async fn inspect(
        &self,
        caller: &Caller,
        bundle: Digest,
    ) -> Result<(Arc<Engine>, Arc<LoadedBundle>)> {
        caller.may(Action::ReadBundles)?;
        self.bundles.bundle_reference(caller, &bundle.to_string()).await?;
        let loaded =
            self.catalog.loaded(&caller.tenant, bundle, self.limits.guest, Urgency::Now).await?;
        Ok((Arc::clone(&self.catalog.engine), loaded))
    }

    async fn run_trial<T: Send + 'static>(
        &self,
        tenant: &Name,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let permit = Arc::clone(&self.load.of_tenant(tenant).trial_permit).acquire_owned().await;
        self.catalog
            .run_blocking(Urgency::Background, move |_| {
                let _permit = permit;
                work()
            })
            .await
    }

    /// Loads a bundle for a trial. It refuses any bundle that a new run could not be given.
    async fn load_usable(&self, tenant: &Name, record: &BundleRecord) -> Result<Arc<LoadedBundle>> {
        let bundle = usable(record, &self.objects.settings_of(tenant).await?)?;
        self.catalog.loaded(tenant, bundle.digest, self.limits.guest, Urgency::Background).await
    }
}
