//! Bundles and tool sets: stored by digest, and kept compiled in bounded caches.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use lockgate_api::{Error, Result, UnavailableKind};
use lockgate_engine::{
    Bundle, BundleCache, Engine, EngineOptions, LoadedBundle, Manifest, Reporter, Urgency, builtin,
};
use lockgate_gate::{
    BundleRef, CacheUsage, Digest, FrozenRun, GuestLimits, Limits, Name, SchemaLimits, ToolSet,
    schema::SchemaCache,
};
use lockgate_store::Store;
use quick_cache::sync::Cache;
use serde_json::value::RawValue;
use tokio::sync::{AcquireError, OwnedSemaphorePermit, Semaphore};

use super::{
    CacheLimits,
    sized_cache::{SizedCache, sized_cache},
};
use crate::tasks::{finished, spawn_blocking};

/// About what a tool takes in memory, beyond its text.
const TOOL_BYTES: usize = 1 << 10;
/// As many texts are remembered as there is room for sets of this size.
const SMALL_TOOL_SET_BYTES: u64 = 4 << 10;
/// Compiling uses every core already. The second permit is so that an edit to a rules file need not
/// wait for someone's large module.
const COMPILATIONS_AT_ONCE: usize = 2;
const SHADOWS_AT_ONCE: usize = 1;
/// A new tool set can take seconds to check, and over 100 MB meanwhile.
const TOOL_SETS_PARSED_AT_ONCE: usize = 2;
/// A call waits this long for its run's policies, and is then asked to come back.
const COMPILATION_TIMEOUT: Duration = Duration::from_secs(2);
pub const CHECKS_AT_ONCE: usize = 1;

/// Loads bundles and tool sets from the store, and keeps them compiled.
pub struct Catalog {
    store: Arc<Store>,
    limits: Limits,
    pub engine: Arc<Engine>,
    bundles: BundleCache,
    /// It holds no values. Its guards are locks, one for each bundle that is being loaded.
    loading: Cache<(Name, Digest), ()>,
    bundle_misses: AtomicU64,
    tool_sets: SizedCache<(Digest, SchemaLimits), ToolSet>,
    tool_set_misses: AtomicU64,
    schemas: Arc<SchemaCache>,
    /// Maps the digest of the text that a tenant sent to the digest of the stored, canonical set.
    tool_set_digests: Cache<(Name, Digest), Digest>,
    /// Live runs' bundles have their own permits, so that no push can keep them waiting.
    urgent_permits: Arc<Semaphore>,
    background_permits: Arc<Semaphore>,
    parsing_permits: Arc<Semaphore>,
}

impl Catalog {
    pub(crate) fn new(
        store: &Arc<Store>,
        limits: Limits,
        caches: CacheLimits,
        cache_dir: Option<PathBuf>,
        reporter: Option<Reporter>,
        guests_at_once: usize,
    ) -> Result<Self> {
        let instances =
            (guests_at_once + 2 * COMPILATIONS_AT_ONCE + SHADOWS_AT_ONCE + CHECKS_AT_ONCE) as u32;

        let engine = Engine::new(&EngineOptions { cache_dir, instances, reporter })
            .map_err(|error| Error::Unavailable(error.to_string().into()))?;
        Ok(Self {
            engine: Arc::new(engine.with_snapshot_bytes(caches.snapshot_bytes)),
            store: Arc::clone(store),
            limits,
            bundles: BundleCache::new(caches.bundle_bytes),
            loading: Cache::new(1),
            bundle_misses: AtomicU64::new(0),
            tool_sets: sized_cache(caches.tool_set_bytes)?,
            tool_set_misses: AtomicU64::new(0),
            schemas: SchemaCache::new(caches.schema_bytes),
            urgent_permits: Arc::new(Semaphore::new(COMPILATIONS_AT_ONCE)),
            tool_set_digests: Cache::new((caches.tool_set_bytes / SMALL_TOOL_SET_BYTES) as usize),
            parsing_permits: Arc::new(Semaphore::new(TOOL_SETS_PARSED_AT_ONCE)),
            background_permits: Arc::new(Semaphore::new(COMPILATIONS_AT_ONCE)),
        })
    }

