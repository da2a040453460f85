//! A module's optional exports: what it reads, its own tests, and the branches that it reached.

use lockgate_gate::Name;
use lockgate_policy::{Description, TestResult};
use serde::de::DeserializeOwned;
use wasmtime::{
    Store,
    component::{ComponentNamedList, Instance, Lift, Lower},
};

use crate::{
    Engine, LoadError, LoadedBundle,
    load::{LoadedPolicy, while_configuring},
    sandbox::{self, Guest, Stop},
};

/// What came of one policy's own tests.
pub struct TestRun {
    pub results: Vec<TestResult>,
    /// Indexes into its description's branches.
    pub reached: Vec<u32>,
    pub output: String,
}

impl Engine {
    /// What each policy says that it reads, or `None` for a module that does not say. `tools` is
    /// the JSON array that it will be held against. This runs guests: keep it off the call path.
    pub fn describe(
        &self,
        bundle: &LoadedBundle,
        tools: &str,
    ) -> Result<Vec<(Name, Option<Description>)>, LoadError> {
        self.inspect(bundle, "describe", |store, instance| {
            let (json,): (String,) = call(store, instance, "describe", (tools,))?;
            read(&json)
        })
    }

    pub fn run_tests(
        &self,
        bundle: &LoadedBundle,
    ) -> Result<Vec<(Name, Option<TestRun>)>, LoadError> {
        self.inspect(bundle, "run-tests", |store, instance| {
            let (json,): (String,) = call(store, instance, "run-tests", ())?;
            let output = store.data_mut().wasi.output.take().unwrap_or_default();
            let output = String::from_utf8_lossy(&output).into();
            Ok(TestRun { results: read(&json)?, reached: reached(store, instance), output })
        })
    }

    fn inspect<T>(
        &self,
        bundle: &LoadedBundle,
        export: &str,
        ask: impl Fn(&mut Store<Guest>, &Instance) -> wasmtime::Result<T>,
    ) -> Result<Vec<(Name, Option<T>)>, LoadError> {
        let answer = |policy: &LoadedPolicy| {
            let component = policy.compiled.module.pre.instance_pre().component();
            if component.get_export_index(None, export).is_none() {
                return Ok(None);
            }
            let limits = while_configuring(&policy.limits);
            let stopped = |error: wasmtime::Error| match Stop::of(&error, &limits) {
                Stop::Exhausted(why) | Stop::Failed(why) => {
                    format!("{} in `{export}`", why.message)
                }
                Stop::HostFault(why) | Stop::Other(why) => format!("failed in `{export}`: {why}"),
            };
            let (mut store, instance) = match policy.snapshot_cell.snapshot() {
                Some(snapshot) => {
                    let mut store = sandbox::new_store(self, &limits).map_err(stopped)?;
                    let instance = snapshot.module.instance_pre().instantiate(&mut store);
                    (store, instance.map_err(stopped)?)
                }
                None => self
                    .configured_instance(
                        &policy.compiled.module.pre,
                        None,
                        &policy.settings,
                        &policy.limits,
                    )
                    .map_err(|problem| problem.to_string())?,
            };
            sandbox::refill(&mut store, &limits).map_err(stopped)?;
            store.data_mut().is_inspected = true;
            // A description grows with the policy, which its memory bounds already.
            store.set_hostcall_fuel(limits.memory_bytes);
            ask(&mut store, &instance).map(Some).map_err(stopped)
        };
        let answers = bundle.policies.iter().map(|policy| {
            let name = policy.entry.name.clone();
            match answer(policy) {
                Ok(answer) => Ok((name, answer)),
                Err(problem) => Err(LoadError::new(&bundle.reference.name, &name, problem)),
            }
        });
        answers.collect()
    }
}

/// Empty if the module does not say, or has trapped.
pub(crate) fn reached(store: &mut Store<Guest>, instance: &Instance) -> Vec<u32> {
    call(store, instance, "reached", ()).map(|(reached,)| reached).unwrap_or_default()
}

pub(crate) fn call<P: ComponentNamedList + Lower, R: ComponentNamedList + Lift>(
    store: &mut Store<Guest>,
    instance: &Instance,
    export: &str,
    parameters: P,
) -> wasmtime::Result<R> {
    instance.get_typed_func::<P, R>(&mut *store, export)?.call(store, parameters)
}

pub(crate) fn read<T: DeserializeOwned>(json: &str) -> wasmtime::Result<T> {
    serde_json::from_str(json)
        .map_err(|error| wasmtime::Error::msg(format!("its answer cannot be read: {error}")))
}
