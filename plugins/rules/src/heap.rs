//! Leaves the heap so that a call writes few pages.
//!
//! The host restores each page that a call has written. Reading a file leaves holes all over the
//! heap, and the allocator would scatter a call's values among them.

use std::{arch::wasm32::memory_size, hint::black_box};

const WASM_PAGE_BYTES: usize = 64 << 10;
/// Each size fills the holes that are too small for the one before it.
const FILLING_BYTES: [usize; 5] = [16 << 10, 1 << 10, 128, 24, 1];
/// Enough for nearly every call, which then need not grow the memory.
const ROOM_BYTES: usize = 256 << 10;

/// Fills every hole for good, so that what is allocated next lies side by side past them all.
pub fn fill_holes() {
    let end = memory_size::<0>() * WASM_PAGE_BYTES;
    for bytes in FILLING_BYTES {
        while allocate(bytes).leak().as_ptr().addr() < end {}
    }
    drop(allocate(ROOM_BYTES));
}

fn allocate(bytes: usize) -> Vec<u8> {
    black_box(Vec::with_capacity(bytes))
}