    /// Each cache, by its name in the metrics.
    pub fn cache_usage(&self) -> [(&'static str, CacheUsage); 4] {
        let usage = |misses: &AtomicU64, size, capacity| CacheUsage {
            misses: misses.load(Ordering::Relaxed),
            size,
            capacity,
        };
        let Self { bundles, tool_sets: sets, .. } = self;
        [
            ("bundles", usage(&self.bundle_misses, bundles.bytes(), bundles.capacity())),
            ("snapshots", self.engine.snapshot_usage()),
            ("tool_sets", usage(&self.tool_set_misses, sets.weight(), sets.capacity())),
            ("schemas", self.schemas.usage()),
        ]
    }

    /// Runs `work`, which may compile or run one guest at a time, once a permit is free.
    pub async fn run_blocking<T: Send + 'static>(
        &self,
        urgency: Urgency,
        work: impl FnOnce(&Arc<Engine>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (permit, engine) = (self.permit(urgency).await, Arc::clone(&self.engine));
        spawn_blocking(move || {
            let _permit = permit;
            work(&engine)
        })
        .await?
    }

    pub(super) fn cache_bundle(&self, tenant: &Name, loaded: &Arc<LoadedBundle>) {
        self.bundles.insert(tenant, loaded);
    }

    /// A run's bundles, compiled. It fails if one is still compiling after a short wait.
    pub(crate) async fn policies_of(
        self: &Arc<Self>,
        tenant: &Name,
        run: &FrozenRun,
    ) -> Result<Vec<Arc<LoadedBundle>>> {
        let mut loaded = Vec::with_capacity(run.bundles.len());
        for bundle in &run.bundles {
            loaded.push(match self.bundles.get(tenant, bundle.digest) {
                Some(cached) => cached,
                None => self.load_for_call(tenant, run, bundle).await?,
            });
        }
        Ok(loaded)
    }

    /// A bundle that this tenant has stored, compiled. Concurrent callers share one load.
    pub async fn loaded(
        &self,
        tenant: &Name,
        digest: Digest,
        limits: GuestLimits,
        urgency: Urgency,
    ) -> Result<Arc<LoadedBundle>> {
        if let Some(cached) = self.bundles.get(tenant, digest) {
            return Ok(cached);
        }
        let key = (tenant.clone(), digest);
        let _lock = self.loading.get_value_or_guard_async(&key).await;
        if let Some(cached) = self.bundles.get(tenant, digest) {
            return Ok(cached);
        }
        // The permit comes first, so that tenants who wait for one module do not each read a copy.
        let (permit, engine) = (self.permit(urgency).await, Arc::clone(&self.engine));
        let bundle = self.read_bundle(tenant, digest, |part| engine.module_in_memory(part)).await?;
        self.bundle_misses.fetch_add(1, Ordering::Relaxed);
        let loaded = spawn_blocking(move || {
            let _permit = permit;
            load_bundle(&engine, &bundle, &limits, urgency, BTreeSet::new())
        })
        .await??;
        self.cache_bundle(tenant, &loaded);
        Ok(loaded)
    }

    pub(crate) async fn stored_manifest(&self, tenant: &Name, digest: Digest) -> Result<Manifest> {
        Manifest::from_blob(&self.store.blob(tenant, digest).await?)
            .ok_or_else(|| unreadable(digest))
    }

    pub(crate) async fn stored_bundle(&self, tenant: &Name, digest: Digest) -> Result<Bundle> {
        self.read_bundle(tenant, digest, |_| None).await
    }

    /// Checks and stores a new run's tools, unless this tenant has sent the same text before.
    pub async fn store_tools(&self, tenant: &Name, text: Box<RawValue>) -> Result<Arc<ToolSet>> {
        let limits = self.limits;
        let text = tools_text(text)?;
        let text_key = (tenant.clone(), Digest::of(&text));
        if let Some(digest) = self.tool_set_digests.get(&text_key) {
            return self.stored_tools(tenant, digest, limits).await;
        }
        let schemas = Arc::clone(&self.schemas);
        let parse = move || {
            let canonical = ToolSet::canonicalize(&text, &limits)?;
            ToolSet::from_canonical(canonical, &limits.schema, &schemas).map(Arc::new)
        };
        let tools = self.run_parser(parse).await?;
        let tools = tools.map_err(|error| Error::Invalid(error.to_string().into()))?;
        self.store.put_blob(tenant, tools.digest(), tools.canonical().as_bytes()).await?;
        self.tool_sets.insert((tools.digest(), limits.schema), with_size(&tools));
        self.tool_set_digests.insert(text_key, tools.digest());
        Ok(tools)
    }

    /// Finds the uncallable tools on a thread of its own, so that asking for them is then quick.
    pub async fn check_schemas(&self, tools: &Arc<ToolSet>) -> Result<()> {
        if tools.is_checked() {
            return Ok(());
        }
        let tools = Arc::clone(tools);
        self.run_parser(move || tools.check_schemas()).await
    }

    /// `digest` must come from one of the tenant's own records, since tenants share this cache.
    pub(crate) async fn stored_tools(
        &self,
        tenant: &Name,
        digest: Digest,
        limits: Limits,
    ) -> Result<Arc<ToolSet>> {
        let (cache, key) = (&self.tool_sets, (digest, limits.schema));
        if let Some((tools, _)) = cache.get(&key) {
            return Ok(tools);
        }
        let load = async {
            let text = String::from_utf8(self.store.blob(tenant, digest).await?)
                .map_err(Error::damaged)?;
            self.tool_set_misses.fetch_add(1, Ordering::Relaxed);
            let schemas = Arc::clone(&self.schemas);
            let index = move || ToolSet::from_canonical(text, &limits.schema, &schemas);
            let tools = spawn_blocking(index).await?.map_err(Error::damaged)?;
            Ok::<_, Error>(with_size(&Arc::new(tools)))
        };
        Ok(Box::pin(cache.get_or_insert_async(&key, load)).await?.0)
    }

    pub async fn stored_contract(
        &self,
        tenant: &Name,
        digest: Option<Digest>,
    ) -> Result<Option<String>> {
        let Some(digest) = digest else { return Ok(None) };
        String::from_utf8(self.store.blob(tenant, digest).await?).map(Some).map_err(Error::damaged)
    }

    async fn permit(&self, urgency: Urgency) -> Result<OwnedSemaphorePermit, AcquireError> {
        let permits =
            if urgency == Urgency::Now { &self.urgent_permits } else { &self.background_permits };
        Arc::clone(permits).acquire_owned().await
    }

    async fn run_parser<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T> {
        let permit = Arc::clone(&self.parsing_permits).acquire_owned().await;
        spawn_blocking(move || {
            let _permit = permit;
            work()
        })
        .await
    }

    /// Bytes that `in_memory` has save a read, but only of a blob that the tenant has stored too.
    async fn read_bundle(
        &self,
        tenant: &Name,
        digest: Digest,
        in_memory: impl Fn(Digest) -> Option<Arc<[u8]>>,
    ) -> Result<Bundle> {
        let manifest = self.stored_manifest(tenant, digest).await?;
        let mut blobs = BTreeMap::new();
        for part in manifest.blob_digests().collect::<BTreeSet<_>>() {
            let bytes = match in_memory(part) {
                Some(bytes) if self.store.has_blob(tenant, part).await? => bytes,
                _ => self.store.blob(tenant, part).await?.into(),
            };
            blobs.insert(part, bytes);
        }
        let bundle = spawn_blocking(move || Bundle::from_blobs(manifest, &blobs).ok()).await?;
        bundle
            .filter(|bundle| bundle.reference().digest == digest)
            .ok_or_else(|| unreadable(digest))
    }

    async fn load_for_call(
        self: &Arc<Self>,
        tenant: &Name,
        run: &FrozenRun,
        bundle: &BundleRef,
    ) -> Result<Arc<LoadedBundle>> {
        let (this, tenant) = (Arc::clone(self), tenant.clone());
        let (digest, limits) = (bundle.digest, run.limits.guest);
        // A task of its own goes on compiling after this call has given up.
        let loading =
            tokio::spawn(async move { this.loaded(&tenant, digest, limits, Urgency::Now).await });
        let Ok(loaded) = tokio::time::timeout(COMPILATION_TIMEOUT, finished(loading)).await else {
            return Err(Error::unavailable(
                UnavailableKind::Compiling,
                format!("bundle `{}` is still compiling; try again in a moment", bundle.name),
            ));
        };
        // The bundle loaded when it was pushed, so a failure now is the server's fault.
        loaded?.map_err(|error| Error::Unavailable(error.to_string().into()))
    }
}

/// The JSON array of tools. `given` is the array itself, or the name of a built-in set.
pub fn tools_text(given: Box<RawValue>) -> Result<String> {
    Ok(match serde_json::from_str::<&str>(given.get()) {
        Ok(name) => builtin::tools(name).map_err(|error| Error::invalid("tools", error))?.into(),
        Err(_) => String::from(Box::<str>::from(given)),
    })
}

pub fn parse_tools(text: &str, limits: &Limits) -> Result<Arc<ToolSet>> {
    ToolSet::parse(text, limits)
        .map(Arc::new)
        .map_err(|error| Error::Invalid(error.to_string().into()))
}

pub(super) fn load_bundle(
    engine: &Engine,
    bundle: &Bundle,
    limits: &GuestLimits,
    urgency: Urgency,
    new: BTreeSet<Digest>,
) -> Result<Arc<LoadedBundle>> {
    engine
        .load_as_new(bundle, limits, urgency, new)
        .map(Arc::new)
        .map_err(|error| Error::Invalid(error.to_string().into()))
}

fn with_size(tools: &Arc<ToolSet>) -> (Arc<ToolSet>, u64) {
    let bytes = tools.canonical().len() + tools.iter().count() * TOOL_BYTES;
    (Arc::clone(tools), bytes as u64)
}

fn unreadable(bundle: Digest) -> Error {
    Error::damaged(format!("the bundle {bundle} cannot be read"))
}
