//! From a module's bytes to a policy that is compiled, checked and configured.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, atomic::Ordering},
    time::Instant,
};

use lockgate_gate::{BundleRef, Digest, GuestLimits, Name};
use wasmtime::{
    Store,
    component::{Component, Instance},
};

use crate::{
    Bundle, Engine, LoadError, PolicyEntry,
    bindings::{Policy, PolicyPre},
    compiled::{Compiled, Module, Reuse, Urgency, lower_thread_priority},
    inspect,
    needs::Needs,
    report,
    sandbox::{self, Guest, Stop},
    snapshot,
    warming::SnapshotCell,
    wasi,
};

const CORE_MODULE_HEADER: &[u8] = b"\0asm\x01\0\0\0";
const HOW_TO_BUILD: &str = "build it for the `lockgate:policy` world with `lockgate policy build`";

/// Parsing large settings is allowed to take longer than a call.
const CONFIGURE_ALLOWANCE: u64 = 20;

/// A snapshot is compiled for each settings file. Past this size that takes so long that it is
/// worth it only if `configure` is slow too: such modules come from toolchains that snapshot
/// their own start-up.
const SMALL_MODULE_BYTES: usize = 8 << 20;
const SLOW_CONFIGURE_FUEL: u64 = 1_000_000;
/// About 25 ms, which no call should pay even while a snapshot is being made.
const VERY_SLOW_CONFIGURE_FUEL: u64 = 50_000_000;

pub struct LoadedBundle {
    pub(crate) reference: BundleRef,
    pub(crate) policies: Vec<Arc<LoadedPolicy>>,
    pub(crate) tables: Arc<[Name]>,
}

pub(crate) struct LoadedPolicy {
    pub entry: PolicyEntry,
    /// Until there is a snapshot, each call instantiates this and configures it.
    pub compiled: Compiled,
    pub settings: Arc<[u8]>,
    pub limits: GuestLimits,
    pub needs: Needs,
    pub configure_fuel: u64,
    pub can_earn_snapshot: bool,
    pub snapshot_cell: SnapshotCell,
}

/// What one load must compile, even if that has been compiled before.
struct Hiding {
    new: BTreeSet<Digest>,
    /// The forms of modules that it has so compiled, which its later policies may reuse.
    compiled: BTreeMap<Digest, Compiled>,
}

/// Why `configure` did not succeed.
pub(crate) enum ConfigureError {
    Refused(String),
    Stopped(wasmtime::Error),
}

/// Why a policy could not start, in words for its author.
#[derive(Debug, thiserror::Error)]
pub(crate) enum StartError {
    #[error("refused its settings: {0}")]
    Refused(String),
    #[error("{0}")]
    Stopped(String),
}

impl LoadedBundle {
    pub fn reference(&self) -> &BundleRef {
        &self.reference
    }

    pub fn policies(&self) -> impl Iterator<Item = &PolicyEntry> {
        self.policies.iter().map(|policy| &policy.entry)
    }

    /// The tables that its policies may read.
    pub fn tables(&self) -> &[Name] {
        &self.tables
    }

    /// Whether any of its policies asks about a run's history.
    pub fn keeps_history(&self) -> bool {
        self.policies.iter().any(|policy| policy.needs.history)
    }

    /// Whether any of its policies screens results at all.
    pub fn screens_any_tool(&self) -> bool {
        self.policies.iter().any(|policy| policy.needs.screens_any_tool())
    }

    /// Whether any of its policies screens this tool's results.
    pub fn screens(&self, tool: &str) -> bool {
        self.policies.iter().any(|policy| policy.needs.screens(tool))
    }

    /// Whether every policy now starts from a snapshot taken after `configure`.
    #[doc(hidden)]
    pub fn is_snapshotted(&self) -> bool {
        self.policies.iter().all(|policy| policy.snapshot_cell.snapshot().is_some())
    }
}

impl Engine {
    /// Compiles and configures each policy. This can take seconds: keep it off the call path.
    /// New settings for a module that is loaded already take no compiling.
    pub fn load(
        &self,
        bundle: &Bundle,
        limits: &GuestLimits,
        urgency: Urgency,
    ) -> Result<LoadedBundle, LoadError> {
        self.load_as_new(bundle, limits, urgency, BTreeSet::new())
    }

    /// As [`load`](Self::load), but whatever is made from the blobs in `new` is compiled even if it
    /// has been before. So the time that this takes does not show whether someone else has them.
    pub fn load_as_new(
        &self,
        bundle: &Bundle,
        limits: &GuestLimits,
        urgency: Urgency,
        new: BTreeSet<Digest>,
    ) -> Result<LoadedBundle, LoadError> {
        let mut hiding = Hiding { new, compiled: BTreeMap::new() };
        let load = |entry: &PolicyEntry| {
            self.load_policy(entry, bundle, limits, urgency, &mut hiding)
                .map(Arc::new)
                .map_err(|problem| LoadError::new(&bundle.manifest().name, &entry.name, problem))
        };
        let policies = bundle.manifest().policies.iter().map(load).collect::<Result<_, _>>()?;
        let tables = bundle.manifest().tables.as_slice().into();
        Ok(LoadedBundle { reference: bundle.reference(), policies, tables })
    }

