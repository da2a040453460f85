//! What this server has done since it started, for Prometheus.

use std::{
    sync::{Arc, OnceLock, atomic::Ordering},
    time::Duration,
};

use lockgate_api::{Error, Result};
use lockgate_engine::Observer;
use lockgate_gate::{Answer, Name, Source, Stage, Verdict};
use lockgate_store::Store;
use prometheus_client::{
    encoding::text::encode,
    metrics::{counter::Counter, family::Family, gauge::Gauge},
    registry::Registry,
};
use quick_cache::{Equivalent, sync::Cache};
use tokio::time::timeout;

use super::caches::CacheMetrics;

use super::histogram::Histogram;

/// Publishers choose policies' names. Past this many, the rest are counted as `other`.
const POLICIES_LABELLED: usize = 1_000;
/// Room for each [`Source`]. One past it would still be counted, by its labels.
const SOURCES_MAX: usize = 16;
/// A slow store must not make the whole scrape time out.
const STORE_TIMEOUT: Duration = Duration::from_secs(2);

type Labels<const N: usize> = [(&'static str, String); N];

type Timings<const N: usize> = Family<Labels<N>, Histogram>;

/// A bundle's name and a policy's, to look their series up without copying them.
#[derive(Hash)]
struct PolicyKey<'a>(&'a Name, &'a Name);

/// The counters, gauges and histograms of one server.
pub struct Metrics {
    registry: Registry,
    decisions: Family<Labels<2>, Counter>,
    /// The series of `decisions` that have been used, by verdict and source.
    decision_series: [[OnceLock<Counter>; SOURCES_MAX]; 3],
    stages: [Histogram; Stage::ALL.len()],
    pub commit: Histogram,
    module_seconds: Timings<2>,
    module_fuel: Family<Labels<2>, Counter>,
    modules: Cache<(Name, Name), Arc<(Histogram, Counter)>>,
    pending_cards: Gauge,
    store_failures: Family<Labels<1>, Counter>,
    pub caches: CacheMetrics,
    pub refused_for_load: Counter,
    pub webhook_failures: Counter,
    pub bundle_load_failures: Family<Labels<1>, Counter>,
    pub bundle_source_failing: Family<Labels<1>, Gauge>,
    pub shadow_calls: Family<Labels<1>, Counter>,
}

impl Metrics {
    pub(crate) fn new() -> Self {
        let stage_seconds = Timings::<1>::default();
        let stage = |name: &str| stage_seconds.get_or_create(&[("stage", name.into())]).clone();
        let mut metrics = Self {
            registry: Registry::with_prefix("lockgate"),
            decisions: Family::default(),
            decision_series: Default::default(),
            stages: Stage::ALL.map(|each| stage(each.name())),
            commit: stage("commit"),
            module_seconds: Timings::default(),
            module_fuel: Family::default(),
            modules: Cache::new(4 * POLICIES_LABELLED),
            pending_cards: Gauge::default(),
            store_failures: Family::default(),
            caches: CacheMetrics::default(),
            refused_for_load: Counter::default(),
            webhook_failures: Counter::default(),
            bundle_load_failures: Family::default(),
            bundle_source_failing: Family::default(),
            shadow_calls: Family::default(),
        };
        let registry = &mut metrics.registry;
        metrics.caches.register(registry);
        registry.register("decisions", "Decisions recorded", metrics.decisions.clone());
        registry.register("stage_seconds", "Time in each stage", stage_seconds.clone());
        registry.register("module_seconds", "Time in each policy", metrics.module_seconds.clone());
        registry.register(
            "module_fuel",
            "Fuel that each policy burnt",
            metrics.module_fuel.clone(),
        );
        registry.register(
            "pending_cards",
            "Cards that wait, on all replicas",
            metrics.pending_cards.clone(),
        );
        registry.register(
            "store_failures",
            "Reads and writes of the database that failed",
            metrics.store_failures.clone(),
        );
        registry.register(
            "refused_for_load",
            "Requests refused by a load limit",
            metrics.refused_for_load.clone(),
        );
        registry.register(
            "webhook_failures",
            "Webhook attempts that failed",
            metrics.webhook_failures.clone(),
        );
        registry.register(
            "bundle_load_failures",
            "Changes to a watched source that did not load",
            metrics.bundle_load_failures.clone(),
        );
        registry.register(
            "bundle_source_failing",
            "Whether a watched source fails to load now",
            metrics.bundle_source_failing.clone(),
        );
        registry.register(
            "shadow_calls",
            "Calls offered to a candidate in shadow",
            metrics.shadow_calls.clone(),
        );
        metrics
    }

    pub fn decided(&self, verdict: Verdict, source: Source) {
        let find = || {
            let labels = [("verdict", verdict.to_string()), ("source", source.to_string())];
            self.decisions.get_or_create(&labels).clone()
        };
        match self.decision_series[verdict as usize].get(source as usize) {
            Some(series) => series.get_or_init(find).inc(),
            None => find().inc(),
        };
    }

    pub fn stage_took(&self, stage: Stage, time: Duration) {
        self.stages[stage as usize].observe(time.as_secs_f64());
    }

    /// The metrics of all tenants together, as OpenMetrics text.
    pub async fn render(&self, store: &Store) -> Result<String> {
        // If the store is down, the other metrics are still rendered.
        if let Ok(Ok(count)) = timeout(STORE_TIMEOUT, store.pending_approvals()).await {
            self.pending_cards.set(count.cast_signed());
        }
        let failures = store.failures();
        for (operation, count) in [("read", failures.reads()), ("write", failures.writes())] {
            let series = self.store_failures.get_or_create(&[("operation", operation.into())]);
            series.inner().fetch_max(count, Ordering::Relaxed);
        }
        let mut text = String::new();
        encode(&mut text, &self.registry)
            .map_err(|error| Error::Unavailable(error.to_string().into()))?;
        Ok(text)
    }
}

impl Observer for Metrics {
    fn answered(&self, answer: &Answer, time: Duration) {
        let series =
            self.modules.get(&PolicyKey(&answer.bundle, &answer.policy)).unwrap_or_else(|| {
                let key = (answer.bundle.clone(), answer.policy.clone());
                let has_room = self.modules.len() < POLICIES_LABELLED;
                let label = |name: &Name| if has_room { name.to_string() } else { "other".into() };
                let labels = [("bundle", label(&key.0)), ("policy", label(&key.1))];
                let series = Arc::new((
                    self.module_seconds.get_or_create(&labels).clone(),
                    self.module_fuel.get_or_create(&labels).clone(),
                ));
                if has_room {
                    self.modules.insert(key, Arc::clone(&series));
                }
                series
            });
        let (seconds, fuel) = &*series;
        seconds.observe(time.as_secs_f64());
        fuel.inc_by(answer.fuel);
    }
}

impl Equivalent<(Name, Name)> for PolicyKey<'_> {
    fn equivalent(&self, (bundle, policy): &(Name, Name)) -> bool {
        self.0 == bundle && self.1 == policy
    }
}
