//! From a module's bytes to a policy that is compiled, checked and configured.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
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
    compiled::Compiled,
    report,
    sandbox::{self, Guest, Stop},
    snapshot, wasi,
};

const CORE_MODULE_HEADER: &[u8] = b"\0asm\x01\0\0\0";
const HOW_TO_BUILD: &str = "build it for the `lockgate:policy` world with `lockgate policy build`";
const REFUSED: &str = "refused its settings";
const PROBLEM_BYTES_MAX: usize = 4_000;

/// Parsing large settings is allowed to take longer than a call.
const CONFIGURE_ALLOWANCE: u64 = 20;

/// A snapshot is compiled for each settings file. Past this size that takes so long that it is
/// worth it only if `configure` is slow too: such modules come from toolchains that snapshot
/// their own start-up.
const SMALL_MODULE_BYTES: usize = 8 << 20;
const SLOW_CONFIGURE_FUEL: u64 = 1_000_000;

pub struct LoadedBundle {
    pub(crate) reference: BundleRef,
    pub(crate) policies: Vec<LoadedPolicy>,
}

pub(crate) struct LoadedPolicy {
    pub entry: PolicyEntry,
    pub compiled: Compiled,
    /// Present if the module could not be snapshotted, and so is configured on each call.
    pub settings: Option<Arc<[u8]>>,
}

/// Why `configure` did not succeed.
pub(crate) enum Unconfigured {
    Refused(String),
    Stopped(wasmtime::Error),
}

impl LoadedBundle {
    pub fn reference(&self) -> &BundleRef {
        &self.reference
    }

    /// Whether every policy starts from a snapshot taken after `configure`.
    pub fn is_snapshotted(&self) -> bool {
        self.policies.iter().all(|policy| policy.settings.is_none())
    }
}

impl Engine {
    /// Compiles and configures each policy. This can take seconds: keep it off the call path.
    pub fn load(&self, bundle: &Bundle, limits: &GuestLimits) -> Result<LoadedBundle, LoadError> {
        let load = |entry: &PolicyEntry| {
            self.load_policy(entry, bundle, limits).map_err(|mut problem| {
                problem.truncate(problem.floor_char_boundary(PROBLEM_BYTES_MAX));
                LoadError {
                    bundle: bundle.manifest().name.clone(),
                    policy: entry.name.clone(),
                    problem,
                }
            })
        };
        let policies = bundle.manifest().policies.iter().map(load).collect::<Result<_, _>>()?;
        Ok(LoadedBundle { reference: bundle.reference(), policies })
    }

    fn load_policy(
        &self,
        entry: &PolicyEntry,
        bundle: &Bundle,
        limits: &GuestLimits,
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

        let unsnapshotted = || {
            let compiled = self.compilations.get(entry.module, || self.link(&module))?;
            let (store, _) =
                self.configured_instance(&compiled.pre, &entry.name, &settings, limits)?;
            let fuel = while_configuring(limits).fuel.saturating_sub(store.get_fuel().unwrap_or(0));
            let settings = Some(Arc::clone(&settings));
            Ok::<_, String>((LoadedPolicy { entry: entry.clone(), compiled, settings }, fuel))
        };
        let mut plain = None;
        if module.len() > SMALL_MODULE_BYTES {
            tracing::info!(policy = %entry.name, bytes = module.len(), "compiling a large module");
            match unsnapshotted()? {
                (policy, ..SLOW_CONFIGURE_FUEL) => return Ok(policy),
                (policy, _) => plain = Some(policy),
            }
        }
        // A snapshot is only an optimisation, so whatever goes wrong with it, even one of wizer's
        // assertions, the original bytes have the last word.
        let key = Digest::of_parts(&[entry.module.as_bytes(), entry.settings.as_bytes()]);
        let take = || self.link(&snapshot::take(self, &entry.name, &module, &settings, limits)?);
        match catch_unwind(AssertUnwindSafe(|| self.compilations.get(key, take))) {
            Ok(Ok(compiled)) => Ok(LoadedPolicy { entry: entry.clone(), compiled, settings: None }),
            // Compiling the original would only say the same.
            Ok(Err(refusal)) if refusal.starts_with(REFUSED) => Err(refusal),
            _ => plain.map_or_else(|| unsnapshotted().map(|(policy, _)| policy), Ok),
        }
    }

    /// Compiles a component, and holds its imports and exports against the world.
    pub(crate) fn link(&self, bytes: &[u8]) -> Result<PolicyPre<Guest>, String> {
        let component = Component::from_binary(&self.wasmtime, bytes)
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

    pub(crate) fn configured_instance(
        &self,
        pre: &PolicyPre<Guest>,
        name: &Name,
        settings: &[u8],
        limits: &GuestLimits,
    ) -> Result<(Store<Guest>, Instance), String> {
        let limits = while_configuring(limits);
        let stopped = |error: wasmtime::Error| match Stop::of(&error, &limits) {
            Stop::Exhausted(why) | Stop::Failed(why) => format!("{} while starting", why.message),
            Stop::HostFault(why) | Stop::Other(why) => format!("cannot start: {why}"),
        };
        let mut store = sandbox::new_store(self, &limits).map_err(stopped)?;
        let instance = pre.instance_pre().instantiate(&mut store).map_err(stopped)?;
        let policy = Policy::new(&mut store, &instance).map_err(not_of_this_world)?;
        let (start, configured) = (Instant::now(), configure(&mut store, &policy, settings));
        if let Err(Unconfigured::Stopped(error)) = &configured {
            store.data_mut().stack = report::stack_of(error);
        }
        store.data_mut().report(self, name, None, start.elapsed());
        match configured {
            Ok(()) => Ok((store, instance)),
            Err(Unconfigured::Refused(why)) => Err(format!("{REFUSED}: {why}")),
            Err(Unconfigured::Stopped(error)) => Err(stopped(error)),
        }
    }
}

pub(crate) fn while_configuring(limits: &GuestLimits) -> GuestLimits {
    GuestLimits {
        fuel: limits.fuel.saturating_mul(CONFIGURE_ALLOWANCE),
        deadline_ms: limits.deadline_ms.saturating_mul(CONFIGURE_ALLOWANCE),
        ..*limits
    }
}

pub(crate) fn configure(
    store: &mut Store<Guest>,
    policy: &Policy,
    settings: &[u8],
) -> Result<(), Unconfigured> {
    policy
        .call_configure(store, settings)
        .map_err(Unconfigured::Stopped)?
        .map_err(Unconfigured::Refused)
}

fn not_of_this_world(error: wasmtime::Error) -> String {
    format!("does not match the `lockgate:policy` world: {error:#}")
}
