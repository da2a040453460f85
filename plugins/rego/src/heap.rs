//! Leaves the heap so that a call writes to few pages. The host restores each one after the call.

/// With the allocator's header, this is the smallest block that it gives.
type Filler = [u32; 3];
const BLOCK_BYTES: usize = 16;
/// A gap of this many blocks is a whole page.
const BLOCKS_IN_A_PAGE: usize = 4096 / BLOCK_BYTES;
/// This bounds the memory and the fuel that are spent.
const BLOCKS_MAX: usize = 1 << 13;

/// Fills the gaps that reading a policy left all over the heap, over which a call's values would be
/// scattered. The allocator uses the smallest gap first, so a large one means that none is left.
pub fn fill_small_gaps() {
    let (mut previous, mut adjacent) = (0, 0);
    for _ in 0..BLOCKS_MAX {
        let address = Box::into_raw(std::hint::black_box(Box::<Filler>::default())).addr();
        adjacent = if address == previous + BLOCK_BYTES { adjacent + 1 } else { 0 };
        if adjacent == BLOCKS_IN_A_PAGE {
            return;
        }
        previous = address;
    }
}