    /// The bytes of a module that some loaded policy holds, whichever tenant's it is.
    pub fn module_in_memory(&self, digest: Digest) -> Option<Arc<[u8]>> {
        let find = |for_snapshots| self.compilations.find(module_key(digest, for_snapshots));
        find(true).or_else(|| find(false)).map(|compiled| Arc::clone(&compiled.module.bytes))
    }

    /// Takes now the snapshots that busy policies would get in the background.
    pub fn snapshot(&self, bundle: &LoadedBundle) {
        for policy in
            bundle.policies.iter().filter(|policy| policy.snapshot_cell.snapshot().is_none())
        {
            policy.snapshot_cell.set(snapshot::take(self, policy, Urgency::Now, Reuse::Allowed));
        }
    }

    fn load_policy(
        &self,
        entry: &PolicyEntry,
        bundle: &Bundle,
        limits: &GuestLimits,
        urgency: Urgency,
        hiding: &mut Hiding,
    ) -> Result<LoadedPolicy, String> {
        let (module, settings) = (bundle.blob(&entry.module), bundle.blob(&entry.settings));
        if module.len() > limits.module_bytes {
            return Err(format!("is past the size limit of {} bytes", limits.module_bytes));
        }
        if !module.starts_with(b"\0asm") {
            return Err(format!("is not WebAssembly: {HOW_TO_BUILD}"));
        }
        if module.starts_with(CORE_MODULE_HEADER) {
            return Err(format!("is a core module, not a component: {HOW_TO_BUILD}"));
        }
        let is_large = module.len() > SMALL_MODULE_BYTES;
        let reuse = |is_new| if is_new { Reuse::Hidden } else { Reuse::Allowed };
        let is_new_module = hiding.new.contains(&entry.module);
        // Settings decide whether a large module is instrumented, so new ones hide that work too.
        let snapshot_reuse = reuse(is_new_module || hiding.new.contains(&entry.settings));
        let mut compile = |for_snapshots, reuse| {
            let key = module_key(entry.module, for_snapshots);
            if let Some(compiled) = hiding.compiled.get(&key) {
                return Ok(compiled.clone());
            }
            let compiled = self.compile(entry.module, &module, for_snapshots, urgency, reuse)?;
            if reuse == Reuse::Hidden {
                hiding.compiled.insert(key, compiled.clone());
            }
            Ok::<_, String>(compiled)
        };
        // A large module that an earlier policy had instrumented is not compiled plain as well.
        let at_hand = self.compilations.find(module_key(entry.module, true));
        let for_snapshots = !is_large || (at_hand.is_some() && snapshot_reuse == Reuse::Allowed);
        let mut compiled = compile(for_snapshots, reuse(is_new_module))?;
        let (mut store, instance) = self
            .configured_instance(&compiled.module.pre, Some(&entry.name), &settings, limits)
            .map_err(|failure| match (failure, bundle.origin(&entry.name)) {
                (StartError::Refused(why), Some(origin)) => {
                    StartError::Refused(origin.locate(&why))
                }
                (failure, _) => failure,
            })
            .map_err(|failure| failure.to_string())?;
        let fuel = while_configuring(limits).fuel.saturating_sub(store.get_fuel().unwrap_or(0));
        let needs = Needs::of(&mut store, &instance).map_err(|error| {
            match Stop::of(&error, &while_configuring(limits)) {
                Stop::Exhausted(why) | Stop::Failed(why) => format!("{} in `needs`", why.message),
                Stop::HostFault(why) | Stop::Other(why) => format!("failed in `needs`: {why}"),
            }
        })?;
        needs.check(&bundle.manifest().tables)?;
        drop(store);
        let is_worth_a_snapshot = !is_large || fuel >= SLOW_CONFIGURE_FUEL;
        if is_worth_a_snapshot && !for_snapshots {
            compiled = compile(true, snapshot_reuse)?;
        }
        let policy = LoadedPolicy {
            entry: entry.clone(),
            configure_fuel: fuel,
            can_earn_snapshot: is_worth_a_snapshot && compiled.module.is_instrumented,
            compiled,
            settings,
            limits: *limits,
            needs,
            snapshot_cell: SnapshotCell::default(),
        };
        if fuel >= VERY_SLOW_CONFIGURE_FUEL {
            policy.snapshot_cell.set(snapshot::take(self, &policy, urgency, snapshot_reuse));
        }
        Ok(policy)
    }

    /// If the module that is instrumented for snapshots fails to compile, the original is compiled.
    fn compile(
        &self,
        digest: Digest,
        bytes: &Arc<[u8]>,
        for_snapshots: bool,
        urgency: Urgency,
        reuse: Reuse,
    ) -> Result<Compiled, String> {
        self.compilations.get(module_key(digest, for_snapshots), reuse, || {
            if bytes.len() > SMALL_MODULE_BYTES {
                tracing::info!(module = %digest, bytes = bytes.len(), "compiling a large module");
            }
            let instrumented = for_snapshots.then(|| snapshot::instrumented(bytes)).flatten();
            let (pre, is_instrumented) =
                match instrumented.map(|module| self.link(&module, urgency, reuse)) {
                    Some(Ok(pre)) => (pre, true),
                    _ => (self.link(bytes, urgency, reuse)?, false),
                };
            Ok(Module { bytes: Arc::clone(bytes), pre, is_instrumented })
        })
    }

