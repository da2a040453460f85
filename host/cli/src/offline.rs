//! The whole gate on a store in memory, for the commands that need no server.

use std::{
    io::IsTerminal,
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Result;
use lockgate_authoring::{Checks, bundles, simulation::GivenTables, trials::Trials};
use lockgate_engine::{Bundle, Engine, LoadedBundle};
use lockgate_gate::BundleRef;
use lockgate_judge::ModelJudge;
use lockgate_runtime::{Config, Core, Extensions, Runtime, decide::NoBroker, identity::Caller};
use lockgate_tables::DataTables;

use crate::{
    settings::{self, Settings},
    terminal,
};

/// A smaller bundle compiles in a moment, and then nothing at all is written.
const CACHED_BUNDLE_BYTES: usize = 1 << 20;
/// A smaller bundle compiles too soon to need a report of progress.
const LARGE_BUNDLE_BYTES: usize = 2 << 20;

pub struct Offline {
    pub runtime: Runtime,
    pub bundle: BundleRef,
    pub files: Bundle,
}

impl Offline {
    pub async fn start(
        dir: &Path,
        settings: &Settings,
        adjust: impl FnOnce(&mut Config),
    ) -> Result<Self> {
        Self::of(bundles::read_built_bundle(dir, &settings.registries())?, dir, settings, adjust)
            .await
    }

    /// Fails if the bundle does not load, or does not fit its tools.json. Its tables are empty.
    pub async fn of(
        bundle: Bundle,
        dir: &Path,
        settings: &Settings,
        adjust: impl FnOnce(&mut Config),
    ) -> Result<Self> {
        let empty = bundle.manifest().tables.iter().map(|name| (name.clone(), Arc::default()));
        let tables = GivenTables(empty.collect());
        Self::with_tables(bundle, tables, dir, settings, adjust).await
    }

    pub async fn with_tables(
        bundle: Bundle,
        tables: GivenTables,
        dir: &Path,
        settings: &Settings,
        adjust: impl FnOnce(&mut Config),
    ) -> Result<Self> {
        let bytes: usize = bundle.blobs().map(|(_, bytes)| bytes.len()).sum();
        let mut config = Config::in_memory();
        config.limits = settings.limits;
        config.secrets.clone_from(&settings.secrets);
        if settings::is_set(&settings.cache_dir) {
            config.cache_dir = Some(settings.cache_dir.clone());
        } else if bytes > CACHED_BUNDLE_BYTES {
            config.cache_dir = lockgate_files::user_cache_dir();
        }
        adjust(&mut config);
        let core = Core::open(config).await?;
        let extensions = Extensions {
            checks: Checks::new(&core)?,
            judge: ModelJudge::new(&core, None),
            broker: Arc::new(NoBroker),
        };
        let (runtime, admin) = (Runtime::start(core, extensions).await?, Caller::admin());
        let data = DataTables::new(&runtime.core);
        for (name, rows) in tables.0 {
            data.put_rows(&admin, &name, Arc::unwrap_or_clone(rows)).await?;
        }
        let published = tokio::select! {
            published = runtime.bundles.publish(&admin, bundle.clone()) => published,
            never = show_progress(dir, bytes), if bytes > LARGE_BUNDLE_BYTES => never,
        };
        Ok(Self { bundle: published?, runtime, files: bundle })
    }

    pub async fn inspect(&self) -> Result<(Arc<Engine>, Arc<LoadedBundle>)> {
        Ok(Trials::new(&self.runtime).inspect(&Caller::admin(), self.bundle.digest).await?)
    }
}

async fn show_progress<T>(dir: &Path, bytes: usize) -> T {
    let (start, megabytes) = (Instant::now(), bytes >> 20);
    // A load from the cache finishes before this delay does.
    tokio::time::sleep(Duration::from_secs(2)).await;
    let what = format!("{} ({megabytes} MB), which is done once and then cached", dir.display());
    terminal::report("compiling", what);
    loop {
        tokio::time::sleep(Duration::from_secs(if std::io::stderr().is_terminal() {
            5
        } else {
            30
        }))
        .await;
        terminal::report("compiling", format_args!("{} s so far", start.elapsed().as_secs()));
    }
}
