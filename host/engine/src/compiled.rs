//! Compiles a module once, however many policies and settings share it.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, OnceLock, PoisonError, Weak},
};

use lockgate_gate::Digest;

use crate::{bindings::PolicyPre, sandbox::Guest};

type Slot = OnceLock<Result<Arc<Module>, String>>;

/// Each entry lasts as long as some loaded policy holds it.
#[derive(Default)]
pub struct Compilations(Mutex<HashMap<Digest, Weak<Slot>>>);

pub struct Module {
    pub bytes: Arc<[u8]>,
    pub pre: PolicyPre<Guest>,
    /// Whether `pre` has the extra exports through which a snapshot reads an instance's state.
    pub is_instrumented: bool,
}

pub struct Compiled {
    pub module: Arc<Module>,
    _slot: Arc<Slot>,
}

/// Whether a call is waiting for the work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Urgency {
    Now,
    /// Gives way to every thread that is answering calls.
    Background,
}

impl Compilations {
    /// Whoever asks for the same digest meanwhile waits for this compilation.
    pub fn get(
        &self,
        digest: Digest,
        compile: impl FnOnce() -> Result<Module, String>,
    ) -> Result<Compiled, String> {
        let mut slots = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        slots.retain(|_, slot| slot.strong_count() > 0);
        let slot = slots.get(&digest).and_then(Weak::upgrade).unwrap_or_default();
        slots.insert(digest, Arc::downgrade(&slot));
        drop(slots);
        Ok(Compiled { module: slot.get_or_init(|| compile().map(Arc::new)).clone()?, _slot: slot })
    }
}

/// Permanently lowers the calling thread's priority, to about a thirtieth of a contended core.
/// Only Linux can do that for one thread.
pub fn lower_thread_priority() {
    #[cfg(target_os = "linux")]
    let _ = rustix::process::nice(15);
}
