//! Bakes the state after `configure` into a new component, so that no call pays for it.

use std::panic::{AssertUnwindSafe, catch_unwind};

use futures_util::FutureExt;
use lockgate_gate::Digest;
use wasmtime::{
    Store,
    component::{Instance, Lift, WasmList},
};
use wasmtime_wizer::{ComponentInstanceState, Wizer};

use crate::{
    Engine, Urgency,
    bindings::PolicyPre,
    compiled::{Compiled, Reuse},
    load::LoadedPolicy,
    sandbox::Guest,
};

/// Policies with the same module and the same settings share one, whatever their tenants.
pub type Snapshot = Compiled<PolicyPre<Guest>>;

/// The module with exports added that read its state, if wizer can make that.
pub fn instrumented(module: &[u8]) -> Option<Vec<u8>> {
    despite_assertions(|| Some(Wizer::new().instrument_component(module).ok()?.1))
}

/// `configure` is pure, so its state follows from these two. Limits can only stop it.
pub fn key(policy: &LoadedPolicy) -> Digest {
    Digest::of_pair(policy.entry.module.as_bytes(), policy.entry.settings.as_bytes())
}

pub fn take(
    engine: &Engine,
    policy: &LoadedPolicy,
    urgency: Urgency,
    reuse: Reuse,
) -> Option<Snapshot> {
    let compile = || compile(engine, policy, urgency, reuse).ok_or_else(String::new);
    engine.snapshots.get(key(policy), reuse, compile).ok()
}

fn compile(
    engine: &Engine,
    policy: &LoadedPolicy,
    urgency: Urgency,
    reuse: Reuse,
) -> Option<PolicyPre<Guest>> {
    let module = Some(&policy.compiled.module).filter(|module| module.is_instrumented)?;
    let (store, instance) =
        engine.configured_instance(&module.pre, None, &policy.settings, &policy.limits).ok()?;
    if store.data().wasi.open_handles > 0 {
        return None;
    }
    engine.link(&capture(&module.bytes, store, instance)?, urgency, reuse).ok()
}

/// `module`, changed to start in the present state of an instance of its instrumented form.
pub fn capture(module: &[u8], mut store: Store<Guest>, instance: Instance) -> Option<Vec<u8>> {
    despite_assertions(|| {
        let wizer = Wizer::new();
        let (parsed, _) = wizer.instrument_component(module).ok()?;
        // The whole memory is about to be read out.
        store.set_hostcall_fuel(usize::MAX);
        let mut state = ConfiguredState { store, instance, complete: true };
        // wizer's interface is async, but nothing below ever waits.
        let snapshot = wizer.snapshot_component(&parsed, &mut state).now_or_never()?.ok();
        snapshot.filter(|_| state.complete)
    })
}

/// Its code, and its memory's image twice over: once as compiled, and once to be mapped.
pub fn bytes_of(snapshot: &Snapshot) -> u64 {
    let image = snapshot.module.instance_pre().component().image_range();
    2 * (image.end.addr() - image.start.addr()) as u64
}

/// A snapshot is only an optimisation, so one of wizer's assertions just means that there is none.
fn despite_assertions<T>(work: impl FnOnce() -> Option<T>) -> Option<T> {
    catch_unwind(AssertUnwindSafe(work)).ok().flatten()
}

struct ConfiguredState {
    store: Store<Guest>,
    instance: Instance,
    /// wizer's accessors cannot return an error, so a failed one is noted here.
    complete: bool,
}

impl ConfiguredState {
    fn read<T: Lift + 'static>(&mut self, instance: &str, func: &str) -> Option<T> {
        let store = &mut self.store;
        let value = (|| {
            let parent = self.instance.get_export_index(&mut *store, None, instance)?;
            let index = self.instance.get_export_index(&mut *store, Some(&parent), func)?;
            let accessor = self.instance.get_typed_func::<(), (T,)>(&mut *store, index).ok()?;
            accessor.call(&mut *store, ()).ok().map(|(value,)| value)
        })();
        self.complete &= value.is_some();
        value
    }
}

impl ComponentInstanceState for ConfiguredState {
    async fn call_func_ret_list_u8(
        &mut self,
        instance: &str,
        func: &str,
        contents: impl FnOnce(&[u8]) + Send,
    ) {
        match self.read::<WasmList<u8>>(instance, func) {
            Some(list) => contents(list.as_le_slice(&self.store)),
            None => contents(&[]),
        }
    }

    async fn call_func_ret_s32(&mut self, instance: &str, func: &str) -> i32 {
        self.read(instance, func).unwrap_or_default()
    }

    async fn call_func_ret_s64(&mut self, instance: &str, func: &str) -> i64 {
        self.read(instance, func).unwrap_or_default()
    }

    async fn call_func_ret_f32(&mut self, instance: &str, func: &str) -> u32 {
        self.read(instance, func).map_or(0, f32::to_bits)
    }

    async fn call_func_ret_f64(&mut self, instance: &str, func: &str) -> u64 {
        self.read(instance, func).map_or(0, f64::to_bits)
    }
}
