//! Leaves the heap so that calls read and write few pages.
//!
//! After each call, the host checks every page of the snapshot that has ever been read, and restores
//! every one that has ever been written. Reading a file leaves holes all over the heap, and the
//! allocator would scatter later values among them.

use std::{arch::wasm32::memory_size, hint::black_box, iter};

const WASM_PAGE_BYTES: usize = 64 << 10;
const LARGE_BYTES: usize = 128 << 10;
/// Each size fills the holes that are too small for the one before it.
const FILLING_BYTES: [usize; 6] = [LARGE_BYTES, 16 << 10, 1 << 10, 128, 24, 1];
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

/// Leaves the large holes, in which values lie side by side anyway, so that little is wasted.
pub fn fill_small_holes() {
    let end = memory_size::<0>() * WASM_PAGE_BYTES;
    let blocks = iter::repeat_with(|| allocate(LARGE_BYTES));
    let large: Vec<_> = blocks.take_while(|block| block.as_ptr().addr() < end).collect();
    fill_holes();
    drop(large);
}

fn allocate(bytes: usize) -> Vec<u8> {
    black_box(Vec::with_capacity(bytes))
}
