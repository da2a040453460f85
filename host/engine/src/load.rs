//! From a module's bytes to a policy that is compiled, checked and configured.

use std::{sync::Arc, time::Instant};

use lockgate_gate::{BundleRef, Digest, GuestLimits, Name};
use wasmtime::{
    Store,
    component::{Component, Instance},
};

use crate::{
    Bundle, Engine, LoadError, PolicyEntry,
    bindings::{Policy, PolicyPre},
    compiled::{Compiled, Module, Urgency, lower_thread_priority},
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
    pub snapshot_cell: SnapshotCell,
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

    /// About how much memory its snapshots hold now.
    pub fn snapshot_bytes(&self) -> usize {
        self.policies
            .iter()
            .filter_map(|policy| policy.snapshot_cell.snapshot())
            .map(|pre| snapshot::bytes_of(&pre))
            .sum()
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
        let load = |entry: &PolicyEntry| {
            self.load_policy(entry, bundle, limits, urgency)
                .map(Arc::new)
                .map_err(|problem| LoadError::new(&bundle.manifest().name, &entry.name, problem))
        };
        let policies = bundle.manifest().policies.iter().map(load).collect::<Result<_, _>>()?;
        let tables = bundle.manifest().tables.as_slice().into();
        Ok(LoadedBundle { reference: bundle.reference(), policies, tables })
    }

    /// Takes now the snapshots that busy policies would get in the background.
    pub fn snapshot(&self, bundle: &LoadedBundle) {
        for policy in
            bundle.policies.iter().filter(|policy| policy.snapshot_cell.snapshot().is_none())
        {
            policy.snapshot_cell.set(snapshot::take(self, policy, Urgency::Now));
        }
    }

    fn load_policy(
        &self,
        entry: &PolicyEntry,
        bundle: &Bundle,
        limits: &GuestLimits,
        urgency: Urgency,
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
        let mut compiled = self.compile(entry.module, &module, !is_large, urgency)?;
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
        let needs_snapshot =
            fuel >= if is_large { SLOW_CONFIGURE_FUEL } else { VERY_SLOW_CONFIGURE_FUEL };
        if needs_snapshot && is_large {
            compiled = self.compile(entry.module, &module, true, urgency)?;
        }
        let policy = LoadedPolicy {
            entry: entry.clone(),
            compiled,
            settings,
            limits: *limits,
            needs,
            snapshot_cell: SnapshotCell::default(),
        };
        if needs_snapshot {
            policy.snapshot_cell.set(snapshot::take(self, &policy, urgency));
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
    ) -> Result<Compiled, String> {
        self.compilations.get(Digest::of_pair(digest.as_bytes(), &[for_snapshots.into()]), || {
            if bytes.len() > SMALL_MODULE_BYTES {
                tracing::info!(module = %digest, bytes = bytes.len(), "compiling a large module");
            }
            let instrumented = for_snapshots.then(|| snapshot::instrumented(bytes)).flatten();
            let (pre, is_instrumented) =
                match instrumented.map(|module| self.link(&module, urgency)) {
                    Some(Ok(pre)) => (pre, true),
                    _ => (self.link(bytes, urgency)?, false),
                };
            Ok(Module { bytes: Arc::clone(bytes), pre, is_instrumented })
        })
    }

    /// Compiles a component, and checks its imports and exports against the WIT world.
    pub(crate) fn link(&self, bytes: &[u8], urgency: Urgency) -> Result<PolicyPre<Guest>, String> {
        let compile = || Component::from_binary(&self.wasmtime, bytes);
        let start_pool = || {
            let threads =
                rayon::ThreadPoolBuilder::new().thread_name(|_| "lockgate-compile".into());
            threads.start_handler(|_| lower_thread_priority()).build().ok()
        };
        let compile_by_urgency = || {
            let pool =
                (urgency == Urgency::Background).then(|| self.background.get_or_init(start_pool));
            pool.and_then(Option::as_ref).map_or_else(compile, |pool| pool.install(compile))
        };
        let component = match &self.cache {
            Some(cache) => cache.get_or_compile(&self.wasmtime, bytes, compile_by_urgency),
            None => compile_by_urgency(),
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
        let policy = Policy::new(&mut store, &instance)
            .map_err(|error| StartError::Stopped(not_of_this_world(error)))?;
        let (start, configured) = (Instant::now(), configure(&mut store, &policy, settings));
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

pub(crate) fn while_configuring(limits: &GuestLimits) -> GuestLimits {
    let mut wider = *limits;
    wider.fuel = limits.fuel.saturating_mul(CONFIGURE_ALLOWANCE);
    wider.deadline_ms = limits.deadline_ms.saturating_mul(CONFIGURE_ALLOWANCE);
    wider
}

pub(crate) fn configure(
    store: &mut Store<Guest>,
    policy: &Policy,
    settings: &[u8],
) -> Result<(), ConfigureError> {
    policy
        .call_configure(store, settings)
        .map_err(ConfigureError::Stopped)?
        .map_err(ConfigureError::Refused)
}

fn not_of_this_world(error: wasmtime::Error) -> String {
    format!("does not match the `lockgate:policy` world: {error:#}")
}
