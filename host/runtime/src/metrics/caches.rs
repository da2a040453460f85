//! The misses and the size of each in-memory cache.

use std::sync::atomic::Ordering;

use lockgate_gate::CacheUsage;
use prometheus_client::{
    metrics::{counter::Counter, family::Family, gauge::Gauge},
    registry::Registry,
};

type ByCache<M> = Family<[(&'static str, &'static str); 1], M>;

/// The caches keep their own counts, which are copied here before each scrape.
#[derive(Default)]
pub struct CacheMetrics {
    misses: ByCache<Counter>,
    size: ByCache<Gauge>,
    capacity: ByCache<Gauge>,
}

impl CacheMetrics {
    pub(super) fn register(&self, registry: &mut Registry) {
        registry.register("cache_misses", "Lookups that a cache missed", self.misses.clone());
        registry.register("cache_size", "Bytes or runs in a cache", self.size.clone());
        registry.register("cache_capacity", "Bytes or runs that fit", self.capacity.clone());
    }

    pub fn set(&self, cache: &'static str, usage: CacheUsage) {
        let labels = [("cache", cache)];
        self.misses.get_or_create(&labels).inner().fetch_max(usage.misses, Ordering::Relaxed);
        self.size.get_or_create(&labels).set(usage.size.cast_signed());
        self.capacity.get_or_create(&labels).set(usage.capacity.cast_signed());
    }
}
