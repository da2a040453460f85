//! Bakes the state after `configure` into a new component, so that no call pays for it.

use std::panic::{AssertUnwindSafe, catch_unwind};

use futures_util::FutureExt;
use wasmtime::{
    Store,
    component::{Instance, Lift, WasmList},
};
use wasmtime_wizer::{ComponentInstanceState, Wizer};

use crate::{Engine, Urgency, bindings::PolicyPre, load::LoadedPolicy, sandbox::Guest};

/// The module with exports added that read its state, if wizer can make that.
pub fn instrumented(module: &[u8]) -> Option<Vec<u8>> {
    despite_assertions(|| Some(Wizer::new().instrument_component(module).ok()?.1))
}

pub fn take(engine: &Engine, policy: &LoadedPolicy, urgency: Urgency) -> Option<PolicyPre<Guest>> {
    let module = Some(&policy.compiled.module).filter(|module| module.is_instrumented)?;
    despite_assertions(|| {
        let wizer = Wizer::new();
        let (parsed, _) = wizer.instrument_component(&module.bytes).ok()?;
        let (mut store, instance) =
            engine.configured_instance(&module.pre, None, &policy.settings, &policy.limits).ok()?;
        if store.data().wasi.open_handles > 0 {
            return None;
        }
        // The whole memory is about to be read out.
        store.set_hostcall_fuel(usize::MAX);
        let mut state = ConfiguredState { store, instance, complete: true };
        // wizer's interface is async, but nothing below ever waits.
        let snapshot = wizer.snapshot_component(&parsed, &mut state).now_or_never()?.ok();
        let snapshot = snapshot.filter(|_| state.complete)?;
        drop(state);
        engine.link(&snapshot, urgency).ok()
    })
}

/// Its code, and its memory's image twice over: once as compiled, and once to be mapped.
pub fn bytes_of(snapshot: &PolicyPre<Guest>) -> usize {
    let image = snapshot.instance_pre().component().image_range();
    2 * (image.end.addr() - image.start.addr())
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
