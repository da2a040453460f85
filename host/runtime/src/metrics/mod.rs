//! What this server has done, in numbers.

mod caches;
mod histogram;
mod prometheus;
mod shards;
mod tallies;

pub use prometheus::Metrics;
pub use tallies::{
    ASKS, DAY_MS, DENIALS, HOUR_MS, LATENCIES, MINUTE_MS, Tallies, VERDICTS, microseconds_of,
};