    /// Compiles a component, and checks its imports and exports against the WIT world.
    pub(crate) fn link(
        &self,
        bytes: &[u8],
        urgency: Urgency,
        reuse: Reuse,
    ) -> Result<PolicyPre<Guest>, String> {
        let compile = || match self.cache.as_ref().filter(|_| reuse != Reuse::Hidden) {
            Some(cache) => cache.compile(&self.wasmtime, bytes),
            None => Component::from_binary(&self.wasmtime, bytes),
        };
        let start_pool = || {
            let threads =
                rayon::ThreadPoolBuilder::new().thread_name(|_| "lockgate-compile".into());
            threads.start_handler(|_| lower_thread_priority()).build().ok()
        };
        let compile_by_urgency = || {
            self.compilation_count.fetch_add(1, Ordering::Relaxed);
            let pool =
                (urgency == Urgency::Background).then(|| self.background.get_or_init(start_pool));
            pool.and_then(Option::as_ref).map_or_else(compile, |pool| pool.install(compile))
        };
        let fresh = (reuse == Reuse::Hidden).then(compile_by_urgency);
        let compile_once = || fresh.unwrap_or_else(compile_by_urgency);
        let component = match &self.cache {
            Some(cache) => cache.get_or_compile(&self.wasmtime, bytes, compile_once),
            None => compile_once(),
        };
        let component = component
            .map_err(|error| format!("is not a component that can run here: {error:#}"))?;
        for export in ["evaluate", "configure"] {
            if component.get_export_index(None, export).is_none() {
                return Err(format!("does not export `{export}`: {HOW_TO_BUILD}"));
            }
        }
        let mut linker = self.linker.clone();
        let linked = wasi::add_to_linker(&mut linker, &component)
            .and_then(|()| linker.instantiate_pre(&component))
            .map_err(|error| {
                format!("imports what neither `lockgate:policy` nor WASI 0.2 offers: {error:#}")
            })?;
        PolicyPre::new(linked).map_err(not_of_this_world)
    }

    /// Instantiates and configures a policy. Given a `name`, it also tells the engine's reporter.
    pub(crate) fn configured_instance(
        &self,
        pre: &PolicyPre<Guest>,
        name: Option<&Name>,
        settings: &[u8],
        limits: &GuestLimits,
    ) -> Result<(Store<Guest>, Instance), StartError> {
        let limits = while_configuring(limits);
        let stopped = |error: wasmtime::Error| {
            StartError::Stopped(match Stop::of(&error, &limits) {
                Stop::Exhausted(why) | Stop::Failed(why) => {
                    format!("{} while starting", why.message)
                }
                Stop::HostFault(why) | Stop::Other(why) => format!("cannot start: {why}"),
            })
        };
        let mut store = sandbox::new_store(self, &limits).map_err(stopped)?;
        let instance = pre.instance_pre().instantiate(&mut store).map_err(stopped)?;
        Policy::new(&mut store, &instance)
            .map_err(|error| StartError::Stopped(not_of_this_world(error)))?;
        let (start, configured) = (Instant::now(), configure(&mut store, &instance, settings));
        if let Err(ConfigureError::Stopped(error)) = &configured {
            store.data_mut().stack = report::stack_of(error);
        }
        if let Some(name) = name {
            store.data_mut().report(self, name, None, start.elapsed());
        }
        match configured {
            Ok(()) => Ok((store, instance)),
            Err(ConfigureError::Refused(why)) => Err(StartError::Refused(why)),
            Err(ConfigureError::Stopped(error)) => Err(stopped(error)),
        }
    }
}

fn module_key(module: Digest, for_snapshots: bool) -> Digest {
    Digest::of_pair(module.as_bytes(), &[for_snapshots.into()])
}

pub(crate) fn while_configuring(limits: &GuestLimits) -> GuestLimits {
    let mut wider = *limits;
    wider.fuel = limits.fuel.saturating_mul(CONFIGURE_ALLOWANCE);
    wider.deadline_ms = limits.deadline_ms.saturating_mul(CONFIGURE_ALLOWANCE);
    wider
}

pub(crate) fn configure(
    store: &mut Store<Guest>,
    instance: &Instance,
    settings: &[u8],
) -> Result<(), ConfigureError> {
    let (configured,): (Result<(), String>,) =
        inspect::call(store, instance, "configure", (settings,))
            .map_err(ConfigureError::Stopped)?;
    configured.map_err(ConfigureError::Refused)
}

fn not_of_this_world(error: wasmtime::Error) -> String {
    format!("does not match the `lockgate:policy` world: {error:#}")
}
