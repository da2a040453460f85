//! Compiles a module once, however many policies and settings share it.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, OnceLock, PoisonError, Weak},
};

use lockgate_gate::Digest;

use crate::{bindings::PolicyPre, sandbox::Guest};

type Slot = OnceLock<Result<PolicyPre<Guest>, String>>;

/// Each entry lasts as long as some loaded policy holds it.
#[derive(Default)]
pub struct Compilations(Mutex<HashMap<Digest, Weak<Slot>>>);

pub struct Compiled {
    pub pre: PolicyPre<Guest>,
    _slot: Arc<Slot>,
}

impl Compilations {
    /// Whoever asks for the same digest meanwhile waits for this compilation.
    pub fn get(
        &self,
        digest: Digest,
        compile: impl FnOnce() -> Result<PolicyPre<Guest>, String>,
    ) -> Result<Compiled, String> {
        let mut slots = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        slots.retain(|_, slot| slot.strong_count() > 0);
        let slot = slots.get(&digest).and_then(Weak::upgrade).unwrap_or_default();
        slots.insert(digest, Arc::downgrade(&slot));
        drop(slots);
        Ok(Compiled { pre: slot.get_or_init(compile).clone()?, _slot: slot })
    }
}
