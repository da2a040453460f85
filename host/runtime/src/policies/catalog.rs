//! Bundles and tool sets: stored by digest, and kept compiled in bounded caches.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use lockgate_api::{Error, Result, UnavailableKind};
use lockgate_engine::{
    Bundle, Engine, EngineOptions, LoadedBundle, Manifest, Reporter, Urgency, builtin,
};
use lockgate_gate::{
    BundleRef, Digest, FrozenRun, GuestLimits, Limits, Name, SchemaLimits, ToolSet,
};
use lockgate_store::Store;
use quick_cache::{
    DefaultHashBuilder, OptionsBuilder, Weighter,
    sync::{Cache, DefaultLifecycle},
};
use serde_json::value::RawValue;
use tokio::sync::Semaphore;

use crate::tasks::{finished, spawn_blocking};

/// Cache sizes, in bytes of source. No entry counts for more than a quarter, so that any fits.
const BUNDLE_CACHE_BYTES: u64 = 256 << 20;
const TOOL_SET_CACHE_BYTES: u64 = 16 << 20;
const SPELLINGS_CACHED: usize = 4096;
/// Compiling uses every core already. The second turn is so that an edit to a rules file need not
/// wait for someone's large module.
const COMPILATIONS_AT_ONCE: usize = 2;
const SHADOWS_AT_ONCE: usize = 1;
/// ParsedCall, a new tool set can take over 100 MB.
const TOOL_SETS_PARSED_AT_ONCE: usize = 2;
/// A call waits this long for its run's policies, and is then asked to come back.
const COMPILATION_TIMEOUT: Duration = Duration::from_secs(2);
pub const CHECKS_AT_ONCE: usize = 1;

pub type SizedCache<K, V> = Cache<K, (Arc<V>, u64), BySize>;

/// Loads bundles and tool sets from the store, and keeps them compiled.
pub struct Catalog {
    store: Arc<Store>,
    limits: Limits,
    pub engine: Arc<Engine>,
    bundles: SizedCache<Digest, LoadedBundle>,
    tool_sets: SizedCache<(Digest, SchemaLimits), ToolSet>,
    /// From a tool set's text as a tenant sent it, to its digest, once it is stored.
    spellings: Cache<(Name, Digest), Digest>,
    /// For the bundles of runs that exist, so that no publisher can keep those waiting.
    urgent_permits: Arc<Semaphore>,
    background_permits: Arc<Semaphore>,
    parsing_permits: Arc<Semaphore>,
}

#[derive(Clone)]
pub struct BySize(u64);

impl<K, V> Weighter<K, (V, u64)> for BySize {
    fn weight(&self, _: &K, (_, bytes): &(V, u64)) -> u64 {
        (*bytes).clamp(self.0 / 1024, self.0 / 4)
    }
}

pub fn sized_cache<K: Eq + std::hash::Hash, V>(bytes: u64) -> Result<SizedCache<K, V>> {
    let options = OptionsBuilder::new()
        .shards(1)
        .estimated_items_capacity(256)
        .weight_capacity(bytes)
        .build();
    let options = options.map_err(|error| Error::Unavailable(error.to_string().into()))?;
    Ok(Cache::with_options(
        options,
        BySize(bytes),
        DefaultHashBuilder::default(),
        DefaultLifecycle::default(),
    ))
}

impl Catalog {
    pub(crate) fn new(
        store: &Arc<Store>,
        limits: Limits,
        (cache_dir, reporter): (Option<PathBuf>, Option<Reporter>),
        guests_at_once: usize,
    ) -> Result<Self> {
        let instances =
            (guests_at_once + 2 * COMPILATIONS_AT_ONCE + SHADOWS_AT_ONCE + CHECKS_AT_ONCE) as u32;

        let engine = Engine::new(&EngineOptions { cache_dir, instances, reporter })
            .map_err(|error| Error::Unavailable(error.to_string().into()))?;
        Ok(Self {
            engine: Arc::new(engine),
            store: Arc::clone(store),
            limits,
            bundles: sized_cache(BUNDLE_CACHE_BYTES)?,
            tool_sets: sized_cache(TOOL_SET_CACHE_BYTES)?,
            urgent_permits: Arc::new(Semaphore::new(COMPILATIONS_AT_ONCE)),
            spellings: Cache::new(SPELLINGS_CACHED),
            parsing_permits: Arc::new(Semaphore::new(TOOL_SETS_PARSED_AT_ONCE)),
            background_permits: Arc::new(Semaphore::new(COMPILATIONS_AT_ONCE)),
        })
    }

    /// Runs `work`, which may compile or run one guest at a time, when a turn is free.
    pub async fn run_blocking<T: Send + 'static>(
        &self,
        urgency: Urgency,
        work: impl FnOnce(&Arc<Engine>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let permits =
            if urgency == Urgency::Now { &self.urgent_permits } else { &self.background_permits };
        let (permit, engine) =
            (Arc::clone(permits).acquire_owned().await, Arc::clone(&self.engine));
        spawn_blocking(move || {
            let _permit = permit;
            work(&engine)
        })
        .await?
    }

