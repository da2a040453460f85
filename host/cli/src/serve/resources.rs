//! What a server takes from the operating system: descriptors and memory.

use std::time::Duration;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// File descriptors that are kept for the database, the compile cache and the like.
const DESCRIPTORS_RESERVED: u64 = 64;
/// The most descriptors that macOS allows, even where its hard limit is unlimited.
const DESCRIPTORS_FALLBACK: u64 = 10_240;
const RELEASE_INTERVAL: Duration = Duration::from_secs(2);

/// Raises the limit on descriptors as far as it goes, and says how many connections then fit.
/// A quarter is left for outgoing connections.
pub fn room_for_connections() -> u32 {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let raise = |current| setrlimit(Resource::Nofile, Rlimit { current, maximum });
    if raise(maximum).is_err() && current.is_some_and(|current| current < DESCRIPTORS_FALLBACK) {
        let _ = raise(Some(DESCRIPTORS_FALLBACK));
    }
    let descriptors = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    u32::try_from(descriptors.saturating_sub(DESCRIPTORS_RESERVED) / 4 * 3).unwrap_or(u32::MAX)
}

/// mimalloc gives freed memory back only in the course of later allocations, so a server that
/// falls idle after a burst would keep its peak.
pub fn keep_releasing_memory() {
    std::thread::spawn(|| {
        loop {
            std::thread::sleep(RELEASE_INTERVAL);
            mimalloc::collect(true);
        }
    });
}
