//! The operator's settings for how much one server keeps in memory.

use lockgate_api::{Error, Result};
use lockgate_engine::DEFAULT_SNAPSHOT_BYTES;
use lockgate_gate::schema::DEFAULT_SCHEMA_CACHE_BYTES;
use serde::{Deserialize, Serialize};

/// A smaller size was most likely meant as megabytes.
const BYTES_MIN: u64 = 1 << 20;
const RUNS_MIN: u32 = 100;

/// The capacity of each cache. None of them can change a verdict.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct CacheLimits {
    /// Of modules and settings as they were pushed, and of the snapshots that are taken at load.
    pub bundle_bytes: u64,
    /// Of the snapshots that busy policies earn.
    pub snapshot_bytes: u64,
    pub tool_set_bytes: u64,
    /// Of the text of the schemas that are kept compiled.
    pub schema_bytes: u64,
    pub runs: u32,
}

impl Default for CacheLimits {
    fn default() -> Self {
        Self {
            bundle_bytes: 256 << 20,
            snapshot_bytes: DEFAULT_SNAPSHOT_BYTES,
            tool_set_bytes: 256 << 20,
            schema_bytes: DEFAULT_SCHEMA_CACHE_BYTES,
            runs: 20_000,
        }
    }
}

impl CacheLimits {
    pub(crate) fn check(&self) -> Result<()> {
        for (key, bytes) in [
            ("caches.bundle_bytes", self.bundle_bytes),
            ("caches.snapshot_bytes", self.snapshot_bytes),
            ("caches.tool_set_bytes", self.tool_set_bytes),
            ("caches.schema_bytes", self.schema_bytes),
        ] {
            if bytes < BYTES_MIN {
                let problem = format!("is in bytes, and must be at least {BYTES_MIN}, not {bytes}");
                return Err(Error::invalid(key, problem));
            }
        }
        if self.runs < RUNS_MIN {
            let problem = format!("must be at least {RUNS_MIN}, not {}", self.runs);
            return Err(Error::invalid("caches.runs", problem));
        }
        Ok(())
    }
}
