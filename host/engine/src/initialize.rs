//! Puts a policy's source into an interpreter as the policy is built: runs the interpreter with the
//! source's files in view, and makes a new component of the state that results.

use std::path::PathBuf;

use cap_std::{ambient_authority, fs::Dir};
use lockgate_gate::{Digest, GuestLimits};
use wasmtime::{component::Component, error::Context, format_err};

use crate::{
    Engine, filesystem,
    load::{self, ConfigureError},
    sandbox::{self, Stop},
    snapshot, wasi,
};

/// Importing a large package compiles all its source, which takes far more than any call.
const DEADLINE_MS: u64 = 300_000;
const MEMORY_BYTES_MAX: usize = 2 << 30;

/// What an interpreter is given, and what it is asked to do.
pub struct Initialization<'a> {
    /// Each path that it may read, and the directory behind that path.
    pub mounts: &'a [(String, PathBuf)],
    /// The argument of its `configure`, which is called first.
    pub request: &'a [u8],
    /// The exports that are called last. They take nothing and return nothing.
    pub finish_with: &'a [&'a str],
}

#[derive(Debug, thiserror::Error)]
pub enum InitializeError {
    /// The error that `configure` returned.
    #[error("{0}")]
    Refused(String),
    #[error("the interpreter {0}")]
    Stopped(String),
}

impl Engine {
    /// Returns the initialised component. With a cache, its code then takes little compiling,
    /// since the interpreter's functions are kept.
    pub fn initialize(
        &self,
        interpreter: &[u8],
        initialization: &Initialization,
    ) -> Result<Vec<u8>, InitializeError> {
        let mut limits = GuestLimits::default();
        (limits.fuel, limits.deadline_ms) = (u64::MAX, DEADLINE_MS);
        limits.memory_bytes = MEMORY_BYTES_MAX;
        let ran = self.run_initialization(interpreter, initialization, &limits);
        ran.map_err(|error| match error {
            ConfigureError::Refused(why) => InitializeError::Refused(why),
            ConfigureError::Stopped(error) => {
                InitializeError::Stopped(match Stop::of(&error, &limits) {
                    Stop::Exhausted(why) | Stop::Failed(why) => why.message,
                    Stop::HostFault(why) | Stop::Other(why) => format!("cannot run: {why}"),
                })
            }
        })
    }

    /// What `make` returns, which the cache keeps beside compiled code. `key` must cover all that
    /// the result depends on.
    pub fn cached<E>(
        &self,
        key: Digest,
        make: impl FnOnce() -> Result<Vec<u8>, E>,
    ) -> Result<Vec<u8>, E> {
        match &self.cache {
            Some(cache) => cache.get_or_make(key, make),
            None => make(),
        }
    }

    fn run_initialization(
        &self,
        interpreter: &[u8],
        Initialization { mounts, request, finish_with }: &Initialization,
        limits: &GuestLimits,
    ) -> Result<Vec<u8>, ConfigureError> {
        let no_snapshot = || format_err!("its state cannot be saved");
        let start = || {
            let wasm = snapshot::instrumented(interpreter).ok_or_else(no_snapshot)?;
            let component = match &self.cache {
                Some(cache) => cache.get_or_compile_interpreter(&self.wasmtime, &wasm)?,
                None => Component::from_binary(&self.wasmtime, &wasm)?,
            };
            let mut dirs = Vec::new();
            for (name, path) in *mounts {
                let dir = Dir::open_ambient_dir(path, ambient_authority());
                dirs.push((name.clone(), dir.with_context(|| path.display().to_string())?));
            }
            let mut linker = self.linker.clone();
            wasi::add_to_linker(&mut linker, &component)?;
            filesystem::add_to_linker(&mut linker, &component, dirs)?;
            let mut store = sandbox::new_store(self, limits)?;
            let instance = linker.instantiate(&mut store, &component)?;
            wasmtime::Result::Ok((store, instance))
        };
        let (mut store, instance) = start().map_err(ConfigureError::Stopped)?;
        load::configure(&mut store, &instance, request)?;
        let finish = || {
            for name in *finish_with {
                instance.get_typed_func::<(), ()>(&mut store, *name)?.call(&mut store, ())?;
            }
            snapshot::capture(interpreter, store, instance).ok_or_else(no_snapshot)
        };
        finish().map_err(ConfigureError::Stopped)
    }
}
