//! Bundles and tool sets: stored by digest, and kept compiled in bounded caches.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use lockgate_engine::{Bundle, Engine, EngineOptions, LoadedBundle, Manifest, builtin};
use lockgate_gate::{BundleRef, Digest, GuestLimits, Limits, Name, SchemaLimits, ToolSet};
use quick_cache::{
    DefaultHashBuilder, OptionsBuilder, Weighter,
    sync::{Cache, DefaultLifecycle},
};
use serde_json::value::RawValue;
use tokio::{sync::Semaphore, task::spawn_blocking};

use crate::{Caller, Config, Error, Lockgate, Result, access::Action, runs::LiveRun};

/// Cache sizes, in bytes of source. No entry counts for more than a quarter, so that any fits.
const BUNDLE_CACHE_BYTES: u64 = 256 << 20;
const TOOL_SET_CACHE_BYTES: u64 = 16 << 20;
const SPELLINGS_CACHED: usize = 4096;

/// Compiling uses every core already.
const COMPILATIONS_AT_ONCE: usize = 2;
/// A call waits this long for its run's policies, and is then asked to come back.
const COMPILATION_PATIENCE: Duration = Duration::from_secs(2);

type SizedCache<K, V> = Cache<K, (Arc<V>, u64), BySize>;

pub(crate) struct Catalog {
    pub engine: Arc<Engine>,
    bundles: SizedCache<Digest, LoadedBundle>,
    tool_sets: SizedCache<(Digest, SchemaLimits), ToolSet>,
    /// From a tool set's text as a tenant sent it, to its digest, once it is stored.
    spellings: Cache<(Name, Digest), Digest>,
    compilations: Arc<Semaphore>,
    /// One at a time, so that a turn at compiling is always left for existing runs.
    publishing: Semaphore,
}

/// What a name points to.
#[derive(serde::Serialize, serde::Deserialize)]
struct BundleName {
    digest: Digest,
}

impl crate::Object for BundleName {
    const KIND: &str = "bundle";
}

#[derive(Clone)]
struct BySize(u64);

impl<K, V> Weighter<K, (V, u64)> for BySize {
    fn weight(&self, _: &K, (_, bytes): &(V, u64)) -> u64 {
        (*bytes).clamp(self.0 / 1024, self.0 / 4)
    }
}

fn sized_cache<K: Eq + std::hash::Hash, V>(bytes: u64) -> Result<SizedCache<K, V>> {
    let options = OptionsBuilder::new()
        .shards(1)
        .estimated_items_capacity(256)
        .weight_capacity(bytes)
        .build();
    let options = options.map_err(|error| Error::Unavailable(error.to_string()))?;
    Ok(Cache::with_options(
        options,
        BySize(bytes),
        DefaultHashBuilder::default(),
        DefaultLifecycle::default(),
    ))
}

impl Catalog {
    pub fn new(config: &Config, guests_at_once: usize) -> Result<Self> {
        let instances = (guests_at_once + COMPILATIONS_AT_ONCE) as u32;
        let (cache_dir, reporter) = (config.cache_dir.clone(), config.reporter.clone());
        let engine = Engine::new(&EngineOptions { cache_dir, instances, reporter })
            .map_err(|error| Error::Unavailable(error.to_string()))?;
        Ok(Self {
            engine: Arc::new(engine),
            bundles: sized_cache(BUNDLE_CACHE_BYTES)?,
            tool_sets: sized_cache(TOOL_SET_CACHE_BYTES)?,
            publishing: Semaphore::new(1),
            spellings: Cache::new(SPELLINGS_CACHED),
            compilations: Arc::new(Semaphore::new(COMPILATIONS_AT_ONCE)),
        })
    }

    async fn compile(
        &self,
        bundle: Bundle,
        limits: GuestLimits,
    ) -> Result<(Arc<LoadedBundle>, u64)> {
        let turn = Arc::clone(&self.compilations).acquire_owned().await;
        let engine = Arc::clone(&self.engine);
        spawn_blocking(move || {
            let _turn = turn;
            let loaded =
                engine.load(&bundle, &limits).map_err(|error| Error::Invalid(error.to_string()))?;
            Ok((Arc::new(loaded), bundle.blobs().map(|(_, bytes)| bytes.len() as u64).sum()))
        })
        .await?
    }
}

impl Lockgate {
    /// Checks that a bundle loads, stores it, and gives its name to new runs. No existing run changes.
    pub async fn publish(&self, caller: &Caller, bundle: Bundle) -> Result<BundleRef> {
        let reference = bundle.reference();
        let by = caller.may_publish(&reference.name)?;
        let _turn = self.0.catalog.publishing.acquire().await;
        let loaded = self.0.catalog.compile(bundle.clone(), self.limits().guest).await?;
        self.0.catalog.bundles.insert(reference.digest, loaded);
        let blobs: Vec<_> = bundle.blobs().map(|(_, bytes)| bytes).collect();
        let mut edit = self.edit_as(&caller.tenant, by).await?;
        edit.tx.put_bundle(&reference, &blobs, edit.now_ms).await?;
        edit.put(&reference.name, BundleName { digest: reference.digest }, None).await?;
        Ok(reference)
    }

    /// Each name, and the digest that a new run would get for it.
    pub async fn bundles(&self, caller: &Caller) -> Result<Vec<BundleRef>> {
        caller.may(Action::ListBundles)?;
        let names = self.page::<BundleName>(&caller.tenant, None, u64::MAX).await?.items;
        Ok(names
            .into_iter()
            .map(|named| BundleRef { name: named.name, digest: named.value.digest })
            .collect())
    }

