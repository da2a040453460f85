//! wasmtime, set up to be deterministic and to make fresh instances cheap.

use std::{
    num::NonZero,
    path::PathBuf,
    sync::{
        OnceLock,
        atomic::{AtomicUsize, Ordering},
    },
};

use wasmtime::{
    Config, Enabled, InstanceAllocationStrategy, PoolingAllocationConfig,
    component::{HasSelf, Linker},
};

use crate::{
    EngineError, Reporter,
    bindings::{Policy, PolicyPre},
    cache::CodeCache,
    compiled::Compilations,
    report::FRAMES_MAX,
    sandbox::{self, Guest},
    ticker::Ticker,
    warming::{DEFAULT_SNAPSHOT_BYTES, Warming},
};

/// Recorded with each evaluation. Fuel is counted alike within one major version of wasmtime.
pub const ENGINE_VERSION: &str = concat!("lockgate/", env!("CARGO_PKG_VERSION"), " wasmtime/48");

/// This limit can decide a verdict, so it is fixed here and does not follow wasmtime's default.
const STACK_BYTES_MAX: usize = 512 << 10;

/// Toolchains split a component into a few core modules, each with a table or a memory.
const CORE_INSTANCES_EACH: u32 = 64;
const MEMORIES_EACH: u32 = 4;
const TABLES_EACH: u32 = 8;
const SNAPSHOTS_AT_ONCE: u32 = 1;

/// Few policies outgrow this, and thirty of them at once take under 512 MiB of address space.
const SMALL_RESERVATION_BYTES: u64 = 16 << 20;
const SMALL_GUARD_BYTES: u64 = 64 << 10;

#[derive(Clone, Debug)]
pub struct EngineOptions {
    /// Where compiled code is kept between starts. Whoever can write there can run code here.
    pub cache_dir: Option<PathBuf>,
    /// How many guests may run at once.
    pub instances: u32,
    pub reporter: Option<Reporter>,
}

pub struct Engine {
    pub(crate) wasmtime: wasmtime::Engine,
    pub(crate) linker: Linker<Guest>,
    pub(crate) reporter: Option<Reporter>,
    pub(crate) compilations: Compilations,
    pub(crate) snapshots: Compilations<PolicyPre<Guest>>,
    pub(crate) compilation_count: AtomicUsize,
    pub(crate) warming: Warming,
    pub(crate) ticker: Ticker,
    /// The threads that compile what no call is waiting for. They start when first needed.
    pub(crate) background: OnceLock<Option<rayon::ThreadPool>>,
    pub(crate) cache: Option<CodeCache>,
}

impl Default for EngineOptions {
    fn default() -> Self {
        Self { cache_dir: None, instances: 32, reporter: None }
    }
}

impl Engine {
    pub fn new(options: &EngineOptions) -> Result<Self, EngineError> {
        Self::start(options).map_err(|error| EngineError(format!("{error:#}")))
    }

    /// Sets how much memory the snapshots that busy policies earn may take.
    pub fn with_snapshot_bytes(self, bytes: u64) -> Self {
        Self { warming: Warming::new(bytes), ..self }
    }

    /// How many modules and snapshots it has compiled.
    pub fn compilation_count(&self) -> usize {
        self.compilation_count.load(Ordering::Relaxed)
    }

    /// How many compilations the disk cache has saved.
    pub fn cache_hits(&self) -> usize {
        self.cache.as_ref().map_or(0, CodeCache::hits)
    }

    fn start(options: &EngineOptions) -> wasmtime::Result<Self> {
        let mut config = Config::new();
        config
            .consume_fuel(true)
            .epoch_interruption(true)
            .max_wasm_stack(STACK_BYTES_MAX)
            .cranelift_nan_canonicalization(true)
            .relaxed_simd_deterministic(true)
            .wasm_backtrace_max_frames(options.reporter.as_ref().and(NonZero::new(FRAMES_MAX)))
            // Without this, a snapshot with gaps would be copied on each call instead of mapped.
            .memory_guaranteed_dense_image_size(128 << 20)
            .allocation_strategy(pool(options.instances + SNAPSHOTS_AT_ONCE));
        let wasmtime = wasmtime::Engine::new(&config).or_else(|error| {
            // The pool reserves address space by the gigabyte, which `ulimit -v` can forbid.
            tracing::warn!("policies will run slower, without the instance pool: {error:#}");
            wasmtime::Engine::new(without_pool(&mut config))
        })?;
        let cache = options.cache_dir.as_ref().and_then(|dir| {
            CodeCache::open(dir, &wasmtime)
                .inspect_err(|error| tracing::warn!("compiled code will not be cached: {error}"))
                .ok()
        });

        let ticked = wasmtime.clone();
        let ticker = Ticker::start(move || ticked.increment_epoch())?;

        let mut linker = Linker::new(&wasmtime);
        Policy::add_to_linker::<_, HasSelf<_>>(&mut linker, |guest| guest)?;
        Ok(Self {
            wasmtime,
            linker,
            reporter: options.reporter.clone(),
            compilations: Compilations::default(),
            snapshots: Compilations::default(),
            compilation_count: AtomicUsize::new(0),
            warming: Warming::new(DEFAULT_SNAPSHOT_BYTES),
            ticker,
            background: OnceLock::new(),
            cache,
        })
    }
}

/// By default each memory reserves 4 GiB, so that its code needs no bounds checks. Here the code
/// has them, and a memory reserves little more than it uses, and moves when it outgrows that.
fn without_pool(config: &mut Config) -> &Config {
    config
        .allocation_strategy(InstanceAllocationStrategy::OnDemand)
        .memory_reservation(SMALL_RESERVATION_BYTES)
        .memory_reservation_for_growth(SMALL_RESERVATION_BYTES)
        .memory_guard_size(SMALL_GUARD_BYTES)
}

fn pool(instances: u32) -> PoolingAllocationConfig {
    // A scan finds the pages that a call wrote, so that only those are reset. Without one, all of
    // the resident part is rewritten after each call, so it must be small.
    let resident_bytes =
        if PoolingAllocationConfig::is_pagemap_scan_available() { 4 << 20 } else { 64 << 10 };
    let mut pool = PoolingAllocationConfig::new();
    pool.total_component_instances(instances)
        .total_core_instances(instances * CORE_INSTANCES_EACH)
        .total_memories(instances * MEMORIES_EACH)
        .total_tables(instances * TABLES_EACH)
        .max_core_instances_per_component(CORE_INSTANCES_EACH)
        .max_memories_per_component(MEMORIES_EACH)
        .max_memories_per_module(MEMORIES_EACH)
        .max_tables_per_component(TABLES_EACH)
        .max_tables_per_module(TABLES_EACH)
        .table_elements(sandbox::TABLE_ELEMENTS_MAX)
        .max_core_instance_size(8 << 20)
        .max_component_instance_size(16 << 20)
        // Bounds the memory that idle slots hold.
        .max_unused_warm_slots(16)
        .linear_memory_keep_resident(resident_bytes)
        .table_keep_resident(resident_bytes)
        .pagemap_scan(Enabled::Auto);
    pool
}
