//! A lock for each key, which exists only while someone holds it or waits for it. No two keys
//! share one, so no tenant waits for another.

use std::{
    collections::HashMap,
    hash::Hash,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use tokio::sync::OwnedMutexGuard;

pub struct KeyedLocks<K>(Mutex<HashMap<K, Entry>>);

#[derive(Default)]
struct Entry {
    lock: Arc<tokio::sync::Mutex<()>>,
    /// Its holder and its waiters.
    users: usize,
}

pub struct KeyGuard<'a, K: Copy + Eq + Hash> {
    locks: &'a KeyedLocks<K>,
    key: K,
    held: Option<OwnedMutexGuard<()>>,
}

impl<K> Default for KeyedLocks<K> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Copy + Eq + Hash> KeyedLocks<K> {
    /// First come, first served.
    pub async fn lock(&self, key: K) -> KeyGuard<'_, K> {
        let lock = {
            let mut entries = self.entries();
            let entry = entries.entry(key).or_default();
            entry.users += 1;
            Arc::clone(&entry.lock)
        };
        // Made before the wait, so that a waiter who gives up is counted out too.
        let mut guard = KeyGuard { locks: self, key, held: None };
        guard.held = Some(lock.lock_owned().await);
        guard
    }

    fn entries(&self) -> MutexGuard<'_, HashMap<K, Entry>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<K: Copy + Eq + Hash> Drop for KeyGuard<'_, K> {
    fn drop(&mut self) {
        self.held = None;
        let mut entries = self.locks.entries();
        match entries.get_mut(&self.key) {
            Some(entry) if entry.users > 1 => entry.users -= 1,
            _ => drop(entries.remove(&self.key)),
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn only_the_same_key_waits_and_nothing_is_left_behind() {
        let locks = KeyedLocks::default();
        let held: Vec<_> = (0..20_000).map(|key| locks.lock(key).now_or_never().unwrap()).collect();
        let mut waiter = Box::pin(locks.lock(7));
        assert!(waiter.as_mut().now_or_never().is_none());
        assert!(locks.lock(8).now_or_never().is_none());

        drop(held);
        assert_eq!(locks.entries().len(), 1);
        assert!(locks.lock(7).now_or_never().is_none(), "the waiter came first");
        assert!(waiter.now_or_never().is_some());
        assert!(locks.entries().is_empty());
    }
}
