//! Compiles a module once, however many tenants, policies and settings share it.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, Weak},
};

use lockgate_gate::Digest;

use crate::{bindings::PolicyPre, sandbox::Guest};

type Slot<T> = OnceLock<Result<Arc<T>, String>>;

/// Each entry lasts as long as some loaded policy holds it.
pub struct Compilations<T = Module>(Mutex<HashMap<Digest, Weak<Slot<T>>>>);

pub struct Module {
    pub bytes: Arc<[u8]>,
    pub pre: PolicyPre<Guest>,
    /// Whether `pre` has the extra exports through which a snapshot reads an instance's state.
    pub is_instrumented: bool,
}

pub struct Compiled<T = Module> {
    pub module: Arc<T>,
    _slot: Arc<Slot<T>>,
}

/// Whether code that was compiled earlier may save the time of compiling.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reuse {
    Allowed,
    /// The time saved would tell one tenant what another has. The result is shared all the same.
    Hidden,
}

/// Whether a call is waiting for the work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Urgency {
    Now,
    /// Gives way to every thread that is answering calls.
    Background,
}

impl<T> Clone for Compiled<T> {
    fn clone(&self) -> Self {
        Self { module: Arc::clone(&self.module), _slot: Arc::clone(&self._slot) }
    }
}

impl<T> Default for Compilations<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Compilations<T> {
    /// Whoever asks for the same digest meanwhile waits for this compilation.
    pub fn get(
        &self,
        digest: Digest,
        reuse: Reuse,
        compile: impl Fn() -> Result<T, String>,
    ) -> Result<Compiled<T>, String> {
        let fresh = (reuse == Reuse::Hidden).then(&compile).transpose()?;
        let mut slots = self.lock();
        slots.retain(|_, slot| slot.strong_count() > 0);
        let slot = slots.get(&digest).and_then(Weak::upgrade).unwrap_or_default();
        slots.insert(digest, Arc::downgrade(&slot));
        drop(slots);
        let module = slot.get_or_init(|| fresh.map_or_else(compile, Ok).map(Arc::new)).clone()?;
        Ok(Compiled { module, _slot: slot })
    }

    /// What has been compiled already, without waiting.
    pub fn find(&self, digest: Digest) -> Option<Compiled<T>> {
        let slot = self.lock().get(&digest)?.upgrade()?;
        let module = Arc::clone(slot.get()?.as_ref().ok()?);
        Some(Compiled { module, _slot: slot })
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<Digest, Weak<Slot<T>>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Permanently lowers the calling thread's priority, to about a thirtieth of a contended core.
/// Only Linux can do that for one thread.
pub fn lower_thread_priority() {
    #[cfg(target_os = "linux")]
    let _ = rustix::process::nice(15);
}