    pub fn cached(&self, digest: Digest) -> Option<Arc<LoadedBundle>> {
        self.bundles.get(&digest).map(|(loaded, _)| loaded)
    }

    pub fn keep(&self, bundle: &Bundle, loaded: &Arc<LoadedBundle>) {
        if self.cached(bundle.reference().digest).is_none() {
            self.bundles
                .insert(bundle.reference().digest, (Arc::clone(loaded), weight(bundle, loaded)));
        }
    }

    pub(crate) async fn policies_of(
        self: &Arc<Self>,
        tenant: &Name,
        run: &FrozenRun,
    ) -> Result<Vec<Arc<LoadedBundle>>> {
        let mut loaded = Vec::with_capacity(run.bundles.len());
        for bundle in &run.bundles {
            loaded.push(match self.cached(bundle.digest) {
                Some(cached) => cached,
                None => self.load_stored(tenant, run, bundle).await?,
            });
        }
        Ok(loaded)
    }

    async fn load_stored(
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
        // It loaded when it was published, so a failure now is ours and not the caller's.
        loaded?.map_err(|error| Error::Unavailable(error.to_string().into()))
    }

    pub async fn loaded(
        &self,
        tenant: &Name,
        digest: Digest,
        limits: GuestLimits,
        urgency: Urgency,
    ) -> Result<Arc<LoadedBundle>> {
        let loading = async {
            let bundle = self.stored_bundle(tenant, digest).await?;
            self.run_blocking(urgency, move |engine| {
                let loaded = load_bundle(engine, &bundle, &limits, urgency)?;
                Ok((Arc::clone(&loaded), weight(&bundle, &loaded)))
            })
            .await
        };
        Ok(self.bundles.get_or_insert_async(&digest, loading).await?.0)
    }

    pub(crate) async fn stored_manifest(&self, tenant: &Name, digest: Digest) -> Result<Manifest> {
        Manifest::from_blob(&self.store.blob(tenant, digest).await?)
            .ok_or_else(|| unreadable(digest))
    }

    pub(crate) async fn stored_bundle(&self, tenant: &Name, digest: Digest) -> Result<Bundle> {
        let manifest = self.stored_manifest(tenant, digest).await?;
        let mut blobs = BTreeMap::new();
        for part in manifest.blob_digests().collect::<Vec<_>>() {
            if let Entry::Vacant(slot) = blobs.entry(part) {
                slot.insert(self.store.blob(tenant, part).await?.into());
            }
        }
        let bundle = spawn_blocking(move || Bundle::from_blobs(manifest, &blobs).ok()).await?;
        bundle
            .filter(|bundle| bundle.reference().digest == digest)
            .ok_or_else(|| unreadable(digest))
    }

    /// Compiles and stores a new run's tools, unless this tenant has sent the same text before.
    pub async fn store_tools(&self, tenant: &Name, text: Box<RawValue>) -> Result<Arc<ToolSet>> {
        let limits = self.limits;
        let text = tools_text(text)?;
        let spelling = (tenant.clone(), Digest::of(&text));
        if let Some(digest) = self.spellings.get(&spelling) {
            return self.stored_tools(tenant, digest, limits).await;
        }
        let permit = Arc::clone(&self.parsing_permits).acquire_owned().await;
        let tools = spawn_blocking(move || {
            let _permit = permit;
            parse_tools(&text, &limits)
        })
        .await??;
        self.store.put_blob(tenant, tools.digest(), tools.canonical().as_bytes()).await?;
        let entry = (Arc::clone(&tools), tools.canonical().len() as u64);
        self.tool_sets.insert((tools.digest(), limits.schema), entry);
        self.spellings.insert(spelling, tools.digest());
        Ok(tools)
    }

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
            let bytes = text.len() as u64;
            let tools = spawn_blocking(move || ToolSet::parse(&text, &limits)).await?;
            Ok::<_, Error>((Arc::new(tools.map_err(Error::damaged)?), bytes))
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
}

pub(crate) fn load_bundle(
    engine: &Engine,
    bundle: &Bundle,
    limits: &GuestLimits,
    urgency: Urgency,
) -> Result<Arc<LoadedBundle>> {
    engine
        .load(bundle, limits, urgency)
        .map(Arc::new)
        .map_err(|error| Error::Invalid(error.to_string().into()))
}

/// The array that was given, or that of the built-in that was named.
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

fn weight(bundle: &Bundle, loaded: &LoadedBundle) -> u64 {
    (bundle.blobs().map(|(_, bytes)| bytes.len()).sum::<usize>() + loaded.snapshot_bytes()) as u64
}

fn unreadable(bundle: Digest) -> Error {
    Error::damaged(format!("the bundle {bundle} cannot be read"))
}
