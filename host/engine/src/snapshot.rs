//! Bakes the state after `configure` into a new component, so that no call pays for it.

use futures_util::FutureExt;
use lockgate_gate::{Digest, GuestLimits, Name};
use wasmtime::{
    Store,
    component::{Instance, Lift, WasmList},
};
use wasmtime_wizer::{ComponentInstanceState, Wizer};

use crate::{Engine, sandbox::Guest};

pub fn take(
    engine: &Engine,
    name: &Name,
    module: &[u8],
    settings: &[u8],
    limits: &GuestLimits,
) -> Result<Vec<u8>, String> {
    let wizer = Wizer::new();
    let (parsed, instrumented) = wizer.instrument_component(module).map_err(|e| e.to_string())?;
    let compiled =
        engine.compilations.get(Digest::of(&instrumented), || engine.link(&instrumented))?;
    let (mut store, instance) =
        engine.configured_instance(&compiled.pre, name, settings, limits)?;
    if store.data().wasi.open_handles > 0 {
        return Err("it holds WASI handles".into());
    }
    // The whole memory is about to be read out.
    store.set_hostcall_fuel(usize::MAX);

    let mut state = ConfiguredState { store, instance, complete: true };
    // wizer's interface is async, but nothing below ever waits.
    match wizer.snapshot_component(&parsed, &mut state).now_or_never() {
        Some(Ok(snapshot)) if state.complete => Ok(snapshot),
        Some(Err(error)) => Err(error.to_string()),
        _ => Err("the configured state could not be read".into()),
    }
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
