//! A value kept in several copies, so that threads that count at once do not wait for each other.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

const SHARDS: usize = 8;

#[derive(Debug, Default)]
pub struct Shards<T>([Padded<T>; SHARDS]);

/// No two shards share a cache line, or the pair of lines that a processor fetches together.
#[derive(Debug, Default)]
#[repr(align(128))]
struct Padded<T>(T);

impl<T> Shards<T> {
    /// The present thread's shard. Other threads may have the same one.
    pub fn local(&self) -> &T {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        thread_local!(static INDEX: usize = THREADS.fetch_add(1, Relaxed) % SHARDS);
        &self.0[INDEX.with(|index| *index)].0
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.0.iter().map(|shard| &shard.0)
    }
}
