//! Counts bytes that are in memory already, and so gain nothing by waiting for room.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

#[derive(Debug)]
pub(crate) struct ByteLimit {
    used: AtomicUsize,
    max: usize,
}

/// Bytes that count against a limit until this is dropped.
#[derive(Debug)]
pub(crate) struct ByteCharge {
    limit: Arc<ByteLimit>,
    bytes: usize,
}

impl ByteLimit {
    pub fn new(max: u32) -> Arc<Self> {
        Arc::new(Self { used: AtomicUsize::new(0), max: max.max(1) as usize })
    }

    /// Something that is larger than the limit takes all of it.
    pub fn try_charge(self: &Arc<Self>, bytes: usize) -> Option<ByteCharge> {
        let bytes = bytes.min(self.max);
        let add = |used: usize| used.checked_add(bytes).filter(|sum| *sum <= self.max);
        self.used.try_update(Relaxed, Relaxed, add).ok()?;
        Some(ByteCharge { limit: Arc::clone(self), bytes })
    }

    /// Succeeds even if that exceeds the limit.
    pub fn charge(self: &Arc<Self>, bytes: usize) -> ByteCharge {
        let bytes = bytes.min(self.max);
        self.used.fetch_add(bytes, Relaxed);
        ByteCharge { limit: Arc::clone(self), bytes }
    }

    pub fn is_exceeded(&self) -> bool {
        self.used.load(Relaxed) > self.max
    }
}

impl Drop for ByteCharge {
    fn drop(&mut self) {
        self.limit.used.fetch_sub(self.bytes, Relaxed);
    }
}
