//! Keeps the C library from using up an address space that `ulimit -v` has made small.

/// glibc reserves 64 MiB for each thread that calls `malloc`, up to eight times for each core,
/// which on 16 cores is more than a limit of 4 GB leaves. Only SQLite and the C library itself
/// allocate there, so a few arenas are enough. Call this before any thread starts.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
pub fn conserve_if_limited() {
    use std::ffi::c_int;

    use rustix::process::{Resource, getrlimit};

    const M_ARENA_MAX: c_int = -8;
    const ARENAS: c_int = 2;

    // SAFETY: this is the signature in glibc's malloc.h, and the function takes no pointer.
    #[expect(unsafe_code, reason = "the standard library does not wrap this setting")]
    unsafe extern "C" {
        safe fn mallopt(parameter: c_int, value: c_int) -> c_int;
    }

    if getrlimit(Resource::As).current.is_some() {
        mallopt(M_ARENA_MAX, ARENAS);
    }
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub fn conserve_if_limited() {}
