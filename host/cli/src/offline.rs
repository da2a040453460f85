//! The whole gate on a store in memory, for the commands that need no server.

use std::{
    io::IsTerminal,
    path::Path,
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant},
};

use anyhow::Result;
use lockgate_engine::{Bundle, Engine, LoadedBundle, Report, Reporter};
use lockgate_gate::BundleRef;
use lockgate_runtime::identity::Caller;
use lockgate_server::{App, Config};

use crate::{
    files,
    settings::{self, Settings},
    terminal,
};

/// A smaller bundle compiles in a moment, and then nothing at all is written or said.
const LARGE_BUNDLE_BYTES: usize = 1 << 20;

pub struct Offline {
    pub gate: App,
    pub bundle: BundleRef,
    pub files: Bundle,
}

/// Collects what the engine says of each evaluation.
#[derive(Clone, Default)]
pub struct Reports(Arc<Mutex<Vec<Report>>>);

impl Offline {
    pub async fn start(
        dir: &Path,
        settings: &Settings,
        adjust: impl FnOnce(&mut Config),
    ) -> Result<Self> {
        Self::of(files::read_built_bundle(dir, settings)?, dir, settings, adjust).await
    }

    /// Fails if the bundle does not load, or does not fit its tools.json.
    pub async fn of(
        bundle: Bundle,
        dir: &Path,
        settings: &Settings,
        adjust: impl FnOnce(&mut Config),
    ) -> Result<Self> {
        let bytes: usize = bundle.blobs().map(|(_, bytes)| bytes.len()).sum();
        let mut config = Config::new(lockgate_runtime::Config::in_memory());
        config.runtime.limits = settings.limits;
        config.runtime.secrets.clone_from(&settings.secrets);
        if settings::is_set(&settings.cache_dir) {
            config.runtime.cache_dir = Some(settings.cache_dir.clone());
        } else if bytes > LARGE_BUNDLE_BYTES {
            config.runtime.cache_dir = lockgate_files::user_cache_dir();
        }
        adjust(&mut config);
        let (gate, admin) = (App::open(config).await?, Caller::admin());
        let published = tokio::select! {
            published = gate.runtime.bundles.publish(&admin, bundle.clone()) => published,
            never = show_progress(dir, bytes), if bytes > LARGE_BUNDLE_BYTES => never,
        };
        Ok(Self { bundle: published?, gate, files: bundle })
    }

    pub async fn inspect(&self) -> Result<(Arc<Engine>, Arc<LoadedBundle>)> {
        Ok(self.gate.trials.inspect(&Caller::admin(), self.bundle.digest).await?)
    }
}

async fn show_progress<T>(dir: &Path, bytes: usize) -> T {
    let (start, megabytes) = (Instant::now(), bytes >> 20);
    // Loading from the cache is over before then.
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

impl Reports {
    pub fn reporter(&self) -> Reporter {
        let reports = Arc::clone(&self.0);
        Reporter(Arc::new(move |report| {
            let mut reports = reports.lock().unwrap_or_else(PoisonError::into_inner);
            // A call can be judged more than once, and the last time counts.
            reports.retain(|earlier| earlier.policy != report.policy);
            reports.push(report);
        }))
    }

    /// One for each policy that has run since the last time.
    pub fn take(&self) -> Vec<Report> {
        std::mem::take(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}
