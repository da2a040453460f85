//! The machine code of a module's functions, for a later module that has the same code.
//!
//! An edit to a Python policy changes only the interpreter's memory. Cranelift keys each function
//! by a digest of all that shapes its code, so a function that differs is simply compiled again.

use std::{
    borrow::Cow,
    collections::HashMap,
    fmt,
    ops::Range,
    sync::{Arc, Mutex, PoisonError},
};

use wasmparser::{Parser, Payload};
use wasmtime::{CacheStore, InstanceAllocationStrategy};

/// A list of keys and their code. Each of those follows its length, as four bytes.
#[derive(Default)]
pub struct FunctionCache {
    kept: Vec<u8>,
    index: HashMap<Vec<u8>, Range<usize>>,
    compiled: Mutex<Vec<u8>>,
}

impl FunctionCache {
    /// `kept` is what [`Self::take_compiled`] once returned.
    pub fn new(kept: Vec<u8>) -> Self {
        let mut end = 0;
        let mut next = || {
            let length = u32::from_le_bytes(*kept.get(end..)?.first_chunk()?) as usize;
            end += 4 + length;
            Some(end - length..end)
        };
        let entries = std::iter::from_fn(|| Some((kept.get(next()?)?.to_vec(), next()?)));
        Self { index: entries.collect(), kept, compiled: Mutex::default() }
    }

    /// Returns what `Component::serialize` would, had `engine` compiled the component.
    pub fn compile(
        self: &Arc<Self>,
        engine: &wasmtime::Engine,
        wasm: &[u8],
    ) -> wasmtime::Result<Vec<u8>> {
        // A store belongs to a whole engine, so this compilation gets one of its own.
        let mut config = engine.config().clone();
        config.allocation_strategy(InstanceAllocationStrategy::OnDemand);
        config.enable_incremental_compilation(Arc::<Self>::clone(self))?;
        wasmtime::Engine::new(&config)?.precompile_component(wasm)
    }

    /// The functions that were not found.
    pub fn take_compiled(&self) -> Vec<u8> {
        std::mem::take(&mut self.compiled.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

/// A component's largest code section, which picks the functions that are likely to serve it.
pub fn main_code(wasm: &[u8]) -> &[u8] {
    let payloads = Parser::new(0).parse_all(wasm).map_while(Result::ok);
    let sections = payloads.filter_map(|payload| match payload {
        Payload::CodeSectionStart { range, .. } => wasm.get(range),
        _ => None,
    });
    sections.max_by_key(|code| code.len()).unwrap_or_default()
}

impl CacheStore for FunctionCache {
    fn get(&self, key: &[u8]) -> Option<Cow<'_, [u8]>> {
        self.kept.get(self.index.get(key)?.clone()).map(Cow::Borrowed)
    }

    fn insert(&self, key: &[u8], code: Vec<u8>) -> bool {
        let (Ok(key_length), Ok(length)) = (u32::try_from(key.len()), u32::try_from(code.len()))
        else {
            return false;
        };
        let mut compiled = self.compiled.lock().unwrap_or_else(PoisonError::into_inner);
        for part in [&key_length.to_le_bytes(), key, &length.to_le_bytes(), &code] {
            compiled.extend_from_slice(part);
        }
        true
    }
}

impl fmt::Debug for FunctionCache {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "FunctionCache({} functions)", self.index.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FUNCTIONS: usize = 40;

    fn component(data: &str, constant: u32) -> Vec<u8> {
        let load =
            |at| format!(r#"(func (export "f{at}") (result i32) (i32.load (i32.const {at})))"#);
        let loads: String = (0..FUNCTIONS).map(load).collect();
        let text = format!(
            r#"(component (core module (memory 1) (data (i32.const 0) "{data}")
                {loads}
                (func (export "constant") (result i32) (i32.const {constant})))
                (core instance (instantiate 0)))"#
        );
        wat::parse_str(text).unwrap()
    }

    #[test]
    fn functions_are_reused_and_the_code_is_as_without_the_cache() {
        let engine = wasmtime::Engine::new(wasmtime::Config::new().consume_fuel(true)).unwrap();
        let compile = |kept: &[u8], wasm: &[u8]| {
            let functions = Arc::new(FunctionCache::new(kept.into()));
            let code = functions.compile(&engine, wasm).unwrap();
            assert!(code == engine.precompile_component(wasm).unwrap());
            functions.take_compiled()
        };
        let kept = compile(&[], &component("old", 1));
        let count = |functions| FunctionCache::new(functions).index.len();
        assert!(count(kept.clone()) > FUNCTIONS);
        for (data, constant) in [("old", 1), ("new", 1), ("old", 2)] {
            // A few of the functions that wasmtime adds are compiled each time.
            let compiled = count(compile(&kept, &component(data, constant)));
            assert!(compiled < FUNCTIONS / 4, "{data} {constant}: {compiled}");
        }
        assert_eq!(main_code(&component("old", 1)), main_code(&component("new", 1)));
        assert_ne!(main_code(&component("old", 1)), main_code(&component("old", 2)));
    }
}
