//! A tool's input schema, compiled only when a call needs it.
//!
//! A compiled schema takes many times the memory of its text, and a run calls few of its tools. So a
//! set holds only text, and the compiled schemas of all sets share one bounded cache.

use std::{
    ops::Range,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU64, Ordering},
    },
};

use quick_cache::{Weighter, sync};

use super::{Schema, Unusable};
use crate::{CacheUsage, Digest, SchemaLimits, tools::read_field};

pub const DEFAULT_SCHEMA_CACHE_BYTES: u64 = 32 << 20;
/// Even the smallest schema takes some memory once it is compiled.
const WEIGHT_MIN: u64 = 256;
/// A plain schema of this size compiles in under a millisecond.
const QUICK_BYTES_MAX: usize = 8 << 10;

/// A set's digest, the limits that it was read under, and where the schema starts in its text.
type Key = (Digest, SchemaLimits, usize);

/// Compiled schemas, bounded by the total size of their text.
pub struct SchemaCache {
    schemas: sync::Cache<Key, (Arc<Schema>, u64), BySize>,
    misses: AtomicU64,
}

/// What all the schemas of one set of tools share.
pub(crate) struct SetText {
    pub canonical: String,
    pub digest: Digest,
    pub limits: SchemaLimits,
    pub cache: Arc<SchemaCache>,
}

pub struct InputSchema {
    set: Arc<SetText>,
    /// Where it is in the set's text. Absent if the tool has no schema.
    range: Option<Range<usize>>,
    /// Set when it is first compiled.
    problem: OnceLock<Option<Unusable>>,
}

#[derive(Clone)]
struct BySize;

impl Weighter<Key, (Arc<Schema>, u64)> for BySize {
    fn weight(&self, _: &Key, (_, bytes): &(Arc<Schema>, u64)) -> u64 {
        *bytes
    }
}

impl SchemaCache {
    pub fn new(bytes: u64) -> Arc<Self> {
        let schemas = sync::Cache::with_weighter((bytes / 1024) as usize, bytes, BySize);
        Arc::new(Self { schemas, misses: AtomicU64::new(0) })
    }

    pub fn usage(&self) -> CacheUsage {
        let (size, capacity) = (self.schemas.weight(), self.schemas.capacity());
        CacheUsage { misses: self.misses.load(Ordering::Relaxed), size, capacity }
    }
}

impl InputSchema {
    pub(crate) fn new(set: &Arc<SetText>, range: Option<Range<usize>>) -> Self {
        Self { set: Arc::clone(set), range, problem: OnceLock::new() }
    }

    /// Concurrent callers share one compilation.
    pub fn compiled(&self) -> Result<Arc<Schema>, Unusable> {
        if let Some(Some(problem)) = self.problem.get() {
            return Err(problem.clone());
        }
        let cache = &self.set.cache;
        let compile = || {
            cache.misses.fetch_add(1, Ordering::Relaxed);
            // No schema counts for more than a quarter of its shard, so that any schema fits.
            let bytes = (self.text().len() as u64).max(WEIGHT_MIN);
            let bytes = bytes.min(cache.schemas.shard_capacity() / 4).max(1);
            self.compile().map(|schema| (Arc::new(schema), bytes))
        };
        let compiled = cache.schemas.get_or_insert_with(&self.key(), compile);
        self.problem.get_or_init(|| compiled.as_ref().err().cloned());
        compiled.map(|(schema, _)| schema)
    }

    /// Why no call can pass it. The first time, this compiles it, and keeps only the answer.
    pub fn problem(&self) -> Option<&Unusable> {
        self.problem.get_or_init(|| self.compile().err()).as_ref()
    }

    /// The schema as JSON, for policies. One that is unusable reads as `{}`.
    pub fn json(&self) -> &str {
        if self.problem().is_some() { "{}" } else { self.text() }
    }

    /// Whether [`problem`](Self::problem) has its answer already.
    pub(crate) fn is_checked(&self) -> bool {
        self.problem.get().is_some()
    }

    /// Whether [`compiled`](Self::compiled) is quick. Patterns and references can make a short
    /// schema slow to compile.
    pub(crate) fn is_at_hand(&self) -> bool {
        let is_plain = |text: &str| {
            text.len() <= QUICK_BYTES_MAX
                && !["\"pattern", "$ref", "Ref\""].iter().any(|keyword| text.contains(keyword))
        };
        self.set.cache.schemas.contains_key(&self.key())
            || matches!(self.problem.get(), Some(Some(_)))
            || is_plain(self.text())
    }

    fn key(&self) -> Key {
        (self.set.digest, self.set.limits, self.range.as_ref().map_or(0, |range| range.start))
    }

    fn text(&self) -> &str {
        self.range.clone().and_then(|range| self.set.canonical.get(range)).unwrap_or_default()
    }

    fn compile(&self) -> Result<Schema, Unusable> {
        if self.range.is_none() {
            return Err(Unusable::new("the tool has no inputSchema"));
        }
        let limits = &self.set.limits;
        let (document, _) = read_field(self.text(), limits)
            .map_err(|error| Unusable::unreadable(&error, limits))?;
        Schema::compile(&document, limits)
    }
}