    pub(crate) async fn find_bundle(
        &self,
        tenant: &Name,
        name_or_digest: &str,
    ) -> Result<BundleRef> {
        let found = match (name_or_digest.parse::<Digest>(), name_or_digest.parse::<Name>()) {
            (Ok(digest), _) => self
                .0
                .store
                .bundle_name(tenant, digest)
                .await?
                .map(|name| BundleRef { name, digest }),
            (_, Ok(name)) => self
                .object(tenant, &name)
                .await?
                .map(|BundleName { digest }| BundleRef { name, digest }),
            _ => {
                return Err(Error::invalid(
                    "bundle",
                    "expected a name, or `sha256:` and 64 hex digits",
                ));
            }
        };
        found.ok_or(Error::NotFound("bundle"))
    }

    pub(crate) async fn policies_of(&self, run: &LiveRun) -> Result<Vec<Arc<LoadedBundle>>> {
        let mut loaded = Vec::with_capacity(run.frozen.bundles.len());
        for bundle in &run.frozen.bundles {
            loaded.push(match self.0.catalog.bundles.get(&bundle.digest) {
                Some((cached, _)) => cached,
                None => self.load_stored(run, bundle).await?,
            });
        }
        Ok(loaded)
    }

    async fn load_stored(&self, run: &LiveRun, bundle: &BundleRef) -> Result<Arc<LoadedBundle>> {
        let (gate, tenant) = (self.clone(), run.tenant.clone());
        let (digest, limits) = (bundle.digest, run.frozen.limits.guest);
        // A task of its own goes on compiling after this call has given up.
        let loading = tokio::spawn(async move {
            let load = async {
                gate.0.catalog.compile(gate.stored_bundle(&tenant, digest).await?, limits).await
            };
            gate.0.catalog.bundles.get_or_insert_async(&digest, load).await
        });
        let Ok(loaded) = tokio::time::timeout(COMPILATION_PATIENCE, loading).await else {
            return Err(Error::Unavailable(format!("bundle `{}` is still compiling", bundle.name)));
        };
        // It loaded when it was published, so a failure now is ours and not the caller's.
        loaded?.map(|(bundle, _)| bundle).map_err(|error| Error::Unavailable(error.to_string()))
    }

    async fn stored_bundle(&self, tenant: &Name, digest: Digest) -> Result<Bundle> {
        let unreadable = || Error::damaged(format!("the bundle {digest} cannot be read"));
        let manifest = Manifest::from_blob(&self.0.store.blob(tenant, digest).await?)
            .ok_or_else(unreadable)?;
        let mut blobs = BTreeMap::new();
        for part in manifest.blob_digests().collect::<Vec<_>>() {
            blobs.insert(part, self.0.store.blob(tenant, part).await?);
        }
        let bundle = Bundle::from_blobs(manifest, &blobs).ok();
        bundle.filter(|bundle| bundle.reference().digest == digest).ok_or_else(unreadable)
    }

    /// Compiles and stores a new run's tools, unless this tenant has sent the same text before.
    pub(crate) async fn admit_tools(
        &self,
        tenant: &Name,
        text: Box<RawValue>,
    ) -> Result<Arc<ToolSet>> {
        let (catalog, limits) = (&self.0.catalog, *self.limits());
        let text = match serde_json::from_str::<&str>(text.get()) {
            Ok(name) => {
                builtin::tools(name).map_err(|error| Error::invalid("tools", error))?.into()
            }
            Err(_) => String::from(Box::<str>::from(text)),
        };
        let spelling = (tenant.clone(), Digest::of(&text));
        if let Some(digest) = catalog.spellings.get(&spelling) {
            return self.stored_tools(tenant, digest, limits).await;
        }
        let tools = spawn_blocking(move || ToolSet::parse(&text, &limits)).await?;
        let tools = Arc::new(tools.map_err(|error| Error::Invalid(error.to_string()))?);
        self.0.store.put_blob(tenant, tools.canonical().as_bytes()).await?;
        let entry = (Arc::clone(&tools), tools.canonical().len() as u64);
        catalog.tool_sets.insert((tools.digest(), limits.schema), entry);
        catalog.spellings.insert(spelling, tools.digest());
        Ok(tools)
    }

    pub(crate) async fn tools_of(&self, run: &LiveRun) -> Result<Arc<ToolSet>> {
        self.stored_tools(&run.tenant, run.frozen.tools_digest, run.frozen.limits).await
    }

    pub(crate) async fn stored_tools(
        &self,
        tenant: &Name,
        digest: Digest,
        limits: Limits,
    ) -> Result<Arc<ToolSet>> {
        let (cache, key) = (&self.0.catalog.tool_sets, (digest, limits.schema));
        if let Some((tools, _)) = cache.get(&key) {
            return Ok(tools);
        }
        let load = async {
            let text = String::from_utf8(self.0.store.blob(tenant, digest).await?)
                .map_err(Error::damaged)?;
            let bytes = text.len() as u64;
            let tools = spawn_blocking(move || ToolSet::parse(&text, &limits)).await?;
            Ok::<_, Error>((Arc::new(tools.map_err(Error::damaged)?), bytes))
        };
        Ok(Box::pin(cache.get_or_insert_async(&key, load)).await?.0)
    }
}
