//! A histogram of times that takes no lock. The library's has one, and each decision times eight things.

use std::{
    fmt,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use prometheus_client::{
    encoding::{EncodeMetric, MetricEncoder, NoLabelSet},
    metrics::{MetricType, TypedMetric},
};

use super::shards::Shards;

/// Each bucket's upper bound, in seconds.
const BOUNDS: [f64; 13] = [
    1e-6,
    4e-6,
    16e-6,
    64e-6,
    256e-6,
    1_024e-6,
    4_096e-6,
    16_384e-6,
    65_536e-6,
    262_144e-6,
    1_048_576e-6,
    4_194_304e-6,
    f64::INFINITY,
];

/// Clones share their counts.
#[derive(Clone, Debug, Default)]
pub struct Histogram(Arc<Shards<Counts>>);

#[derive(Debug, Default)]
struct Counts {
    nanoseconds: AtomicU64,
    buckets: [AtomicU64; BOUNDS.len()],
}

impl Histogram {
    pub fn observe(&self, seconds: f64) {
        let counts = self.0.local();
        counts.nanoseconds.fetch_add((seconds * 1e9).round() as u64, Relaxed);
        counts.buckets[BOUNDS.partition_point(|bound| *bound < seconds)].fetch_add(1, Relaxed);
    }
}

impl TypedMetric for Histogram {
    const TYPE: MetricType = MetricType::Histogram;
}

impl EncodeMetric for Histogram {
    fn encode(&self, mut encoder: MetricEncoder) -> fmt::Result {
        let (mut nanoseconds, mut buckets) = (0.0, BOUNDS.map(|bound| (bound, 0)));
        for counts in self.0.iter() {
            nanoseconds += counts.nanoseconds.load(Relaxed) as f64;
            for ((_, total), count) in buckets.iter_mut().zip(&counts.buckets) {
                *total += count.load(Relaxed);
            }
        }
        let count = buckets.iter().map(|(_, count)| count).sum();
        encoder.encode_histogram::<NoLabelSet>(nanoseconds / 1e9, count, &buckets, None)
    }

    fn metric_type(&self) -> MetricType {
        Self::TYPE
    }
}

#[cfg(test)]
mod tests {
    use prometheus_client::{
        encoding::text::encode,
        metrics::histogram::{self, exponential_buckets},
        registry::{Metric, Registry},
    };

    use super::*;

    fn rendered(metric: impl Metric) -> String {
        let (mut registry, mut text) = (Registry::default(), String::new());
        registry.register("seconds", "", metric);
        encode(&mut text, &registry).unwrap();
        text
    }

    #[test]
    fn times_from_many_threads_are_rendered_as_the_library_renders_them() {
        let (ours, library) =
            (Histogram::default(), histogram::Histogram::new(exponential_buckets(1e-6, 4.0, 12)));
        // These add up without rounding. The fifth is a bucket's bound.
        for seconds in [0.0, 0.001953125, 0.5, 0.5, 4.194304, 0.805696, 2.0, 8.0, 0.25, 64.0] {
            library.observe(seconds);
            std::thread::scope(|threads| drop(threads.spawn(|| ours.observe(seconds))));
        }
        assert_eq!(rendered(ours), rendered(library));
    }
}
